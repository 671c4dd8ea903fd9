"""Keeping tracked intervals near the responses that are known when each is made.

A correction that is learnt on some rows can be absurd on others, most of all on a log scale. So an
interval is cut to an envelope: the range of the known responses and of the model's own interval
for the row, with some room on each side.

That adds a miss only where a response passes the envelope. With t times known and d awaited, that
may have happened at d + √(dt) times. While it has happened more often, as under explosive growth,
nothing is cut. So whatever the sequence, the share of times with an added miss tends to 0.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.plain import Floats, Integers

_ROOM = 0.5  # As a share of the range.


class Past(NamedTuple):
    """The responses, and when each becomes known.

    Attributes
    ----------
    y : ndarray
        The responses in order of time; NaN where there is none.
    times, known : ndarray
        The rank of each row's time, and how many times have their responses known by then.
    fitted : tuple of float
        The range of the fitted responses.
    """

    y: Floats
    times: Integers
    known: Integers
    fitted: tuple[float, float]


def envelope(past: Past, own: Floats, series: Integers, coverage: float) -> Floats:
    """Return the least and the greatest value that each row's interval may take, as columns.

    `own` has the model's lower end, median and upper end for each row. Each of the `series`, which
    are codes from 0, has its own envelope. That stops at 0, unless a response has been
    negative or the row's own median is.
    """
    y, times, known, fitted = past
    order = np.argsort(series, kind="stable")
    keys, firsts = series * len(y) + times, np.searchsorted(series[order], series)
    stops = np.searchsorted(keys[order], series * len(y) + known)

    def so_far(values: np.ndarray, statistic: str, empty: float) -> Floats:
        """Return a running statistic over the known rows of each row's series."""
        running = pd.Series(values).fillna(empty).groupby(series).transform(statistic).to_numpy()
        return np.where(stops > firsts, running[order][stops - 1], empty)

    least, most = so_far(y, "cummin", np.inf), so_far(y, "cummax", -np.inf)
    rows = so_far(~np.isnan(y), "cumsum", 0)
    # The model's ends can be absurd too, so they count only within the fitted range.
    lowest, median, highest = own.T
    low = np.min([least, median, lowest.clip(fitted[0])], axis=0)
    high = np.max([most, median, highest.clip(max=fitted[1])], axis=0)
    floor = np.where(np.minimum(least, median).clip(max=fitted[0]) >= 0, 0, -np.inf)

    def with_room(share: Floats) -> Floats:
        room = np.where(rows > 0, share * (high - low), np.inf)
        return np.column_stack([low - room, high + room]).clip(floor[:, None])

    # The range of a few responses says little of the far quantiles.
    share = _ROOM + 1 / ((1 - coverage) * rows.clip(1))
    passing = np.flatnonzero(abs(y - y.clip(*with_room(share).T)) > 0)
    once_a_time = passing[np.unique(keys[passing], return_index=True)[1]]
    passes = so_far(np.bincount(once_a_time, minlength=len(y)), "cumsum", 0)
    awaited = times + 1 - known
    # A series that has outrun its envelope before is likely to do so again.
    ends = with_room(share * (1 + passes / awaited))
    ends[passes > awaited + np.sqrt(awaited * known)] = -np.inf, np.inf
    return ends
