"""Each row's scores of a quantile function against its response. Metrics are means of these."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.metrics import GRID, pinball
from calibqr.calibration.normal import normal_level
from calibqr.plain import Floats

_CACHED_ROWS = 1024  # Rows by 99 levels then stay in the processor's cache.


class RowMetrics(NamedTuple):
    """Each row's PIT with its bounds, its median and raw interval, and its pinball loss."""

    first: Floats
    last: Floats
    pit: Floats
    centre: Floats
    lower: Floats
    upper: Floats
    pinball: Floats

    @classmethod
    def of(cls, function: Distributions, y: Floats, draws: Floats, ends: Iterable[float]) -> Self:
        """Score some rows. `ends` are the levels of the interval, and `draws` break PIT ties."""
        first, last = map(normal_level, function.pit_bounds(y))
        centre, lower, upper = function.at([0.5, *ends]).T
        pit = first + draws * (last - first)
        return cls(first, last, pit, centre, lower, upper, grid_loss(function, y))

    @classmethod
    def joined(cls, chunks: Iterable[Self]) -> Self:
        """Return the metrics of all the chunks' rows."""
        return cls(*map(np.concatenate, zip(*chunks, strict=True)))


def grid_loss(function: Distributions, y: Floats) -> Floats:
    """Return each row's mean pinball loss over the 99 levels."""
    blocks = (slice(start, start + _CACHED_ROWS) for start in range(0, len(y), _CACHED_ROWS))
    return np.concatenate([pinball(y[at], function.rows(at).at(GRID), GRID) for at in blocks])
