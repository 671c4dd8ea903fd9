"""The quantile function that every method predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibqr.calibration import piecewise
from calibqr.calibration.distributions import Distributions
from calibqr.calibration.masses import Masses, Plateaus
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.recalibration import Recalibration
from calibqr.calibration.tails import Tails
from calibqr.plain import Flags, Floats, Integers

# Moments are sums over these normal scores, which leave out 1e-15 of the mass.
_NODES = np.linspace(-8, 8, 401)
_NODE_CHANCES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
# For moments, a tail fitted to n rows is held constant beyond probability 1 / (_HORIZON · n).
_HORIZON = 100


@dataclass(frozen=True)
class QuantileFunction(Distributions):
    """A non-decreasing quantile function for each of n rows.

    On the model's scale it is linear in the normal score between the knots. A level is mapped
    through the `recalibration`, then the point `masses`, then the `tails`.

    Attributes
    ----------
    knots : ndarray of shape (k,)
        Increasing normal scores, at least two.
    values : ndarray of shape (n, k)
        The continuous part's quantiles at the knots, on the model's scale. A row of NaN gives NaN
        everywhere.
    tails : Tails or None
        Without them, the function goes on linearly in the normal score.
    plateaus : Plateaus or None
        Point masses that a monotone constraint has made part of the `values`.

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
    tails: Tails | None = None
    masses: Masses | None = None
    plateaus: Plateaus | None = None

    @classmethod
    def averaged(cls, each: Sequence[Self], outcome: Outcome) -> Self:
        """Average functions that share their knots and recalibration, on the model's scale."""
        tails = [function.tails for function in each if function.tails is not None]
        none = Masses(np.zeros(0), np.zeros((len(each[0]), 0)))
        masses = Masses.averaged([function.masses or none for function in each])
        return replace(
            each[0],
            values=np.mean([function.values for function in each], axis=0),
            outcome=outcome,
            tails=Tails.averaged(tails) if tails else None,
            masses=masses if len(masses.values) else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the function of some rows."""
        masses = self.masses and self.masses.rows(which)
        plateaus = self.plateaus and self.plateaus.rows(which)
        return replace(self, values=self.values[which], masses=masses, plateaus=plateaus)

    def only(self, valid: Flags) -> Self:
        """Return the function with NaN for the rows that are not valid."""
        if valid.all():
            return self
        masses = self.masses
        if masses is not None:
            masses = replace(masses, chances=np.where(valid[:, None], masses.chances, np.nan))
        return replace(self, values=np.where(valid[:, None], self.values, np.nan), masses=masses)

    def recalibrated(self, recalibration: Recalibration) -> Self:
        """Return the function with one more recalibration of its levels."""
        if self.recalibration is not None:
            recalibration = recalibration.followed_by(self.recalibration)
        return replace(self, recalibration=recalibration)

    def stretched(self, factor: float) -> Self:
        """Return the function stretched about its median, without fitted tails."""
        centre = piecewise.evaluate(self.knots, self.values, np.zeros(1))
        return replace(self, values=centre + factor * (self.values - centre), tails=None)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """The knots and values between the tails, plus one knot in each tail to set its slope."""
        if self.tails is None:
            return self.knots, self.values
        probes = self.tails.probes
        probed = piecewise.evaluate(self.knots, self.values, probes)
        (start, end), (low, high) = probed[:, [0, -1]].T, self.tails.slopes(probed)
        inner = (self.knots > probes[0] + 1e-6) & (self.knots < probes[-1] - 1e-6)
        knots = np.concatenate([probes[0] - [1, 0], self.knots[inner], probes[-1] + [0, 1]])
        return knots, np.column_stack([start - low, start, self.values[:, inner], end, end + high])

    def _continuous_at(self, z: Floats) -> Floats:
        if self.tails is None or (
            -self.tails.starts[0] <= z.min(initial=0) and z.max(initial=0) <= self.tails.starts[1]
        ):
            linked = piecewise.evaluate(self.knots, self.values, z)
        else:
            linked = piecewise.evaluate(*self._table, self.tails.warp.to_raw(z))
        return self.plateaus.imposed(z, linked) if self.plateaus else linked

    def _continuous_bounds(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        start, end = self.outcome.preimage(low, high)
        first, last = piecewise.invert(*self._table, start, end)
        if self.tails is not None:
            first, last = self.tails.warp.to_nominal(first), self.tails.warp.to_nominal(last)
        if (plateaus := self.plateaus) is not None:
            first = plateaus.crossing(first, plateaus.linked < start[:, None])
            last = plateaus.crossing(last, plateaus.linked <= end[:, None])
        return first, last

    def _read(self, z: ArrayLike, is_observed: bool) -> Floats:
        at = np.asarray(z, dtype=float)
        if self.recalibration is not None:
            at = self.recalibration.to_raw(at)

        def continuous(z: Floats) -> Floats:
            linked = self._continuous_at(z)
            if not is_observed:
                return linked
            observed = self.outcome.observe(linked)
            return self.plateaus.exact(linked, observed) if self.plateaus else observed

        if self.masses is None:
            return continuous(at)
        values = self.masses.values
        edges = [self._continuous_bounds(np.full(len(self), value))[0] for value in values]
        at, which = self.masses.locate(at, np.column_stack(edges))
        mass_values = values if is_observed else self.outcome.link.forward(values)
        return np.where(which < 0, continuous(at), mass_values[which])

    def linked_at(self, z: ArrayLike) -> Floats:
        """Return quantiles on the model's scale, neither rounded nor clipped."""
        return self._read(z, is_observed=False)

    def at_z(self, z: ArrayLike) -> Floats:
        """Return quantiles at finite normal scores, which stay exact where Φ rounds to 1."""
        return self._read(z, is_observed=True)

    def pit_bounds(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each row's PIT, as normal scores."""
        first, last = self._continuous_bounds(low, high)
        if self.masses is not None:
            values, high = self.masses.values, low if high is None else high
            first = self.masses.whole_z(first, values < low[:, None])
            last = self.masses.whole_z(last, values <= high[:, None])
        if self.recalibration is None:
            return first, last
        return self.recalibration.to_nominal(first), self.recalibration.to_nominal(last)

    def _atoms(self, rarest: float | None, stride: int = 1) -> tuple[Floats, Floats]:
        """Discretise each distribution finely. Return the values and their probabilities."""
        limit = np.inf
        if self.tails is not None:
            limit = -float(normal_score(rarest or 1 / (_HORIZON * self.tails.rows)))
        # The limit applies to the nominal level, which a recalibration may map much further out.
        every, shares = _NODES[::stride], _NODE_CHANCES[::stride] / _NODE_CHANCES[::stride].sum()
        z = every.clip(-limit, limit)
        z = z if self.recalibration is None else self.recalibration.to_raw(z)
        if self.masses is None:
            return self.outcome.observe(self._continuous_at(z)), shares
        masses, nodes = self.masses, every.clip(min(z[0], -limit), max(z[-1], limit))
        continuous = self.outcome.observe(self._continuous_at(nodes))
        values = np.hstack([continuous, np.broadcast_to(masses.values, masses.chances.shape)])
        chances = np.hstack([masses.continuous_chance[:, None] * shares, masses.chances])
        if self.recalibration is None:
            return values, chances
        order = np.argsort(values, axis=1, kind="stable")
        totals = np.take_along_axis(chances, order, axis=1).cumsum(axis=1)
        totals = normal_level(self.recalibration.to_nominal(normal_score(totals / totals[:, -1:])))
        return np.take_along_axis(values, order, axis=1), np.diff(totals, prepend=0)

    def mean(self, rarest: float | None = None, upto: float = np.inf) -> Floats:
        """Return the integral of each row's quantile function, capped at `upto`."""
        values, chances = self._atoms(rarest)
        values = np.minimum(values, upto)
        # Centre on a middle value, so that a large offset costs no precision.
        middle = values[:, len(_NODES) // 2].copy()
        return np.asarray(middle + ((values - middle[:, None]) * chances).sum(axis=1))

    def moments(self, rarest: float | None = None, stride: int = 1) -> tuple[Floats, Floats]:
        """Return each row's mean and standard deviation. A larger `stride` is rougher."""
        values, chances = self._atoms(rarest, stride)
        values -= (middle := values[:, len(_NODES) // stride // 2].copy())[:, None]
        first = (weighted := values * chances).sum(axis=1)
        return middle + first, np.sqrt(((weighted * values).sum(axis=1) - first**2).clip(0))

    def expected_shortfall(self, tau: float, side: int, rarest: float | None = None) -> Floats:
        """Return the mean of the quantiles above τ (`side` 1) or below it (`side` −1)."""
        chance = 1 - tau if side > 0 else tau
        if rarest is None and self.tails is not None:
            rarest = min(1 / self.tails.rows, chance) / _HORIZON
        (values, chances), quantile = self._atoms(rarest), self.at([tau])
        excess = (np.maximum(side * (values - quantile), 0) * chances).sum(axis=1)
        return np.asarray(quantile[:, 0] + side * excess / chance)
