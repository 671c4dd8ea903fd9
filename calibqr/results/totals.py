"""The table that `Fit.total` returns, and the checks of its rows."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.chunks import chunks
from calibqr.data.dask_frames import is_dask
from calibqr.data.dataset import Dataset
from calibqr.data.frames import column, has_column, which_rows
from calibqr.diagnostics.marginal.checked import require_rows
from calibqr.diagnostics.marginal.totals import Clusters, Totals
from calibqr.errors import CalibqrError, check_choice, check_share, counted, warn
from calibqr.fitting.follow_up import for_integrals
from calibqr.fitting.interval_table import interval_table
from calibqr.fitting.state import FitState, NewRows
from calibqr.results.predictions import check_mean_is_seen, checked_coverage

_MOST_LEVELS = 1000


def _refuse_unpredictable(state: FitState, given: NewRows) -> None:
    if not len(given.labels):
        raise CalibqrError("There are no rows to add up.")
    parts = (given.clean.iloc[part] for part in chunks(len(given.clean), state.design.width))
    if not (valid := np.concatenate([state.design.encode(part).valid for part in parts])).all():
        raise CalibqrError(
            "The total needs every row, and a missing value or a new level leaves no prediction in "
            f"{which_rows(~valid, given.labels)}. Mend those rows, or leave them out."
        )


def _clusters(state: FitState, frame: pd.DataFrame, given: NewRows) -> Clusters:
    """Read the rows' groups and times, and warn if the fit had some that these rows lack."""
    used = {role: name for role, name in state.setup.roles.items() if role != "weights"}
    roles = {role: name for role, name in used.items() if has_column(frame, name)}
    if lacking := [role for role in used if role not in roles]:
        warn(
            f"The fit used {' and '.join(lacking)}, which these rows have no column for. The total "
            "is too narrow if they share shocks in that respect."
        )
    data = Dataset.of(frame, given.clean, np.zeros(len(frame)), None, roles).with_lone_groups()
    times = None if data.time is None else pd.factorize(data.time, sort=True)[0]
    return Clusters(data.groups, times)


def _levels(frame: pd.DataFrame, by: Any) -> tuple[pd.Index, np.ndarray]:
    """Return the levels of `by`, a missing value among them, and each row's position there."""
    if by is None:
        return pd.Index(["total"]), np.zeros(len(frame), dtype=int)
    codes, levels = pd.factorize(column(frame, by, "by"), sort=True, use_na_sentinel=False)
    if len(levels) > _MOST_LEVELS:
        raise CalibqrError(
            f"by={by!r} has {counted(len(levels), 'level')}, and the limit is {_MOST_LEVELS:,}. "
            "Group its values first, as with pd.cut."
        )
    return pd.Index(levels, name=by), codes


def total(
    state: FitState, kept: dict[bool, Any], new: Any, level: float | None, side: str, by: Any
) -> pd.DataFrame:
    """Return the expected total and its interval, for each level of `by`."""
    coverage = state.level if level is None else check_share("level", level, 0.95)
    check_choice("side", side, ["both", "upper", "lower"])
    if side == "both":
        checked_coverage(coverage)
    require_rows(state, "Totals")
    if is_dask(new):
        raise CalibqrError("total() needs its rows in memory. Call new.compute() first.")
    if pd.api.types.is_list_like(by):
        raise CalibqrError("by must be the name of one column. Join several into one first.")
    frame = state.frame_with_response(new, "new", [by])
    (levels, codes), given = _levels(frame, by), state.read(frame)
    _refuse_unpredictable(state, given)
    check_mean_is_seen(whole := for_integrals(state), given)
    totals, records = Totals(whole, given.clean, _clusters(state, frame, given), kept), []
    tail = (1 - coverage) / (2 if side == "both" else 1)
    for rows in pd.Series(codes).groupby(codes).indices.values():
        centre, draws = totals.draws(rows)
        lower, upper = np.quantile(draws, [tail, 1 - tail], method="inverted_cdf")
        lower = len(rows) * state.model.outcome.floor if side == "upper" else lower
        upper = len(rows) * state.model.outcome.cap if side == "lower" else upper
        if len(rows) == 1:  # The conformal interval is then known, and is the better one.
            one = NewRows(given.clean.take(rows), given.labels.take(rows), None)
            ends = interval_table(state, one, coverage, side=side)
            lower, upper = ends[["lower", "upper"]].iloc[0]
        records.append((centre, lower, upper))
    return pd.DataFrame(records, levels, ["fit", "lower", "upper"])
