"""The columns that `monotone=` constrains, each with the grid for its constraint."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, is_number
from calibqr.plain import Floats, Integers, stored

_MOST_COLUMNS = 3


def check_monotone(monotone: Any) -> dict[str, int]:
    """Return the constraints as a dict from a column's name to 1 or −1."""
    if not isinstance(monotone, Mapping):
        raise CalibqrError(
            'monotone must be a dict such as {"age": 1, "dose": -1}, with 1 for rising and -1 for '
            f"falling; got {type(monotone).__name__}."
        )
    for name, sign in monotone.items():
        if not is_number(sign) or sign not in (1, -1):
            raise CalibqrError(
                f"monotone gives {name!r} the sign {sign!r}. Use 1 for rising or -1 for falling, "
                "and leave out a column that is free."
            )
    if len(monotone) > _MOST_COLUMNS:
        raise CalibqrError(
            f"monotone takes at most {_MOST_COLUMNS} columns, since each multiplies the work, "
            f"and got {len(monotone)}. Keep those that matter most."
        )
    return {str(name): int(sign) for name, sign in monotone.items()}


def _seconds(values: Any) -> float:
    return float(np.timedelta64(1, values.unit) / np.timedelta64(1, "s"))


@stored("axis")
@dataclass(frozen=True)
class Axis:
    """A column along which every quantile rises, or with a `sign` of −1 falls.

    Attributes
    ----------
    grid : ndarray
        Increasing points. Dates and spans are in seconds, and levels are their ranks.
    slopes : tuple of float
        The size of the slope below the grid and above it, on the model's scale.
    codes : tuple of int
        For an ordered factor, the codes of its levels from the lowest to the highest.
    is_rounded : bool
        Whether curves round their corners at the points, as they do unless the values are few.
    """

    name: str
    sign: int
    grid: Floats
    slopes: tuple[float, float] = (0.0, 0.0)
    codes: tuple[int, ...] = ()
    is_rounded: bool = False

    def shares(self, x: Floats) -> list[tuple[Integers, Floats]]:
        """Return the points around each value, and their shares in it.

        Straight lines join the points, and a parabola rounds each corner. No share is negative,
        so a monotone table gives monotone curves whose quantiles do not cross.
        """
        # Along a missing value the table is constant, so any place will do.
        place = np.nan_to_num(np.interp(x, self.grid, np.arange(len(self.grid))))
        nearest, gaps = place.round().astype(int), np.diff(self.grid, prepend=np.nan, append=np.nan)
        left, right, offset = gaps[nearest], gaps[nearest + 1], place - nearest
        reach = np.minimum(left, right) / 2
        distance = np.abs(offset) * np.where(offset < 0, left, right)
        bend = self.is_rounded * np.square((reach - distance).clip(0)) / (4 * reach)
        below = np.nan_to_num(bend / left) + (-offset).clip(0)
        above = np.nan_to_num(bend / right) + offset.clip(0)
        return [
            ((nearest - 1).clip(0), below),
            (nearest, 1 - below - above),
            ((nearest + 1).clip(max=len(self.grid) - 1), above),
        ]

    def numbers(self, values: Any) -> Floats:
        """Return a column's values in the units of the grid; NaN where they are missing."""
        if isinstance(values, pd.Categorical):
            ranks = np.full(len(values.categories) + 1, np.nan)
            ranks[list(self.codes)] = np.arange(len(self.codes))
            return np.asarray(ranks[values.codes])
        if isinstance(values, np.ndarray):
            return values
        return np.where(values.isna(), np.nan, values.asi8 * _seconds(values))

    def moved(self, values: Any, numbers: Floats) -> Any:
        """Return a column with these numbers in place of its values. Missing ones stay missing."""
        is_missing = np.isnan(self.numbers(values))
        if isinstance(values, pd.Categorical):
            codes = np.where(is_missing, values.codes, np.array(self.codes)[numbers.astype(int)])
            return pd.Categorical.from_codes(codes, dtype=values.dtype, validate=False)
        if isinstance(values, np.ndarray):
            return np.where(is_missing, np.nan, numbers)
        ticks = np.where(is_missing, values.asi8, np.round(numbers / _seconds(values)).astype(int))
        return pd.Series(ticks).astype(values.dtype).array
