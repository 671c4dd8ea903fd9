"""Numeric columns on a common scale, whatever their units and tails."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibqr.models.kernel.interpolation import interpolate
from calibqr.plain import Floats, Integers, stored

_RANK_POINTS = np.linspace(0, 1, 65)


@stored("numeric scaler")
@dataclass(frozen=True)
class NumericScaler:
    """Robust scales of the columns that vary; those with over two values come first.

    Attributes
    ----------
    columns : ndarray
        Positions in the features.
    centre, spread : ndarray
        Median and interquartile range; for a two-valued column, mean and range.
    points, shares : tuple of ndarray
        The empirical distribution of each standardised column with over two values.
    limits : ndarray of shape (2, columns)
        Standardised values beyond which a value counts as an outlier, and the line stays flat.
        They are infinite where a trend goes on.
    """

    columns: Integers
    centre: Floats
    spread: Floats
    points: tuple[Floats, ...]
    shares: tuple[Floats, ...]
    limits: Floats

    @classmethod
    def fit(cls, numeric: Floats) -> Self:
        """Learn the scales."""
        ordered = np.sort(numeric.T, axis=1)
        steps = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
        columns = np.concatenate([np.flatnonzero(steps > 1), np.flatnonzero(steps == 1)])
        ordered, continuous = ordered[columns], steps[columns] > 1

        def at(shares: Floats) -> Floats:
            return np.asarray(ordered[:, np.round(shares * (len(numeric) - 1)).astype(int)].T)

        least, low, lower, median, upper, high, most = at(np.array([0, 1, 5, 10, 15, 19, 20]) / 20)
        centre = np.where(continuous, median, ordered.mean(axis=1))
        # Where over half the values are equal, the others' typical distance sets the scale.
        spread = np.where(continuous, upper - lower, (most - least) / 1.5)
        for j in np.flatnonzero(spread == 0):
            spread[j] = 2 * np.median(np.abs(ordered[j] - centre[j])[ordered[j] != centre[j]])
        reach = np.where(continuous & (high > low), 1.5 * (high - low), 4 * spread)
        limits = (np.stack([low - reach, high + reach]) - centre) / spread
        points, shares = [], []
        for k, values in enumerate(map(np.unique, at(_RANK_POINTS).T[continuous])):
            below, up_to = ordered[k].searchsorted(values), ordered[k].searchsorted(values, "right")
            points.append((values - centre[k]) / spread[k])
            shares.append((below + up_to) / (2 * len(numeric)))
        return cls(columns, centre, spread, tuple(points), tuple(shares), limits)

    def _standard(self, numeric: Floats) -> Floats:
        standard = numeric.T[self.columns].astype(float, copy=False)
        with np.errstate(over="ignore"):
            standard -= self.centre[:, None]
            standard /= self.spread[:, None]
        return np.asarray(np.clip(standard, -1e6, 1e6, out=standard))

    def excess(self, numeric: Floats) -> Floats:
        """Return how far each standardised value lies beyond its limits, as (columns, rows)."""
        standard = self._standard(numeric)
        return standard - np.clip(standard, self.limits[0, :, None], self.limits[1, :, None])

    def transform(self, numeric: Floats) -> tuple[Floats, Floats]:
        """Return two (columns, rows) arrays: inputs for a network, and for a straight line.

        A network sees the mean of a softly clipped value and its rank, which spreads crowded
        values apart. A line sees the value itself, unless that is an outlier.
        """
        standard = self._standard(numeric)
        squashed = np.square(standard)  # In place from here, since new arrays cost more than sums.
        squashed /= 9
        squashed += 1
        np.divide(standard, np.sqrt(squashed, out=squashed), out=squashed)
        for j, (points, shares) in enumerate(zip(self.points, self.shares, strict=True)):
            squashed[j] = squashed[j] / 2 + interpolate(standard[j], points, 1.5 * (shares - 0.5))
        return squashed, np.clip(standard, *self.limits[:, :, None], out=standard)


def robust_scale(values: Floats) -> float:
    """Return a standard deviation that a few outliers do not set."""
    low, lower, upper, high = np.quantile(values, [0.01, 0.1, 0.9, 0.99])
    if upper > lower:
        low, high = max(low, lower - 4 * (upper - lower)), min(high, upper + 4 * (upper - lower))
    return float(np.clip(values, low, high).std() or values.std())
