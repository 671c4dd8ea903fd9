"""What a raw column holds, and how to read the same column of other data."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.dates import as_times, read_times, time_kind, zone_name
from calibqr.data.frames import listing, unusable, which_rows
from calibqr.data.levels import (
    TRUTHS,
    distinct,
    factor_type,
    in_order,
    label,
    loose_spelling,
    to_factor,
)
from calibqr.data.names import spell
from calibqr.data.text import MANY_VALUES, as_number, equal_as_numbers, holds_numbers, not_numbers
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.plain import Floats, Integers, stored

_LEVEL_TYPES = (str, bytes, Real, Decimal, np.bool_, datetime.time)


@stored("column")
@dataclass(frozen=True)
class Column:
    """How one raw column is read.

    Attributes
    ----------
    kind : {"number", "factor", "date", "span", "bound"}
        A bound is a number that may be infinite, since it is one end of a censored response.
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
        kinds = ["number", "factor", "date", "span", "bound"]
        check_choice("The kind of a column", self.kind, kinds)

    @cached_property
    def dtype(self) -> pd.CategoricalDtype:
        """A factor's type in a clean frame that has no unseen level."""
        return factor_type(self.levels)

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """A factor's levels, by their `loose_spelling`."""
        spellings: dict[str, list[str]] = {}
        for level in self.levels:
            spellings.setdefault(loose_spelling(level), []).append(level)
        return spellings

    def read(self, series: pd.Series) -> Any:
        """Return the values as float64, a categorical, or a pandas array of dates or spans."""
        if self.kind in ("number", "bound"):
            return read_numbers(self.name, series)
        if self.kind != "factor":
            return read_times(self.name, series, self.kind, self.zone)
        values = series.array
        if isinstance(values, pd.Categorical) and values.categories.equals(self.dtype.categories):
            return values.as_unordered() if values.ordered else values
        if series.dtype.kind == "f":
            _warn_of_rounded_keys(self.name, series)
        try:
            return to_factor(series, self.dtype)
        except (TypeError, NotImplementedError):
            raise unusable(self.name, series) from None

    def read_cells(self, cells: list[Any]) -> Any:
        """Read a few cells quickly. Return None unless all are plain numbers or known levels."""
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


def describe(name: str, series: pd.Series, *, as_factor: bool = False) -> Column:
    """Decide how a column is read, or refuse one that is ambiguous."""
    is_factor = isinstance(series.dtype, pd.CategoricalDtype | pd.IntervalDtype)
    # Arrow's categorical type, the dictionary, is the only one with an index type.
    is_dictionary = hasattr(getattr(series.dtype, "pyarrow_dtype", None), "index_type")
    if as_factor or is_factor or is_dictionary or series.dtype.kind == "b":
        return Column(name, "factor", _levels(name, series))
    if series.dtype.kind in "iuf":
        return Column(name, "number")
    if kind := time_kind(name, series):
        times = as_times(name, series, kind)
        return Column(name, kind, zone=zone_name(getattr(times, "tz", None)))
    codes, uniques = _distinct(name, series)
    if not all(isinstance(value, _LEVEL_TYPES) for value in uniques):
        raise unusable(name, series)
    counts: dict[str, int] = {}
    for value, count in zip(uniques, np.bincount(codes + 1)[1:].tolist(), strict=True):
        if text := label(value):
            counts[text] = counts.get(text, 0) + count
    if counts and holds_numbers(name, list(counts), np.array(list(counts.values()))):
        return Column(name, "number")
    if {text.lower() for text in counts} <= TRUTHS.keys():
        counts = {text.capitalize(): count for text, count in counts.items()}
    return Column(name, "factor", tuple(in_order(counts)))


def describe_predictor(name: str, series: pd.Series, *, as_factor: bool = False) -> Column:
    """Describe a column as `describe` does, but never merge two texts into one number."""
    column = describe(name, series, as_factor=as_factor)
    if column.kind != "number" or series.dtype.kind in "iuf":
        return column
    labels = _levels(name, series)
    if not (twins := equal_as_numbers(labels)):
        return column
    problem = (
        f"Column {name!r} has {listing(twins)}, which differ as text and are equal as numbers."
    )
    as_numbers = "If it holds numbers, convert it with pd.to_numeric."
    if len(labels) >= MANY_VALUES:
        raise CalibqrError(f"{problem} {as_numbers} If it is a factor, write C({spell(name)}).")
    warn(f"{problem} It is read as a factor, as C({spell(name)}) would be. {as_numbers}")
    return Column(name, "factor", labels)


def _warn_of_rounded_keys(name: str, series: pd.Series) -> None:
    """Warn of levels that are floats too large to have kept their last digits."""
    kind = np.finfo(np.float32 if "32" in str(series.dtype) else np.float64)
    sizes = np.abs(read_numbers(name, series))
    large = np.unique(sizes[sizes > 2.0 ** (kind.nmant + 1)]).astype(kind.dtype)
    if any(kind.dtype.type(f"{size:.{kind.precision}g}") != size for size in large):
        warn(
            f"Column {name!r} holds its levels as floats, which round numbers as large as "
            f"{large[0]:.0f}, so different levels may have merged. Read it as integers or text, "
            f'as in pd.read_csv(path, dtype={{{name!r}: "Int64"}}).'
        )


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
        raise unusable(name, series) from None
