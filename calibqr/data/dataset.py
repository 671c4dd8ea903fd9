"""The user's rows that a fit keeps, and the parts they fall in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.data.folds import NO_FOLD
from calibqr.data.roles import read_groups_and_keys, read_time, read_weights
from calibqr.plain import Flags, Floats, Integers, stored

PARTS = ("train", "validation", "holdout")


def united(*positions: Integers) -> Integers:
    """Return the union of some positions in order, many times faster than `np.union1d`."""
    return np.flatnonzero(np.bincount(np.concatenate(positions)))


def censored_rows(ends: Floats | None, rows: int) -> Flags:
    """Flag the rows whose two ends differ."""
    return np.zeros(rows, dtype=bool) if ends is None else np.asarray(ends[:, 0] < ends[:, 1])


@stored("table")
@dataclass(frozen=True)
class Dataset:
    """One of the user's frames: its validated columns, index, response, weights, groups and time.

    `groups` are codes within this frame. `group_keys` are hashes that match across frames.
    `copy_of` is the position of each row's first copy. Only first copies are in the split.

    If some response is censored, `ends` has the least and the greatest value that each row's can
    be, as two columns. `y` is then only the value that was recorded, such as a censoring time.
    """

    frame: pd.DataFrame
    index: pd.Index
    y: Floats
    weights: Floats | None
    groups: Integers | None
    time: pd.Series | None
    group_keys: Integers | None = None
    copy_of: Integers | None = None
    ends: Floats | None = None

    @classmethod
    def of(
        cls,
        source: pd.DataFrame,
        clean: pd.DataFrame,
        y: Floats,
        ends: Floats | None,
        roles: dict[str, Any],
    ) -> Self:
        """Build a dataset from a clean frame, with the weights, groups and time of its `source`."""
        weights = read_weights(roles.get("weights"), source)
        groups, keys = read_groups_and_keys(roles.get("groups"), source)
        time = read_time(roles.get("time"), source)
        return cls(clean, source.index.copy(), y, weights, groups, time, keys, ends=ends)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_censored(self) -> Flags:
        """Whether each row's response is known only to lie in a range."""
        return censored_rows(self.ends, len(self))

    def take(self, positions: Integers) -> Self:
        """Return a copy of some rows."""
        present = {name: value for name, value in vars(self).items() if value is not None}
        taken = {name: value.take(positions, axis=0) for name, value in present.items()}
        return replace(replace(self, **taken), copy_of=None)

    def extended(self, other: "Dataset") -> "Dataset":
        """Return these rows and then the other's, with groups matched by their labels."""

        def joined(first: Any, second: Any) -> Any:
            return None if first is None else np.concatenate([first, second])

        weights = None
        if self.weights is not None or other.weights is not None:
            weights = joined(
                *(np.ones(len(d)) if d.weights is None else d.weights for d in (self, other))
            )
        ends = None
        if self.ends is not None or other.ends is not None:
            ends = joined(
                *(np.column_stack([d.y, d.y]) if d.ends is None else d.ends for d in (self, other))
            )
        keys = joined(self.group_keys, other.group_keys)
        columns = self.frame.columns.intersection(other.frame.columns)
        return Dataset(
            pd.concat([self.frame[columns], other.frame[columns]], ignore_index=True),
            pd.RangeIndex(len(self) + len(other)),
            joined(self.y, other.y),
            weights,
            None if keys is None else pd.factorize(keys)[0],
            None if self.time is None else pd.concat([self.time, other.time], ignore_index=True),
            keys,
            ends=ends,
        )

    def with_lone_groups(self) -> Self:
        """Return the rows with each one that has no group in a group of its own."""
        if self.groups is None or self.group_keys is None or (self.groups >= 0).all():
            return self
        is_lone = self.groups < 0
        own = self.groups.max() + is_lone.cumsum()
        keys = np.where(is_lone, own, self.group_keys)
        return replace(self, groups=np.where(is_lone, own, self.groups), group_keys=keys)

    def count(self, positions: Integers) -> int:
        """Count these rows together with their copies."""
        if self.copy_of is None:
            return len(positions)
        return int(np.bincount(self.copy_of, minlength=len(self))[positions].sum())

    def spread_to_copies(self, values: Integers) -> Integers:
        """Give every copy of a row that row's value."""
        return values if self.copy_of is None else values[self.copy_of]

    def gaps(self) -> dict[str, Flags]:
        """Flag the rows that cannot be used, by reason. Missing predictors are not checked here."""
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
class SplitRows:
    """The fitted data, and each part's positions in it.

    `own` holds the parts that came as frames of their own, with their usable positions.
    `folds` has the fold of each training row of a cross-fit, whose out-of-fold predictions
    make those same rows its validation part.
    """

    data: Dataset
    positions: dict[str, Integers]
    own: dict[str, tuple[Dataset, Integers]]
    folds: Integers | None = None

    def holds(self, name: str) -> bool:
        """Tell whether a part's rows are stored. A fit saved without rows may gain a holdout."""
        return name in self.own or name in self.positions

    @property
    def names(self) -> list[str]:
        """The parts that are stored: first any former holdouts that the model has seen."""
        former = [name for name in self.positions | self.own if name not in PARTS]
        return [*former, *filter(self.holds, PARTS)]

    def renamed(self, old: str, new: str) -> Self:
        """Return a copy in which a part has another name too."""
        if old in self.own:
            return self.with_part(new, *self.own[old])
        return replace(self, positions=self.positions | {new: self.positions[old]})

    def part(self, name: str) -> tuple[Dataset, Integers]:
        """Return the table that holds a part, and the part's positions in it."""
        if name == "validation" and self.folds is not None:
            return self.data, self.positions["train"][self.folds != NO_FOLD]
        return self.own[name] if name in self.own else (self.data, self.positions[name])

    def every_position(self) -> Integers:
        """Return the positions of all the parts' rows in the fitted data, in order."""
        return united(*self.positions.values())

    def with_part(self, name: str, table: Dataset, positions: Integers) -> Self:
        """Return a copy in which the named part is these positions of another dataset."""
        return replace(self, own=self.own | {name: (table, positions)})

    def labels(self) -> pd.Series:
        """Return the part that each row of the fitted data went to."""
        codes = np.full(len(self.data), len(PARTS), dtype=np.int8)
        for name in self.positions.keys() - self.own.keys():
            codes[self.positions[name]] = PARTS.index(name) if name in PARTS else 0
        names = np.array([*PARTS, "dropped"], dtype=object)
        return pd.Series(
            names[self.data.spread_to_copies(codes)], index=self.data.index.copy(), name="split"
        )

    def fold_labels(self) -> pd.Series:
        """Return the fold of each row of the fitted data; missing for a row in none."""
        codes = np.full(len(self.data), NO_FOLD)
        if self.folds is not None:
            codes[self.positions["train"]] = self.folds
        codes = self.data.spread_to_copies(codes)
        folds = pd.arrays.IntegerArray(codes, codes == NO_FOLD)
        return pd.Series(folds, index=self.data.index.copy(), name="fold")
