"""Which charts and tables each section of a report holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables
from calibqr.diagnostics.inspection import TermTable
from calibqr.diagnostics.overview import Overview, by_tolerance
from calibqr.errors import counted
from calibqr.phrases import fixed, nominal, number, numbers
from calibqr.render import check_tables, fit_tables, methods
from calibqr.render.blocks import Block, Folded, Heading, Panels, Prose, Row, Slider, Table
from calibqr.render.charts import calibration as calibration_charts
from calibqr.render.charts import comparison as comparison_charts
from calibqr.render.charts import rows as row_charts
from calibqr.render.charts import selection as selection_charts
from calibqr.render.charts import terms as term_charts
from calibqr.render.charts.chart import Chart
from calibqr.render.terms import terms_table

Sections = dict[str, list[Block]]
_MOST_TERMS = 20
_COVERAGE_PANELS, _MOST_LISTED, _OPEN_GROUPINGS, _MOST_GROUPINGS = 9, 100, 1, 20


@dataclass(frozen=True)
class WidestRows:
    """The widest intervals among some `rows`, waterfalls of a few, and why any is missing."""

    intervals: pd.DataFrame
    level: float
    rows: str
    waterfalls: Sequence[Chart]
    problems: Sequence[str]


@dataclass(frozen=True)
class Drivers:
    """What the page shows of a fit's predictors and of the parts of its width."""

    terms: TermTable
    curves: Sequence[Chart]
    importance: pd.DataFrame
    ranges: pd.DataFrame
    effects: Sequence[Chart]
    components: Sequence[Chart]
    survival: Sequence[Chart] = ()
    widest: WidestRows | None = None
    notes: Sequence[str] = ()


def of_fit(
    overview: Overview, checked: Assessment, drivers: Drivers, facts: dict[str, str]
) -> Sections:
    """Lay out what a fit says, then how good it is, and last the details of how it was made."""
    views, groups = methods.views(overview), fit_tables.groups(overview)
    says: dict[str, list[Block]] = {
        "": [
            *[Prose("", overview.caveats)] * bool(overview.caveats),
            *terms_table(drivers.terms, checked.response, _MOST_TERMS),
            *_drivers(drivers, checked.label),
        ],
        **{title: blocks for view in views for title, blocks in view.opening_sections().items()},
        "Survival": [Row(drivers.survival)] if drivers.survival else [],
        "Groups": [Row(groups)] if groups else [],
        "Widest intervals": _widest(drivers.widest) if drivers.widest else [],
    }
    checks = of_assessment(checked, drivers.components) | {"The choice of model": _pareto(overview)}
    guarantees = Row([fit_tables.bounds(overview), *fit_tables.scores(overview)])
    call = Table("", [], [list(pair) for pair in facts.items()], "ll")
    training = [call, *_training(overview), *(b for v in views for b in v.selection_blocks())]
    details = [
        Folded("How the model was trained and chosen", training),
        Folded("Guarantees, bounds and notes", [guarantees, Prose("", overview.notes)]),
    ]
    return {
        "What the model says": _parts(says),
        "How good it is": _parts(checks),
        "Details": [*details],
    }


def _parts(parts: Sections) -> list[Block]:
    """Join the parts that have something to show, each under its heading."""
    return [x for title, own in parts.items() if own for x in [Heading(title)] * bool(title) + own]


def of_assessment(checked: Assessment, sources: Sequence[Chart] = ()) -> Sections:
    """Lay out the checks of one set of predictions. `sources` chart the parts of the width."""
    by_row: list[Chart | Table] = []
    if not checked.forecast.empty:
        by_row.append(row_charts.forecast(checked))
    if not checked.rolling.empty:
        by_row.append(row_charts.rolling(checked))
    if not checked.intervals.empty:
        by_row += [row_charts.intervals(checked), check_tables.misses(checked)]
    by_row += sources
    intervals: list[Block] = [Row(by_row)] if by_row else []
    scores, tails = check_tables.metrics(checked), check_tables.exceedances(checked)
    if checked.side != "both":
        return {
            "Exceedances": [*tails, Row([calibration_charts.exceedances(checked), scores])],
            "Bounds": intervals,
            "Local coverage": _local(checked),
        }
    curves = (calibration_charts.calibration, calibration_charts.pit, calibration_charts.coverage)
    return {
        "Shift": [*check_tables.shift(checked.shift)],
        "Calibration": [
            Row([curve(checked) for curve in curves], columns=3),
            Folded("The scores in numbers", [scores, *tails]),
        ],
        "Local coverage": _local(checked),
        "Intervals": intervals,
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
    # Time has a chart of its own.
    always = [cells for cells in terms if cells["source"].iloc[0] in ("width", "centre")]
    predictors = [cells for cells in terms if cells["source"].iloc[0] == "predictor"]
    room = max(_COVERAGE_PANELS - len(always), sum(c["named"].iloc[0] for c in predictors))
    shown, others = [*predictors[:room], *always], predictors[room:]
    note = f"Of {len(predictors):,} predictors, these {room} are the most uneven." if others else ""
    blocks: list[Block] = [
        Panels([calibration_charts.coverage_along(checked, cells) for cells in shown], note)
    ]
    if others:
        table = check_tables.lowest_coverage(others[:_MOST_LISTED], checked.rows)
        blocks.append(Folded(counted(len(table.rows), "more predictor"), [table]))
    return [*blocks, *_other_faults(checked), *_groups(checked, predictors)]


def _other_faults(checked: Assessment) -> list[Block]:
    """Chart the faults that show in an inner interval alone, or in the median."""
    shown = set(checked.coverage_by.loc[checked.coverage_by["named"], "term"])
    inner = checked.inner_coverage_by
    inner = inner[inner["named"] & ~inner["term"].isin(shown)]
    narrow = [
        calibration_charts.coverage_along(checked, c) for c in calibration_charts.by_term(inner)
    ]
    biased = calibration_charts.by_term(checked.bias_by[checked.bias_by["named"]])
    return [
        Panels([replace(each, title=f"Inner coverage along {each.title}") for each in narrow]),
        Panels([calibration_charts.bias_along(checked, cells) for cells in biased]),
    ]


def _groups(checked: Assessment, predictors: list[pd.DataFrame]) -> list[Block]:
    groupings = [cells for cells in predictors if cells["is_group"].iloc[0]][:_MOST_GROUPINGS]
    tables = [check_tables.coverage_by_group(checked, cells) for cells in groupings]
    shown = max(_OPEN_GROUPINGS, sum(cells["named"].iloc[0] for cells in groupings))
    title = f"Coverage by group, for {counted(len(tables[shown:]), 'more column')}"
    return [*tables[:shown], Folded(title, tables[shown:])]


def _pareto(overview: Overview) -> list[Block]:
    if len(overview.candidates) < 2:
        return []
    count = counted(len(overview.candidates), "candidate")
    choice = Prose("", [f"Of {count}, the one chosen is {overview.choice}."])
    return [Slider(selection_charts.pareto(overview), _slider_settings(overview), [choice])]


def _training(overview: Overview) -> list[Block]:
    blocks: list[Block] = [
        Prose("The choice", overview.selection),
        *fit_tables.parameters(overview),
    ]
    if len(overview.candidates) > 1:
        blocks.append(fit_tables.choices(overview))
    blocks += fit_tables.objectives(overview)
    if overview.has_steps:
        measures = ("ece", "sharpness", "pinball")
        blocks.append(Row([selection_charts.training(overview, each) for each in measures], 3))
    return blocks


def _slider_settings(overview: Overview) -> dict[str, Any]:
    candidates, stairs = overview.candidates, []
    for row in by_tolerance(overview).itertuples():
        text = (
            f"Selects {row.name}: ECE {fixed(row.ece)}, "
            f"{overview.sharpness.lower()} {number(row.sharpness, 4)}."
        )
        stairs.append({"eps": row.eps, "x": row.ece, "y": row.sharpness, "text": text})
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


def _widest(widest: WidestRows) -> list[Block]:
    table = widest.intervals[["fit", "lower", "upper", "width"]]
    cells = iter(numbers(table.to_numpy().ravel().tolist()))
    rows = [[str(label), *(next(cells) for _ in table.columns)] for label in table.index]
    title = f"The widest {nominal(widest.level)} intervals among {widest.rows}"
    note = "Equal rows are listed once."
    header = ["Row", "Median", "Lower", "Upper", "Width"]
    listed = Table(title, header, rows, "lrrrr", " ".join([note, *widest.problems]))
    return [Row([listed, *widest.waterfalls])]


def _drivers(drivers: Drivers, label: str) -> list[Block]:
    blocks: list[Block] = [Prose("", drivers.notes)] if drivers.notes else []
    blocks += [Panels(drivers.curves)] if drivers.curves else []
    if not (table := drivers.importance).empty:
        charts = [term_charts.importance(table, label, part) for part in ("centre", "spread")]
        both: list[Block] = [Row(charts, 3), *fit_tables.importance(table, label)]
        blocks.append(Folded("Which terms matter for the centre, and which for the spread", both))
    if drivers.effects:
        fans: list[Block] = [Panels(drivers.effects), *fit_tables.effects(drivers.ranges)]
        blocks.append(Folded("The whole range of the response along each predictor", fans))
    return blocks
