"""Which rows missing values cost, and what to say about it."""

from collections.abc import Sequence

import pandas as pd

from calibqr.data import limits
from calibqr.data.frames import listing, which_rows
from calibqr.data.tidy import Values, is_missing
from calibqr.design.variables import any_missing
from calibqr.errors import CalibqrError, counted, warn
from calibqr.plain import Flags

_NOTABLE_LOSS = 0.2


def usable_rows(
    sources: Sequence[str], predictors: Sequence[str], values: Values, missing: str, index: pd.Index
) -> Flags:
    """Flag the rows that have the response's `sources`, and under "drop" the predictors."""
    rows = len(index)
    needed = list(dict.fromkeys(sources if missing == "keep" else [*sources, *predictors]))
    lost = any_missing(needed, values, rows)
    count = int(lost.sum())
    is_short = rows - count < limits.FEWEST_ROWS
    if not count or not (is_short or missing == "raise" or count > _NOTABLE_LOSS * rows):
        return ~lost
    counts = {name: int(is_missing(values[name]).sum()) for name in needed}
    worst = sorted((name for name in needed if counts[name]), key=lambda name: -counts[name])
    named = ", ".join(f"{listing([name])} ({counts[name]:,})" for name in worst[:8])
    named += f" and {len(worst) - 8} more" * (len(worst) > 8)
    fix = 'Use missing="keep" to model missing predictors, or leave those columns out.'
    if set(worst) <= set(sources):
        fix = "A row without a response cannot be used."
    if missing == "raise":
        raise CalibqrError(
            f"Values are missing in {which_rows(lost, index)}, in {named}. Fill them in, or use "
            'missing="drop" or missing="keep".'
        )
    if is_short:
        raise CalibqrError(
            f"Dropping missing values leaves {rows - count} of {counted(rows)}, and a fit needs "
            f"at least {limits.FEWEST_ROWS}. They are missing in {named}. {fix}"
        )
    warn(f"{count:,} of {counted(rows)} are dropped for missing values, in {named}. {fix}")
    return ~lost
