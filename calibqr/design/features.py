"""What a model sees of a row."""

from dataclasses import dataclass
from typing import Self

from calibqr.plain import Flags, Floats, Integers

AVERAGE_LEVEL = -1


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
    """

    numeric: Floats
    codes: Integers
    valid: Flags

    def __len__(self) -> int:
        return len(self.valid)

    def take(self, which: slice | Integers | Flags) -> Self:
        """Return some of the rows."""
        return type(self)(self.numeric[which], self.codes[which], self.valid[which])
