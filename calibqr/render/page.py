"""The report: one HTML file, with findings first and then the evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.contest import Contest
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.phrases import counted, nominal, number, percent
from calibqr.files import PathLike, destination, replacing
from calibqr.render import (
    calibration_charts,
    contest_charts,
    outline,
    selection_charts,
    tables,
    term_charts,
)
from calibqr.render.chart import Chart
from calibqr.render.html import filled
from calibqr.render.outline import Outline, Prose
from calibqr.render.svg import drawn, page_style
from calibqr.render.tables import Table

MOST_PANELS, _MOST_LISTED = 6, 100


@dataclass(frozen=True)
class Row:
    """Charts side by side, each with its own caption, and perhaps a table."""

    items: Sequence[Chart | Table]
    columns: int = 2


@dataclass(frozen=True)
class Panels:
    """Charts of one kind, which share a caption."""

    charts: Sequence[Chart]
    note: str = ""


@dataclass(frozen=True)
class Folded:
    """Tables that open on a click."""

    title: str
    tables: Sequence[Table]


@dataclass(frozen=True)
class Slider:
    """The Pareto chart, with what the script needs to move along it, and blocks beside it."""

    chart: Chart
    settings: dict[str, Any]
    beside: Sequence[Table | Prose]


Block = Table | Prose | Row | Panels | Folded | Slider


@dataclass(frozen=True)
class Drivers:
    """What the page shows of a fit's predictors and of the parts of its width."""

    importance: pd.DataFrame
    ranges: pd.DataFrame
    effects: Sequence[Chart]
    components: Sequence[Chart]


def write_fit(path: PathLike, overview: Overview, checked: Assessment, drivers: Drivers) -> Path:
    """Write the report of a fit."""
    facts = outline.fit_facts(overview) | {"Checked on": checked.rows}
    guarantees: list[Block] = [tables.bounds(overview), *tables.fit_scores(overview)]
    mix = [selection_charts.loss_along_lambda(overview)] if "lambda" in overview.tables else []
    sections = {
        **_evidence(checked, [*drivers.components, *mix]),
        "Selection": _selection(overview),
        "Guarantees": [*guarantees, Prose("", overview.notes)],
        "Predictors": _predictors(overview, drivers, checked.label),
    }
    head = Outline(overview.title, facts, checked.findings, [])
    return _write(path, head, _tiles(checked), sections)


def write_assessment(path: PathLike, checked: Assessment) -> Path:
    """Write the report of any model's predictions."""
    return _write(path, outline.of_assessment(checked), _tiles(checked), _evidence(checked))


def write_contest(path: PathLike, contest: Contest) -> Path:
    """Write the report of a comparison."""
    charts = {kind: make(contest) for kind, make in contest_charts.KINDS.items()}
    sections: dict[str, list[Block]] = {
        "Scores": [*tables.contest(contest), Row([charts["loss"], charts["pareto"]])],
        "Calibration": [Row([charts["calibration"], charts["coverage"]])],
    }
    return _write(path, outline.of_contest(contest), [], sections)


def _write(
    path: PathLike,
    head: Outline,
    tiles: list[tuple[str, str, str]],
    sections: dict[str, list[Block]],
) -> Path:
    target, numbers = destination(path), count(1)
    with page_style():
        page = filled(
            "report.html",
            outline=head,
            verdict=_verdict(head.findings),
            tiles=tiles,
            sections={title: blocks for title, blocks in sections.items() if blocks},
            draw=lambda chart: drawn(chart, f"c{next(numbers)}"),
        )
    with replacing(target) as stream:
        stream.write(page.encode(errors="replace"))
    return target


def _verdict(findings: pd.DataFrame) -> tuple[str, str]:
    failures = int((findings["verdict"] == "fail").sum())
    if failures:
        return "fail", f"{counted(failures, 'fault')} found in the calibration"
    unsure = findings[findings["verdict"] == "unknown"]
    if not unsure["check"].str.startswith("skill").all():
        return "unknown", "No fault found, but too few rows to be sure"
    return "pass", "No fault found in the calibration"


def _tiles(checked: Assessment) -> list[tuple[str, str, str]]:
    values, level, raw = checked.metrics, nominal(checked.metrics["level"]), "raw " * checked.raw
    floor = f"a perfect model scores about {tables.fixed(values['noise_floor'])}"
    tiles = [
        ("Calibration error (ECE)", tables.fixed(values["ece"]), floor),
        (f"Coverage of {raw}{level} intervals", percent(values["coverage"]), f"of {checked.rows}"),
        ("Their mean width", number(values["width"], 4), f"in units of {checked.response}"),
    ]
    if "marginal" in checked.skill.index:
        skill = percent(checked.skill.loc["marginal", "skill"])
        tiles.append(("Skill", skill, "of the loss saved by using the predictors"))
    return tiles


def _evidence(checked: Assessment, sources: Sequence[Chart] = ()) -> dict[str, list[Block]]:
    overall = [
        calibration_charts.KINDS[kind](checked) for kind in ("calibration", "pit", "coverage")
    ]
    return {
        "Calibration": [Row(overall, columns=3), tables.metrics(checked)],
        "Where it holds": _local(checked),
        "Intervals": [
            Row([calibration_charts.intervals(checked), tables.misses(checked), *sources])
        ],
    }


def _local(checked: Assessment) -> list[Block]:
    terms = calibration_charts.by_term(checked.coverage_by)
    if not terms:
        return []
    always = [cells for cells in terms if cells["source"].iloc[0] != "predictor"]
    predictors = [cells for cells in terms if cells["source"].iloc[0] == "predictor"]
    room = MOST_PANELS + 3 - len(always)
    shown, others = [*predictors[:room], *always], predictors[room:]
    note = f"Of {len(predictors):,} predictors checked, these {room} stray furthest." * bool(others)
    blocks: list[Block] = [
        Panels([calibration_charts.coverage_along(checked, cells) for cells in shown], note)
    ]
    if others:
        table = tables.lowest_coverage(others[:_MOST_LISTED], checked.rows)
        blocks.append(Folded(f"The next {counted(len(table.rows), 'predictor')}", [table]))
    biased = calibration_charts.by_term(checked.bias_by[checked.bias_by["named"].astype(bool)])
    if biased:
        blocks.append(Panels([calibration_charts.bias_along(checked, cells) for cells in biased]))
    return blocks


def _selection(overview: Overview) -> list[Block]:
    words: list[Table | Prose] = [
        Prose("The choice", overview.selection),
        *tables.parameters(overview),
    ]
    blocks: list[Block] = [*words]
    if len(overview.candidates) > 1:
        blocks = [
            Slider(selection_charts.pareto(overview), _slider_settings(overview), words),
            Folded("What each tolerance selects", [tables.choices(overview)]),
        ]
    blocks += tables.objectives(overview)
    if tables.has_steps(overview):
        measures = ("ece", "sharpness", "pinball")
        blocks.append(Row([selection_charts.training(overview, each) for each in measures], 3))
    return blocks


def _slider_settings(overview: Overview) -> dict[str, Any]:
    candidates, stairs = overview.candidates, []
    for eps, position in zip(overview.choices["eps"], overview.choices["candidate"], strict=True):
        if position >= 0:
            ece, sharpness = candidates.iloc[position][["ece", "sharpness"]]
            text = (
                f"Selects {tables.candidate_name(overview, position)}: ECE {tables.fixed(ece)}, "
                f"{overview.sharpness.lower()} {number(sharpness, 4)}."
            )
            stairs.append({"eps": eps, "x": ece, "y": sharpness, "text": text})
    return {
        "eps": overview.eps,
        "step": 10.0 ** min(math.floor(math.log10(overview.eps)) - 1, -3),
        "stairs": stairs,
        "fallback": f"No candidate qualifies: {overview.fallback}.",
        "moving": selection_charts.MOVING,
    }


def _predictors(overview: Overview, drivers: Drivers, label: str) -> list[Block]:
    blocks: list[Block] = []
    if not drivers.importance.empty:
        shuffled, *ranges = tables.terms(drivers.importance, drivers.ranges, label)
        blocks += [Row([term_charts.importance(drivers.importance, label), shuffled])]
        blocks += [Panels(drivers.effects), Folded("The effects in numbers", ranges)]
    if "coefficients" in overview.tables:
        terms = term_charts.coefficient_terms(overview)
        note = f"The first {MOST_PANELS} of {len(terms):,} coefficients." * (
            len(terms) > MOST_PANELS
        )
        blocks += [
            Panels([term_charts.coefficient(overview, term) for term in terms[:MOST_PANELS]], note),
            *tables.coefficients(overview, most_levels=1)[:1],
            Folded("Coefficients at each level", tables.coefficients(overview, most_levels=21)),
        ]
    return blocks
