"""Columns with a role outside the formula: weights, groups and time."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import refuse_infinity
from calibqr.data.columns import describe, read_numbers
from calibqr.data.frames import as_values, column, listing, which_rows
from calibqr.data.text import conversion_advice
from calibqr.errors import CalibqrError
from calibqr.plain import Floats, Integers


def read_weights(weights: Any, frame: pd.DataFrame) -> Floats | None:
    """Return non-negative case weights from a column's name or an array, NaN where missing."""
    if weights is None:
        return None
    name, series = values_by_row(weights, frame, "weights")
    numbers = np.array(read_numbers(name, series))
    refuse_infinity(name, numbers, frame.index)
    if (negative := numbers < 0).any():
        raise CalibqrError(
            f"weights must not be negative, but {name!r} is in {which_rows(negative, frame.index)}."
        )
    if len(numbers) and not (numbers > 0).any():
        raise CalibqrError(f"weights must be above zero in some rows, but {name!r} is in none.")
    return numbers


def read_groups(groups: Any, frame: pd.DataFrame) -> Integers | None:
    """Return each row's group as a code from 0, and −1 where it is missing."""
    return read_groups_and_keys(groups, frame)[0]


def read_groups_and_keys(
    groups: Any, frame: pd.DataFrame
) -> tuple[Integers | None, Integers | None]:
    """Return each row's group code, and a hash of its label that is the same in every frame."""
    if groups is None:
        return None, None
    name, series = values_by_row(groups, frame, "groups")
    if series.dtype.kind not in "iu":  # Integers skip the conversion to text, which is slow.
        series = describe(name, series, as_factor=True).read(series)
    # Codes follow first appearance, so that the split does not depend on the type of the labels.
    codes, labels = pd.factorize(series)
    keys = pd.util.hash_array(np.array([*map(str, labels), ""], dtype=object))
    return np.asarray(codes), np.asarray(keys.view(np.int64)[codes])


def read_time(time: Any, frame: pd.DataFrame) -> pd.Series | None:
    """Return each row's time, as numbers, dates or spans, with a RangeIndex."""
    if time is None:
        return None
    name, series = values_by_row(time, frame, "time")
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    try:
        described = describe(name, series)
    except CalibqrError:
        described = None
    if described is None or described.kind == "factor":
        advice = conversion_advice(name, series.dropna().astype(str).unique())
        raise CalibqrError(
            f"time must be numbers or dates, but {name!r} has {listing(series.dropna(), 3)}, "
            f"whose order is unclear. {advice}"
        )
    values = described.read(series)
    if described.kind == "number":
        refuse_infinity(name, values, frame.index)
    return pd.Series(values, name=name, copy=True)


def values_by_row(given: Any, frame: pd.DataFrame, argument: str) -> tuple[str, pd.Series]:
    """Return a name for messages, and the values in the order of the frame's rows."""
    given = as_values(given)
    if not pd.api.types.is_list_like(given):
        return str(given), column(frame, given, argument)
    if isinstance(given, pd.Series):
        return argument, _aligned(given, frame.index, argument)
    is_flat = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    if not is_flat or len(given) != len(frame):
        got = f"{len(given):,} values" if is_flat else f"a {type(given).__name__} of another shape"
        raise CalibqrError(
            f"{argument} must be one column's name, or one value for each of the {len(frame):,} "
            f"rows; got {got}."
        )
    return argument, pd.Series(given, copy=False).set_axis(frame.index)


def _aligned(series: pd.Series, index: pd.Index, argument: str) -> pd.Series:
    if series.index.equals(index):
        return series
    same_labels = series.index.nlevels == index.nlevels and len(series) == len(index)
    if same_labels and series.index.is_unique and index.is_unique:
        positions = series.index.get_indexer(index)
        if (positions >= 0).all():
            return series.take(positions)
    raise CalibqrError(
        f"{argument} is a Series whose index differs from the data's ({len(series):,} values for "
        f"{len(index):,} rows). Align it, or pass its .to_numpy() to match rows by position."
    )
