"""Intervals and their coverage along time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import likeliest_share
from calibqr.data.frames import column, has_column
from calibqr.data.roles import read_groups, read_groups_and_keys, read_time
from calibqr.design.response import Observed
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.fitted_rows import intervals_of, outcome_for, own_rows, predictors_for
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Band, thinned
from calibqr.diagnostics.series import check_at, named, one_series, rows_with
from calibqr.errors import CalibqrError, suggestion
from calibqr.fitting.interval_table import interval_table, reported_intervals
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

_LATEST_ROWS, _MOST_WINDOWS = 300, 300
_BY_ROW = ["observed", "fit", "lower", "upper", "miss"]


def misses(low: Floats, high: Floats, band: Band) -> Floats:
    """Return how far each response surely lies above its interval or, if negative, below it."""
    with np.errstate(invalid="ignore"):
        above, below = (low - band.upper).clip(0), (high - band.lower).clip(max=0)
    return np.asarray(above + below)


def by_row(
    y: Floats, ends: Floats | None, band: Band, index: pd.Index, which: Integers
) -> pd.DataFrame:
    """Return some rows' responses and intervals, and how far each lies outside; NaN if unknown."""
    y, band = y[which], Band(*(each[which] for each in band))
    low, high = (y, y) if ends is None else ends[which].T
    columns = [y, *band, misses(low, high, band)]
    table = pd.DataFrame(dict(zip(_BY_ROW, columns, strict=True)), index=index[which])
    return table if ends is None else table.assign(censored=low < high)


def _in_order(
    time: pd.Series,
    observed: Observed,
    band: Band,
    index: pd.Index,
    chosen: Integers,
    most: int | None = None,
) -> pd.DataFrame:
    numbers = as_numbers(time)[chosen]
    order = chosen[np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]]
    order = order if most is None else order[-most:]
    table = by_row(*observed, band, index, order)
    return table.assign(time=time.array[order])[["time", *table.columns]]


def _predictors(rows: Observations) -> Iterator[pd.Series]:
    return (rows.column(name) for name in rows.predictors)


def latest_rows(checks: Checks) -> tuple[pd.DataFrame, str]:
    """Return the latest rows with their intervals, and their series; no rows without a time."""
    rows = checks.rows
    if rows.time is None:
        return pd.DataFrame(columns=["time", *_BY_ROW]), ""
    chosen, name = one_series(rows.time, rows.y, rows.groups, _predictors(rows))
    observed = Observed(rows.y, rows.ends)
    return _in_order(rows.time, observed, checks.band, rows.index, chosen, _LATEST_ROWS), name


class Forecasts(NamedTuple):
    """`interval()` along time, the rows' label such as "new", and the name of their series."""

    table: pd.DataFrame
    label: str
    series: str


def forecast_table(state: FitState, new: Any, coverage: float, at: Any = None) -> Forecasts:
    """Return one series' `interval()` along time. New rows need no response yet."""
    if "time" not in state.setup.roles:
        raise CalibqrError('The forecast plot needs a fit with a time. Fit with time="column".')
    at, roles = check_at(at), state.setup.roles
    if new is None:
        rows = _own_rows_at(state, at)
        time, y, index, label = rows.time, Observed(rows.y, rows.ends), rows.index, rows.label
        ends = intervals_of(predictors_for(state, rows), rows, coverage)
        ends = reported_intervals(ends, outcome_for(state, rows))
        groups, columns = rows.groups, _predictors(rows)
    else:
        frame, design = state.frame_with_response(new, "data", at), state.design
        if roles["time"] is None:
            raise CalibqrError(
                "The fit was given its time as values, so new rows have no known time. "
                'Fit with time="column".'
            )
        for name, value in at.items():
            frame = frame[rows_with(column(frame, name, "at"), name, value, "new")]
        time, index, label = read_time(roles["time"], frame), frame.index, "new"
        y = Observed(np.full(len(frame), np.nan))
        if all(has_column(frame, each.name) for each in design.columns):
            y = design.response(design.clean(frame, response=True))
        ends = interval_table(state, state.read(frame), coverage)
        has_groups = has_column(frame, roles.get("groups"))
        groups = read_groups(roles["groups"], frame) if has_groups else None
        columns = (each for name, each in frame.items() if str(name) not in design.left.columns)
    band = Band(*ends[["fit", "lower", "upper"]].to_numpy().T)
    chosen, series = one_series(time, band.centre, groups, columns)
    table = _in_order(time, y, band, index, chosen)
    if table["fit"].isna().all():
        raise CalibqrError("No row of data has both a time and its predictors. Give some that do.")
    return Forecasts(table, label, ", ".join(filter(None, [named(at), series])))


def _own_rows_at(state: FitState, at: dict[str, Any]) -> Observations:
    """Return the held-out rows that have these values."""
    part = state.audit.source or "train"
    rows, groups = own_rows(state, part), state.setup.roles.get("groups")
    keys = state.kept_rows(part).part(part)[0].group_keys
    for name, value in at.items():
        if name in rows.frame:
            found = rows_with(rows.column(name), name, value, rows.label)
        elif name == groups and keys is not None:
            # A fit keeps only a hash of each group's label.
            key = read_groups_and_keys(name, pd.DataFrame({name: [value]}))[1]
            if not (found := keys[rows.positions] == key).any():
                raise CalibqrError(
                    f"No {rows.label} row has {named({name: value})}. Check its spelling, or give "
                    "that series' rows as data=."
                )
        else:
            raise CalibqrError(
                f"at names {name!r}, which is not a column that the fit keeps."
                f"{suggestion(name, filter(None, [*rows.frame, groups]))} For any other column, "
                "give rows that have it as data=."
            )
        rows = rows.take(found)
    return rows


def rolling_coverage(checks: Checks, by_cell: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the coverage in a moving window of rows, and in the periods that are tested.

    A window is as long as a period, and is dated by its middle row.
    """
    rows, periods = checks.rows, by_cell[by_cell["source"] == "period"]
    periods = periods[["n", "observed", "low", "high", "verdict"]].reset_index(drop=True)
    if rows.time is None or periods.empty:
        return pd.DataFrame(columns=["time", "n", "coverage"]), periods.assign(start=[], end=[])
    order = np.argsort(as_numbers(rows.time), kind="stable")
    times, ends = rows.time.array[order], periods["n"].cumsum().to_numpy()
    periods = periods.assign(start=times[ends - periods["n"].to_numpy()], end=times[ends - 1])
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights[order]
    event = checks.covered
    hits, mass = (np.append(0, w.cumsum()) for w in (weights * event.possibly[order], weights))
    window = len(rows) // len(periods)
    starts = np.array(thinned(len(rows) - window + 1, _MOST_WINDOWS))
    shares = (hits[starts + window] - hits[starts]) / (mass[starts + window] - mass[starts])
    if event.inside is not None:
        inside, cell = event.inside[order], np.zeros(window, dtype=int)
        windows = (slice(start, start + window) for start in starts)
        estimates = (likeliest_share(inside[at], event.chance, weights[at], cell) for at in windows)
        shares = np.concatenate([share for share, _ in estimates])
    return pd.DataFrame(
        {"time": times[starts + window // 2], "n": window, "coverage": shares}
    ), periods
