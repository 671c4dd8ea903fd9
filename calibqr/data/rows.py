"""A subset of a dataset's rows with their responses, which models and checks subclass."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from calibqr.data.dataset import Dataset, censored_rows
from calibqr.plain import Flags, Floats, Integers


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The rows at some `positions` of a clean frame. The frame is shared and never copied.

    `y`, `ends`, `weights`, `groups` and `time` have one entry for each position, as in `Dataset`.
    `y` is on its own scale, and the weights are sampling weights.
    """

    _PER_ROW: ClassVar[tuple[str, ...]] = ("positions", "y", "ends", "weights", "groups", "time")

    frame: pd.DataFrame
    positions: Integers
    y: Floats
    ends: Floats | None = None
    weights: Floats | None = None
    groups: Integers | None = None
    time: pd.Series | None = None

    @classmethod
    def _all_of(cls, data: Dataset, **more: Any) -> Self:
        roles = {name: getattr(data, name) for name in ("frame", *Rows._PER_ROW[1:])}
        return cls(positions=np.arange(len(data)), **roles, **more)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_censored(self) -> Flags:
        """Whether each row's response is known only to lie in a range."""
        return censored_rows(self.ends, len(self))

    @property
    def span(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that each response can be."""
        return (self.y, self.y) if self.ends is None else (self.ends[:, 0], self.ends[:, 1])

    def _per_row(self) -> dict[str, Any]:
        return {name: v for name in self._PER_ROW if (v := getattr(self, name)) is not None}

    def take(self, which: slice | Integers | Flags) -> Self:
        """Return some of the rows."""
        taken = {name: getattr(v, "iloc", v)[which] for name, v in self._per_row().items()}
        return replace(self, **taken)

    def subsample(self, most: int, seed: int = 0) -> Integers:
        """Return the indices of a uniform sample of at most `most` rows."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))

    def at_most(self, most: int, seed: int = 0) -> Self:
        """Return a uniform sample of at most `most` rows."""
        return self if len(self) <= most else self.take(self.subsample(most, seed))

    def table(self) -> pd.DataFrame:
        """Return these rows of the frame, numbered from 0."""
        return self.frame.take(self.positions).reset_index(drop=True)

    def column(self, name: str) -> pd.Series:
        """Return one column of these rows."""
        return self.frame[name].take(self.positions)
