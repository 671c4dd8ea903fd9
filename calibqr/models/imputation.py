"""The distribution of a row that lacks a predictor, as the mixture over its imputed values."""

from dataclasses import replace

import numpy as np

from calibqr.calibration import piecewise
from calibqr.calibration.normal import normal_level
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.chunks import chunks
from calibqr.design.features import Features
from calibqr.design.imputation import DRAWS
from calibqr.models.model import Forecast
from calibqr.plain import Floats

# Each draw is read at its own normal scores, so that draws which agree make one fine grid.
_NODES = np.linspace(-5, 5, 24 * DRAWS).reshape(-1, DRAWS).T
_DENSITY = np.exp(-(_NODES**2) / 2)


def marginalised(features: Features, forecast: Forecast) -> QuantileFunction:
    """Return the forecast of some rows, with a mixture for each that has `Features.gaps`."""
    function, gaps = forecast(features), features.gaps
    if gaps is None or not len(rows := gaps.rows):
        return function
    values, masses = function.values.copy(), function.masses
    masses = masses and replace(masses, chances=masses.chances.copy())
    for part in chunks(len(rows), DRAWS * (features.numeric.shape[1] + 100)):
        imputed: Features = gaps.imputed(own := rows[part])
        each, valid = forecast(imputed), imputed.valid.reshape(-1, DRAWS)
        # A draw counts for nothing if it leaves a term undefined, unless all do.
        shares = valid | ~valid.any(axis=1, keepdims=True)
        shares = shares / shares.sum(axis=1, keepdims=True)
        if masses and each.masses:
            chances = each.masses.chances.reshape(len(own), DRAWS, -1)
            masses.chances[own] = (shares[:, :, None] * chances).sum(axis=1)
            shares = shares * each.masses.continuous_chance.reshape(-1, DRAWS)
        points = piecewise.evaluate(each.knots, each.values, np.tile(_NODES, (len(own), 1)))
        values[own] = _quantiles(
            points.reshape(len(own), -1),
            (shares[:, :, None] * _DENSITY).reshape(len(own), -1),
            normal_level(function.knots),
        )
    return replace(function, values=values, masses=masses)


def _quantiles(points: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return the quantiles of each row's weighted points."""
    order = points.argsort(axis=1)
    points, weights = (np.take_along_axis(each, order, axis=1) for each in (points, weights))
    shares = (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)
    return np.array([np.interp(levels, *row) for row in zip(shares, points, strict=True)])
