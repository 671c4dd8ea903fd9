"""Features: the numeric columns and factor codes that a model takes as input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from calibqr.data.cleaning import Values
from calibqr.design.axes import Axis
from calibqr.design.imputation import Gaps
from calibqr.plain import Flags, Floats, Integers

AVERAGE_LEVEL = -1
_Inputs = TypeVar("_Inputs")


class Offsets(NamedTuple):
    """The offsets' `columns` among the numeric features, and an exposure's `typical` logarithm."""

    columns: tuple[int, ...] = ()
    typical: float | None = None

    def of(self, numeric: Floats) -> Floats:
        """Return the sum of each row's offsets."""
        return np.asarray(numeric[:, list(self.columns)].sum(axis=1))


class Source(NamedTuple):
    """The raw columns of some rows, from which a constraint makes variants of them."""

    axes: tuple[Axis, ...]
    values: Values
    encode: Callable[[Values, int], "Features"]

    def take(self, which: slice | Integers | Flags) -> "Source":
        """Return some of the rows."""
        return self._replace(values={name: each[which] for name, each in self.values.items()})

    def on_grid(self, rows: Integers) -> tuple["Features", Integers]:
        """Return some rows at each point of the grid in turn, and each one's position."""
        points = np.meshgrid(*(axis.grid for axis in self.axes), indexing="ij")
        values = self.take(positions := np.tile(rows, points[0].size)).values
        for axis, numbers in zip(self.axes, points, strict=True):
            values[axis.name] = axis.moved(values[axis.name], numbers.ravel().repeat(len(rows)))
        return self.encode(values, len(positions)), positions


@dataclass(frozen=True)
class Features:
    """Evaluated predictors: numbers, and factors as integer codes.

    Attributes
    ----------
    numeric : ndarray of shape (n, p)
        Finite float64, not standardised.
    codes : ndarray of shape (n, f)
        Each factor's level, from 0; `AVERAGE_LEVEL` for one that no training row had.
    valid : ndarray of shape (n,)
        Whether the row can be predicted. The others hold harmless values.
    levels : ndarray of shape (n, g)
        The level of each term such as ``(1 | g)``, from 0; −1 for a new or missing one.
    source : Source or None
        The raw columns, if the design has a monotone constraint.
    gaps : Gaps or None
        The missing values over which to average a prediction, if there are any.
    offsets : Offsets
        Which numeric columns are offsets.
    """

    numeric: Floats
    codes: Integers
    valid: Flags
    levels: Integers = field(default_factory=lambda: np.empty((0, 0), dtype=int))
    source: Source | None = None
    gaps: Gaps | None = None
    offsets: Offsets = Offsets()  # noqa: RUF009 (immutable)
    _latest: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.valid)

    def with_number(self, values: Floats) -> Self:
        """Return the features with one more numeric column, or several."""
        return replace(self, numeric=np.column_stack([self.numeric, values]))

    def encoded(self, encoder: Any, encode: Callable[[], _Inputs]) -> _Inputs:
        """Return `encode()`, cached until a different encoder calls.

        The cache lets the checkpoints of a run share one encoding of the validation rows.
        """
        if self._latest.get("encoder") is not encoder:
            self._latest.update(encoder=encoder, inputs=encode())
        inputs: _Inputs = self._latest["inputs"]
        return inputs

    def take(self, which: slice | Integers | Flags) -> Self:
        """Return some of the rows."""
        levels = self.levels[which] if self.levels.size else self.levels
        raw = self.source and self.source.take(which), self.gaps and self.gaps.take(which)
        own = self.numeric[which], self.codes[which], self.valid[which]
        return type(self)(*own, levels, *raw, self.offsets)
