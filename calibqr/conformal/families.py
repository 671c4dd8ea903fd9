"""Families of nested intervals, one of which is fixed before the held-out rows are scored.

Conformal prediction is valid for any such family, so the choice affects only the widths. A family
gives each row a value at every threshold z, which never falls as z grows. Near 0, that value is
the row's own quantile at the level Φ(z).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.plain import Floats, stored

_CERTAIN = 0.95
_SUPPORTING_ROWS, _EARLIEST_START = 5, 1.96
_FREE_UNITS, _SLOWDOWN = 2, 8
_NO_LIMIT = 1e300


@stored("family")
@dataclass(frozen=True)
class Family:
    """The plain family, which follows the model's own quantiles at every threshold."""

    def scores(
        self, function: Distributions, y: Floats, high: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the first and the last threshold at which each row's value equals its y.

        With `high`, a response lies from y up to that, and the thresholds span that range.
        """
        return function.pit_bounds(y, high)

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        """Return each row's values at finite thresholds."""
        return function.at_z(z)

    def locate(
        self, function: Distributions, y: Floats, draws: Floats, high: Floats | None = None
    ) -> Floats:
        """Return `first`, `last` and `pit` of `HeldOutScores` for some responses, as columns.

        A row whose median is all but certain lies in every interval. If it scored 0, the intervals
        of the other rows would shrink until they took all the misses. So it scores its drawn PIT,
        which is never less.
        """
        (first, last), pit = self.scores(function, y, high), function.pit_z(y, draws, high)
        if high is None and (first < last).any():
            start, end = map(normal_level, function.pit_bounds(function.at_z(np.zeros(1))[:, 0]))
            drawn, is_certain = np.clip(pit, first, last), end - start > _CERTAIN
            first, last = np.where(is_certain, drawn, [first, last])
        return np.column_stack([first, last, pit])

    def read(self, function: Distributions, z: Floats) -> Floats:
        """Return each row's values at any thresholds. An infinite one gives the support's end."""
        if np.isfinite(z).all():
            return self.at_z(function, z)
        values, (low, high) = (
            self.at_z(function, np.where(np.isinf(z), 0, z)),
            function.outcome.support,
        )
        ends = function.outcome.restricted(np.where(z < 0, low, high))
        return np.where(np.isfinite(z) | np.isnan(values), values, ends)

    def without_limits(self) -> "Family":
        """Return the family for responses that may drift anywhere."""
        return self


@stored("margin")
@dataclass(frozen=True)
class Margin(Family):
    """The network's and the linear method's family, which adds the same margin to every row.

    Up to the threshold `start`, the training rows show each row's own spread. Beyond it, an end
    moves by `unit` for each unit of z, on the model's scale, as in conformalized quantile
    regression. Otherwise one miss in a narrow row would multiply the width of every other row.
    An end moves 8 times more slowly once it is past the `limits`, which are about the least and
    the greatest training response, and at least 2 units past its start.
    """

    start: float
    unit: float
    limits: tuple[float, float]

    @classmethod
    def of(cls, function: Distributions, linked_y: Floats, rows: float) -> Family:
        """Fix the family by some training rows' forecasts, unless those have no spread."""
        start = max(_EARLIEST_START, -float(normal_score(min(_SUPPORTING_ROWS / rows, 0.5))))
        unit = float(np.median(np.diff(function.linked_at([-start, start])))) / (2 * start)
        if unit <= 0:
            return Family()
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
        """Return each side's sign, each row's value at `start`, and how far it moves at speed 1."""
        starts = function.linked_at([-self.start, self.start]).T
        return [
            (sign, start, np.maximum(sign * (limit - start), _FREE_UNITS * self.unit))
            for sign, start, limit in zip((-1, 1), starts, self.limits, strict=True)
        ]

    def scores(
        self, function: Distributions, y: Floats, high: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the first and the last threshold at which each row's value equals its y."""
        (first, last), targets = function.pit_bounds(y, high), function.outcome.preimage(y, high)
        for sign, start, room in self._sides(function):
            for z, target in zip((first, last), targets, strict=True):
                distance = sign * (target - start)
                slowed = np.maximum(distance, room + _SLOWDOWN * (distance - room))
                np.copyto(z, sign * (self.start + slowed / self.unit), where=distance > 0)
        return first, last

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        """Return each row's values at finite thresholds."""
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
class Stretch(Family):
    """CLEAR's family: beyond the threshold `start`, an interval stretches about its median."""

    start: float

    def scores(
        self, function: Distributions, y: Floats, high: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the first and the last threshold at which each row's value equals its y."""
        (first, last), targets = function.pit_bounds(y, high), function.outcome.preimage(y, high)
        lower, median, upper = function.linked_at([-self.start, 0, self.start]).T
        for sign, end in ((-1, lower), (1, upper)):
            for z, target in zip((first, last), targets, strict=True):
                with np.errstate(divide="ignore", invalid="ignore"):
                    stretched = self.start * (target - median) / np.abs(end - median)
                np.copyto(z, stretched, where=sign * (target - end) > 0)
        return first, last

    def at_z(self, function: Distributions, z: Floats) -> Floats:
        """Return each row's values at finite thresholds."""
        inner, median = z.clip(-self.start, self.start), function.linked_at([0.0])
        stretched = median + (function.linked_at(inner) - median) * np.abs(z) / self.start
        return np.where(z == inner, function.at_z(inner), function.outcome.observe(stretched))
