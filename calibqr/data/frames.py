"""Any table as a pandas frame, and its columns and rows by the caller's names."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, counted, suggestion
from calibqr.plain import Flags

_REPEATED = -1


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """Return `data` as a pandas frame, which may share its memory and must not be changed.

    Parameters
    ----------
    data : pandas or polars DataFrame, pyarrow Dataset, dict of arrays, or records
        A dict of single values is one row.
    argument : str
        The caller's name for `data`, for messages.
    """
    if isinstance(data, pd.DataFrame):
        return data
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "get_columns"):
        return _from_polars(data)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    is_records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if is_records or (isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1):
        return pd.DataFrame(data)
    fixes = {
        "str": "Read a file first, as in pd.read_csv(path).",
        "Series": "For one row, use frame.iloc[[0]]; for one column, series.to_frame().",
        "LazyFrame": "Call .collect() first.",
        "ndarray": "Name its columns, as in pd.DataFrame(array, columns=[...]).",
    }
    kind = type(data).__name__
    raise CalibqrError(
        f"{argument} must be a data frame (pandas, polars or pyarrow) or a dict of columns, "
        f"got {kind}. {fixes.get(kind, '')}".rstrip()
    )


def _from_polars(data: Any) -> pd.DataFrame:
    try:
        return _from_arrow(data.to_arrow())
    except (ImportError, TypeError, ValueError):  # pyarrow is absent, or lacks one of the types.
        return pd.DataFrame({part.name: _polars_values(part) for part in data.get_columns()})


def _polars_values(series: Any) -> Any:
    if series.dtype.is_numeric():
        return series.to_numpy()
    is_factor = str(series.dtype).startswith(("Categorical", "Enum"))
    return pd.Series(series.to_list(), dtype="category" if is_factor else None)


def _from_arrow(table: Any) -> pd.DataFrame:
    frame = table.to_pandas(date_as_object=False, split_blocks=True)
    for position, dtype in enumerate(frame.dtypes):
        # Arrow lists levels as they first appear, which must not choose the reference level.
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            levels = dtype.categories.sort_values()
            frame.isetitem(position, frame.iloc[:, position].cat.reorder_categories(levels))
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
    """Return a polars or pyarrow column as an array that pandas takes, and others as they are."""
    library = type(values).__module__.partition(".")[0]
    if library == "polars" and hasattr(values, "to_frame"):
        return _from_polars(values.to_frame()).iloc[:, 0].array
    if library == "pyarrow" and hasattr(values, "to_pandas"):
        return values.to_pandas().array
    return values


def column_positions(frame: pd.DataFrame, names: Iterable[str], asker: str) -> list[int]:
    """Return where each name is in `frame`. `asker` opens the message, as in "groups names"."""
    known: dict[str, int] = {}
    for position, label in enumerate(map(str, frame.columns.tolist())):
        known[label] = _REPEATED if label in known else position
    positions = []
    for name in names:
        if name not in known:
            raise CalibqrError(unknown_column(frame, name, asker))
        if known[name] == _REPEATED:
            raise CalibqrError(
                f"{asker} {name!r}, but the data has more than one column of that name. "
                "Rename or drop the duplicates."
            )
        positions.append(known[name])
    return positions


def unknown_column(frame: pd.DataFrame, name: str, asker: str) -> str:
    """Return the message for a name that is not a column."""
    fix = suggestion(name, frame.columns) or f" Its columns are {listing(map(str, frame), 10)}."
    if name in frame.index.names:
        fix = " It is in the index: use .reset_index()."
    elif frame.shape[1] == 1 and any(mark in str(frame.columns[0]) for mark in ";\t|,"):
        fix = f" Its one column is {listing(frame)}: was the file read with the right sep=?"
    return f"{asker} {name!r}, which is not a column of the data.{fix}"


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
