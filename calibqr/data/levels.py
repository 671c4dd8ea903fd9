"""A factor's levels as text, so that a value is the same level however it is typed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.text import as_number
from calibqr.plain import Integers

TRUTHS = {"false": 0.0, "true": 1.0}
_PARTS = re.compile(r"\d+(?:\.\d+)?|[^\W\d]+|\S")


def factor_type(levels: Iterable[str]) -> pd.CategoricalDtype:
    """Return the type of a factor. Python's strings are much faster to look up than Arrow's."""
    return pd.CategoricalDtype(pd.Index(list(levels), dtype=object))


def label(value: object) -> str:
    """Return the level that a value stands for; a blank one is missing.

    Examples
    --------
    >>> [label(value) for value in (1, 1.0, " 1 ", 2.5, True)]
    ['1', '1', '1', '2.5', 'True']
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        # Text that looks the same is the same: accents composed or not, and any kind of space.
        return " ".join(unicodedata.normalize("NFC", value).split())
    if isinstance(value, pd.Timestamp) and value.tz is None and value == value.normalize():
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))  # A database's long keys would merge as floats.
    if isinstance(value, Real | Decimal) and not isinstance(value, Integral | np.timedelta64):
        number = as_number(str(value))  # Through text, so that float32(0.1) is 0.1.
        if number is not None:
            return str(int(number)) if number.is_integer() else str(number).replace("nan", "")
    return str(value).strip()


def loose_spelling(level: str) -> str:
    """Return a level without its case, accents, separators and leading zeros.

    Examples
    --------
    >>> [loose_spelling(level) for level in ("S-05", "s5", "São Paulo", "-1.05", "B-")]
    ['s 5', 's 5', 'sao paulo', '- 1.05', 'b -']
    """
    letters = unicodedata.normalize("NFKD", level.casefold())
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+|(?<![\d.])0+(?=\d)", "", letters)
    return " ".join(_PARTS.findall(re.sub(r"(?<=\w)[-_](?=\w)", " ", text)))


def distinct(values: Any) -> tuple[Integers, list[Any]]:
    """Return each row's code (−1 if missing) and the values that the codes stand for."""
    codes, uniques = pd.factorize(values)
    if isinstance(uniques.dtype, pd.CategoricalDtype):
        uniques = uniques.astype(uniques.dtype.categories.dtype)
    # Floats stay numpy scalars, since the shortest text of a float depends on its precision.
    return codes, list(np.asarray(uniques)) if uniques.dtype.kind == "f" else uniques.tolist()


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort levels: numbers by size, then words."""

    def key(text: str) -> tuple[bool, float, str]:
        number = as_number(text)
        return (True, 0.0, text) if number is None or np.isnan(number) else (False, number, text)

    return sorted(labels, key=key)


def recode(codes: Integers, targets: Sequence[int]) -> Integers:
    """Replace each code by its target, leaving −1 as it is."""
    return np.append(np.asarray(targets, np.int32), np.int32(-1))[codes]


def to_factor(values: Any, known: pd.CategoricalDtype | None = None) -> pd.Categorical:
    """Return values as a factor whose levels are the `known` ones, then any others present."""
    codes, uniques = distinct(values)
    labels = [label(value) for value in uniques]
    if known is None:
        known = factor_type(in_order(set(labels) - {""}))
    levels = known.categories
    targets = [levels.get_loc(text) if text in levels else -1 for text in labels]
    unmatched = [at for at, target in enumerate(targets) if target < 0 and labels[at]]
    if unmatched:
        others: dict[str, int] = {}
        spelled, valued = _aliases(levels, _spelling), _aliases(levels, _value)
        for at in unmatched:
            # Text "1.10" is not level "1.1", but the number 2139 is level "02139".
            target = spelled.get(_spelling(labels[at]))
            if target is None and not isinstance(uniques[at], str):
                target = valued.get(_value(labels[at]))
            if target is None:
                target = others.setdefault(labels[at], len(levels) + len(others))
            targets[at] = target
        known = factor_type([*levels, *others]) if others else known
    return pd.Categorical.from_codes(recode(codes, targets), dtype=known, validate=False)


def _spelling(text: str) -> str:
    if text.lower() in TRUTHS:
        return label(TRUTHS[text.lower()])
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


def _value(text: str) -> str:
    number = as_number(text)
    return text if number is None or abs(number) > 2**53 else label(number)


def _aliases(levels: Iterable[str], alias: Callable[[str], str]) -> dict[str, int | None]:
    """Map each alias to its level, or to None where two levels share it."""
    positions: dict[str, int | None] = {}
    for position, name in enumerate(map(alias, levels)):
        positions[name] = None if name in positions else position
    return positions
