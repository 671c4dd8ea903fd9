"""Tidy frames: validated copies of raw columns, as float64, factors, dates and spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.columns import Column, describe, read_numbers
from calibqr.data.frames import column_positions, which_rows
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats

Values = dict[str, Any]
USES = "The formula uses"
# Up to here one call to pandas beats a call per column, and its extra copy is small.
_SMALL_CELLS = 100_000


def read_values(columns: Sequence[Column], frame: pd.DataFrame) -> Values:
    """Return each column's values by name. They may share memory with `frame`."""
    positions = column_positions(frame, (column.name for column in columns), USES)
    values: Values = {}
    if len(frame) * len(columns) <= _SMALL_CELLS:
        dtypes = frame.dtypes.tolist()
        plain = {
            column.name: at
            for column, at in zip(columns, positions, strict=True)
            if column.kind == "number" and _is_plain_number(dtypes[at])
        }
        if frame.size <= _SMALL_CELLS and all(map(_is_plain_number, dtypes)):
            # numpy picks columns much faster than pandas does.
            block = frame.to_numpy(np.float64).T[list(plain.values())]
        else:
            block = frame.take(list(plain.values()), axis=1).to_numpy(np.float64).T
        values.update(zip(plain, block, strict=True))
    for column, at in zip(columns, positions, strict=True):
        if column.name not in values:
            values[column.name] = column.read(_series(frame, at))
    return values


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _series(frame: pd.DataFrame, position: int) -> pd.Series:
    # By label where that is safe, which is several times faster.
    is_flat = frame.columns.is_unique and isinstance(frame.columns[position], str)
    return frame[frame.columns[position]] if is_flat else frame.iloc[:, position]


def tidy_frame(columns: Sequence[Column], frame: pd.DataFrame) -> tuple[pd.DataFrame, Values]:
    """Return an independent copy of the columns, numbers first, and its values by name."""
    numbers = [column for column in columns if column.kind == "number"]
    block = np.empty((len(numbers), len(frame)))
    # A few columns at a time, so that converting them never holds a second copy of all.
    batch = max(1, _SMALL_CELLS // max(len(frame), 1))
    values: Values = {}
    for start in range(0, len(numbers), batch):
        some = numbers[start : start + batch]
        read, target = read_values(some, frame), block[start : start + batch]
        for column, row in zip(some, target, strict=True):
            row[:] = read[column.name]
            values[column.name] = row
        if np.isinf(target).any():
            for column in some:
                refuse_infinity(column.name, values[column.name], frame.index)
    tidy = pd.DataFrame(block.T, columns=list(values), copy=False)
    if others := [column for column in columns if column.kind != "number"]:
        for name, read_column in read_values(others, frame).items():
            values[name] = read_column
            tidy[name] = read_column.copy()
    return tidy, values


def refuse_infinity(name: str, numbers: Floats, index: pd.Index) -> None:
    """Refuse a column with an infinite value."""
    if (infinite := np.isinf(numbers)).any():
        raise CalibqrError(
            f"Column {name!r} is infinite in {which_rows(infinite, index)}. Drop or replace them."
        )


def is_missing(values: Any) -> Flags:
    """Flag the missing rows of one tidy column."""
    return np.asarray(np.isnan(values) if isinstance(values, np.ndarray) else values.isna())


def tidy_any(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Tidy every column that can be a predictor, for data that comes without a formula.

    Returns
    -------
    tidy : DataFrame
        The usable columns in their order. An infinite value becomes missing.
    left_out : list of str
        The others: identifiers, lists, mixed or repeated columns.
    """
    usable: Values = {}
    left_out = []
    names = pd.Index([str(name) for name in frame.columns])
    for position, (name, repeated) in enumerate(zip(names, names.duplicated(False), strict=True)):
        series = frame.iloc[:, position]
        try:
            column = None if repeated else describe(name, series)
        except CalibqrError:
            column = None
        if column is None:
            left_out.append(name)
        elif column.kind == "number":
            numbers = read_numbers(name, series)
            usable[name] = np.where(np.isinf(numbers), np.nan, numbers)
        else:
            usable[name] = column.read(series).copy()
    tidy = pd.DataFrame(usable, index=pd.RangeIndex(len(frame)), copy=False)
    return tidy, list(dict.fromkeys(left_out))
