"""Converting any table to a pandas frame, finding its columns, and naming rows in messages."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.dask_frames import is_dask
from calibqr.data.names import bare, crossed_names
from calibqr.errors import CalibqrError, UnknownColumnError, counted, suggestion
from calibqr.plain import Flags

_REPEATED = -1
_HEADER_ROWS = 5
_INTEGERS = ("integer", "integer-na")
_NULLABLE = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}


def as_frame(
    data: Any, argument: str = "data", columns: Collection[str] | None = None
) -> pd.DataFrame:
    """Return `data` as a pandas frame, which may share its memory and must not be changed.

    Parameters
    ----------
    data : pandas, polars or Dask DataFrame, pyarrow Table, dict of arrays, or records
        A dict of single values is one row. A Dask frame is collected in memory.
    argument : str
        The caller's name for `data`, for messages.
    columns : collection of str, optional
        The only columns that will be read. Others may be left out, or left empty.
    """
    if isinstance(data, pd.DataFrame):
        return data
    columns = columns and [*columns, *(part for name in columns for part in crossed_names(name))]
    if columns and (narrow := _convert_wanted(data, argument, set(map(bare, columns)))) is not None:
        return narrow
    if is_dask(data) and data.ndim == 2:
        return data.compute()
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "get_columns"):
        return _from_polars(data)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        names = {name: None for row in data for name in row}
        columns = {name: as_values([row.get(name) for row in data]) for name in names}
        return pd.DataFrame(columns, pd.RangeIndex(len(data)))
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return pd.DataFrame(data)
    fixes = {
        "str": "Read a file first, as in pd.read_csv(path).",
        "Series": "For one row, use frame.iloc[[0]]; for one column, series.to_frame().",
        "LazyFrame": "Call .collect() first.",
        "ndarray": "Name its columns, as in pd.DataFrame(array, columns=[...]).",
    }
    kind = type(data).__name__
    raise CalibqrError(
        f"{argument} must be a data frame (pandas, polars, pyarrow or Dask) or a dict of columns, "
        f"got {kind}. {fixes.get(kind, '')}".rstrip()
    )


def _convert_wanted(data: Any, argument: str, wanted: set[str]) -> pd.DataFrame | None:
    """Convert the wanted columns of a table from another library, and no others."""
    library = type(data).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(data, "column_names"):
        names = data.column_names
        index = (data.schema.pandas_metadata or {}).get("index_columns", [])
    elif hasattr(data, "get_columns") or (is_dask(data) and data.ndim == 2):
        names, index = list(data.columns), []
    else:
        return None
    used = [bare(str(name)) in wanted or name in index for name in names]
    if all(used) or not any(used):
        return None
    kept = np.flatnonzero(used).tolist()
    frame = as_frame(
        data.select(kept) if library == "pyarrow" else data[[names[at] for at in kept]], argument
    )
    return with_unread_columns(frame, [n for n in names if n not in index], wanted)


def with_unread_columns(
    frame: pd.DataFrame, names: Collection[Any], wanted: Collection[str] | None
) -> pd.DataFrame:
    """Add a table's other columns, empty, if a wanted name is not there: an error can list them."""
    bare_names, read = {bare(str(name)) for name in names}, set(map(str, frame.columns))
    if wanted is None or set(map(bare, wanted)) <= bare_names:
        return frame
    others = [name for name in names if str(name) not in read]
    empty = np.broadcast_to(np.nan, (len(frame), len(others)))
    return pd.concat([frame, pd.DataFrame(empty, frame.index, others, copy=False)], axis=1)


def _from_polars(data: Any) -> pd.DataFrame:
    try:
        return _from_arrow(data.to_arrow())
    except (ImportError, TypeError, ValueError):  # pyarrow is absent, or lacks one of the types.
        return pd.DataFrame({part.name: _polars_values(part) for part in data.get_columns()})


def _polars_values(series: Any) -> Any:
    kind = str(series.dtype)
    # numpy has no 128-bit integers and no missing ones, and floats would merge large keys.
    if kind.endswith("Int128") or (kind.endswith("Int64") and series.null_count()):
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype.is_numeric():
        return series.to_numpy()
    if kind.startswith("Enum"):
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    return pd.Series(series.to_list(), dtype="category" if kind.startswith("Categorical") else None)


def _from_arrow(table: Any) -> pd.DataFrame:
    frame = table.to_pandas(date_as_object=False, split_blocks=True)
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    from_pandas = {str(each["name"]) for each in described if each["pandas_type"] == "categorical"}
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        # Arrow lists levels as they first appear, which must not choose the reference level.
        is_chosen = str(name) in from_pandas or getattr(dtype, "ordered", False)
        if isinstance(dtype, pd.CategoricalDtype) and not is_chosen:
            levels = dtype.categories.sort_values()
            frame.isetitem(position, frame.iloc[:, position].cat.reorder_categories(levels))
        # Integers with a null among them have become floats, which merge large keys.
        at = table.schema.get_field_index(str(name)) if dtype.kind == "f" else -1
        if at >= 0 and (nullable := _NULLABLE.get(str(table.column(at).type))):
            frame.isetitem(position, nullable.__from_arrow__(table.column(at)))
    return frame


def _from_mapping(data: Mapping[Any, Any], argument: str) -> pd.DataFrame:
    indexes = [values.index for values in data.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise CalibqrError(
            f"The Series in {argument} have different indexes. Align them in a pd.DataFrame, "
            "or pass their .to_numpy() to pair them by position."
        )
    columns = {name: as_values(values) for name, values in data.items()}
    one_row = not any(map(pd.api.types.is_list_like, columns.values()))
    try:
        return pd.DataFrame(columns, index=[0] if one_row else None, copy=False)
    except (ValueError, TypeError) as error:
        raise CalibqrError(
            f"The columns of {argument} must be one-dimensional and of one length ({error})."
        ) from None


def as_values(values: Any) -> Any:
    """Return a polars, pyarrow or Dask column as one that pandas takes, with exact integers."""
    library = type(values).__module__.partition(".")[0]
    if library.startswith("dask") and hasattr(values, "compute"):
        return values.compute()
    if library == "polars" and hasattr(values, "to_frame"):
        return _from_polars(values.to_frame()).iloc[:, 0].array
    if library == "pyarrow" and hasattr(values, "to_pandas"):
        return values.to_pandas(integer_object_nulls=True).array
    if isinstance(values, list | tuple) and pd.api.types.infer_dtype(values) in _INTEGERS:
        return np.array(values, object) if pd.isna(list(values)).any() else values
    return values


def column_positions(frame: pd.DataFrame, names: Iterable[str], asker: str) -> list[int]:
    """Return where each name is in `frame`. `asker` opens the message, as in "groups names".

    A name that no column has exactly matches one that is the same when both are `bare`.
    """
    labels = [*map(str, frame.columns.tolist())]
    exact, by_bare_name, positions = _positions_by_name(labels), dict[str, int](), []
    for name in names:
        if (position := exact.get(name)) is None:
            by_bare_name = by_bare_name or _positions_by_name(map(bare, labels))
            position = by_bare_name.get(bare(name))
        if position is None:
            raise UnknownColumnError(unknown_column(frame, name, asker))
        if position == _REPEATED:
            raise CalibqrError(
                f"{asker} {name!r}, but the data has more than one column of that name. "
                "Rename or drop the duplicates."
            )
        positions.append(position)
    return positions


def _positions_by_name(labels: Iterable[str]) -> dict[str, int]:
    known: dict[str, int] = {}
    for position, label in enumerate(labels):
        known[label] = _REPEATED if label in known else position
    return known


def has_column(frame: pd.DataFrame, name: str | None) -> bool:
    """Tell whether a name matches a column, as in `column_positions`, or is a crossing of some."""
    if name is None:
        return False
    return bare(name) in map(bare, map(str, frame.columns)) or bool(crossed_columns(frame, name))


def crossed_columns(frame: pd.DataFrame, name: str) -> list[str]:
    """Return the columns that a name such as "a:b" crosses, unless it is itself a column."""
    parts = crossed_names(name)
    labels = {bare(str(label)) for label in frame.columns} if parts else set()
    return parts if bare(name) not in labels and labels.issuperset(map(bare, parts)) else []


def unknown_column(frame: pd.DataFrame, name: str, asker: str) -> str:
    """Return the message for a name that is not a column."""
    fix = suggestion(name, frame.columns) or f" Its columns are {listing(map(str, frame), 10)}."
    if name in frame.index.names:
        fix = " It is in the index: use .reset_index()."
    else:
        fix += misread_header(frame, name)
    return f"{asker} {name!r}, which is not a column of the data.{fix}"


def misread_header(frame: pd.DataFrame, name: str) -> str:
    """Return advice if a frame that lacks `name` seems to have had its header misread."""
    if frame.columns.nlevels > 1:
        return " Its header has several rows: keep one, as in data.droplevel(0, axis=1)."
    # "Unnamed: 0" alone is only an index that was written to the file.
    is_unnamed = any(re.fullmatch(r"Unnamed: [1-9]\d*", str(label)) for label in frame.columns)
    top = frame.iloc[:_HEADER_ROWS]
    cells = [*top.to_numpy(object).ravel(), *top.index.to_frame().to_numpy(object).ravel()]
    if is_unnamed or any(isinstance(cell, str) and bare(cell) == name for cell in cells):
        return (
            " If the file has a title or another line above the names of its columns, read it with "
            "skiprows= or header=, as in pd.read_csv(path, skiprows=1)."
        )
    is_joined = frame.shape[1] == 1 and any(mark in str(frame.columns[0]) for mark in ";\t|,")
    return " Was the file read with the right sep=?" if is_joined else ""


def column(frame: pd.DataFrame, name: Any, argument: str) -> pd.Series:
    """Return the column that the caller's `argument` names."""
    return frame.iloc[:, column_positions(frame, [str(name)], f"{argument} names")[0]]


def listing(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message."""
    first = [repr(value) for value in islice(values, most + 1)]
    shown = [text if len(text) <= 80 else f"{text[:77]}..." for text in first[:most]]
    return (", ".join(shown) or "none") + " and more" * (len(first) > most)


def which_rows(flagged: Flags, index: pd.Index) -> str:
    """Return "3 rows (first: row 17)", by the caller's index."""
    first = int(flagged.argmax())
    label = index[first : first + 1].tolist()[0]
    shown = repr(label) if isinstance(label, str) else label
    return f"{counted(int(flagged.sum()))} (first: row {shown})"


def unusable(name: str, series: pd.Series) -> CalibqrError:
    """Return the error for a column whose values are of mixed or unknown types."""
    types = sorted({type(value).__name__ for value in series.dropna().iloc[:1000]})
    return CalibqrError(
        f"Column {name!r} holds values of type {', '.join(types)}. A column must be all numbers, "
        "all levels, all dates or all time spans: convert it, or leave it out."
    )
