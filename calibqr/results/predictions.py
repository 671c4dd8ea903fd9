"""Per-row results, all read from the one quantile function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.columns import read_numbers
from calibqr.data.frames import as_values
from calibqr.data.roles import values_by_row
from calibqr.design.per_row import per_row
from calibqr.errors import (
    CalibqrError,
    check_choice,
    check_count,
    check_levels,
    check_share,
    is_number,
)
from calibqr.fitting.interval_table import interval_table
from calibqr.fitting.state import FitState
from calibqr.plain import Floats


def _read(
    state: FitState,
    tidy: pd.DataFrame,
    columns: int,
    read: Callable[[QuantileFunction, slice], Floats],
) -> Floats:
    return per_row(state.design, tidy, columns, lambda x, rows: read(state.model.forecast(x), rows))


def predict(state: FitState, quantiles: Any, new: Any) -> pd.DataFrame | pd.Series:
    """Return quantiles, a column per level; a Series for one number."""
    levels = check_levels(quantiles)
    tidy, index = state.tidy(new)
    values = _read(state, tidy, len(levels), lambda function, _: function.at(levels))
    table = pd.DataFrame(values, index=index, columns=levels, copy=False)
    return table if pd.api.types.is_list_like(quantiles) else table.iloc[:, 0]


def interval(
    state: FitState, level: float | None, components: bool, kind: str | None, new: Any
) -> pd.DataFrame:
    """Return intervals."""
    level = state.level if level is None else check_share("level", level, 0.95)
    check_choice("components", components, [True, False])
    if components and kind is not None:
        raise CalibqrError("A comparator's interval has no components. Leave out one of the two.")
    tidy, index = state.tidy(new)
    table = interval_table(state, tidy, level, components=components, kind=kind)
    table.index = index
    return table


def mean(state: FitState, new: Any) -> pd.Series:
    """Return the mean of each row's distribution."""
    tidy, index = state.tidy(new)
    values = _read(state, tidy, 1, lambda function, _: function.mean())
    return pd.Series(values[:, 0], index=index, name="mean")


def cdf(state: FitState, y: Any, new: Any) -> pd.Series:
    """Return P(Y ≤ y) for each row."""
    tidy, index = state.tidy(new)
    if is_number(y):
        targets = np.full(len(index), float(y))
    elif pd.api.types.is_list_like(as_values(y)):
        targets = read_numbers(*values_by_row(y, pd.DataFrame(index=index), "y"))
    else:
        raise CalibqrError(f"y must be one number, or one for each row; got {y!r}.")
    values = _read(state, tidy, 1, lambda function, rows: function.cdf(targets[rows]))
    return pd.Series(values[:, 0], index=index, name="cdf")


def sample(state: FitState, size: int, seed: int, new: Any) -> pd.DataFrame:
    """Return `size` draws from each row's distribution."""
    size, rng = check_count("size", size), np.random.default_rng(check_count("seed", seed, 0))
    tidy, index = state.tidy(new)
    values = _read(
        state,
        tidy,
        size,
        lambda function, _: function.at_z(rng.normal(size=(len(function), size))),
    )
    return pd.DataFrame(values, index=index, copy=False)
