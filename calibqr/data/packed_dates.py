"""Dates that are packed into a number, such as 20201231, which has the wrong spacing or order."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.plain import Floats

# These are unmistakable. The others can be ordinary numbers, so only a time is read in them.
PLAIN_LAYOUTS = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m")
TIME_LAYOUTS = (*PLAIN_LAYOUTS, "%m%Y", "%y%m%d", "%d%m%y", "%m%d%y")
_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2}
_FEWEST_VALUES, _PROBED_ROWS = 3, 50


class PackedDates(NamedTuple):
    """One reading of some sorted numbers: its format, and their days or months since 1970."""

    layout: str
    periods: Floats

    @property
    def is_in_order(self) -> bool:
        """Whether the dates rise with the numbers."""
        return bool((np.diff(self.periods) > 0).all())


def _digits(layout: str) -> int:
    return sum(_DIGITS[letter] for letter in layout[1::2])


def _reading(numbers: Floats, layout: str) -> PackedDates | None:
    digits = _digits(layout)
    if numbers.min() < 10 ** (digits - 2) or numbers.max() >= 10**digits:
        return None
    texts = [f"{number:0{digits}.0f}" for number in numbers]
    dates = pd.to_datetime(texts, format=layout, errors="coerce")
    if not ((dates.year >= 1900) & (dates.year < 2100)).all():
        return None
    periods = dates.to_numpy("M8[M]" if (dates.day == 1).all() else "M8[D]").astype(float)
    return PackedDates(layout, periods)


def packed_dates(values: Floats, layouts: tuple[str, ...] = PLAIN_LAYOUTS) -> list[PackedDates]:
    """Return each layout in which all the values are dates, the shortest span of time first.

    Packing spreads dates out. Numbers that lie closer together than their dates are a counter.
    """
    for some in (values[:_PROBED_ROWS], values):
        if ((some < 1e4) | (some >= 1e8) | (some % 1 > 0)).any():
            return []
        numbers = np.sort(pd.unique(some[~np.isnan(some)]))
        if len(numbers):
            readings = [each for layout in layouts if (each := _reading(numbers, layout))]
            if not readings:
                return []
    if len(numbers) < _FEWEST_VALUES:
        return []
    readings = [each for each in readings if np.ptp(each.periods) <= np.ptp(numbers)]
    return sorted(readings, key=lambda each: np.ptp(each.periods))


def unpacking_advice(name: str, readings: list[PackedDates]) -> str:
    """Return a sentence with the call that converts a column of packed dates."""
    first, *others = (each.layout for each in readings)
    call = (
        f'pd.to_datetime(data[{name!r}].astype("Int64").astype("string")'
        f'.str.zfill({_digits(first)}), format="{first}")'
    )
    rivals = " or ".join(f'"{each}"' for each in others if _digits(each) == _digits(first))
    return f"Convert it with {call}." + f" Check the format: {rivals} fits too." * bool(rivals)
