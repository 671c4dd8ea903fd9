"""A unit for each level of a factor, where the levels are on very different scales.

Sales in a village and in a capital share no slope and no spread. Measured from each level's own
median, in its own spread, they do.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibqr.models.encoder.numeric import robust_scale
from calibqr.plain import Floats, Integers, stored

# The standard deviation of the levels' log spreads, beyond which the starting model cannot follow.
_LEAST_DISPARITY = 0.7
_FEWEST_ROWS = 5


@stored("level units")
@dataclass(frozen=True)
class LevelUnits:
    """The median and the spread of the response at each level of one `factor`.

    The last of each is that of all the rows. It serves code −1, and levels with one row.
    """

    factor: int
    centres: Floats
    spreads: Floats

    @classmethod
    def fit(cls, factor: int, codes: Integers, levels: int, y: Floats) -> Self:
        """Measure each level's responses."""
        counts, centres, spreads = _by_level(codes, levels, y)
        counts, overall = np.append(counts, 0), robust_scale(y) or 1.0
        # A few rows can lie close together by chance, so their unit leans to that of all the rows.
        trust = 1 - 1 / counts.clip(1) ** 2
        centres = np.where(counts > 1, np.append(centres, 0), np.median(y))
        return cls(factor, centres, np.append(spreads, 1) ** trust * overall ** (1 - trust))

    def of(self, codes: Integers) -> tuple[Floats, Floats]:
        """Return each row's centre and spread, given the codes of all the factors."""
        return self.centres[codes[:, self.factor]], self.spreads[codes[:, self.factor]]


def _by_level(codes: Integers, levels: int, y: Floats) -> tuple[Integers, Floats, Floats]:
    """Return each level's number of rows, median, and mean distance from that median."""
    codes, y = codes[codes >= 0], y[codes >= 0]
    counts = np.bincount(codes, minlength=levels)
    starts = (np.cumsum(counts) - counts).clip(max=len(y) - 1)
    short_codes = codes.astype(np.min_scalar_type(levels))  # numpy sorts short integers by radix.

    def quantile(values: Floats, share: float) -> Floats:
        order = np.argsort(values)
        order = order[np.argsort(short_codes[order], kind="stable")]
        return np.asarray(values[order[starts + (share * (counts - 1).clip(0)).astype(int)]])

    centres = quantile(y, 0.5)
    distances = np.abs(y - centres[codes])
    # The largest few are pulled in, so that a mistyped response does not set a unit.
    limits = quantile(distances, 0.97)[codes]
    distances = np.where(limits > 0, np.minimum(distances, limits), distances)
    spreads = np.bincount(codes, distances, levels) / (counts - 1).clip(1)
    # A level whose responses are all equal gets a unit far below any other's.
    least = spreads[spreads > 0].min(initial=robust_scale(y) or 1.0)
    return counts, centres, np.where(spreads > 0, spreads, least / 100)


def _disparity(codes: Integers, levels: int, y: Floats) -> float:
    """Return the standard deviation of the levels' log spreads, less the part due to chance."""
    counts, _, spreads = _by_level(codes, levels, y)
    if (is_own := counts >= _FEWEST_ROWS).sum() < 2:
        return 0.0
    counts, logs = counts[is_own], np.log(spreads[is_own])
    squares = np.square(logs - np.average(logs, weights=counts)) - 2 / counts
    return float(np.sqrt(max(counts @ squares / len(y), 0)))


def factor_with_own_units(codes: Integers, level_counts: tuple[int, ...], y: Floats) -> int | None:
    """Return the factor whose levels differ most in their spread, if they differ enough."""
    found = [_disparity(*pair, y) for pair in zip(codes.T, level_counts, strict=True)]
    return int(np.argmax(found)) if max(found, default=0) > _LEAST_DISPARITY else None
