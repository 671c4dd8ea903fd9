"""The user's rows that a fit keeps, and the parts they fall in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.data.roles import read_group_keys, read_groups, read_time, read_weights
from calibqr.plain import Flags, Floats, Integers, stored

PARTS = ("train", "validation", "holdout")


@stored("table")
@dataclass(frozen=True)
class Dataset:
    """One of the user's frames: its tidy columns, its labels, and a value per row of each role.

    `groups` are codes within this frame. `group_keys` hash the labels, to match other frames'.
    """

    frame: pd.DataFrame
    index: pd.Index
    y: Floats
    weights: Floats | None
    groups: Integers | None
    time: pd.Series | None
    group_keys: Integers | None = None

    @classmethod
    def of(cls, source: pd.DataFrame, tidy: pd.DataFrame, y: Floats, roles: dict[str, Any]) -> Self:
        """Read the weights, groups and time of a frame that has been tidied."""
        return cls(
            tidy,
            source.index.copy(),
            y,
            read_weights(roles.get("weights"), source),
            read_groups(roles.get("groups"), source),
            read_time(roles.get("time"), source),
            read_group_keys(roles.get("groups"), source),
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: Integers) -> Self:
        """Return a copy of some rows."""
        present = {name: value for name, value in vars(self).items() if value is not None}
        return replace(self, **{name: value.take(positions) for name, value in present.items()})

    def gaps(self) -> dict[str, Flags]:
        """Mark, for each reason other than its predictors, the rows that cannot be used."""
        gaps = {"a missing response": np.isnan(self.y)}
        if self.weights is not None:
            gaps |= {"a missing weight": np.isnan(self.weights), "a zero weight": self.weights == 0}
        if self.groups is not None:
            gaps["a missing group"] = self.groups < 0
        if self.time is not None:
            gaps["a missing time"] = self.time.isna().to_numpy()
        return gaps


@stored("rows")
@dataclass(frozen=True)
class Parts:
    """The fitted data, and each part's positions in it.

    `own` holds the parts that came as frames of their own, with their usable positions.
    """

    data: Dataset
    positions: dict[str, Integers]
    own: dict[str, tuple[Dataset, Integers]]

    def holds(self, name: str) -> bool:
        """Tell whether a part is here. A fit that was saved without rows may gain a holdout."""
        return name in self.own or name in self.positions

    def part(self, name: str) -> tuple[Dataset, Integers]:
        """Return the table that holds a part, and the part's positions in it."""
        return self.own[name] if name in self.own else (self.data, self.positions[name])

    def with_part(self, name: str, table: Dataset, positions: Integers) -> Self:
        """Return the rows with another frame as one part."""
        return replace(self, own=self.own | {name: (table, positions)})

    def labels(self) -> pd.Series:
        """Return the part that each row of the fitted data went to."""
        codes = np.full(len(self.data), len(PARTS), dtype=np.int8)
        for code, name in enumerate(PARTS):
            if name not in self.own:
                codes[self.positions[name]] = code
        names = np.array([*PARTS, "dropped"], dtype=object)
        return pd.Series(names[codes], index=self.data.index.copy(), name="split")
