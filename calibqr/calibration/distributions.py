"""Predicted distributions, one for each of n rows, and all that follows from their quantiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.recalibration import Recalibration
from calibqr.plain import Flags, Floats, Integers


class Distributions(ABC):
    """A non-decreasing quantile function for each row, read at levels τ or normal scores z."""

    outcome: Outcome

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the distributions of some rows."""

    @abstractmethod
    def linked_at(self, z: ArrayLike) -> Floats:
        """Return quantiles on the model's scale, neither rounded nor clipped."""

    @abstractmethod
    def at_z(self, z: ArrayLike) -> Floats:
        """Return quantiles at finite normal scores, which stay exact where Φ rounds to 1."""

    @abstractmethod
    def pit_bounds(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each row's PIT, as normal scores.

        A response lies from `low` to `high`, which by default are equal; see `Outcome.preimage`.
        """

    @abstractmethod
    def mean(self, rarest: float | None = None, upto: float = np.inf) -> Floats:
        """Return each row's mean of min(Y, `upto`).

        Quantiles are held constant beyond tail probability `rarest`.
        """

    @abstractmethod
    def expected_shortfall(self, tau: float, side: int, rarest: float | None = None) -> Floats:
        """Return the mean of the quantiles above τ (`side` 1) or below it (`side` −1)."""

    @abstractmethod
    def recalibrated(self, recalibration: Recalibration) -> Self:
        """Return the distributions with one more recalibration of their levels."""

    @abstractmethod
    def stretched(self, factor: float) -> Self:
        """Return the distributions stretched about their medians, without fitted tails."""

    def at(self, taus: ArrayLike) -> Floats:
        """Return quantiles of shape (n, m) at m shared levels, or at (n, m) levels."""
        return self.at_z(normal_score(taus))

    def cdf(self, y: Floats) -> Floats:
        """Return P(Y ≤ y) for each row."""
        return normal_level(self.pit_bounds(y)[1])

    def survival(self, times: Floats) -> Floats:
        """Return P(Y > t) for each row, with a column for each time."""
        z = [self.pit_bounds(np.full(len(self), time))[1] for time in times]
        return normal_level(-np.column_stack(z))

    def pit(self, y: Floats, draws: Floats) -> Floats:
        """Return the probability integral transform (PIT): the level at which each row reaches y.

        Where that is a range of levels, the row's uniform draw picks one.
        """
        first, last = map(normal_level, self.pit_bounds(y))
        return first + draws * (last - first)

    def pit_z(self, y: Floats, draws: Floats, high: Floats | None = None) -> Floats:
        """Return `pit` as normal scores. With `high`, each response lies from y up to that."""
        first, last = self.pit_bounds(y, high)
        # Work in the nearer tail, since levels near 1 lose precision.
        sign = np.where(first > 0, -1, 1)
        start, end = normal_level(sign * first), normal_level(sign * last)
        drawn = sign * normal_score(start + draws * (end - start))
        return np.where(first == last, first, np.clip(drawn, first, last))

    def pit_range(self, low: Floats, high: Floats, draws: Floats) -> Floats:
        """Return the ends of each PIT as normal scores, in two columns; equal unless censored."""
        ends = np.where(low < high, self.pit_bounds(low, high), self.pit_z(low, draws, high))
        return np.asarray(ends.T)


@dataclass(frozen=True)
class Stitched(Distributions):
    """Rows that take their distributions from different sources, such as folds or strata.

    Row i is row `places[i]` of `parts[sources[i]]`.
    """

    parts: Sequence[Distributions]
    sources: Integers
    places: Integers
    outcome: Outcome

    @classmethod
    def of(cls, codes: Integers, part: Callable[[int, Integers], Distributions]) -> Self:
        """Call `part(code, rows)` for the rows of each code. `codes` must not be empty."""
        distinct, sources = np.unique(codes, return_inverse=True)
        parts, places = [], np.empty(len(codes), dtype=int)
        for source, code in enumerate(distinct.tolist()):
            rows = np.flatnonzero(sources == source)
            places[rows] = np.arange(len(rows))
            parts.append(part(code, rows))
        return cls(parts, sources, places, parts[0].outcome)

    def __len__(self) -> int:
        return len(self.sources)

    def rows(self, which: slice | Integers | Flags) -> Self:
        """Return the distributions of some rows."""
        return type(self)(self.parts, self.sources[which], self.places[which], self.outcome)

    def stretched(self, factor: float) -> Self:
        """Return the functions stretched about their medians."""
        return replace(self, parts=[part.stretched(factor) for part in self.parts])

    def recalibrated(self, recalibration: Recalibration) -> Self:
        """Return the distributions with one more recalibration of their levels."""
        return replace(self, parts=[part.recalibrated(recalibration) for part in self.parts])

    def _gathered(self, read: Callable[[Distributions, Flags], Floats]) -> Floats:
        masks = [self.sources == source for source in range(len(self.parts))]
        pieces = [
            read(part.rows(self.places[mask]), mask)
            for part, mask in zip(self.parts, masks, strict=True)
        ]
        result = np.empty((len(self), *pieces[0].shape[1:]))
        for piece, mask in zip(pieces, masks, strict=True):
            result[mask] = piece
        return result

    def linked_at(self, z: ArrayLike) -> Floats:
        """Return quantiles on the model's scale."""
        at = np.asarray(z)
        return self._gathered(lambda part, rows: part.linked_at(at if at.ndim == 1 else at[rows]))

    def at_z(self, z: ArrayLike) -> Floats:
        """Return quantiles at normal scores."""
        at = np.asarray(z)
        return self._gathered(lambda part, rows: part.at_z(at if at.ndim == 1 else at[rows]))

    def pit_bounds(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each row's PIT, as normal scores."""
        ends = np.stack([low, low if high is None else high])
        first, last = self._gathered(
            lambda part, at: np.column_stack(part.pit_bounds(*ends[:, at]))
        ).T
        return first, last

    def survival(self, times: Floats) -> Floats:
        """Return P(Y > t) for each row, with a column for each time."""
        return self._gathered(lambda part, _: part.survival(times))

    def mean(self, rarest: float | None = None, upto: float = np.inf) -> Floats:
        """Return each row's mean."""
        return self._gathered(lambda part, _: part.mean(rarest, upto))

    def expected_shortfall(self, tau: float, side: int, rarest: float | None = None) -> Floats:
        """Return the mean of the quantiles beyond τ."""
        return self._gathered(lambda part, _: part.expected_shortfall(tau, side, rarest))
