"""Choosing one series of a panel to draw, since rows that share a time would hide each other."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.sampling import crossed
from calibqr.data.columns import describe
from calibqr.data.frames import listing
from calibqr.data.levels import label, to_factor
from calibqr.errors import CalibqrError, suggestion
from calibqr.phrases import as_typed, shortened
from calibqr.plain import Flags, Floats, Integers

FIRST_ROWS = "the first row of each time"
_MOST_PAIRED = 8  # Pairs are tried among this many columns, as for a store and an item.


class Chosen(NamedTuple):
    """The positions of the rows to draw, and their name; "" if they are all the rows."""

    rows: Integers
    name: str


def check_at(at: Any) -> dict[str, Any]:
    """Return `at` as one value for each of some columns."""
    if at is None:
        return {}
    if not isinstance(at, Mapping) or not all(map(pd.api.types.is_scalar, at.values())):
        raise CalibqrError(
            'at must give one value for each column, as in at={"city": "Austin"}. To see several '
            "series, draw each on an ax of its own."
        )
    return {str(name): value for name, value in at.items()}


def named(at: Mapping[str, Any]) -> str:
    """Write some columns' values, as in city = "Austin"."""
    return ", ".join(
        f"{shortened(name, 20)} = {as_typed(shortened(label(value), 24))}"
        for name, value in at.items()
    )


def rows_with(values: pd.Series, name: str, value: Any, rows: str) -> Flags:
    """Flag the rows at one level of a column. `rows` is their label, such as "new"."""
    factor = describe(name, values, as_factor=True).read(values)
    code = to_factor(pd.Series([value]), factor.dtype).codes[0]
    if code < 0 or not (found := np.asarray(factor.codes == code)).any():
        levels = factor.remove_unused_categories().categories
        fix = suggestion(value, levels) or f" They have {listing(levels)}."
        raise CalibqrError(f"No {rows} row has {named({name: value})}.{fix}")
    return found


def one_series(
    time: pd.Series, size: Floats, groups: Integers | None, columns: Iterable[pd.Series]
) -> Chosen:
    """Choose the rows to draw: all of them, unless some share a time.

    The series are told apart by the `groups`, or else by one or two of the `columns`. Of the
    longest series, the one of median `size` is chosen. If nothing tells the series apart, the
    first row of each time is.
    """
    usable = np.flatnonzero(time.notna().to_numpy() & ~np.isnan(size))
    times = pd.factorize(time.iloc[usable])[0]
    if times.max(initial=-1) + 1 == len(times):
        return Chosen(np.arange(len(time)), "")
    labels = {str(each.name): each.iloc[usable] for each in columns if _may_label(each)}
    keys: dict[tuple[str, ...], Integers]
    keys = {(name,): _codes(values) for name, values in labels.items()}
    if groups is not None:
        own = _codes(groups[usable])
        same = next((key for key, codes in keys.items() if np.array_equal(codes, own)), ())
        keys = {same: own} | keys
    names, series = _series(times, keys, groups is not None)
    if series is None:
        return Chosen(usable[np.unique(times, return_index=True)[1]], FIRST_ROWS)
    lengths = np.bincount(series)
    sizes = pd.Series(size[usable]).groupby(series).median()[lengths == lengths.max()]
    inside = series == sizes.sort_values(kind="stable").index[len(sizes) // 2]
    at = named({name: labels[name].iloc[inside.argmax()] for name in names})
    return Chosen(usable[inside], f"{at}{', ' * bool(at)}one of {len(lengths):,} series")


def _may_label(values: pd.Series) -> bool:
    """Tell whether a column holds levels or whole numbers, as the names of series are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if values.dtype.kind == "f":  # A fit keeps every number as a float.
        return bool((values.dropna() % 1 == 0).all())
    return pd.api.types.infer_dtype(values) in ("string", "integer", "boolean")


def _codes(values: Any) -> Integers:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])


def _series(
    times: Integers, keys: dict[tuple[str, ...], Integers], has_groups: bool
) -> tuple[tuple[str, ...], Integers | None]:
    """Return the columns within whose levels no time repeats, and the rows' codes by them.

    The groups, which come first among the `keys`, are preferred, and then the fewest levels.
    """

    def separates(codes: Integers) -> bool:
        # A column that names nearly every row separates them too, but holds no series.
        count = len(codes)
        return bool(2 * codes.max() < count and crossed(codes, times).max() + 1 == count)

    first = next(iter(keys.items())) if has_groups else None
    if first and separates(first[1]):
        return first
    pairs = combinations(list(keys.items())[:_MOST_PAIRED], 2)
    paired = (((*a, *b), crossed(one, other)) for (a, one), (b, other) in pairs)
    for tried in (keys.items(), paired):
        if found := [(names, codes) for names, codes in tried if separates(codes)]:
            return min(found, key=lambda each: each[1].max())
    return first if first and first[1].any() else ((), None)
