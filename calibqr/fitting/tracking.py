"""The table that `track` returns."""

import datetime
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.normal import normal_score
from calibqr.conformal.intervals import Request, interval_ends, read_ends
from calibqr.conformal.scores import HeldOutScores
from calibqr.conformal.tracking import track_scores
from calibqr.data.dataset import PARTS, Dataset
from calibqr.data.folds import time_ticks
from calibqr.data.overlap import count_reused
from calibqr.design.per_row import per_row
from calibqr.design.reading import read_dataset
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.state import FitState
from calibqr.fitting.updates import with_signed_scores
from calibqr.plain import Floats, Integers

_HISTORY = np.linspace(0.005, 0.995, 100)


def track_table(
    state: FitState, new: Any, level: float | None, delay: Any, side: str
) -> pd.DataFrame:
    """Return `fit`, `lower`, `upper` and `covered` for each row, in the order given."""
    request = Request(state.level if level is None else level, side)
    frame = state.frame_with_response(new, "data")
    state = with_signed_scores(state, "track")
    data = _read(state, frame)
    order, starts, known = _schedule(data, delay)
    tidy, y = state.with_strata(data.frame, frame).take(order), data.y[order]
    draws, width = state.tie_draws(len(y)), state.design.width

    # The fitted tails are left out, so that a step in the score is a step in proportion.
    def pit(chunk: pd.DataFrame, rows: slice) -> Floats:
        return state.forecast(chunk).stretched(1).pit_z(y[rows], draws[rows])

    scores = per_row(tidy, width, 1, pit)[:, 0]
    scores[np.isnan(y)] = np.nan
    tracked = track_scores(scores, starts, known, *_start(state, request))
    z = np.repeat(tracked, np.diff(starts), axis=0)
    values = np.full((len(data), 3), np.nan)
    values[order] = per_row(
        tidy, width, 3, lambda chunk, rows: read_ends(state.forecast(chunk), z[rows], 1)
    )
    lower, centre, upper = values.T
    covered = pd.arrays.BooleanArray(
        (lower <= data.y) & (data.y <= upper), np.isnan(centre + data.y)
    )
    columns = {"fit": centre, "lower": lower, "upper": upper, "covered": covered}
    return pd.DataFrame(columns, index=frame.index)


def _read(state: FitState, frame: pd.DataFrame) -> Dataset:
    """Read the rows, and refuse any whose response the model has seen."""
    columns = set(map(str, frame.columns))
    if lacking := [name for name in state.design.left.expression.columns if name not in columns]:
        raise CalibqrError(
            f"track learns from the responses, and data has no column {lacking[0]!r}. Add it, with "
            "missing values where a response is not known yet; or use interval()."
        )
    data = read_dataset(state.design, frame, {"time": state.setup.roles.get("time")})
    answered, rows = np.flatnonzero(~np.isnan(data.y)), state.rows
    if len(data) and not len(answered):
        warn("No row of data has a response yet, so these intervals have not adapted to anything.")
    used = [
        count_reused(data, answered, *rows.part(p)).exact for p in PARTS if rows and rows.holds(p)
    ]
    if any(used):
        raise CalibqrError(
            f"{counted(min(sum(used), len(answered)))} of data were used in fitting, so their "
            "intervals would depend on their own responses. Give only the rows that came later."
        )
    return data


def _schedule(data: Dataset, delay: Any) -> tuple[Integers, Integers, Integers]:
    """Return the rows in order of time, where each time starts, and how many are known at each."""
    order = ticks = np.arange(len(data))
    if data.time is not None:
        order = np.flatnonzero(data.time.notna())
        order = order[np.argsort(time_ticks(data.time)[order], kind="stable")]
        ticks = time_ticks(data.time)[order]
    starts = np.append(np.unique(ticks, return_index=True)[1], len(order))
    if isinstance(delay, Integral) and not isinstance(delay, bool) and int(delay) >= 1:
        return order, starts, np.maximum(np.arange(len(starts) - 1) + 1 - int(delay), 0)
    span = _span(delay)
    if data.time is None or data.time.dtype.kind not in "Mm":
        raise CalibqrError(
            f"delay={delay!r} is a time span, which needs a fit whose time column holds dates. "
            "Give the delay as a count of times."
        )
    times = pd.Index(data.time.take(order[starts[:-1]])).as_unit("ns")
    return order, starts, times.searchsorted(times - span, side="right")


def _span(delay: Any) -> pd.Timedelta:
    is_text = isinstance(delay, str) and not delay.strip().isdigit()
    is_span = is_text or isinstance(delay, datetime.timedelta | np.timedelta64)
    span = pd.to_timedelta(delay, errors="coerce") if is_span else pd.NaT
    if not span > pd.Timedelta(0):
        raise CalibqrError(
            f'delay must be a whole number of at least 1, or a time span such as "1D"; got '
            f"{delay!r}. A row's own response is never known when its interval is made."
        )
    return span


def _start(state: FitState, request: Request) -> tuple[Floats, Floats, Floats]:
    """Return the starting thresholds, each tail's target, and scores to size the first steps by."""
    miss = 1 - request.coverage
    rates = {"both": [miss / 2] * 2, "upper": [0, miss], "lower": [miss, 0]}[request.side]
    # Conformal quantiles have absorbed the scores already.
    scores = HeldOutScores.none() if state.conformalization else state.audit.scores
    own = interval_ends(HeldOutScores.none(), request)[:2]
    thresholds = np.array(interval_ends(scores, request, equal_tailed=True)[:2])
    thresholds = np.where(np.isfinite(thresholds), thresholds, own)
    return thresholds, np.array(rates), normal_score(np.random.default_rng(0).permutation(_HISTORY))
