"""The sampling error of a share or a mean, given weights and groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibqr.calibration.metrics import effective_size
from calibqr.calibration.normal import normal_score, t_margin
from calibqr.plain import Flags, Floats, Integers

# A variance from few groups is inflated by (t / z)² at this quantile, near those the tests use.
_TAIL = 0.999


@dataclass(frozen=True)
class Precision:
    """The distribution of a weighted share in each cell, as a shifted and scaled binomial.

    Attributes
    ----------
    size : ndarray
        The number of independent rows whose share has the same variance.
    shape : ndarray
        The number whose share has the same skewness. A few heavy weights make it small.
    """

    size: Floats
    shape: Floats

    def times(self, information: Floats | float) -> "Precision":
        """Return the precision of this share of the rows."""
        return Precision(self.size * information, self.shape * information)

    def at_most(self, share: ArrayLike, expected: ArrayLike) -> Floats:
        """Return P(share ≤ `share`), which is exact for independent, unweighted rows."""
        from scipy.special import betainc

        chance = np.clip(expected, 0, 1)
        hits = self.shape * chance + (share - chance) * np.sqrt(self.size * self.shape)
        hits = np.maximum(hits, 0)
        misses = self.shape - hits
        tail = betainc(np.maximum(misses, 1e-9), hits + 1, 1 - chance)
        return np.where(misses > 1e-9, tail, 1.0)

    def at_least(self, share: ArrayLike, expected: ArrayLike) -> Floats:
        """Return P(share ≥ `share`)."""
        return self.at_most(1 - np.asarray(share), 1 - np.asarray(expected))

    def band(self, expected: ArrayLike, tail: ArrayLike) -> tuple[Floats, Floats]:
        """Return the acceptance band of a share, with probability `tail` beyond each end."""
        return self.lowest(expected, tail), self.highest(expected, tail)

    def highest(self, expected: ArrayLike, tail: ArrayLike) -> Floats:
        """Return the upper end of `band`."""
        return 1 - self.lowest(1 - np.asarray(expected), tail)

    def lowest(self, expected: ArrayLike, tail: ArrayLike) -> Floats:
        """Return the lower end of `band`."""
        low = np.zeros(np.broadcast(self.size, expected).shape)
        for step in 0.5 ** np.arange(1, 21):
            low += step * (self.at_most(low + step, expected) < np.asarray(tail))
        return low


@dataclass(frozen=True)
class Sampling:
    """The weights and groups of n rows, and a conservative intraclass correlation."""

    n: int
    weights: Floats | None = None
    groups: Integers | None = None
    correlation: float = 1.0

    @classmethod
    def of(cls, n: int, weights: Floats | None, groups: Integers | None) -> Self:
        """Describe rows, with the weights and the groups' codes in a standard form."""
        return cls(
            n,
            None if weights is None else weights / weights.max(),
            None if groups is None else pd.factorize(groups)[0],
        )

    def judged_from(self, variables: Iterable[Floats | Flags]) -> Self:
        """Return a copy with the largest intraclass correlation estimated from any variable.

        A rare event alone would not do: if the few groups that miss are absent from the sample, its
        variance is underestimated just when its share is furthest off.
        """
        if self.groups is None:
            return self
        weights = self._weights
        alone = weights @ weights
        shared = np.square(np.bincount(self.groups, weights)).sum() - alone
        if shared <= 1e-12 * alone or self._freedom <= 0:
            return self
        inflation = (self.margin(1, 2 * _TAIL - 1) / normal_score(_TAIL)) ** 2
        correlation = 0.0
        for values in variables:
            spread = self.mean(np.square(values - self.mean(values)))
            if spread > 1e-12:
                variance = inflation * (self.standard_error(values) * weights.sum()) ** 2
                correlation = max(correlation, (variance / spread - alone) / shared)
        return replace(self, correlation=min(correlation, 1.0))

    @property
    def _weights(self) -> Floats:
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def _freedom(self) -> float:
        return effective_size(self.n, self.weights, self.groups) - 1

    def margin(self, std_error: float, confidence: float = 0.95) -> float:
        """Return half the width of a confidence interval, given a `standard_error`."""
        return float(t_margin(std_error, max(self._freedom, 1), confidence))

    def mean(self, values: Floats | Flags) -> float:
        """Return the weighted mean."""
        return float(np.average(values, weights=self.weights))

    def standard_error(self, values: Floats | Flags) -> float:
        """Return the standard error of `mean`, with each group as one unit; NaN for one unit."""
        if self._freedom <= 0:
            return np.nan
        parts = self._weights * (values - self.mean(values))
        if self.groups is not None:
            parts = np.bincount(self.groups, parts)
        return float(np.sqrt(parts @ parts * (1 + 1 / self._freedom)) / self._weights.sum())

    def cell_means(self, values: Floats | Flags, cells: Integers) -> Floats:
        """Return the weighted mean in each cell. Cells are numbered from 0 with none empty."""
        weighted = values if self.weights is None else values * self.weights
        return np.asarray(np.bincount(cells, weighted) / np.bincount(cells, self.weights))

    def precision(self, cells: Integers | None = None) -> Precision:
        """Return the precision of a share in each cell, or in all rows as one cell."""
        cells = np.zeros(self.n, dtype=int) if cells is None else cells
        mass = squares = cubes = np.bincount(cells, self.weights).astype(float)
        if self.weights is not None:
            squares, cubes = (np.bincount(cells, self.weights**power) for power in (2, 3))
        variance = squares
        if self.groups is not None:
            pair, pairs = pd.factorize(self.groups * len(mass) + cells)
            together = np.bincount(pairs % len(mass), np.bincount(pair, self.weights) ** 2)
            variance = squares + self.correlation * (together - squares)
        return Precision(mass**2 / variance, (squares**2 / cubes) ** 2 / variance)
