"""A fit's plots and report. Importing this loads matplotlib."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from calibqr.diagnostics.assessment import SHOWN_ROWS, assess
from calibqr.diagnostics.evidence import Evidence
from calibqr.diagnostics.explain.widest import SEARCHED_ROWS, widest_rows
from calibqr.diagnostics.inspection import Inspection
from calibqr.diagnostics.marginal.table import Kept
from calibqr.diagnostics.timeline import forecast_table
from calibqr.errors import CalibqrError, check_choice, check_share, counted
from calibqr.files import PathLike
from calibqr.fitting.ece_bounds import coverage_of
from calibqr.fitting.state import FitState
from calibqr.fitting.trained import NO_ROWS
from calibqr.phrases import nominal
from calibqr.render import methods
from calibqr.render.charts import rows as row_charts
from calibqr.render.charts import selection as selection_charts
from calibqr.render.charts import terms as term_charts
from calibqr.render.charts.chart import Chart
from calibqr.render.charts.kinds import KINDS
from calibqr.render.charts.survival import survival
from calibqr.render.charts.waterfall import waterfall
from calibqr.render.page import write_fit
from calibqr.render.sections import Drivers, WidestRows
from calibqr.results import effect_figures
from calibqr.results.display import chart_of
from calibqr.results.predictions import ONLY_CLEAR
from calibqr.results.shapley_values import explain_one


def _components_chart(looking: Inspection) -> Chart:
    rows = looking.rows.sample_phrase(SHOWN_ROWS)
    if not looking.state.choice.splits_width:
        raise CalibqrError(ONLY_CLEAR)
    if looking.widths.empty:
        raise CalibqrError("The intervals are unbounded, so there is no width to split.")
    return term_charts.components(looking.widths, looking.state.level, rows)


def _forecast_chart(looking: Inspection, level: float | None = None, at: Any = None) -> Chart:
    state = looking.state
    coverage = state.level if level is None else check_share("level", level, 0.95)
    table, label, series = forecast_table(state, looking.new, coverage, at)
    name, rows = f"{nominal(coverage)} prediction interval", counted(len(table), f"{label} row")
    return row_charts.along_time(table, name, state.design.response_name, rows, series)


def _importance_chart(looking: Inspection, part: str = "both") -> Chart:
    return term_charts.importance(looking.importance, looking.rows.label, part)


def _survival_chart(looking: Inspection, by: Any = None) -> Chart:
    return survival(looking.survival(by), looking.rows.response, looking.rows.phrase, by)


def _explain_chart(
    looking: Inspection, of: Any = 0.5, level: float | None = None, background: Any = None
) -> Chart:
    explained = explain_one(looking.state, looking.new, of, level, background)
    rows = "training" if background is None else "background"
    return waterfall(explained, looking.state.design.response_name, rows)


def _widest_rows(looking: Inspection) -> WidestRows | None:
    state, rows = looking.state, looking.rows
    if (widest := widest_rows(state, rows)) is None:
        return None
    compared_with = "training" if state.has_rows else rows.label
    charts = [waterfall(each, rows.response, compared_with) for each in widest.waterfalls]
    phrase = rows.sample_phrase(SEARCHED_ROWS)
    return WidestRows(widest.intervals, state.level, phrase, charts, widest.problems)


_OF_OVERVIEW: dict[str, Callable[..., Chart]] = {
    "pareto": selection_charts.pareto,
    "training": selection_charts.training,
}
_OF_ROWS: dict[str, Callable[..., Chart]] = {
    "effects": effect_figures.effect_chart,
    "importance": _importance_chart,
    "components": _components_chart,
    "forecast": _forecast_chart,
    "survival": _survival_chart,
    "explain": _explain_chart,
}


def plot(
    state: FitState, kept: Kept, kind: str, ax: Axes | None, data: Any = None, **options: Any
) -> Axes:
    """Draw one of the report's figures, on `data` or on the fit's own held-out rows."""
    check_choice(
        "kind",
        kind,
        [*KINDS | _OF_ROWS | _OF_OVERVIEW | methods.VIEWS, "centiles", "marginal_effects"],
    )
    looking = Inspection(state, data)
    if kind == "centiles":
        return effect_figures.plot_centiles(looking, ax, options)
    if kind in _OF_ROWS:
        return chart_of(_OF_ROWS, kind, looking, options).on(ax)
    if kind in KINDS:
        return chart_of(KINDS, kind, assess(looking.checks(state.level)), options).on(ax)
    if data is not None:
        raise CalibqrError(
            f"The {kind} plot shows the fit itself, and takes no data. Leave it out."
        )
    if kind == "marginal_effects":
        return chart_of({kind: effect_figures.marginal_chart}, kind, (state, kept), options).on(ax)
    if kind in _OF_OVERVIEW:
        return chart_of(_OF_OVERVIEW, kind, looking.overview, options).on(ax)
    view = methods.view_of(looking.overview, kind)
    return chart_of({kind: type(view).chart}, kind, view, options).on(ax)


def report(
    path: PathLike, looking: Inspection, evidence: Evidence, rows: bool, title: str | None
) -> Path:
    """Write the report of a fit's evidence. With `rows`, it shows single rows too."""
    state, evidence = looking.state, evidence if rows else evidence.without_rows()
    checked, widths, tables = evidence.checked, evidence.widths, evidence.tables
    if checked.calibration.empty:  # An older file kept only the tables of its summary.
        raise CalibqrError(NO_ROWS)
    effects = (table for table in tables.effects if len(table))
    level, (name, curves) = checked.metrics["level"], evidence.curves
    drivers = Drivers(
        evidence.terms,
        [
            term_charts.curve(x, name, counted(evidence.terms.rows, "fitted row"))
            for x in curves
            if len(x)
        ],
        tables.importance,
        tables.ranges,
        [effect_figures.chart_of_effect(state, table, evidence.effect_rows) for table in effects],
        [term_charts.components(widths, level, evidence.width_rows)] if len(widths) else [],
        [survival(t, checked.response, checked.rows, by) for by, t in evidence.survival.items()],
        _widest_rows(looking) if rows else None,
        tables.notes,
    )
    is_before_refit = looking.new is None and state.has_trained_on(checked.label)
    coverage = coverage_of(state, looking.level)
    return write_fit(path, evidence.overview, checked, drivers, coverage, is_before_refit, title)
