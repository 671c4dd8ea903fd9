"""Columns with a role outside the formula: weights, groups and time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import refuse_infinity
from calibqr.data.columns import describe, read_numbers
from calibqr.data.frames import as_values, column, crossed_columns, listing, which_rows
from calibqr.data.levels import distinct, label
from calibqr.data.packed_dates import TIME_LAYOUTS, packed_dates, unpacking_advice
from calibqr.data.text import conversion_advice, equal_as_numbers
from calibqr.errors import CalibqrError
from calibqr.plain import Floats, Integers

_YEAR_AND_PART = re.compile(r"(?:19|20)\d\d\.([1-9]|[1-4]\d|5[0-3])")
_MONTH_AND_YEAR = re.compile(r"(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d?")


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
    if isinstance(groups, str) and (parts := crossed_columns(frame, groups)):
        groups = _crossed_keys(parts, frame)
    name, series = values_by_row(groups, frame, "groups")
    if series.dtype.kind not in "iu":  # Integers skip the conversion to text, which is slow.
        series = describe(name, series, as_factor=True).read(series)
    # Codes follow first appearance, so that the split does not depend on the type of the labels.
    codes, labels = pd.factorize(series)
    keys = pd.util.hash_array(np.array([*map(str, labels), ""], dtype=object))
    return np.asarray(codes), np.asarray(keys.view(np.int64)[codes])


def _crossed_keys(names: list[str], frame: pd.DataFrame) -> Any:
    """Return a key for each combination of some columns, missing where one of them is."""
    codes, keys = zip(*(read_groups_and_keys(name, frame) for name in names), strict=True)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(keys))), index=False)
    return pd.arrays.IntegerArray(hashes.to_numpy(), (np.array(codes) < 0).any(axis=0))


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
        _refuse_dates_out_of_order(name, series, values)
    return pd.Series(values, name=name, copy=True)


def _refuse_dates_out_of_order(name: str, series: pd.Series, numbers: Floats) -> None:
    """Refuse dates written as numbers that sort in another order, as 31122020 and 2023.10 do."""
    if (readings := packed_dates(numbers, TIME_LAYOUTS)) and not readings[0].is_in_order:
        fix = unpacking_advice(name, readings)
    elif layout := _dotted_layout(series, numbers):
        fix = (
            f"If they are months, read the column as text and convert it with pd.to_datetime(data["
            f'{name!r}], format="{layout}"). If they are plain numbers, pass their .rank().'
        )
    else:
        return
    raise CalibqrError(
        f"time {name!r} has {listing(map(label, series.dropna().unique()), 3)}, which look like "
        f"dates, but sort in another order as numbers. {fix}"
    )


def _dotted_layout(series: pd.Series, numbers: Floats) -> str | None:
    """Return the format of times such as 2023.9 and 2023.11, or 12.2022 and 1.2023."""
    if not 1 < np.fmin.reduce(numbers, initial=np.inf) <= np.fmax.reduce(numbers, initial=0) < 2100:
        return None
    texts = [text for value in distinct(series)[1] if (text := label(value))]
    if all(map(_YEAR_AND_PART.fullmatch, texts)):
        by_parts = sorted(texts, key=lambda text: [*map(int, text.split("."))])
        # 2023.25 and 2023.5 are fractions of a year. Numbered parts pass from 9 to 10 or 11.
        is_numbered = any(text[-3:] in (".10", ".11", ".12") for text in texts)
        is_mixed = by_parts != sorted(texts, key=float) or equal_as_numbers(texts)
        return "%Y.%m" if is_numbered and is_mixed else None
    if all(map(_MONTH_AND_YEAR.fullmatch, texts)):
        months, years = (len({text.split(".")[at] for text in texts}) for at in (0, 1))
        return "%m.%Y" if min(months, years) > 1 else None
    return None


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
            f"{argument} must have one value for each of the {len(frame):,} rows; got {got}."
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
