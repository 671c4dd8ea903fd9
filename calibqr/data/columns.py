"""What a raw column holds, and how to read the same column of other data."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.frames import listing, which_rows
from calibqr.data.levels import TRUTHS, distinct, factor_type, in_order, label, to_factor
from calibqr.data.text import as_number, holds_numbers, not_numbers
from calibqr.data.times import as_times, zone_name
from calibqr.errors import CalibqrError, check_choice
from calibqr.plain import Floats, Integers, stored

_TIME_TYPES: dict[str, Any] = {
    "date": (datetime.date, np.datetime64, pd.Period),
    "span": (datetime.timedelta, np.timedelta64),
}
_LEVEL_TYPES = (str, bytes, Real, Decimal, np.bool_, datetime.time)


@stored("column")
@dataclass(frozen=True)
class Column:
    """How one raw column is read.

    Attributes
    ----------
    kind : {"number", "factor", "date", "span"}
    levels : tuple of str
        Every level that the fitted data had, in any part, with the reference level first.
    zone : str or None
        The time zone of dates.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    zone: str | None = None

    def __post_init__(self) -> None:
        check_choice("The kind of a column", self.kind, ["number", "factor", "date", "span"])

    @cached_property
    def dtype(self) -> pd.CategoricalDtype:
        """A factor's type in a tidy frame that has no unseen level."""
        return factor_type(self.levels)

    def read(self, series: pd.Series) -> Any:
        """Return the values as float64, a categorical, or a pandas array of dates or spans."""
        if self.kind == "number":
            return read_numbers(self.name, series)
        if self.kind != "factor":
            return self._read_times(series)
        values = series.array
        if isinstance(values, pd.Categorical) and values.categories.equals(self.dtype.categories):
            return values.as_unordered() if values.ordered else values
        try:
            return to_factor(series, self.dtype)
        except (TypeError, NotImplementedError):
            raise _unusable(self.name, series) from None

    def read_cells(self, cells: list[Any]) -> Any:
        """Read a few values that are plain numbers or known levels. For any others, return None."""
        types = set(map(type, cells))
        if self.kind == "number" and types <= {float, int} and max(map(abs, cells)) < 1e300:
            return np.array(cells, np.float64)
        if self.kind == "factor" and types in ({str}, {int}, {bool}):
            codes = [self._codes.get(str(cell), -1) for cell in cells]
            if min(codes) >= 0:
                return pd.Categorical.from_codes(np.array(codes), dtype=self.dtype, validate=False)
        return None

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def _read_times(self, series: pd.Series) -> Any:
        if series.isna().all():
            empty = pd.array(
                np.full(len(series), "NaT", "M8[us]" if self.kind == "date" else "m8[us]")
            )
            return empty.tz_localize(self.zone) if self.zone else empty
        if _time_kind(self.name, series) != self.kind:
            what = "dates: convert it with pd.to_datetime"
            if self.kind == "span":
                what = "time spans: convert it with pd.to_timedelta"
            raise CalibqrError(
                f"Column {self.name!r} has {listing(series.dropna(), 2)}, but the fit read it as "
                f"{what}."
            )
        times = _converted(self.name, series, self.kind)
        if (getattr(times, "tz", None) is None) != (self.zone is None):
            raise CalibqrError(
                f"Column {self.name!r} must have {'a' if self.zone else 'no'} time zone, as in the "
                f"fitted data. Use .dt.tz_localize({self.zone!r})."
            )
        return times.tz_convert(self.zone) if self.zone else times


def describe(name: str, series: pd.Series, *, as_factor: bool = False) -> Column:
    """Decide how a column is read, or refuse one that is ambiguous."""
    is_factor = isinstance(series.dtype, pd.CategoricalDtype | pd.IntervalDtype)
    if as_factor or is_factor or series.dtype.kind == "b" or _is_dictionary(series.dtype):
        return Column(name, "factor", _levels(name, series))
    if series.dtype.kind in "iuf":
        return Column(name, "number")
    if kind := _time_kind(name, series):
        times = _converted(name, series, kind)
        return Column(name, kind, zone=zone_name(getattr(times, "tz", None)))
    codes, uniques = _distinct(name, series)
    if not all(isinstance(value, _LEVEL_TYPES) for value in uniques):
        raise _unusable(name, series)
    counts: dict[str, int] = {}
    for value, count in zip(uniques, np.bincount(codes + 1)[1:].tolist(), strict=True):
        if text := label(value):
            counts[text] = counts.get(text, 0) + count
    if counts and holds_numbers(name, list(counts), np.array(list(counts.values()))):
        return Column(name, "number")
    if {text.lower() for text in counts} <= TRUTHS.keys():
        counts = {text.capitalize(): count for text, count in counts.items()}
    return Column(name, "factor", tuple(in_order(counts)))


def read_numbers(name: str, series: pd.Series) -> Floats:
    """Return a column as float64, which may share its memory, with NaN where it is missing."""
    if series.dtype.kind in "iufb":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    codes, uniques = _distinct(name, series)
    labels = [label(value) for value in uniques]
    numbers = [TRUTHS.get(text.lower(), as_number(text)) for text in labels]
    words = [at for at, number in enumerate(numbers) if number is None]
    if words:
        where = f" in {which_rows(np.isin(codes, words), series.index)}"
        raise CalibqrError(not_numbers(name, [labels[at] for at in words], where))
    return np.array([*numbers, np.nan], np.float64)[codes]


def _is_dictionary(dtype: Any) -> bool:
    """Tell whether this is Arrow's form of a category."""
    return isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")


def _levels(name: str, series: pd.Series) -> tuple[str, ...]:
    present = {label(value) for value in _distinct(name, series)[1]} - {""}
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return tuple(in_order(present))
    listed = map(label, distinct(series.dtype.categories)[1])
    return tuple(dict.fromkeys(text for text in listed if text in present))


def _distinct(name: str, series: pd.Series) -> tuple[Integers, list[Any]]:
    try:
        return distinct(series)
    except (TypeError, NotImplementedError):
        raise _unusable(name, series) from None


def _time_kind(name: str, series: pd.Series) -> str | None:
    if series.dtype.kind in "Mm" or isinstance(series.dtype, pd.PeriodDtype):
        return "span" if series.dtype.kind == "m" else "date"
    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype):
        first = series.iloc[series.notna().argmax()] if len(series) else None
        for kind, types in _TIME_TYPES.items():
            if isinstance(first, types) and first is not pd.NaT:
                if not all(isinstance(value, types) for value in series.dropna()):
                    raise _unusable(name, series)
                return kind
    return None


def _converted(name: str, series: pd.Series, kind: str) -> Any:
    try:
        return as_times(series, kind)
    except (ValueError, TypeError, OverflowError, AttributeError) as error:
        raise CalibqrError(
            f"Column {name!r} cannot be read as dates or spans ({error}). Convert it with "
            "pd.to_datetime or pd.to_timedelta."
        ) from None


def _unusable(name: str, series: pd.Series) -> CalibqrError:
    types = sorted({type(value).__name__ for value in series.dropna().iloc[:1000]})
    return CalibqrError(
        f"Column {name!r} holds values of type {', '.join(types)}. A column must be all numbers, "
        "all levels, all dates or all time spans: convert it, or leave it out."
    )
