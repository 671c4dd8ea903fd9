"""Learn a variable's knots, levels and imputed values from the training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.data.frames import listing
from calibqr.data.levels import in_order, to_factor
from calibqr.design.missing import find_missing
from calibqr.design.variables import (
    Factor,
    Numbers,
    Variable,
    any_missing,
    as_factor,
    missing_rows,
    take,
)
from calibqr.errors import CalibqrError
from calibqr.formula.expression import Expression, Functions, per_row
from calibqr.formula.syntax import ROW_DEPENDENT
from calibqr.plain import Flags, Integers

_FILL_ROWS = 20_000
_PROBED_ROWS = 500


def learn_variable(
    expression: Expression,
    frames: Sequence[Values],
    train: Integers,
    functions: Functions,
    needed: Flags | None,
) -> Variable:
    """Learn a variable from the `train` rows of the first frame. Levels in any frame are known.

    `needed` flags the rows that must have a value. It is None if missing values are kept.
    """
    names, keeps_missing = expression.columns, needed is None
    expression = learn_settings(expression, frames[0], train, functions, needed)
    check_row_by_row(expression, frames[0], functions)
    complete = train
    if keeps_missing:
        complete = train[~find_missing(expression, frames[0], functions)[train]]
    some = _spaced(complete if len(complete) else train, _FILL_ROWS)
    value = _evaluate(expression, take(frames[0], names, some), functions)
    if isinstance(value, pd.Categorical):
        return learn_factor(expression, frames, train, functions)
    fills = np.zeros(value.shape[1])
    if keeps_missing:
        known = value[np.isfinite(value).all(axis=1)]
        fills = np.median(known, axis=0) if len(known) else fills
    return Numbers(expression, tuple(fills.tolist()))


def learn_settings(
    expression: Expression,
    values: Values,
    train: Integers,
    functions: Functions,
    needed: Flags | None,
) -> Expression:
    """Return the expression with its centres, knots and breaks learned from the training rows."""
    learned = expression.learn(values, functions, train)
    if learned is expression or needed is None:
        return learned
    # In ifelse(x > median(x), a, b) the median decides which rows are missing. Usable rows were
    # chosen with the median of all rows, so keep it if the training median would lose any of them.
    is_lossy = (find_missing(learned, values, functions) & needed).any()
    return expression.learn(values, functions) if is_lossy else learned


def _spaced(positions: Integers, most: int) -> Integers:
    return positions[:: len(positions) // most + 1]


def _evaluate(expression: Expression, values: Values, functions: Functions) -> Any:
    return per_row(expression.evaluate(values, functions), len(values[expression.columns[0]]))


def learn_factor(
    expression: Expression, frames: Sequence[Values], train: Integers, functions: Functions
) -> Factor:
    """Learn a factor's levels from the `train` rows of the first frame."""
    factors = [
        as_factor(_evaluate(expression, values, functions))
        for values in frames
        if len(values[expression.columns[0]])
    ]
    factor = factors[0]
    missing = missing_rows(expression, factor, frames[0])
    counts = np.bincount(np.where(missing, 0, factor.codes.astype(np.int32) + 1)[train])
    listed = dict(zip([None, *factor.categories.tolist()], counts.tolist(), strict=False))
    present = [level for level, count in listed.items() if count and level is not None]
    absent = [None] * bool(listed[None])
    levels = [*in_order(present), *absent]
    codes = {level: code for code, level in enumerate(levels)}
    first = _reference(expression, factor, present)
    order = dict.fromkeys(codes[level] for level in [*first, *present, *absent])
    known = {level for each in factors for level in each.categories.tolist()}
    shares = tuple(listed[level] / len(train) for level in levels)
    rare = tuple(sorted(known - codes.keys()))
    return Factor(expression, tuple(levels), shares, tuple(order), rare)


def _reference(expression: Expression, factor: pd.Categorical, present: list[str]) -> list[str]:
    """Return the reference level that the formula asks for, if it asks for one."""
    last = expression.steps[-1]
    if last.operation != "factor" or last.settings[0] is None:
        return []
    level = to_factor(pd.Series([last.settings[0]], dtype=object), factor.dtype)[0]
    if level not in present:
        raise CalibqrError(
            f"The reference level of {expression.label} is in no training row. Choose among "
            f"{listing(present)}, by its value and not its position."
        )
    return [level]


def check_row_by_row(expression: Expression, values: Values, functions: Functions) -> None:
    """Refuse a function from `context` whose result for a row changes with the other rows."""
    if not expression.functions:
        return
    rows = len(values[expression.columns[0]])
    probed = _spaced(np.flatnonzero(~any_missing(expression.columns, values, rows)), _PROBED_ROWS)
    if not len(probed):
        return

    def result(which: Integers) -> Any:
        return np.asarray(_evaluate(expression, take(values, expression.columns, which), functions))

    together = result(probed)
    order = np.random.default_rng(0).permutation(len(probed))
    for part in (order[: len(order) // 2 + 1], *order[:8, None]):
        apart, expected = result(probed[part]), together[part]
        if expected.dtype == object:
            same = (pd.isna(expected) | (apart.ravel() == expected)).all()
        else:
            size = np.abs(together[np.isfinite(together)]).max(initial=0.0)
            same = (apart.shape, apart.dtype) == (expected.shape, expected.dtype) and np.allclose(
                apart, expected, rtol=1e-7, atol=1e-12 * size, equal_nan=True
            )
        if not same:
            raise CalibqrError(
                f"{expression.label} gives a row another value when the rows around it change. "
                f"{ROW_DEPENDENT} center(x) and scale(x) keep their fitted values."
            )


def extremes(values: Any, train: Integers) -> tuple[Any, ...] | None:
    """Return a column's training minimum and maximum as plain data, if it has them."""
    if isinstance(values, pd.Categorical):
        return None
    values = values[train]
    if isinstance(values, np.ndarray):
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        return None if np.isnan(low) else (low, high)
    ticks = values.asi8[~values.isna()]
    return (int(ticks.min()), int(ticks.max()), values.unit) if len(ticks) else None
