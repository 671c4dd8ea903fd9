"""Keeping tracked intervals near the responses that are known when each is made.

A correction that is learnt on some rows can be absurd on others, most of all on a log scale. So an
interval is cut to an envelope: the range of the known responses and of the model's own interval
for the row, with some room on each side.

That adds a miss only where a response passes the envelope. With t times known and d awaited, that
may have happened at d + √(dt) times. While it has happened more often, as under explosive growth,
nothing is cut. So whatever the sequence, the share of times with an added miss tends to 0.
"""

import numpy as np
import pandas as pd

from calibqr.plain import Floats, Integers

# The room is this share of the range, and more while the known responses are few.
_ROOM, _ROWS_PER_RANGE = 0.5, 10


def envelope(
    y: Floats, own: Floats, series: Integers, times: Integers, known: Integers, is_nonnegative: bool
) -> Floats:
    """Return the least and the greatest value that each row's interval may take, as columns.

    Parameters
    ----------
    y : ndarray of shape (n,)
        The responses in order of time; NaN where there is none.
    own : ndarray of shape (n, 2)
        The ends of the model's own interval for each row.
    series : ndarray
        Each row's series as a code from 0. Each has an envelope of its own.
    times, known : ndarray
        The rank of each row's time, and how many times have their responses known by then.
    is_nonnegative : bool
        Whether the envelope ends at 0 until a response is negative.
    """
    order = np.argsort(series, kind="stable")
    keys, firsts = series * len(y) + times, np.searchsorted(series[order], series)
    stops = np.searchsorted(keys[order], series * len(y) + known)

    def so_far(values: np.ndarray, statistic: str, empty: float) -> Floats:
        """Return a running statistic over the known rows of each row's series."""
        running = pd.Series(values).fillna(empty).groupby(series).transform(statistic).to_numpy()
        return np.where(stops > firsts, running[order][stops - 1], empty)

    least, most = so_far(y, "cummin", np.inf), so_far(y, "cummax", -np.inf)
    rows = so_far(~np.isnan(y), "cumsum", 0)
    low, high = np.minimum(least, own[:, 0]), np.maximum(most, own[:, 1])
    floor = np.where(is_nonnegative & (least >= 0), 0, -np.inf)

    def with_room(share: Floats) -> Floats:
        room = np.where(rows > 0, share * (high - low), np.inf)
        return np.maximum(np.column_stack([low - room, high + room]), floor[:, None])

    share = _ROOM + _ROWS_PER_RANGE / rows.clip(1)
    passing = np.flatnonzero(abs(y - y.clip(*with_room(share).T)) > 0)
    once_a_time = passing[np.unique(keys[passing], return_index=True)[1]]
    passes = so_far(np.bincount(once_a_time, minlength=len(y)), "cumsum", 0)
    awaited = times + 1 - known
    # A series that has outrun its envelope before is likely to do so again.
    ends = with_room(share * (1 + passes / awaited))
    ends[passes > awaited + np.sqrt(awaited * known)] = -np.inf, np.inf
    return ends
