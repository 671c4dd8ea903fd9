"""A fit's plots and report. Importing this loads matplotlib."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from calibqr.diagnostics.assessment import SHOWN_ROWS, assess
from calibqr.diagnostics.explain import effects as fans
from calibqr.diagnostics.inspection import Inspection
from calibqr.errors import CalibqrError, check_choice
from calibqr.files import PathLike, destination
from calibqr.fitting.state import FitState
from calibqr.render.charts import calibration as calibration_charts
from calibqr.render.charts import selection as selection_charts
from calibqr.render.charts import terms as term_charts
from calibqr.render.charts.chart import Chart
from calibqr.render.page import write_fit
from calibqr.render.sections import Drivers
from calibqr.results.display import chart_of


def _chart_of_effect(looking: Inspection, table: pd.DataFrame) -> Chart:
    rows = looking.population
    return term_charts.effect(table, rows.response, rows.sample_phrase(fans.BACKGROUND_ROWS))


def _components_chart(looking: Inspection) -> Chart:
    rows = looking.rows.sample_phrase(SHOWN_ROWS)
    return term_charts.components(looking.widths, looking.state.level, rows)


def _effect_chart(looking: Inspection, term: Any = None, quantiles: Any = fans.FAN_LEVELS) -> Chart:
    if not looking.state.design.predictors:
        raise CalibqrError("The formula has no predictors, so there is no effect to plot.")
    name = looking.leading()[0] if term is None else term
    return _chart_of_effect(looking, looking.effect(name, quantiles))


def plot(state: FitState, kind: str, ax: Axes | None, **options: Any) -> Axes:
    """Draw one of the report's figures."""
    looking = Inspection(state)

    of_overview: dict[str, Callable[..., Chart]] = {
        "pareto": selection_charts.pareto,
        "training": selection_charts.training,
        "lambda": selection_charts.loss_along_lambda,
        "coefficients": term_charts.coefficient,
    }
    of_rows: dict[str, Callable[..., Chart]] = {
        "effects": _effect_chart,
        "importance": lambda looking, part="both": term_charts.importance(
            looking.importance, looking.rows.label, part
        ),
        "components": _components_chart,
    }
    kinds = calibration_charts.KINDS | of_overview | of_rows
    check_choice("kind", kind, kinds)
    subject: Any = looking
    if kind not in of_rows:
        subject = looking.overview if kind in of_overview else assess(looking.checks(state.level))
    return chart_of(kinds, kind, subject, options).on(ax)


def report(state: FitState, path: PathLike, data: Any) -> Path:
    """Write a fit's report, with the checks on `data` or on its own held-out rows."""
    target, looking = destination(path), Inspection(state, data)
    tables = [looking.effect(name) for name in looking.leading()]
    has_two_parts = state.model.splits_width or (looking.widths["epistemic"] > 0).any()
    drivers = Drivers(
        looking.importance,
        fans.effect_ranges(tables),
        [_chart_of_effect(looking, table) for table in tables if len(table)],
        [_components_chart(looking)] if has_two_parts else [],
    )
    return write_fit(target, looking.overview, looking.full_assessment(), drivers)
