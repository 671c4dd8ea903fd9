"""Intervals and their coverage along time."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.roles import read_time
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.fitted_rows import intervals_of, own_rows, predictors_for
from calibqr.diagnostics.scores import Band, thinned
from calibqr.errors import CalibqrError
from calibqr.fitting.interval_table import interval_table
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

_LATEST_ROWS, _MOST_WINDOWS = 300, 300
_BY_ROW = ["observed", "fit", "lower", "upper", "miss"]


def by_row(y: Floats, band: Band, index: pd.Index, which: Integers) -> pd.DataFrame:
    """Return some rows' responses and intervals, and how far each lies outside; NaN if unknown."""
    y, centre, lower, upper = (each[which] for each in (y, *band))
    columns = [y, centre, lower, upper, y - np.clip(y, lower, upper)]
    return pd.DataFrame(dict(zip(_BY_ROW, columns, strict=True)), index=index[which])


def _in_order(
    time: pd.Series, y: Floats, band: Band, index: pd.Index, most: int | None = None
) -> pd.DataFrame:
    numbers = as_numbers(time)
    order = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
    order = order if most is None else order[-most:]
    return by_row(y, band, index, order).assign(time=time.array[order])[["time", *_BY_ROW]]


def latest_rows(checks: Checks) -> pd.DataFrame:
    """Return the latest rows with their intervals; none without a time."""
    rows = checks.rows
    if rows.time is None:
        return pd.DataFrame(columns=["time", *_BY_ROW])
    return _in_order(rows.time, rows.y, checks.band, rows.index, _LATEST_ROWS)


def forecast_table(state: FitState, new: Any, coverage: float) -> tuple[pd.DataFrame, str]:
    """Return `interval()` along time, and the rows' label. New rows need no response yet."""
    if "time" not in state.setup.roles:
        raise CalibqrError('The forecast plot needs a fit with a time. Fit with time="column".')
    if new is None:
        rows = own_rows(state, state.audit.source or "train")
        time, y, index, label = rows.time, rows.y, rows.index, rows.label
        ends = intervals_of(predictors_for(state, rows), rows, coverage)
    else:
        frame, design = state.frame_with_response(new, "data"), state.design
        if (name := state.setup.roles["time"]) is None:
            raise CalibqrError(
                "The fit was given its time as values, so new rows have no known time. "
                'Fit with time="column".'
            )
        time, index, label = read_time(name, frame), frame.index, "new"
        y = np.full(len(frame), np.nan)
        if {column.name for column in design.columns} <= set(map(str, frame.columns)):
            y = design.response(design.clean(frame, response=True))
        ends = interval_table(state, state.read(frame), coverage)
    table = _in_order(time, y, Band(*ends[["fit", "lower", "upper"]].to_numpy().T), index)
    if table["fit"].isna().all():
        raise CalibqrError("No row of data has both a time and its predictors. Give some that do.")
    return table, label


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
    hits, mass = (
        np.append(0, w.cumsum()) for w in (weights * checks.covered.possibly[order], weights)
    )
    window = len(rows) // len(periods)
    starts = np.array(thinned(len(rows) - window + 1, _MOST_WINDOWS))
    shares = (hits[starts + window] - hits[starts]) / (mass[starts + window] - mass[starts])
    return pd.DataFrame(
        {"time": times[starts + window // 2], "n": window, "coverage": shares}
    ), periods
