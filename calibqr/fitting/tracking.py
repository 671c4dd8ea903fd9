"""The table that `track` returns."""

import datetime
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.normal import outer_z
from calibqr.conformal.envelope import Past, envelope
from calibqr.conformal.intervals import Request
from calibqr.conformal.scores import HeldOutScores
from calibqr.conformal.tracking import Start, track_scores
from calibqr.data.chunks import per_row
from calibqr.data.columns import describe
from calibqr.data.dataset import Dataset
from calibqr.data.folds import time_ticks
from calibqr.data.frames import column, has_column
from calibqr.data.names import as_spelt
from calibqr.data.overlap import count_reused
from calibqr.data.text import as_number
from calibqr.design.reading import read_dataset
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.state import FitState
from calibqr.fitting.supplied_splits import count_before
from calibqr.models.scoring import tie_draws
from calibqr.plain import Floats, Integers


def track_table(
    state: FitState, new: Any, level: float | None, delay: Any, side: str, by: Any = None
) -> pd.DataFrame:
    """Return `fit`, `lower`, `upper` and `covered` for each row, in the order given."""
    request = Request(state.level if level is None else level, side)
    frame = state.frame_with_response(new, "data", [by])
    series = None if by is None else _series(state, frame, by)
    data = _read(state, frame)
    order, starts, known = _schedule(data, delay)
    clean, y = state.with_strata(data.frame, frame).take(order), data.y[order]
    if len(y) and np.isnan(y).all():
        warn("No row of data has a response yet, so these intervals have not adapted to anything.")
    elif len(known) > 1 and not known[-1]:
        warn(
            f"The delay is longer than the {len(known):,} times of data, so no response arrives "
            "and these intervals have not adapted to anything."
        )
    final, width = state.final, state.design.width
    family = final.family.without_limits()
    # Rows that have no response take no draw, so that they change nothing.
    draws = tie_draws(len(y), state.seed)[np.cumsum(~np.isnan(y)) - 1]

    # The fitted tails are left out, so that a step in the score is a step in proportion.
    def score(chunk: pd.DataFrame, rows: slice) -> Floats:
        function = final.forecast(chunk).stretched(1)
        first, last, pit = family.locate(function, y[rows], draws[rows]).T
        return np.column_stack([first, np.clip(pit, first, last), last])

    def ends(chunk: pd.DataFrame, rows: slice) -> Floats:
        return family.read(final.forecast(chunk).stretched(1), z[rows])

    scores = per_row(clean, width, 3, score)
    scores[np.isnan(y)] = np.nan
    if beyond := int(np.isinf(scores[:, 1]).sum()):
        warn(
            f"The response lies where the model never predicts in {counted(beyond)}, such as "
            "beyond a floor or cap. No interval can cover those. Fit again with a wider support."
        )
    # Conformal quantiles have absorbed the held-out scores already.
    held_out = HeldOutScores.none() if state.conformalization else final.scores
    start, values = Start.of(held_out, request), np.full((len(data), 3), np.nan)
    series = None if series is None else series[order]
    z = track_scores(scores, starts, known, start, series)
    is_closed, times = np.isfinite(z), np.arange(len(known)).repeat(np.diff(starts))
    z = np.hstack([z, np.tile([-1, 0, 1], (len(z), 1)) * outer_z(request.coverage)])
    tracked, own = np.hsplit(per_row(clean, width, 6, ends), 2)
    past = Past(y, times, known[times], state.setup.response_range)
    # A young series has a wide envelope, so that of all the rows applies too.
    for codes in (np.zeros(len(y), dtype=int), *([] if series is None else [series])):
        limits = envelope(past, own, codes, request.coverage)
        np.clip(tracked, limits[:, :1], limits[:, 1:], out=tracked, where=is_closed)
    values[order] = tracked
    lower, centre, upper = values.T
    covered = pd.arrays.BooleanArray(
        (lower <= data.y) & (data.y <= upper), np.isnan(centre + data.y)
    )
    lower, upper = final.with_open_end(side, lower, upper)
    columns = {"fit": centre, "lower": lower, "upper": upper, "covered": covered}
    return pd.DataFrame(columns, index=frame.index)


def _series(state: FitState, frame: pd.DataFrame, by: Any) -> Integers:
    """Return each row's level of `by` as a code from 0. Rows that have none share the first."""
    if pd.api.types.is_list_like(by) or isinstance(by, bool):
        raise CalibqrError(
            'by must be the name of one column, as in by="city". To track each combination of '
            "several columns, join them into one."
        )
    name = as_spelt(str(by), [each.name for each in state.design.columns])
    if name in state.design.left.columns and name not in state.design.predictors:
        raise CalibqrError(
            f"by={by!r} is the response, which is not known when a row is predicted. Name the "
            "column that tells the series apart."
        )
    values = column(frame, by, "by")
    codes: Integers = describe(str(by), values, as_factor=True).read(values).codes.astype(int)
    if len(codes) and codes.max() < 0:
        warn(f"Column {by!r} is missing in every row, so all the rows share one correction.")
    elif len(codes) > 1 and len(np.unique(codes)) == len(codes):
        warn(
            f"No two rows have the same {by!r}, so no level has a history to learn from. Give the "
            "earlier rows too, or name the column that tells the series apart."
        )
    return codes + 1


def _read(state: FitState, frame: pd.DataFrame) -> Dataset:
    """Read the rows, and refuse any whose response the model has seen."""
    if lacking := [name for name in state.design.left.columns if not has_column(frame, name)]:
        raise CalibqrError(
            f"track learns from the responses, and data has no column {lacking[0]!r}. Add it, with "
            "missing values where a response is not known yet; or use interval()."
        )
    data = read_dataset(state.design, frame, {"time": state.setup.roles.get("time")})
    if data.ends is not None or state.audit.scores.pit_range is not None:
        raise CalibqrError(
            "track needs to know whether each interval covered, which a censored response does "
            "not tell. Use calibrate() on recent rows instead."
        )
    answered, rows = np.flatnonzero(~np.isnan(data.y)), state.rows
    used = [count_reused(data, answered, *rows.part(p)).exact for p in rows.names] if rows else []
    if any(used):
        raise CalibqrError(
            f"{counted(min(sum(used), len(answered)))} of data were used in fitting, so their "
            "intervals would depend on their own responses. Give only the rows that came later."
        )
    latest = state.latest_time
    if data.time is not None and latest is not None and (early := count_before(data.time, latest)):
        warn(
            f"The model was trained on responses later than {counted(early)} of data, so their "
            "intervals are not forecasts. Give only the rows that came later."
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
    if (
        isinstance(delay, Integral)
        and not isinstance(delay, bool | np.timedelta64)
        and int(delay) >= 1
    ):
        times = np.arange(len(starts) - 1)
        return order, starts, np.maximum(times + 1 - min(int(delay), len(times)), 0)
    span = _span(delay)
    if data.time is None or data.time.dtype.kind not in "Mm":
        raise CalibqrError(
            f"delay={delay!r} is a time span, which needs a fit whose time column holds dates. "
            "Give the delay as a count of times."
        )
    # Nanoseconds in Python's integers, so that no span is too long and no date too far.
    times = ticks[starts[:-1]].astype(object) * pd.Timedelta(1, data.time.dt.unit).value
    length = int(span.asm8.astype(int)) * pd.Timedelta(1, span.unit).value
    return order, starts, np.searchsorted(times, times - length, side="right")


def as_span(value: Any) -> Any:
    """Return a time span such as "7D" as a Timedelta, and anything else as NaT."""
    # pandas would read a bare number as nanoseconds.
    is_text = isinstance(value, str) and as_number(value.strip()) is None
    is_span = is_text or isinstance(value, datetime.timedelta | np.timedelta64)
    try:
        return pd.to_timedelta(value) if is_span else pd.NaT
    except (ValueError, OverflowError):
        return pd.NaT


def _span(delay: Any) -> pd.Timedelta:
    if not (span := as_span(delay)) > pd.Timedelta(0):
        raise CalibqrError(
            f'delay must be a whole number of at least 1, or a time span such as "1D"; got '
            f"{delay!r}. A row's own response is never known when its interval is made."
        )
    return span
