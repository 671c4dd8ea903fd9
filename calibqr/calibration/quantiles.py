"""The quantile function that every method ends in."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.recalibration import Recalibration
from calibqr.plain import Flags, Floats, Integers

# Moments are sums over these normal scores, which leave out 1e-15 of the mass.
_NODES = np.linspace(-8, 8, 401)
_MASSES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@dataclass(frozen=True)
class QuantileFunction:
    """A non-decreasing quantile function for each of n rows.

    It is linear in the normal score between the knots and beyond them, on the model's scale.

    Attributes
    ----------
    knots : ndarray of shape (k,)
        Increasing normal scores, at least two.
    values : ndarray of shape (n, k)
        Quantiles at the knots on the model's scale. A row of NaN gives NaN everywhere.

    Examples
    --------
    >>> normal = QuantileFunction(np.array([0.0, 1.0]), np.array([[10.0, 12.0]]))
    >>> normal.at([0.5, 0.975]).round(2)
    array([[10.  , 13.92]])
    """

    knots: Floats
    values: Floats
    outcome: Outcome = Outcome()  # noqa: RUF009 (frozen)
    recalibration: Recalibration | None = None

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the function of some rows."""
        return replace(self, values=self.values[which])

    def only(self, valid: Flags) -> Self:
        """Return the function with NaN for the rows that are not valid."""
        return replace(self, values=np.where(valid[:, None], self.values, np.nan))

    def at(self, taus: ArrayLike) -> Floats:
        """Return quantiles of shape (n, m) at m shared levels, or at (n, m) levels."""
        return self.at_z(normal_score(taus))

    def at_z(self, z: ArrayLike) -> Floats:
        """Return quantiles at finite normal scores, which stay exact where Φ rounds to 1."""
        return self.outcome.observe(self.linked_at(z))

    def linked_at(self, z: ArrayLike) -> Floats:
        """Return quantiles on the model's scale, neither rounded nor clipped."""
        z = np.asarray(z, dtype=float)
        if self.recalibration is not None:
            z = self.recalibration.to_raw(z)
        # Beyond the last knot, count from it, so that every knot's value is met exactly.
        start = np.clip(np.searchsorted(self.knots, z, side="right") - 1, 0, len(self.knots) - 1)
        segment = np.minimum(start, len(self.knots) - 2)
        slopes = np.diff(self.values, axis=1) / np.diff(self.knots)
        if z.ndim == 1:
            base, rise = self.values[:, start], slopes[:, segment]
        else:
            base = np.take_along_axis(self.values, start, axis=1)
            rise = np.take_along_axis(slopes, segment, axis=1)
        rise *= z - self.knots[start]
        rise += base
        return np.asarray(rise)

    def pit_bounds(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the first and last normal score at which each row's quantile equals its y."""
        low, high = self.outcome.preimage(y)
        first = self._crossing(low, (self.values < low[:, None]).sum(axis=1), -np.inf)
        last = self._crossing(high, (self.values <= high[:, None]).sum(axis=1), np.inf)
        return first, last

    def _crossing(self, target: Floats, knots_below: Integers, when_flat: float) -> Floats:
        segment, row = np.clip(knots_below - 1, 0, len(self.knots) - 2), np.arange(len(self))
        left, right = self.values[row, segment], self.values[row, segment + 1]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            share = (target - left) / (right - left)
            z = self.knots[segment] + share * np.diff(self.knots)[segment]
        z = np.where((right == left) & (target == left), when_flat, z)
        return z if self.recalibration is None else self.recalibration.to_nominal(z)

    def cdf(self, y: Floats) -> Floats:
        """Return P(Y ≤ y) for each row."""
        return normal_level(self.pit_bounds(y)[1])

    def pit(self, y: Floats, draws: Floats) -> Floats:
        """Return the level at which each row's quantile reaches its y.

        Where that is a range of levels, the row's uniform draw picks one.
        """
        first, last = map(normal_level, self.pit_bounds(y))
        return first + draws * (last - first)

    def pit_z(self, y: Floats, draws: Floats) -> Floats:
        """Return `pit` as normal scores."""
        first, last = self.pit_bounds(y)
        return np.where(first == last, first, normal_score(self.pit(y, draws)))

    def mean(self) -> Floats:
        """Return the integral of each row's quantile function."""
        return self._centred_nodes()[0]

    def std(self) -> Floats:
        """Return the standard deviation of each row's distribution."""
        return np.asarray(np.sqrt(self._centred_nodes()[1] ** 2 @ _MASSES))

    def _centred_nodes(self) -> tuple[Floats, Floats]:
        nodes = self.at_z(_NODES)
        median = nodes[:, len(_NODES) // 2].copy()
        nodes -= median[:, None]
        offset = nodes @ _MASSES
        return median + offset, nodes - offset[:, None]
