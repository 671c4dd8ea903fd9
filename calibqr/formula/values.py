"""The values that a formula computes with, and R's rules for conditions with missing values.

A value is a float64 array, a categorical, an array of dates or spans, or a constant: a number,
text, or a tuple of those. A condition is a categorical of False and True, so it can be missing.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.dates import in_days
from calibqr.data.frames import listing
from calibqr.data.levels import factor_type, to_factor
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats

_TRUTH = factor_type(["False", "True"])


def as_numbers(value: Any) -> Floats:
    """Return a value for arithmetic: conditions are 0 and 1, and dates and spans are in days."""
    if isinstance(value, pd.Categorical):
        levels = value.categories
        if "True" not in levels and "False" not in levels:
            raise CalibqrError(
                f"It needs numbers, but gets a factor with levels {listing(levels)}. Convert the "
                "column with pd.to_numeric, or use it without arithmetic. as.integer(factor(g)) "
                "numbers the levels from 1."
            )
        truths = [{"False": 0.0, "True": 1.0}.get(level, np.nan) for level in levels]
        return np.asarray(np.array([*truths, np.nan])[value.codes])
    if hasattr(value, "asi8"):
        return in_days(value)
    if isinstance(value, tuple):
        raise CalibqrError(
            f"It needs one number for each row, but gets the list {listing(value)}. To test for "
            "one of several values, use %in%."
        )
    if value is None or isinstance(value, str):
        raise CalibqrError(f"It needs numbers, but gets {value!r}.")
    if np.ndim(value) > 1:
        raise CalibqrError("A basis of several columns must be a term of its own.")
    return np.asarray(value, np.float64)


def condition(holds: Any, missing: Any = False) -> Any:
    """Return `holds` as a factor of False and True, which is NA in the `missing` rows."""
    codes = np.where(missing, -1, holds).astype(np.int8)
    if codes.ndim == 0:
        return np.nan if missing else float(holds)
    return pd.Categorical.from_codes(codes, dtype=_TRUTH, validate=False)


def test(function: Callable[..., Any], *values: Any) -> Any:
    """Apply a test to numbers. It is missing where one of them is."""
    numbers = [as_numbers(value) for value in values]
    return condition(function(*numbers), reduce(np.logical_or, map(np.isnan, numbers)))


def connect(deciding: bool, left: Any, right: Any) -> Any:
    """Return R's "or" if `deciding` is True, else its "and". TRUE | NA is TRUE, for example."""
    left, right = as_numbers(left), as_numbers(right)
    decided = np.logical_or(*(np.abs(x) > 0 if deciding else x == 0 for x in (left, right)))
    return condition(decided == deciding, ~decided & (np.isnan(left) | np.isnan(right)))


def is_na(value: Any) -> Any:
    """Tell where a value is missing."""
    return condition(value.isna() if hasattr(value, "isna") else np.isnan(as_numbers(value)))


def compare(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Compare numbers, dates, or levels for equality."""
    if any(isinstance(side, float) and np.isnan(side) for side in (left, right)):
        raise CalibqrError("A comparison with NA is missing in every row. Use is.na(x).")
    if function in (operator.eq, operator.ne):
        factor, other = (left, right) if isinstance(left, pd.Categorical) else (right, left)
        if isinstance(other, pd.Categorical):
            same = np.asarray(factor, object) == np.asarray(other, object)
            return condition(function(same, True), factor.isna() | other.isna())
        if isinstance(factor, pd.Categorical) and isinstance(other, str | float):
            return condition(function(_is_among(factor, (other,)), True), factor.isna())
    elif isinstance(left, pd.Categorical) and isinstance(right, str):
        raise CalibqrError('Levels cannot be compared by size. List them: g %in% c("a", "b").')
    return test(function, _as_date(left, right), _as_date(right, left))


def _as_date(value: Any, other: Any) -> Any:
    """Read text as a date where it is compared with dates."""
    if not (isinstance(value, str) and isinstance(other, pd.arrays.DatetimeArray)):
        return value
    try:
        date = pd.to_datetime([value], format="ISO8601").as_unit("us")
        return (date.tz_localize(other.tz) if date.tz is None else date).array
    except Exception:  # pandas, pytz and dateutil each raise their own.
        raise CalibqrError(f'{value!r} is not a date such as "2024-01-31".') from None


def _is_among(factor: pd.Categorical, wanted: tuple[Any, ...]) -> Flags:
    return np.isin(factor.codes, to_factor(np.array(wanted, object), factor.dtype).codes)


def within(value: Any, wanted: Any) -> Any:
    """Tell where a value is one of some constants. A missing one is not, unless NA is listed."""
    if not isinstance(wanted, tuple | str | float):
        raise CalibqrError('%in% takes constants on its right, as in g %in% c("a", "b").')
    wanted = wanted if isinstance(wanted, tuple) else (wanted,)
    if isinstance(value, pd.Categorical):
        return condition(_is_among(value, wanted))
    x, listed = as_numbers(value), np.array([as_numbers(one) for one in wanted])
    return condition(np.isin(x, listed) | (np.isnan(x) & np.isnan(listed).any()))


def choose(test: Any, yes: Any, no: Any) -> Any:
    """Return `yes` or `no` for each row, as R's ifelse. The one not chosen may be missing."""
    test = as_numbers(test)
    if _holds_levels(yes) or _holds_levels(no):
        yes, no = (x if isinstance(x, str | pd.Categorical) else as_numbers(x) for x in (yes, no))
        chosen = np.where(test != 0, np.asarray(yes, object), np.asarray(no, object))
        return to_factor(np.atleast_1d(np.where(np.isnan(test), np.nan, chosen)))
    return np.where(np.isnan(test), np.nan, np.where(test != 0, as_numbers(yes), as_numbers(no)))


def _holds_levels(value: Any) -> bool:
    if isinstance(value, pd.Categorical):
        return "True" not in value.categories and "False" not in value.categories
    return isinstance(value, str)
