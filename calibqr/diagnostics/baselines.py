"""The linear quantile regressions that predictions are compared with."""

import numpy as np
import pandas as pd

from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_FOLDS, _MOST_ROWS = 4, 3_000
_FEW_LEVELS = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])
_MOST_COLUMNS, _MOST_TERMS, _MOST_LEVELS, _ROWS_PER_COLUMN = 60, 350, 20, 20


def trained_lines(train: Sample, rows: Observations, taus: Floats) -> Floats | None:
    """Return the quantiles of lines in a fit's own formula; None if it has too many terms."""
    train, design = train.at_most(_MOST_ROWS), train.design
    try:
        if len(design.linear_names()) > min(_MOST_TERMS, len(train) / 4):
            return None
    except CalibqrError:  # The design is too wide for the linear method.
        return None
    features, outcome = design.encode(rows.table()), Outcome(train.outcome.link)
    x, new = map(design.linear_matrix, (train.features(), features))
    if not x.any():
        return None
    train, offset = train.net_of_offsets(), design.offsets.of(features.numeric)[:, None]
    y = train.outcome.link.forward(train.y)
    linked = np.sort(new @ _lines(x, y, train.weights, _FEW_LEVELS, design.intercept), axis=1)
    linked = linked + offset if design.exposure is None else linked * np.exp(offset)
    return QuantileFunction(normal_score(_FEW_LEVELS), linked, outcome).at(taus)


def crossfitted_lines(rows: Observations, taus: Floats) -> Floats | None:
    """Return linear quantiles whose loss estimates that of the best linear model.

    A fitted line's loss is too low on its training rows, and too high by as much on others. So each
    row gets the mean of its in-sample and out-of-fold predictions.
    Folds keep groups whole, and rows outside the subsample get NaN. The result is None if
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
    y, weights = some.y, np.ones(len(some)) if some.weights is None else some.weights
    blend = np.zeros((len(some), len(taus)))
    for held in range(_FOLDS):
        fitted = fold != held
        share = np.where(fitted, 0.5 / (_FOLDS - 1), 0.5)
        blend += share[:, None] * (x @ _lines(x[fitted], y[fitted], weights[fitted], taus))
    quantiles = np.full((len(rows), len(taus)), np.nan)
    quantiles[chosen] = np.sort(blend, axis=1)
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


def _lines(
    x: Floats, y: Floats, weights: Floats | None, taus: Floats, intercept: bool = True
) -> Floats:
    """Return rough coefficients as (columns, levels), with zero for a column that is left out."""
    problem = Problem.of(x, y, intercept, weights, None)
    coefficients = np.zeros((x.shape[1], len(taus)))
    coefficients[problem.kept] = problem.coefficients(solve(problem, taus, exact=False))
    return coefficients
