"""A linear baseline for predictions whose training rows are not at hand."""

import numpy as np
import pandas as pd

from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.observations import Observations
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.plain import Floats

_FOLDS, _MOST_ROWS = 4, 3_000
_MOST_COLUMNS, _MOST_LEVELS, _ROWS_PER_COLUMN = 60, 20, 20


def crossfitted_lines(rows: Observations, taus: Floats, unseen: bool = False) -> Floats | None:
    """Return linear quantiles whose loss estimates that of the best linear model.

    A fitted line's loss is too low on its training rows, and too high by as much on others. So each
    row gets the mean of its in-sample and out-of-fold predictions, or with `unseen` only the
    latter. Folds keep groups whole, and rows outside the subsample get NaN. The result is None if
    there are too few rows for the predictors, or too many predictors to fit quickly.
    """
    if not 0 < len(rows.predictors) <= _MOST_COLUMNS:
        return None
    chosen = rows.subsample(_MOST_ROWS)
    some = rows.take(chosen)
    x = np.column_stack([np.ones(len(some)), *(_encoded(some.column(c)) for c in some.predictors)])
    units = np.arange(len(some)) if some.groups is None else pd.factorize(some.groups)[0]
    if x.shape[1] > min(_MOST_COLUMNS, len(some) // _ROWS_PER_COLUMN) or units.max() < _FOLDS:
        return None
    fold = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
    centre = np.median(some.y)
    scale = np.abs(some.y - centre).mean() or 1.0
    y = (some.y - centre) / scale
    weights = np.ones(len(some)) if some.weights is None else some.weights / some.weights.mean()
    blend = np.zeros((len(some), len(taus)))
    for held in range(_FOLDS):
        fitted = fold != held
        share = 1.0 * ~fitted if unseen else np.where(fitted, 0.5 / (_FOLDS - 1), 0.5)
        blend += share[:, None] * (x @ _lines(x[fitted], y[fitted], weights[fitted], taus))
    quantiles = np.full((len(rows), len(taus)), np.nan)
    quantiles[chosen] = centre + scale * np.sort(blend, axis=1)
    return quantiles


def _encoded(column: pd.Series) -> Floats:
    numbers = as_numbers(column)
    known = np.isfinite(numbers)
    if is_factor(column):
        commonest = pd.Series(numbers).value_counts().index[1:_MOST_LEVELS]
        return np.asarray(numbers[:, None] == commonest.to_numpy(), dtype=float)
    if not known.any():
        return np.empty((len(numbers), 0))
    centred = np.where(known, numbers - numbers[known].mean(), 0)
    return centred / (centred.std() or 1.0)


def _lines(x: Floats, y: Floats, weights: Floats, taus: Floats) -> Floats:
    """Return rough coefficients as (columns, levels), with zero for a column that is left out."""
    problem, coefficients = Problem.of(x, y, True, weights, None), np.zeros((x.shape[1], len(taus)))
    coefficients[problem.kept] = problem.coefficients(solve(problem, taus, exact=False))
    return coefficients
