"""Clean frames: validated copies of raw columns, as float64, factors, dates and time spans."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.columns import Column, describe, read_numbers
from calibqr.data.frames import column_positions, which_rows
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats

Values = dict[str, Any]
USES = "The formula uses"
# Up to this many cells, one call to pandas beats a call per column, and its extra copy is small.
_SMALL_CELLS = 100_000
# In a frame this small, it is quickest to read the cells as Python objects.
_FEW_ROWS, _FEW_COLUMNS, _FEW_CELLS = 8, 30, 2_000


def read_values(columns: Sequence[Column], frame: pd.DataFrame) -> Values:
    """Return each column's values by name. They may share memory with `frame`."""
    positions = column_positions(frame, (column.name for column in columns), USES)
    values: Values = {}
    if 0 < len(frame) <= _FEW_ROWS and len(frame) * len(frame.columns) <= _FEW_CELLS:
        cells = frame.to_numpy(object).T.tolist()
        for column, at in zip(columns, positions, strict=True):
            if (read := column.read_cells(cells[at])) is not None:
                values[column.name] = read
    elif len(frame) * len(columns) <= _SMALL_CELLS:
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


def sliced(values: Values | None, rows: slice) -> Values | None:
    """Return a slice of each column's values, or None if `values` is None."""
    return values and {name: column[rows] for name, column in values.items()}


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _series(frame: pd.DataFrame, position: int) -> pd.Series:
    # Selecting by label is several times faster, but is safe only for unique text labels.
    is_flat = frame.columns.is_unique and isinstance(frame.columns[position], str)
    return frame[frame.columns[position]] if is_flat else frame.iloc[:, position]


def clean_frame(columns: Sequence[Column], frame: pd.DataFrame) -> tuple[pd.DataFrame, Values]:
    """Return a validated copy of the columns, numeric ones first, and its values by name."""
    numbers = [column for column in columns if column.kind == "number"]
    others = [column for column in columns if column.kind != "number"]
    block = np.empty((len(numbers), len(frame)))
    # Convert a few columns at a time, so that memory never holds a second copy of them all.
    batch = max(1, _SMALL_CELLS // max(len(frame), 1))
    values: Values = {}
    for start in range(0, max(len(numbers), 1), batch):
        some, target = numbers[start : start + batch], block[start : start + batch]
        values |= read_values(some + others if start == 0 else some, frame)
        for column, row in zip(some, target, strict=True):
            row[:] = values[column.name]
            values[column.name] = row
        if np.isinf(target).any():
            for column in some:
                refuse_infinity(column.name, values[column.name], frame.index)
    copies = {column.name: values[column.name].copy() for column in others}
    return _frame(block, tuple(column.name for column in numbers), copies), values


def _frame(block: Floats, names: tuple[str, ...], others: Values) -> pd.DataFrame:
    """Return a frame with a column for each row of `block`, then `others`, without copying."""
    rows = pd.RangeIndex(block.shape[1])
    if others and len(rows) <= _FEW_ROWS and len(names) <= _FEW_COLUMNS:
        frame = pd.DataFrame(dict(enumerate([*block, *others.values()])), rows, copy=False)
        frame.columns = _header((*names, *others)).copy()
        return frame
    frame = pd.DataFrame(block.T, rows, _header(names).copy(), copy=False)
    for name, column in others.items():
        frame[name] = column
    return frame


@lru_cache(maxsize=32)  # Building it costs more than the rest of a frame of one row.
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(names))


def refuse_infinity(name: str, numbers: Floats, index: pd.Index) -> None:
    """Refuse a column with an infinite value."""
    if (infinite := np.isinf(numbers)).any():
        raise CalibqrError(
            f"Column {name!r} is infinite in {which_rows(infinite, index)}. Drop or replace them."
        )


def is_missing(values: Any) -> Flags:
    """Flag the missing values in one column of a clean frame."""
    return np.asarray(np.isnan(values) if isinstance(values, np.ndarray) else values.isna())


def clean_any(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Validate every column that can be a predictor, for data that comes without a formula.

    Returns
    -------
    clean : DataFrame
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
    clean = pd.DataFrame(usable, index=pd.RangeIndex(len(frame)), copy=False)
    return clean, list(dict.fromkeys(left_out))


def with_column(clean: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    """Return a frame with one more column, which shares the others' memory."""
    frame = clean.copy(deep=False)
    frame[name] = values
    return frame
