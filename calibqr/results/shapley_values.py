"""The table that `explain` returns, and the row that its plot draws."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import Request
from calibqr.data.dask_frames import is_dask, map_partitions
from calibqr.data.frames import as_frame
from calibqr.diagnostics.explain.background import (
    BACKGROUND_ROWS,
    given_background,
    players_of,
    training_background,
)
from calibqr.diagnostics.explain.shapley import Explainer, Waterfall
from calibqr.diagnostics.explain.targets import Target
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.far_tails import warn_of_far_integrals, warn_of_far_levels
from calibqr.fitting.follow_up import for_integrals, warn_of_restriction
from calibqr.fitting.state import FitState, NewRows

BASELINE = "(baseline)"
_MANY_MIXES = 100_000_000  # Several minutes of predictions.


def _explainer(state: FitState, of: Any, level: Any, background: Any) -> Explainer:
    target = Target.of(of, level, state.level)
    state = for_integrals(state) if target.kind == "mean" else state
    rows = training_background(state) if background is None else given_background(state, background)
    return Explainer.of(state, target, rows)


def _warn_as_predictions_do(state: FitState, target: Target, given: NewRows) -> None:
    """Give the warnings of `predict`, `mean` or `interval`, which hold for the parts too."""
    if target.kind == "mean":
        state = for_integrals(state)
        warn_of_far_integrals(state, given.clean, "mean", lambda each, rarest: each.mean(rarest))
    elif target.kind == "width":
        for caveat in state.final.interval(given.clean, Request(target.level))[1]:
            warn(caveat)
    else:
        warn_of_far_levels(state, [target.level])
    if state.model.outcome.is_limited and target.is_restricted(state.final, given.clean):
        warn_of_restriction(state, "Shapley values")


def _table(state: FitState, explainer: Explainer, new: Any) -> pd.DataFrame:
    given = state.read(new)
    if (mixes := len(given.labels) * explainer.plan.size) > _MANY_MIXES:
        warn(
            f"Explaining {counted(len(given.labels))} against {len(explainer.background):,} "
            f"background rows takes {mixes:,} predictions, which will be slow. Explain fewer "
            f"rows, or keep background= to {BACKGROUND_ROWS} rows or fewer."
        )
    values, results, problems = explainer.explain(given.clean, given.labels)
    _warn_as_predictions_do(state, explainer.target, given)
    for problem in problems:
        warn(problem)
    is_explained = np.isfinite(results) & np.isfinite(values).all(axis=1)
    table = np.column_stack([values, np.where(is_explained, explainer.baseline, np.nan)])
    return pd.DataFrame(table, given.labels, [*explainer.players, BASELINE], copy=False)


def explain(state: FitState, new: Any, of: Any, level: Any, background: Any) -> pd.DataFrame:
    """Return each row's Shapley values and the baseline."""
    if BASELINE in players_of(state):
        raise CalibqrError(
            f"A predictor is named {BASELINE!r}, which explain() keeps for its last column. "
            "Rename that column, and fit again."
        )
    explainer = _explainer(state, of, level, background)
    if is_dask(new):
        return map_partitions(partial(_table, state.portable(), explainer), new)
    return _table(state, explainer, new)


def explain_one(state: FitState, data: Any, of: Any, level: Any, background: Any) -> Waterfall:
    """Explain the one row of `data`, which may also be a Series."""
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    frame = None if data is None else as_frame(data, "data", players_of(state))
    if frame is None or len(frame) != 1:
        found = "" if frame is None else f", and data has {len(frame):,}"
        raise CalibqrError(
            f"The explain plot shows one row{found}. Pass one, as in data=new.iloc[[0]], or use "
            "fit.explain(new) for a table of many."
        )
    explainer, given = _explainer(state, of, level, background), state.read(frame)
    explained = explainer.waterfall(given.clean, given.labels)
    _warn_as_predictions_do(state, explainer.target, given)
    return explained
