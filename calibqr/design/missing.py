"""Finding the rows that are dropped for missing values, and reporting them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibqr.data import limits
from calibqr.data.cleaning import Values
from calibqr.data.frames import listing, which_rows
from calibqr.design.variables import any_missing, in_chunks, missing_by_column, missing_rows, take
from calibqr.errors import CalibqrError, counted
from calibqr.formula.expression import Expression, Functions, per_row
from calibqr.plain import Flags


def find_missing(expression: Expression, values: Values, functions: Functions) -> Flags:
    """Flag the rows where an expression that has learned its settings is missing."""
    names = expression.columns
    missing = any_missing(names, values, len(values[names[0]]))
    if expression.is_column:
        return missing
    doubtful = np.flatnonzero(missing | expression.writes_na)
    if len(doubtful):
        missing[doubtful] = np.concatenate(
            [
                missing_rows(expression, per_row(expression.evaluate(some, functions), rows), some)
                for some, rows in in_chunks(take(values, names, doubtful), names, len(doubtful))
            ]
        )
    return missing


def usable_rows(
    no_response: dict[str, Flags],
    atoms: Sequence[Expression],
    values: Values,
    functions: Functions,
    missing: str,
    index: pd.Index,
) -> Flags:
    """Flag the rows that have a response and, unless `missing` is "keep", all the `atoms`.

    `no_response` flags the rows without a response, by the column that causes it.
    """
    rows = len(index)
    needed = [
        atom.learn(values, functions)
        for atom in (() if missing == "keep" else atoms)
        if atom.writes_na or any_missing(atom.columns, values, rows).any()
    ]
    gaps = missing_by_column(((x, find_missing(x, values, functions)) for x in needed), values)
    gaps = no_response | {name: gaps[name] | no_response.get(name, False) for name in gaps}
    lost = np.zeros(rows, bool)
    for flags in gaps.values():
        lost |= flags
    count = int(lost.sum())
    is_short = rows - count < limits.FEWEST_ROWS
    if not count or not (is_short or missing == "raise"):
        return ~lost
    counts = {name: int(flags.sum()) for name, flags in gaps.items()}
    worst = sorted(counts, key=lambda name: -counts[name])
    named = ", ".join(f"{listing([name])} ({counts[name]:,})" for name in worst[:8])
    named += f" and {len(worst) - 8} more" * (len(worst) > 8)
    fix = 'Use missing="keep" to model missing predictors, or leave those columns out.'
    if set(worst) <= set(no_response):
        fix = "A row without a response, or without its offset, cannot be used."
    if missing == "raise":
        raise CalibqrError(
            f"Values are missing in {which_rows(lost, index)}, in {named}. Fill them in, or use "
            'missing="drop" or missing="keep".'
        )
    raise CalibqrError(
        f"Dropping missing values leaves {rows - count} of {counted(rows)}, and a fit needs "
        f"at least {limits.FEWEST_ROWS}. They are missing in {named}. {fix}"
    )
