"""The report: one HTML file, with findings first and then the evidence."""

from itertools import count
from pathlib import Path

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.diagnostics.overview import Overview
from calibqr.errors import counted
from calibqr.files import PathLike, destination, replacing
from calibqr.phrases import fixed, nominal, number, percent
from calibqr.render import check_tables, outline, sections
from calibqr.render.charts.svg import drawn, page_style
from calibqr.render.html import filled
from calibqr.render.outline import Outline
from calibqr.render.sections import Drivers, Sections

# A name, a figure, and a remark under it.
Tile = tuple[str, str, str]


def write_fit(path: PathLike, overview: Overview, checked: Assessment, drivers: Drivers) -> Path:
    """Write the report of a fit."""
    facts = outline.fit_facts(overview) | {"Checked on": outline.rows_checked(checked)}
    head = Outline(overview.title, facts, checked.findings, [])
    return _write(path, head, _tiles(checked), sections.of_fit(overview, checked, drivers))


def write_assessment(path: PathLike, checked: Assessment) -> Path:
    """Write the report of any model's predictions."""
    head = outline.of_assessment(checked)
    return _write(path, head, _tiles(checked), sections.of_assessment(checked))


def write_comparison(path: PathLike, comparison: ComparisonTables) -> Path:
    """Write the report of a comparison."""
    return _write(path, outline.of_comparison(comparison), [], sections.of_comparison(comparison))


def _write(path: PathLike, head: Outline, tiles: list[Tile], body: Sections) -> Path:
    target, numbers = destination(path), count(1)
    with page_style():
        page = filled(
            "report.html",
            outline=head,
            verdict=_verdict(head.findings),
            tiles=tiles,
            sections={title: blocks for title, blocks in body.items() if blocks},
            draw=lambda chart: drawn(chart, f"c{next(numbers)}"),
        )
    with replacing(target) as stream:
        stream.write(page.encode(errors="replace"))
    return target


def _verdict(findings: pd.DataFrame) -> str:
    failures = int((findings["verdict"] == "fail").sum())
    if failures:
        return f"{counted(failures, 'fault')} found in the calibration"
    unsure = findings.loc[findings["verdict"] == "unknown", "check"]
    if not unsure.str.startswith(("skill", "ranking")).all():
        return "No fault found, but too few rows to be sure"
    if (findings["check"] == "rows used").any():
        return "No fault found, but on rows that were used in fitting"
    return "No fault found in the calibration"


def _tiles(checked: Assessment) -> list[Tile]:
    values, level, raw = checked.metrics, nominal(checked.metrics["level"]), "raw " * checked.raw
    tiles = [
        ("Calibration error (ECE)", fixed(values["ece"]), check_tables.noise_floor(checked)),
        (f"Coverage of {raw}{level} intervals", percent(values["coverage"]), f"of {checked.rows}"),
        ("Their mean width", number(values["width"], 4), f"in units of {checked.response}"),
    ]
    if "marginal" in checked.skill.index:
        skill = percent(checked.skill.loc["marginal", "skill"])
        tiles.append(("Skill", skill, "of the loss saved by using the predictors"))
    return tiles
