"""pandas objects and index labels, as lists of simpler values."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}


def _zone(zone: datetime.tzinfo) -> str | float:
    """Return a zone's name, or a fixed zone's offset in seconds."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None and hasattr(zone, "_filename"):
        name = "dateutil/" + zone._filename.rpartition("zoneinfo/")[2]
    return name or (zone.utcoffset(None) or datetime.timedelta()).total_seconds()


def _values(column: pd.Series | pd.Index) -> Any:
    """Return a numpy array where one holds the column, else its pandas array."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _array(values: Any) -> tuple[str, list[Any]]:
    kind = values.dtype
    if isinstance(kind, pd.CategoricalDtype):
        return "categorical", [values.codes, values.categories, bool(values.ordered)]
    if isinstance(kind, pd.DatetimeTZDtype):
        return "zoned", [values.tz_convert(None).to_numpy(), _zone(kind.tz)]
    if isinstance(kind, pd.PeriodDtype):
        return "periods", [values.asi8, values.freqstr]
    if isinstance(kind, pd.IntervalDtype):
        return "intervals", [values.left, values.right, values.closed]
    return "values", [values.tolist(), str(kind)]


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """Return a key of `BUILDERS` and the arguments that rebuild `value`; None if there is none."""
    if isinstance(value, pd.DataFrame):
        return "frame", [value.index, value.columns, [_values(c) for _, c in value.items()]]
    if isinstance(value, pd.Series):
        return "series", [_values(value), value.index, value.name]
    if isinstance(value, pd.RangeIndex):
        return "range", [value.start, value.stop, value.step, value.name]
    if isinstance(value, pd.MultiIndex):
        return "levels", [list(value.levels), list(value.codes), list(value.names)]
    if isinstance(value, pd.Index):
        steps = value.freqstr if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) else None
        return "index", [_values(value), value.name, steps]
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
        return _array(value)
    if value is pd.NA or value is pd.NaT:
        return "missing", [value is pd.NaT]
    if isinstance(value, bytes):
        return "bytes", [value.hex()]
    return next(
        ((tag, [str(value)]) for tag, (t, _) in _AS_TEXT.items() if isinstance(value, t)), None
    )


def _frame(index: pd.Index, names: pd.Index, columns: list[Any]) -> pd.DataFrame:
    series = {at: pd.Series(values, dtype=values.dtype) for at, values in enumerate(columns)}
    frame = pd.DataFrame(series, index=range(len(index)), copy=False)
    frame.index, frame.columns = index, names
    return frame


def _index(values: Any, name: Any, steps: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    try:
        return index if steps is None else type(index)(index, freq=steps)
    except ValueError:  # A custom calendar cannot be rebuilt from its frequency's name.
        return index


def _zoned(utc: np.ndarray, zone: str | float) -> Any:
    where = zone if isinstance(zone, str) else datetime.timezone(datetime.timedelta(seconds=zone))
    return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(where).array


def _listed(items: list[Any], kind: str) -> Any:
    objects = np.fromiter(items, object, len(items))
    try:
        # "str" is pandas 3's text; pandas 2 reads it as fixed-width characters.
        is_plain = isinstance(pd.api.types.pandas_dtype(kind), np.dtype)
        return objects if is_plain else pd.array(objects, dtype=kind)
    except (ImportError, TypeError):  # Arrow types, on a machine without pyarrow.
        return objects


BUILDERS: dict[str, Callable[..., Any]] = {tag: read for tag, (_, read) in _AS_TEXT.items()} | {
    "frame": _frame,
    "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _index,
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "zoned": _zoned,
    "periods": lambda ordinals, steps: pd.PeriodIndex.from_ordinals(ordinals, freq=steps).array,
    "intervals": lambda left, right, closed: pd.arrays.IntervalArray.from_arrays(
        left, right, closed
    ),
    "values": _listed,
    "missing": lambda is_time: pd.NaT if is_time else pd.NA,
    "bytes": bytes.fromhex,
}
