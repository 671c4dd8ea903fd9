"""The null distribution of a share of weighted or dependent rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calibqr.plain import Floats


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
