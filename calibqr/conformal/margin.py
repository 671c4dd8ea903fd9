"""How intervals grow beyond the levels at which the training rows show each row's own spread.

Conformal prediction allows any nested family of intervals that is fixed before the held-out rows
are seen. Ours follows the model's quantiles at first, and then adds the same margin to every
row, as conformalized quantile regression does. Otherwise one miss in a row that was predicted
to be narrow would get a huge score, and would multiply the width of every other row.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.normal import normal_score
from calibqr.plain import Floats, stored

_SUPPORTING_ROWS, _EARLIEST_START = 5, 1.96
# An end slows down once it is past all training responses, and this many units past its start.
_FREE_UNITS, _SLOWDOWN = 2, 8
_NO_LIMIT = 1e300


@stored("margin")
@dataclass(frozen=True)
class Margin:
    """Beyond the normal score `start`, an end moves by `unit` per score, on the model's scale.

    `limits` are about the least and the greatest training response on that scale.
    """

    start: float
    unit: float
    limits: tuple[float, float]

    @classmethod
    def of(cls, function: Distributions, linked_y: Floats, rows: float) -> Self | None:
        """Fix the family by some training rows' forecasts; None if those have no spread."""
        start = max(_EARLIEST_START, -float(normal_score(min(_SUPPORTING_ROWS / rows, 0.5))))
        unit = float(np.median(np.diff(function.linked_at([-start, start])))) / (2 * start)
        if unit <= 0:
            return None
        # Rounded, so that a file saved without rows holds no row's response.
        grain = unit / _SLOWDOWN
        lowest, highest = (
            grain * np.round([linked_y.min() / grain, linked_y.max() / grain])
        ).tolist()
        return cls(start, unit, (lowest, highest))

    def without_limits(self) -> Self:
        """Return the family that never slows down, for responses that may drift anywhere."""
        return replace(self, limits=(-_NO_LIMIT, _NO_LIMIT))

    def _sides(self, function: Distributions) -> list[tuple[int, Floats, Floats]]:
        """Return each side's sign, each row's quantile at its start, and its room at full pace."""
        starts = function.linked_at([-self.start, self.start]).T
        return [
            (sign, start, np.maximum(sign * (limit - start), _FREE_UNITS * self.unit))
            for sign, start, limit in zip((-1, 1), starts, self.limits, strict=True)
        ]

    def scores(self, function: Distributions, y: Floats) -> tuple[Floats, Floats]:
        """Return `pit_bounds` for this family: the first and last score at which it reaches y."""
        (first, last), targets = function.pit_bounds(y), function.outcome.preimage(y)
        for sign, start, room in self._sides(function):
            for z, target in zip((first, last), targets, strict=True):
                distance = sign * (target - start)
                slowed = np.maximum(distance, room + _SLOWDOWN * (distance - room))
                np.copyto(z, sign * (self.start + slowed / self.unit), where=distance > 0)
        return first, last

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        """Return the family's values at finite scores."""
        values = function.at_z(z.clip(-self.start, self.start))
        if np.abs(z).max(initial=0) <= self.start:
            return values
        for sign, start, room in self._sides(function):
            free = (sign * z - self.start) * self.unit
            distance = np.minimum(free, room[:, None] + (free - room[:, None]) / _SLOWDOWN)
            moved = function.outcome.observe(start[:, None] + sign * distance)
            values = np.where(free > 0, moved, values)
        return values


@stored("stretch")
@dataclass(frozen=True)
class Stretch:
    """CLEAR's family: beyond the normal score `start`, an interval stretches about its median."""

    start: float

    def without_limits(self) -> Self:
        """Return the same family, which never slows down."""
        return self

    def scores(self, function: Distributions, y: Floats) -> tuple[Floats, Floats]:
        """Return `pit_bounds` for this family: the first and last score at which it reaches y."""
        (first, last), targets = function.pit_bounds(y), function.outcome.preimage(y)
        low, median, high = function.linked_at([-self.start, 0, self.start]).T
        for sign, end in ((-1, low), (1, high)):
            for z, target in zip((first, last), targets, strict=True):
                with np.errstate(divide="ignore", invalid="ignore"):
                    stretched = self.start * (target - median) / np.abs(end - median)
                np.copyto(z, stretched, where=sign * (target - end) > 0)
        return first, last

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        """Return the family's values at finite scores."""
        inner, median = z.clip(-self.start, self.start), function.linked_at([0.0])
        stretched = median + (function.linked_at(inner) - median) * np.abs(z) / self.start
        return np.where(z == inner, function.at_z(inner), function.outcome.observe(stretched))
