"""Conversion of a clean frame's numbers, factors, dates and time spans to floats and text."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calibqr.phrases import number
from calibqr.plain import Floats


def is_factor(column: pd.Series) -> bool:
    """Tell whether the column holds levels."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_numbers(column: pd.Series) -> Floats:
    """Return the column as floats: a factor's codes, or a time's ticks. Missing values are NaN."""
    if column.dtype.kind == "f":
        return np.asarray(column, dtype=float)
    whole = column.cat.codes if is_factor(column) else column.astype("int64")
    return np.where(column.isna(), np.nan, whole)


def like(column: pd.Series, numbers: Floats) -> pd.Series:
    """Undo `as_numbers`, for numbers that are not missing."""
    if column.dtype.kind == "f":
        return pd.Series(numbers)
    whole = np.round(numbers).astype("int64")
    if is_factor(column):
        return pd.Series(pd.Categorical.from_codes(whole, dtype=column.dtype))
    return pd.Series(whole).astype(column.dtype)


def written(values: pd.Series, apart: int | None = None) -> list[str]:
    """Format values with the least precision that keeps the first `apart` (or all) distinct."""
    distinct = values.iloc[:apart].nunique()
    return next(
        (texts for texts in _spellings(values) if len(set(texts[:apart])) >= distinct),
        [str(value) for value in values],
    )


def _spellings(values: pd.Series) -> Iterator[list[str]]:
    if values.dtype.kind == "f":
        yield from ([number(value, digits) for value in values] for digits in range(3, 17))
    elif values.dtype.kind == "M":
        yield from (list(values.dt.strftime(form)) for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M"))
    elif values.dtype.kind == "m":
        yield [str(value) for value in values.dt.round("s")]
