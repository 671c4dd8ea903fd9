"""The comparison of fits and outside predictions on the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import GRID, central_levels
from calibqr.data.dataset import Dataset
from calibqr.data.frames import as_frame, listing
from calibqr.design.design import Design
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.checks.caveats import unchecked_findings
from calibqr.diagnostics.comparison import ComparisonTables, compare_scores
from calibqr.diagnostics.external_predictions import (
    Predictions,
    interval_ends,
    read_observations,
    read_predictions,
)
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores, quantiles_of, score_forecast, score_quantiles
from calibqr.errors import CalibqrError, check_share, warn
from calibqr.files import PathLike
from calibqr.fitting.evaluation_rows import reuse
from calibqr.fitting.state import FitState
from calibqr.phrases import listed
from calibqr.plain import Floats
from calibqr.render import outline
from calibqr.results.diagnosis import Diagnosis
from calibqr.results.display import Printable, chart_of, field_values
from calibqr.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable, ComparisonTables):
    """Several models on the same rows: what `compare` returns.

    Attributes
    ----------
    table : DataFrame
        A row per model. It has the metrics of a `Diagnosis`; `pinball_diff` and
        `interval_score_diff` against the model of lowest pinball loss, with their paired
        standard errors `pinball_se` and `interval_score_se`; `pinball_margin`, beyond which a
        difference is significant; and the model's place by ECE and width
        against the front of them all: `pareto`, `hv`, `gd` and `igd`.
    findings : DataFrame
        Which models are worse than the best, and each one's failures of calibration.
    diagnoses : dict
        Each model's `Diagnosis` on these rows and levels, without the skill scores.
    """

    def _outline(self) -> outline.Outline:
        return outline.of_comparison(self)

    def summary(self) -> Self:
        """Return the comparison itself, which prints its findings and tables and has `to_dict`."""
        return self

    def plot(self, kind: str = "calibration", ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's figures.

        Parameters
        ----------
        kind : str
            `calibration`, `coverage`, `pareto` or `loss`.
        ax : Axes, optional
            By default a new figure's.

        Returns
        -------
        Axes
        """
        from calibqr.render.charts.comparison import KINDS

        return chart_of(KINDS, kind, self, {}).on(ax)

    def report(self, path: PathLike) -> Path:
        """Write one HTML file that opens offline, and return its path."""
        from calibqr.render.page import write_comparison

        return write_comparison(path, self)


def compare(
    models: Mapping[str, Any],
    data: Any,
    *,
    y: Any = None,
    level: float | None = None,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Comparison:
    """Compare fits and outside predictions, on the rows and at the levels that all share.

    A fit is judged by its raw quantiles, as `predict` gives them. The table adds
    `interval_coverage`, that of its `interval()`.

    Parameters
    ----------
    models : dict
        By name, a `Fit` or a data frame of quantiles with a row for each row of `data` and
        columns named by their levels.
    data : DataFrame or Series
        Rows that no model has seen, checked along every column as in `diagnose`. Without a fit
        among the models, the responses alone will do.
    y : str or array_like, optional
        The response, or its column. By default it is the fits' own.
    level : float, optional
        The central interval to score: by default the outermost shared pair of levels, or 0.95
        among fits alone.
    weights, groups, time : str or array_like, optional
        As in `diagnose`. Each defaults to the column that the fits used, if `data` has it.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import pandas as pd
    >>> y = pd.Series(np.random.default_rng(0).normal(size=1000))
    >>> right = pd.DataFrame({0.1: -1.28, 0.9: 1.28}, index=y.index)
    >>> compare({"right": right, "wide": 2 * right}, y).table["coverage"].round(2).to_dict()
    {'right': 0.81, 'wide': 0.99}
    """
    fits, outside = _sorted_out(models)
    levels, ends = _shared_levels(outside, level)
    if y is None and not fits and getattr(data, "ndim", 2) == 1:
        y, data = data, None
    if y is None and not fits:
        raise CalibqrError(
            "With no fit among the models, compare cannot tell which column is the response. "
            'Name it, as in compare(models, data, y="price").'
        )
    tables = {name: read_dataset(state.design, as_frame(data), {}) for name, state in fits.items()}
    roles = _roles(fits, data, {"weights": weights, "groups": groups, "time": time})
    shared = {
        name: Predictions(each.at(levels), levels, each.labels) for name, each in outside.items()
    }
    # The fits' response may be an expression, so it comes as values.
    response = next(iter(tables.values())).y if y is None else y
    rows, unusable = read_observations(response, data, shared, roles)
    if y is None:
        rows = replace(rows, response=next(iter(fits.values())).design.response_name)
    for name, state in fits.items():
        rows = _fit_can_predict(rows, name, state.design, tables[name])
    rows.refuse_none()

    def scored(name: str) -> tuple[Observations, Scores]:
        if name in shared:
            return rows, score_quantiles(shared[name].values[rows.positions], levels, rows.y, ends)
        state, table = fits[name], tables[name]
        own = replace(rows, frame=table.frame)
        if shared:
            # Known at the shared levels alone, a fit has no advantage in its CRPS or with ties.
            quantiles = quantiles_of(state.forecast, own, levels)
            scores = replace(score_quantiles(quantiles, levels, rows.y, ends), raw=True)
        else:
            scores = score_forecast(state.forecast, own, state.tie_draws(len(rows)), ends)
        return replace(rows, used=reuse(state, table, rows.positions)), scores

    entries = {name: scored(name) for name in map(str, models)}
    comparison = compare_scores(entries, unchecked_findings(unusable))
    diagnoses = {
        name: Diagnosis(**field_values(each)) for name, each in comparison.diagnoses.items()
    }
    covered = {name: _coverage(fits[name], tables[name], *entries[name]) for name in fits}
    table = comparison.table.assign(interval_coverage=pd.Series(covered, dtype=float))
    return Comparison(table, comparison.findings, diagnoses)


def _coverage(state: FitState, table: Dataset, rows: Observations, scores: Scores) -> float:
    """Return the coverage of a fit's `interval()`; NaN on the rows that sized it."""
    if rows.used.get(state.audit.source or "") or not np.isclose(sum(scores.ends), 1):
        return np.nan
    ends = state.intervals(table.frame.take(rows.positions), scores.level, warn=False)
    return rows.sampling.mean(((ends["lower"] <= rows.y) & (rows.y <= ends["upper"])).to_numpy())


def _roles(fits: dict[str, FitState], data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Fill the roles that were not given with the columns that the fits used."""
    roles = dict(given)
    for state in fits.values():
        columns = set(map(str, as_frame(data).columns))
        for role, name in state.setup.roles.items():
            if roles[role] is None and name in columns:
                roles[role] = name
    used = {role for state in fits.values() for role in state.setup.roles}
    if lacking := [role for role in roles if role in used and roles[role] is None]:
        warn(
            f"A fit used {listed(lacking)}, which data has no column for, so the comparison "
            f"ignores that. Pass {listed([f'{role}=' for role in lacking])} to allow for it."
        )
    return roles


def _fit_can_predict(rows: Observations, name: str, design: Design, table: Dataset) -> Observations:
    """Keep the rows that a fit can predict, having checked that it is of the same response."""
    if not np.allclose(table.y[rows.positions], rows.y, rtol=1e-6, atol=0):
        raise CalibqrError(
            f"{name!r} predicts {design.response_name}, which is not the response "
            f"{rows.response} that the models are scored on. Compare models of one response."
        )
    # Even a correct model misses along the columns that make up its response.
    parts = {column.name for column in design.columns} - set(design.predictors)
    rows = replace(rows, predictors=tuple(each for each in rows.predictors if each not in parts))
    usable = np.isin(rows.positions, usable_positions(design, table, "data")[0])
    return rows.keeping(usable, f"a predictor that is missing or unseen for {name}")


def _sorted_out(models: Any) -> tuple[dict[str, FitState], dict[str, Predictions]]:
    if not isinstance(models, Mapping) or not models or len(set(map(str, models))) < len(models):
        raise CalibqrError(
            'models must be a dict of distinct names, as in {"ours": fit, "theirs": quantiles}.'
        )
    fits = {str(name): model._state for name, model in models.items() if isinstance(model, Fit)}
    others = {str(name): model for name, model in models.items() if str(name) not in fits}
    return fits, {
        name: read_predictions(model, f"models[{name!r}]") for name, model in others.items()
    }


def _shared_levels(
    outside: dict[str, Predictions], level: Any
) -> tuple[Floats, tuple[float, float]]:
    if not outside:
        low, high = central_levels(0.95 if level is None else check_share("level", level, 0.9))
        return GRID, (low, high)
    levels = reduce(np.intersect1d, (each.levels for each in outside.values()))
    if len(levels) < 2:
        each = "; ".join(f"{name} has {listing(p.levels.tolist())}" for name, p in outside.items())
        raise CalibqrError(f"The models must share at least two levels, but {each}.")
    return levels, interval_ends(levels, level)
