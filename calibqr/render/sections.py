"""Which charts and tables each section of a report holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.diagnostics.overview import Overview
from calibqr.errors import counted
from calibqr.phrases import fixed, number
from calibqr.render import check_tables, fit_tables
from calibqr.render.blocks import Block, Folded, Panels, Prose, Row, Slider, Table
from calibqr.render.charts import calibration as calibration_charts
from calibqr.render.charts import comparison as comparison_charts
from calibqr.render.charts import selection as selection_charts
from calibqr.render.charts import terms as term_charts
from calibqr.render.charts.chart import Chart

Sections = dict[str, list[Block]]
_COVERAGE_PANELS, _COEFFICIENT_PANELS, _MOST_LISTED = 9, 6, 100


@dataclass(frozen=True)
class Drivers:
    """What the page shows of a fit's predictors and of the parts of its width."""

    importance: pd.DataFrame
    ranges: pd.DataFrame
    effects: Sequence[Chart]
    components: Sequence[Chart]


def of_fit(overview: Overview, checked: Assessment, drivers: Drivers) -> Sections:
    """Lay out the checks of a fit, then its choice, its bounds and its predictors."""
    mix = [selection_charts.loss_along_lambda(overview)] if "lambda" in overview.tables else []
    guarantees = Row([fit_tables.bounds(overview), *fit_tables.scores(overview)])
    return {
        **of_assessment(checked, [*drivers.components, *mix]),
        "Selection": _selection(overview),
        "Guarantees": [guarantees, Prose("", overview.notes)],
        "Predictors": [*_drivers(drivers, checked.label), *_coefficients(overview)],
    }


def of_assessment(checked: Assessment, sources: Sequence[Chart] = ()) -> Sections:
    """Lay out the checks of one set of predictions, with any charts of their width's sources."""
    overall = [
        calibration_charts.KINDS[kind](checked) for kind in ("calibration", "pit", "coverage")
    ]
    by_row: list[Chart | Table] = [
        calibration_charts.intervals(checked),
        check_tables.misses(checked),
    ]
    return {
        "Calibration": [Row(overall, columns=3), check_tables.metrics(checked)],
        "Where it holds": _local(checked),
        "Intervals": [Row([*by_row, *sources])],
    }


def of_comparison(comparison: ComparisonTables) -> Sections:
    """Lay out a comparison."""
    charts = {kind: make(comparison) for kind, make in comparison_charts.KINDS.items()}
    return {
        "Scores": [*check_tables.comparison(comparison), Row([charts["loss"], charts["pareto"]])],
        "Calibration": [Row([charts["calibration"], charts["coverage"]])],
    }


def _local(checked: Assessment) -> list[Block]:
    terms = calibration_charts.by_term(checked.coverage_by)
    if not terms:
        return []
    always = [cells for cells in terms if cells["source"].iloc[0] != "predictor"]
    predictors = [cells for cells in terms if cells["source"].iloc[0] == "predictor"]
    room = _COVERAGE_PANELS - len(always)
    shown, others = [*predictors[:room], *always], predictors[room:]
    note = f"Of {len(predictors):,} predictors, these {room} are the most uneven." if others else ""
    blocks: list[Block] = [
        Panels([calibration_charts.coverage_along(checked, cells) for cells in shown], note)
    ]
    if others:
        table = check_tables.lowest_coverage(others[:_MOST_LISTED], checked.rows)
        blocks.append(Folded(counted(len(table.rows), "more predictor"), [table]))
    biased = calibration_charts.by_term(checked.bias_by[checked.bias_by["named"]])
    return [*blocks, Panels([calibration_charts.bias_along(checked, cells) for cells in biased])]


def _selection(overview: Overview) -> list[Block]:
    words: list[Table | Prose] = [
        Prose("The choice", overview.selection),
        *fit_tables.parameters(overview),
    ]
    blocks: list[Block] = [*words]
    if len(overview.candidates) > 1:
        blocks = [
            Slider(selection_charts.pareto(overview), _slider_settings(overview), words),
            Folded("What each tolerance selects", [fit_tables.choices(overview)]),
        ]
    blocks += fit_tables.objectives(overview)
    if overview.has_steps:
        measures = ("ece", "sharpness", "pinball")
        blocks.append(Row([selection_charts.training(overview, each) for each in measures], 3))
    return blocks


def _slider_settings(overview: Overview) -> dict[str, Any]:
    candidates, stairs = overview.candidates, []
    for eps, position in zip(overview.choices["eps"], overview.choices["candidate"], strict=True):
        if position >= 0:
            ece, sharpness = candidates.iloc[position][["ece", "sharpness"]]
            text = (
                f"Selects {overview.candidate_names[position]}: ECE {fixed(ece)}, "
                f"{overview.sharpness.lower()} {number(sharpness, 4)}."
            )
            stairs.append({"eps": eps, "x": ece, "y": sharpness, "text": text})
    otherwise = {"text": f"No candidate qualifies: {overview.fallback}."}
    for row in candidates[candidates["recalibrated"]].itertuples():
        otherwise |= {"x": row.ece, "y": row.sharpness}
    return {
        "eps": overview.eps,
        "step": 10.0 ** min(math.floor(math.log10(overview.eps)) - 1, -3),
        "stairs": stairs,
        "otherwise": otherwise,
        "moving": selection_charts.MOVING,
    }


def _drivers(drivers: Drivers, label: str) -> list[Block]:
    if drivers.importance.empty:
        return []
    bars = [term_charts.importance(drivers.importance, label, p) for p in ("centre", "spread")]
    return [
        Row(bars),
        Folded("The importances in numbers", fit_tables.importance(drivers.importance, label)),
        Panels(drivers.effects),
        Folded("The effects in numbers", fit_tables.effects(drivers.ranges)),
    ]


def _coefficients(overview: Overview) -> list[Block]:
    if "coefficients" not in overview.tables:
        return []
    terms = term_charts.coefficient_terms(overview)
    shown = terms[:_COEFFICIENT_PANELS]
    note = f"The first {len(shown)} of {len(terms):,} coefficients." if shown != terms else ""
    return [
        Panels([term_charts.coefficient(overview, term) for term in shown], note),
        *fit_tables.coefficients(overview, most_levels=1, aims=[0.5]),
        Folded("Coefficients at each level", fit_tables.coefficients(overview, most_levels=21)),
    ]
