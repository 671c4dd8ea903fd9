"""The comparison of fits and outside predictions on the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import GRID, central_levels
from calibqr.design.frames import as_frame, listing
from calibqr.diagnostics.contest import Contest, hold_contest
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores, score_forecast, score_quantiles
from calibqr.errors import CalibqrError, check_share
from calibqr.files import PathLike
from calibqr.plain import Floats
from calibqr.render import outline
from calibqr.results.diagnosis import Diagnosis
from calibqr.results.display import Printable, chart_of, field_values
from calibqr.results.fit import Fit
from calibqr.results.outside import Predictions, interval_ends, read_observations, read_predictions
from calibqr.results.rows import PARTS, Table
from calibqr.results.state import FitState

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable, Contest):
    """Several models on the same rows: what `compare` returns.

    Attributes
    ----------
    table : DataFrame
        A row per model. It has the metrics of a `Diagnosis`; `pinball_diff` and
        `interval_score_diff` against the model of lowest pinball loss, with their paired
        standard errors `pinball_se` and `interval_score_se`; and the model's place by ECE and
        width against the front of them all: `pareto`, `hv`, `gd` and `igd`.
    findings : DataFrame
        Which models are worse than the best, and each one's failures of calibration.
    diagnoses : dict
        Each model's `Diagnosis` on these rows and levels, without the skill scores.
    """

    def _outline(self) -> outline.Outline:
        return outline.of_contest(self)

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
        from calibqr.render.contest_charts import KINDS

        return chart_of(KINDS, kind, self, {}).on(ax)

    def report(self, path: PathLike) -> Path:
        """Write one HTML file that opens offline, and return its path."""
        from calibqr.render.page import write_contest

        return write_contest(path, self)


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

    A fit is judged by its raw quantiles, as `predict` gives them.

    Parameters
    ----------
    models : dict
        By name, a `Fit` or a data frame of quantiles with a row for each row of `data` and
        columns named by their levels.
    data : DataFrame or Series
        Rows that no model has seen. Without a fit among the models, the responses alone will do.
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
    tables = {name: Table.read(state.design, as_frame(data), {}) for name, state in fits.items()}
    roles = {"weights": weights, "groups": groups, "time": time}
    for state in fits.values():
        columns = set(map(str, as_frame(data).columns))
        own = {role: name for role, name in state.setup.roles.items() if name in columns}
        roles = {role: own.get(role) if given is None else given for role, given in roles.items()}
    if y is None:
        name, state = next(iter(fits.items()))
        y = pd.Series(tables[name].y, name=state.design.response_name)
        y = y.set_axis(data.index) if isinstance(data, pd.DataFrame) else y.to_numpy()
    shared = {
        name: Predictions(each.at(levels), levels, each.labels) for name, each in outside.items()
    }
    rows, _ = read_observations(y, data, shared, roles)
    for name, state in fits.items():
        if not np.allclose(tables[name].y[rows.positions], rows.y, 1e-6, 0, equal_nan=True):
            raise CalibqrError(
                f"{name!r} predicts {state.design.response_name}, which is not the response "
                f"{rows.response} that the models are scored on. Compare models of one response."
            )
        usable = np.isin(rows.positions, tables[name].usable(state.design)[0])
        rows = rows.keeping(usable, f"a predictor that is missing or unseen for {name}")
    rows.refuse_none()

    def scored(name: str) -> tuple[Observations, Scores]:
        if name in shared:
            return rows, score_quantiles(shared[name].values[rows.positions], levels, rows.y, ends)
        state, table = fits[name], tables[name]
        draws, own = state.tie_draws(len(rows)), replace(rows, frame=table.frame)
        used = state.reuse(table, rows.positions, PARTS[:2])
        return replace(rows, used=used), score_forecast(state.forecast, own, draws, ends, levels)

    contest = hold_contest({str(name): scored(str(name)) for name in models})
    diagnoses = {name: Diagnosis(**field_values(each)) for name, each in contest.diagnoses.items()}
    return Comparison(contest.table, contest.findings, diagnoses)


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
