"""What a network learns from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.data.chunks import chunks
from calibqr.design.features import Features
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers


@dataclass(frozen=True)
class Examples:
    """Training rows: their features on demand, and the range in which each target is drawn."""

    features: Callable[[Integers], Features]
    low: Floats
    high: Floats
    weights: Floats | None
    numeric_width: int
    level_counts: tuple[int, ...]

    @classmethod
    def of(cls, rows: Sample, targets: tuple[Floats, Floats] | None = None) -> Self:
        """Return the examples of predicting these rows' response, or other targets."""
        design = rows.design
        return cls(
            lambda which: rows.take(which).features(),
            *(targets or rows.target_range()),
            rows.weights,
            design.numeric_width,
            design.level_counts,
        )

    def __len__(self) -> int:
        return len(self.low)

    @property
    def targets(self) -> Floats:
        """The middle of each target's range."""
        return (self.low + self.high) / 2

    def narrowed(self, centres: Floats, share: float) -> Self:
        """Return the examples with each target's range shrunk toward a centre."""
        low, high = (centres + share * (end - centres) for end in (self.low, self.high))
        return replace(self, low=low, high=high)

    def at_most(self, rows: int, seed: int) -> Self:
        """Return a uniform sample of the examples, or all of them if they are few."""
        if len(self) <= rows:
            return self
        kept = np.sort(np.random.default_rng(seed).choice(len(self), rows, replace=False))
        return replace(
            self,
            features=lambda which: self.features(kept[which]),
            low=self.low[kept],
            high=self.high[kept],
            weights=None if self.weights is None else self.weights[kept],
        )

    def in_chunks(self, width: int = 0) -> Iterator[tuple[Integers, Features]]:
        """Yield positions and features, in chunks that stay small with `width` more columns."""
        for part in chunks(len(self), self.numeric_width + len(self.level_counts) + width):
            which = np.arange(part.start, part.stop)
            yield which, self.features(which)
