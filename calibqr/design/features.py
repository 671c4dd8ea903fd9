"""Features: the numeric columns and factor codes that a model takes as input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from calibqr.plain import Flags, Floats, Integers

AVERAGE_LEVEL = -1
_Inputs = TypeVar("_Inputs")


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
    """

    numeric: Floats
    codes: Integers
    valid: Flags
    levels: Integers = field(default_factory=lambda: np.empty((0, 0), dtype=int))
    _latest: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.valid)

    def with_number(self, values: Floats) -> Self:
        """Return the features with one more numeric column."""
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
        return type(self)(self.numeric[which], self.codes[which], self.valid[which], levels)
