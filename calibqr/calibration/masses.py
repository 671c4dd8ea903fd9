"""Point masses: values with a probability of their own, beside a distribution's continuous part.

With probabilities pⱼ and the continuous part's CDF F, the mixture's CDF is
Σ pⱼ·1[vⱼ ≤ y] + (1 − Σp)·F(y). Both tails are summed, since a probability near 1 loses precision.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.plain import Flags, Floats, Integers


def _score(below: Floats, above: Floats) -> Floats:
    """Return the normal score of a level, given the probabilities below and above it."""
    return np.asarray(
        normal_score(np.minimum(below, above).clip(0, 1)) * np.where(below < above, 1, -1)
    )


@dataclass(frozen=True)
class Masses:
    """Increasing `values` on the response's scale, and their `chances` as (rows, values)."""

    values: Floats
    chances: Floats

    @classmethod
    def averaged(cls, each: list[Self]) -> Self:
        """Return the mean probabilities. A value counts as zero where it is not listed."""
        values = np.unique(np.concatenate([masses.values for masses in each]))
        chances = np.zeros((len(each[0].chances), len(values)))
        for masses in each:
            chances[:, np.searchsorted(values, masses.values)] += masses.chances / len(each)
        return cls(values, chances)

    @property
    def continuous_chance(self) -> Floats:
        """Each row's probability of the continuous part."""
        return np.asarray((1 - self.chances.sum(axis=1)).clip(1e-300))

    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the chances of some rows."""
        return type(self)(self.values, self.chances[which])

    def whole_z(self, continuous_z: Floats, is_below: Flags) -> Floats:
        """Map the continuous part's normal scores to the mixture's, given the masses below them."""
        share = self.continuous_chance
        below = share * normal_level(continuous_z) + (self.chances * is_below).sum(axis=1)
        above = share * normal_level(-continuous_z) + (self.chances * ~is_below).sum(axis=1)
        # Beyond z = 37 a tail probability rounds to 0, and there the masses hardly move the score.
        return np.where(np.isinf(whole := _score(below, above)), continuous_z, whole)

    def locate(self, z: Floats, continuous_z: Floats) -> tuple[Floats, Integers]:
        """Map the mixture's `z` to the continuous part's, and to the index of a mass there, or −1.

        `continuous_z` is the continuous part's normal score at each mass, as (rows, values).
        """
        shape, share = (len(self.chances), z.shape[-1]), self.continuous_chance
        below, above = (np.broadcast_to(normal_level(each), shape).copy() for each in (z, -z))
        tau, survival, which = below.copy(), above.copy(), np.full(shape, -1)
        for j in range(len(self.values)):
            chance = self.chances[:, j, None]
            start = share * normal_level(continuous_z[:, j]) + self.chances[:, :j].sum(axis=1)
            end = share * normal_level(-continuous_z[:, j]) + self.chances[:, j + 1 :].sum(axis=1)
            into, back = tau - start[:, None], survival - end[:, None]
            which[(into > 0) & (back >= 0)] = j
            below -= np.clip(into, 0, chance)
            above -= np.clip(back, 0, chance)
        inner = _score(below / share[:, None], above / share[:, None])
        return np.where(np.minimum(tau, survival) > 0, inner.clip(-37, 37), z), which


@dataclass(frozen=True)
class Plateaus:
    """Point masses held as flat stretches of a quantile function, whose ends are exact.

    From the normal score in `starts` to that in `ends`, as (rows, values), the quantile is the
    value. It is at most that before, and at least that after. `linked` are the increasing `values`
    on the model's scale.
    """

    values: Floats
    linked: Floats
    starts: Floats
    ends: Floats

    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the plateaus of some rows."""
        return type(self)(self.values, self.linked, self.starts[which], self.ends[which])

    def imposed(self, z: Floats, quantiles: Floats) -> Floats:
        """Return a function's quantiles at `z`, on the model's scale, with the plateaus."""
        for value, start, end in zip(self.linked, self.starts.T, self.ends.T, strict=True):
            least = np.where(z >= start[:, None], value, -np.inf)
            quantiles = quantiles.clip(least, np.where(z <= end[:, None], value, np.inf))
        return quantiles

    def crossing(self, z: Floats, is_below: Flags) -> Floats:
        """Move where each row's function crosses a target, given the plateaus below the target."""
        least = self.ends.max(axis=1, where=is_below, initial=-np.inf)
        return z.clip(least, self.starts.min(axis=1, where=~is_below, initial=np.inf))

    def exact(self, linked: Floats, observed: Floats) -> Floats:
        """Undo the rounding error that the inverse link leaves on a plateau."""
        return np.select([linked == each for each in self.linked], list(self.values), observed)
