"""Factors that a formula makes: R's factor, cut and interaction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.frames import listing
from calibqr.data.levels import factor_type, label, recode, to_factor
from calibqr.data.limits import CONSTANT_LENGTH
from calibqr.errors import CalibqrError, is_number
from calibqr.formula.bases import Numbers, whole
from calibqr.formula.values import as_numbers
from calibqr.formula.vectors import joined
from calibqr.plain import Floats, Integers

_CUT_USAGE = "Give a column and its breaks, as in cut(age, c(0, 18, 65, Inf)) or cut(age, 3)."


def as_levels(value: Any) -> pd.Categorical:
    """Return a column's values as levels."""
    if np.ndim(value) != 1 or isinstance(value, tuple):
        raise CalibqrError("A factor is made from one column.")
    if isinstance(value, np.ndarray):
        value = np.where(np.isfinite(value), value, np.nan)
    return value if isinstance(value, pd.Categorical) else to_factor(value)


def _named(codes: Integers, names: Sequence[str]) -> pd.Categorical:
    """Return the factor whose codes have these names. Equal names are one level."""
    levels = {name: at for at, name in enumerate(dict.fromkeys(filter(None, names)))}
    codes = recode(codes, [levels.get(name, -1) for name in names])
    return pd.Categorical.from_codes(codes, dtype=factor_type(levels), validate=False)


def _names(labels: Any, count: int, what: str) -> list[str]:
    names = [label(name) for name in joined(labels)]
    if len(names) != count:
        raise CalibqrError(f"It has {count} {what} and {len(names)} labels. Give a label for each.")
    return names


def factor(value: Any, _ref: Any, levels: Any, labels: Any, _ordered: Any) -> pd.Categorical:
    """Return a value as a factor. `ref` and `ordered` matter only to its contrasts."""
    found = as_levels(value)
    if levels is None:
        return found
    levels = joined(levels)
    listed = to_factor(np.array(levels, object), found.dtype).codes.tolist()
    positions = {code: at for at, code in enumerate(listed)}
    codes = recode(found.codes, [positions.get(code, -1) for code in range(len(found.categories))])
    return _named(codes, _names(levels if labels is None else labels, len(levels), "levels"))


def learn_factor(
    value: Any, _train: Any, ref: Any, levels: Any, labels: Any, ordered: Any
) -> tuple[Any, ...]:
    """Learn which levels the `labels` stand for, from all rows and not only the training rows."""
    if labels is not None and levels is None:
        levels = tuple(as_levels(value).categories)
        # R sorts without regard to case, so its labels would go to other levels.
        if list(levels) == sorted(levels) != sorted(levels, key=str.casefold):
            raise CalibqrError(f"The order of {listing(levels)} is unclear. Give levels= too.")
    return ref, levels, labels, bool(ordered)


def learn_positions(value: pd.Categorical, _train: Any) -> tuple[tuple[str, ...]]:
    """Learn the levels to number, from all rows and not only the training rows."""
    return (tuple(value.categories),)


def positions(value: pd.Categorical, levels: tuple[str, ...]) -> Floats:
    """Return each level's position from 1. False and True are 0 and 1, as in any arithmetic."""
    if set(levels) <= {"False", "True"}:
        return as_numbers(value)
    codes = factor(value, None, levels, None, False).codes
    return np.where(codes < 0, np.nan, codes + 1.0)


def interaction(*args: Any) -> pd.Categorical:
    """Return a level for each combination that is present, the first factor's varying fastest."""
    *values, separator = args
    factors = [as_levels(value) for value in reversed(values)]
    sizes = [len(each.categories) + 1 for each in factors]
    cells = np.ravel_multi_index([each.codes.astype(np.int64) + 1 for each in factors], sizes)
    present, codes = np.unique(cells, return_inverse=True)
    parts = [
        np.array([None, *each.categories], object)[at]
        for each, at in zip(factors, np.unravel_index(present, sizes), strict=True)
    ]
    combinations = zip(*reversed(parts), strict=True)
    return _named(codes, ["" if None in x else str(separator).join(x) for x in combinations])


def _edges(breaks: Any) -> Numbers:
    edges = sorted(set(breaks)) if isinstance(breaks, tuple) and all(map(is_number, breaks)) else []
    if len(edges) < 2:
        raise CalibqrError(_CUT_USAGE)
    return tuple(edges)


def cut(x: Floats, breaks: Any, right: Any, labels: Any, lowest: Any) -> Any:
    """Return each number's interval; with `labels` False, the interval's position from 1."""
    edges = _edges(breaks)
    if x.ndim != 1:
        raise CalibqrError(_CUT_USAGE)
    count = len(edges) - 1
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if lowest:
        codes[x == edges[0 if right else -1]] = 0 if right else count - 1
    codes[codes >= count] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        labels = _intervals([label(edge) for edge in edges], right, lowest)
    return _named(codes, _names(labels, count, "intervals"))


def _intervals(edges: Sequence[str], right: Any, lowest: Any) -> tuple[str, ...]:
    last = len(edges) - 2
    return tuple(
        ("(" if right and not (lowest and at == 0) else "[")
        + f"{edges[at]}, {edges[at + 1]}"
        + ("]" if right or (lowest and at == last) else ")")
        for at in range(last + 1)
    )


def learn_cut(x: Floats, breaks: Any, right: Any, labels: Any, lowest: Any) -> tuple[Any, ...]:
    """Learn the breaks from the training rows. The outer intervals extend to infinity."""
    if not isinstance(breaks, tuple):
        count = whole("The number of intervals", breaks, 2, CONSTANT_LENGTH)
        margin = (np.ptp(x) or abs(x[0]) or 1.0) / 1000
        inner = np.linspace(x.min(), x.max(), count + 1)[1:-1]
        breaks = (x.min() - margin, *inner, x.max() + margin)
    edges = [float(edge) for edge in _edges(breaks)]
    if labels is None:
        spellings = ([label(float(f"{edge:.{n}g}")) for edge in edges] for n in range(3, 18))
        labels = _intervals(next(x for x in spellings if len(set(x)) == len(x)), right, lowest)
    return (-np.inf, *edges[1:-1], np.inf), right, labels, False
