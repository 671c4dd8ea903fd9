"""The plots of what a model has learned: effects, marginal effects and centiles."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from calibqr.diagnostics.explain import centiles
from calibqr.diagnostics.explain import effects as fans
from calibqr.diagnostics.explain.dependence import Dependence
from calibqr.diagnostics.inspection import Inspection
from calibqr.diagnostics.marginal.averages import Averages
from calibqr.diagnostics.marginal.checked import require_rows
from calibqr.diagnostics.marginal.table import Kept, functional_of, marginal_table
from calibqr.errors import CalibqrError, check_levels, counted
from calibqr.fitting.state import FitState
from calibqr.render.charts import centiles as centile_charts
from calibqr.render.charts import terms as term_charts
from calibqr.render.charts.chart import Chart
from calibqr.render.charts.marginal import marginal_effect
from calibqr.results.display import check_options

_DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def _leading(looking: Inspection) -> list[str]:
    if not looking.state.design.fixed_predictors:
        raise CalibqrError("The formula has no predictors, so there is no effect to plot.")
    return looking.leading()


def chart_of_effect(state: FitState, table: pd.DataFrame, rows: str) -> Chart:
    """Chart a table of partial dependence, which is an average over some `rows`."""
    return term_charts.effect(
        table,
        state.design.response_name,
        rows,
        {axis.name: axis.sign for axis in state.design.monotone},
        state.model.outcome.reach,
    )


def effect_chart(
    looking: Inspection,
    term: Any = None,
    quantiles: Any = fans.FAN_LEVELS,
    by: Any = None,
    at: Any = None,
) -> Chart:
    """Chart the partial dependence on a predictor, by default the most important."""
    name = _leading(looking)[0] if term is None else term
    rows = looking.population.sample_phrase(fans.BACKGROUND_ROWS)
    return chart_of_effect(looking.state, looking.effect(name, quantiles, by, at), rows)


def marginal_chart(
    subject: tuple[FitState, Kept],
    term: Any = None,
    quantiles: Any = _DECILES,
    by: Any = None,
    level: float = 0.95,
) -> Chart:
    """Chart one predictor's marginal effect across the levels; by default the formula's first."""
    state, kept = subject[0].for_marginal_effects(), subject[1]
    if pd.api.types.is_list_like(term):
        raise CalibqrError("The plot shows one term. For several, draw each on an ax of its own.")
    if not (names := state.design.fixed_predictors):
        raise CalibqrError("The formula has no predictors, so there is no effect to plot.")
    require_rows(state, "Marginal effects")
    averages = Averages.of(state, functional := functional_of(quantiles, None, None))
    term = next(iter(averages.every_term()), names[0]) if term is None else term
    table = marginal_table(state, kept, term, functional, by, level)
    rows = counted(len(averages.rows))
    return marginal_effect(table, state.design.response_name, level, rows)


def _centiles(
    looking: Inspection,
    term: Any = None,
    quantiles: Any = centiles.CENTILES,
    by: Any = None,
    at: Any = None,
) -> list[centiles.Centiles]:
    state = looking.state
    rows = centiles.charted_rows(state) if looking.new is None else looking.rows
    if term is None:
        taken = {
            by,
            *(at if isinstance(at, dict) else ()),
            *(c.name for c in state.design.factor_columns),
        }
        leading = _leading(looking)
        term = next((name for name in leading if name not in taken), leading[0])
    dependence = Dependence.of(state, rows, looking.background, term, by, at)
    return centiles.centiles(dependence, check_levels(quantiles))


def plot_centiles(looking: Inspection, ax: Axes | None, options: dict[str, Any]) -> Axes:
    """Draw centiles: a panel per group on a new figure, or a colour per group on `ax`."""
    check_options(_centiles, "centiles", options)
    groups, response = _centiles(looking, **options), looking.state.design.response_name

    def chart(some: Sequence[centiles.Centiles], among: Sequence[centiles.Centiles]) -> Chart:
        size, shown = sum(each.size for each in some), sum(len(each.y) for each in some)
        rows = counted(size, "row" if looking.new is None else "new row")
        rows = rows if shown == size else f"{shown:,} of {rows}"
        return centile_charts.centiles(some, response, rows, among)

    if ax is not None or options.get("by") is None:
        return chart(groups, ()).on(ax)
    axes = centile_charts.panels(len(groups))
    for group, panel in zip(groups, axes, strict=True):
        chart([group], groups).on(panel)
    return axes[0]
