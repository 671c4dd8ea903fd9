"""A row of totals, which spreadsheets often leave under the data."""

from collections.abc import Iterable

import numpy as np

from calibqr.data.dataset import Dataset
from calibqr.data.limits import FEWEST_ROWS
from calibqr.errors import warn
from calibqr.plain import Flags, Floats

_TOLERANCE = 1e-3  # Totals are often rounded.
_FEWEST_TERMS = 5  # A row can equal the sum of fewer others by chance.


def _is_total(values: Floats, place: int) -> bool:
    total = values[place]
    is_sum = abs(np.nansum(values) - 2 * total) <= _TOLERANCE * abs(total)
    # Among the few values of a rare flag or count, one can be half the sum by chance.
    return bool(total and is_sum and np.count_nonzero(np.nan_to_num(values)) > _FEWEST_TERMS)


def without_totals(data: Dataset, usable: Flags, predictors: Iterable[str]) -> Flags:
    """Leave out a row whose response and at least one predictor are the sums of the other rows."""
    positions = np.flatnonzero(usable)
    if len(positions) < FEWEST_ROWS:
        return usable
    place = int(positions[np.abs(data.y[positions] - np.nansum(data.y) / 2).argmin()])
    if not _is_total(data.y, place):
        return usable
    numbers = [column for name in predictors if (column := data.frame[name]).dtype.kind == "f"]
    # Where no number confirms it, the row must be the last, and no other may come near it.
    is_apart = (
        place == len(data) - 1 and np.count_nonzero(np.abs(data.y) > abs(data.y[place]) / 2) == 1
    )
    if not (is_apart or any(_is_total(each.to_numpy(), place) for each in numbers)):
        return usable
    warn(
        f"Row {data.index[place]} is left out as a row of totals: its response is the sum of all "
        "the others."
    )
    return np.asarray(usable & (np.arange(len(data)) != place))
