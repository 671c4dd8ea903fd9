"""The evaluated variables of a formula's terms: numbers or a basis, or a factor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values, is_missing
from calibqr.data.frames import listing, which_rows
from calibqr.data.levels import to_factor
from calibqr.data.limits import BASIS_COLUMNS
from calibqr.design.features import AVERAGE_LEVEL
from calibqr.errors import CalibqrError
from calibqr.formula.expression import Expression, Functions, per_row
from calibqr.plain import Flags, Floats, Integers, stored

UNSEEN_LEVEL = -2
MISSING_LABEL = "(missing)"
_CHUNK_CELLS = 4_000_000


@stored("numbers")
@dataclass(frozen=True)
class Numbers:
    """A numeric variable. `fills` holds the value imputed in each of its columns."""

    expression: Expression
    fills: tuple[float, ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.fills)

    def evaluate(self, values: Values, rows: int, functions: Functions) -> Floats:
        """Return the variable as an array of shape (rows, width)."""
        if not rows:
            return np.empty((0, self.width))
        return np.asarray(per_row(self.expression.evaluate(values, functions), rows))


@stored("factor")
@dataclass(frozen=True)
class Factor:
    """A factor variable.

    Attributes
    ----------
    levels : tuple of str or None
        What each code stands for, with None for missing. They are sorted, so that a fit does not
        depend on the order of a category's levels.
    shares : tuple of float
        Each level's share of the training rows.
    order : tuple of int
        The codes in the order of the linear method's dummies, the reference level first.
    rare : tuple of str
        Levels of the fitted data that no training row had.
    """

    expression: Expression
    levels: tuple[str | None, ...]
    shares: tuple[float, ...]
    order: tuple[int, ...]
    rare: tuple[str, ...]

    def __post_init__(self) -> None:
        count = len(self.levels)
        if len(self.shares) != count or sorted(self.order) != list(range(count)):
            raise CalibqrError(f"The levels of {self.expression.label!r} do not agree.")

    @property
    def is_ordered(self) -> bool:
        """Whether the formula asks for polynomial contrasts, as R gives an ordered factor."""
        last = self.expression.steps[-1]
        return last.operation == "factor" and bool(last.settings[3])

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        average: dict[str | None, int] = dict.fromkeys((None, *self.rare), AVERAGE_LEVEL)
        return average | {level: code for code, level in enumerate(self.levels)}

    def evaluate(self, values: Values, rows: int, functions: Functions) -> pd.Categorical:
        """Return the variable as a categorical."""
        if not rows:
            return pd.Categorical([])
        return as_factor(per_row(self.expression.evaluate(values, functions), rows))

    def code(self, factor: pd.Categorical, missing: Flags) -> Integers:
        """Return each row's code: `UNSEEN_LEVEL` for a new level or an undefined value."""
        levels, codes = factor.categories, factor.codes
        if len(codes) < len(levels):  # Look up the rows or the levels, whichever are fewer.
            names, codes = levels.take(codes), np.where(codes < 0, -1, np.arange(len(codes)))
        else:
            names = levels
        table = [self._codes.get(name, UNSEEN_LEVEL) for name in names.tolist()]
        return np.where(missing, self._codes[None], np.array([*table, UNSEEN_LEVEL])[codes])


Variable = Numbers | Factor


def as_factor(value: Any) -> pd.Categorical:
    """Return a factor's value, which `context` functions leave as floats if all are missing."""
    return value if isinstance(value, pd.Categorical) else to_factor(value[:, 0])


def any_missing(names: Iterable[str], values: Values, rows: int) -> Flags:
    """Flag the rows that lack one of the named columns."""
    missing = np.zeros(rows, bool)
    for name in names:
        missing |= is_missing(values[name])
    return missing


def missing_rows(expression: Expression, value: Any, values: Values) -> Flags:
    """Flag the rows where an evaluated expression is missing, as opposed to undefined.

    A row with a missing input is not flagged if the expression still has a value there, as
    ``ifelse(garage, area, 0)`` can.
    """
    gaps = any_missing(expression.columns, values, len(value))
    if expression.is_column or expression.needs_every_column:
        return gaps
    if not (expression.writes_na or gaps.any()):
        return gaps
    absent = value.codes < 0 if isinstance(value, pd.Categorical) else np.isnan(value).any(axis=1)
    return np.asarray(absent if expression.writes_na else absent & gaps)


def missing_by_column(
    missing: Iterable[tuple[Expression, Flags]], values: Values
) -> dict[str, Flags]:
    """Trace the missing rows of some expressions to the columns that cause them."""
    traced: dict[str, Flags] = {}
    for expression, flags in missing:
        if flags.any():
            written = ~any_missing(expression.columns, values, len(flags))
            for name in expression.columns:
                caused = flags & (written | is_missing(values[name]))
                if caused.any():
                    traced[name] = caused | traced.get(name, False)
    return traced


def take(values: Values, names: Iterable[str], which: slice | Integers) -> Values:
    """Return some rows of the named columns."""
    return {name: values[name][which] for name in names}


def in_chunks(
    values: Values, names: Sequence[str], rows: int, width: int = BASIS_COLUMNS
) -> Iterator[tuple[Values, int]]:
    """Yield the named columns, and their length, in chunks that can expand to `width` columns."""
    size = max(1, _CHUNK_CELLS // width)
    for start in range(0, rows, size):
        yield take(values, names, slice(start, start + size)), min(size, rows - start)


def product(blocks: Sequence[Floats]) -> Floats:
    """Multiply every combination of the blocks' columns, the first block's varying fastest."""

    def cross(left: Floats, right: Floats) -> Floats:
        width = left.shape[1] * right.shape[1]
        return (right[:, :, None] * left[:, None, :]).reshape(len(left), width)

    with np.errstate(all="ignore"):
        return reduce(cross, blocks)


def is_undefined(value: Any) -> Flags:
    """Flag the rows where an evaluated variable is missing or infinite."""
    if isinstance(value, pd.Categorical):
        return np.asarray(value.codes < 0)
    return np.asarray(~np.isfinite(value).all(axis=1))


def refuse_undefined(expression: Expression, undefined: Flags, index: pd.Index) -> None:
    """Refuse rows whose columns are present, but give the expression no finite value."""
    if not undefined.any():
        return
    causes = {
        "log": "A logarithm needs values above zero; log1p allows zero. ",
        "sqrt": "A square root needs values of zero or more. ",
        "cut": "The breaks must enclose every value; include.lowest=TRUE takes in the first. ",
        "/": "Is something divided by zero? ",
    }
    used = [step.operation for step in expression.steps]
    if any(step.operation == "factor" and step.settings[1] for step in expression.steps):
        causes["factor"] = "Its levels must list every value. "
    if expression.label.startswith("offset(log("):
        causes["log"] = "An exposure must be above zero, since a row with none tells nothing. "
    cause = next((causes[k] for k in causes if any(name.startswith(k) for name in used)), "")
    raise CalibqrError(
        f"{expression.label} is infinite or undefined in {which_rows(undefined, index)}, from "
        f"column {listing(expression.columns)}. {cause}Drop those rows, or change the formula."
    )
