"""A linear baseline for predictions whose training rows are not at hand."""

import numpy as np
import pandas as pd

from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.observations import Observations
from calibqr.plain import Floats

_FOLDS, _FITTED_ROWS, _STEPS = 4, 2_000, 15
_MOST_COLUMNS, _MOST_LEVELS, _ROWS_PER_COLUMN = 60, 20, 20


def crossfitted_lines(rows: Observations, levels: Floats) -> Floats | None:
    """Predict each quarter of the rows by linear quantile regression on the other three.

    Groups stay whole. The result is None if the rows are too few for the line to have a fair
    chance, or the predictors too many for it to be quick.
    """
    if not 0 < len(rows.predictors) <= _MOST_COLUMNS:
        return None
    x = np.column_stack([np.ones(len(rows)), *(_encoded(rows.column(c)) for c in rows.predictors)])
    units = np.arange(len(rows)) if rows.groups is None else pd.factorize(rows.groups)[0]
    widest = min(_MOST_COLUMNS, len(rows) // _ROWS_PER_COLUMN)
    if x.shape[1] > widest or units.max() < _FOLDS:
        return None
    random = np.random.default_rng(0)
    fold = random.permutation(units.max() + 1)[units] % _FOLDS
    centre = np.median(rows.y)
    scale = np.abs(rows.y - centre).mean() or 1.0
    y = (rows.y - centre) / scale
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    quantiles = np.empty((len(rows), len(levels)))
    for held in range(_FOLDS):
        fitted = random.permutation(np.flatnonzero(fold != held))[:_FITTED_ROWS]
        quantiles[fold == held] = x[fold == held] @ _lines(
            x[fitted], y[fitted], weights[fitted], levels
        )
    return np.asarray(centre + scale * np.sort(quantiles, axis=1))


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


def _lines(x: Floats, y: Floats, weights: Floats, levels: Floats) -> Floats:
    """Fit all levels at once by majorisation (Hunter and Lange, 2000), to a baseline's accuracy."""
    ridge = 1e-6 * np.eye(x.shape[1])
    fitted = x @ np.linalg.solve(x.T @ x + ridge, x.T @ y)
    residuals = (y - fitted) - np.quantile(y - fitted, levels)[:, None]
    floor = 1e-2 * np.median(np.abs(residuals)) + 1e-12
    tilt = (2 * levels - 1)[:, None] * (weights @ x)
    for _ in range(_STEPS):
        pull = weights / (np.abs(residuals) + floor)
        grams = np.stack([(x.T * each) @ x + ridge * each.mean() for each in pull])
        slopes = np.linalg.solve(grams, ((pull * y) @ x + tilt)[..., None])[..., 0]
        residuals = y - slopes @ x.T
    return np.asarray(slopes.T)
