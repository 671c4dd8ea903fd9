"""A row of totals, which spreadsheets often leave under the data."""

from collections.abc import Iterable

import numpy as np

from calibqr.data.dataset import Dataset
from calibqr.errors import warn
from calibqr.plain import Floats, Integers

_TOLERANCE = 1e-3  # Totals are often rounded.


def _is_total(values: Floats, place: int) -> bool:
    total = values[place]
    return bool(total and abs(np.nansum(values) - 2 * total) <= _TOLERANCE * abs(total))


def warn_of_totals(data: Dataset, positions: Integers, predictors: Iterable[str]) -> None:
    """Warn of a row whose response and at least one predictor are the sums of the other rows."""
    if len(positions) < 3:
        return
    place = int(positions[np.abs(data.y[positions] - np.nansum(data.y) / 2).argmin()])
    numbers = (column for name in predictors if (column := data.frame[name]).dtype.kind == "f")
    if _is_total(data.y, place) and any(_is_total(each.to_numpy(), place) for each in numbers):
        warn(
            f"Row {data.index[place]} looks like a row of totals: its response is the sum of all "
            "the others. It is fitted like any other row, so drop it if it is no observation."
        )
