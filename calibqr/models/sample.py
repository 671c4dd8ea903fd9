"""Rows with a response: the training, validation or holdout part, or new rows to score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size
from calibqr.calibration.outcome import Outcome
from calibqr.data.chunks import chunks
from calibqr.data.dataset import Dataset
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.plain import Flags, Floats, Integers


@dataclass(frozen=True)
class Sample:
    """Some rows of a tidy frame. Their features are built on demand, since all may not fit.

    `y`, `weights`, `groups` and `time` have one entry per position. `y` is on its own scale.
    """

    design: Design
    outcome: Outcome
    frame: pd.DataFrame
    positions: Integers
    y: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    time: pd.Series | None = None

    @classmethod
    def of(cls, design: Design, outcome: Outcome, data: Dataset, positions: Integers) -> Self:
        """Return some rows of a dataset."""
        everything = np.arange(len(data))
        return cls(
            design, outcome, data.frame, everything, data.y, data.weights, data.groups, data.time
        ).take(positions)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def effective_size(self) -> float:
        """The effective sample size, given the weights and groups."""
        return effective_size(len(self), self.weights, self.groups)

    def take(self, which: slice | Integers | Flags) -> Self:
        """Return some of the rows."""
        return replace(
            self,
            positions=self.positions[which],
            y=self.y[which],
            weights=None if self.weights is None else self.weights[which],
            groups=None if self.groups is None else self.groups[which],
            time=None if self.time is None else self.time.iloc[which],
        )

    def at_most(self, rows: int, seed: int = 0) -> Self:
        """Return a uniform sample of the rows, or all of them if they are few."""
        if len(self) <= rows:
            return self
        return self.take(np.sort(np.random.default_rng(seed).choice(len(self), rows, False)))

    def parts(self) -> Iterator[Self]:
        """Yield the rows in chunks of bounded size."""
        return map(self.take, chunks(len(self), self.design.width))

    def features(self) -> Features:
        """Return the features of all the rows at once."""
        return self.design.encode(self.frame.take(self.positions))

    def target_range(self) -> tuple[Floats, Floats]:
        """Return finite ends, on the link's scale, between which to draw each training target.

        They are equal for an untied response. A whole number spans ±½, and a row on a floor or
        cap spreads beyond it.
        """
        linked = self.outcome.link.forward(self.y)
        low, high = replace(self.outcome, floor=-np.inf, cap=np.inf).preimage(self.y)
        low = np.where(np.isfinite(low), low, linked)
        on_floor, on_cap = map(np.isinf, self.outcome.preimage(self.y))
        # Clipped, so that a few outliers do not set the reach.
        spread = np.clip(linked, *np.quantile(linked, [0.01, 0.99])).std() or linked.std()
        return _beyond(low, high, on_floor, spread), -_beyond(-high, -low, on_cap, spread)


def _beyond(low: Floats, high: Floats, in_mass: Flags, spread: float) -> Floats:
    """Return `low`, with a point mass at the bottom spread as thinly as the rows just above it.

    A jump in density would put a kink in the quantile function. Knots round it off, and the mass's
    predicted share then falls short.
    """
    if in_mass.all() or not in_mass.any():
        return np.where(in_mass, low - spread / 2, low)
    above, edge = np.sort(high[~in_mass]), high[in_mass].max()
    near = np.searchsorted(above, above[min(in_mass.sum(), len(above)) // 5], side="right")
    reach = np.clip((above[near - 1] - edge) * in_mass.sum() / near, spread / 2, 3 * spread)
    return np.where(in_mass, np.minimum(low, edge - reach), low)
