"""A Bayesian fit of the generalised Pareto law to the largest values of a sample."""

from typing import NamedTuple

import numpy as np

from calibqr.plain import Floats

LIGHT_SHAPE = -0.05  # A normal tail looks like ξ = −0.15 at these levels.
_PRIOR_SCALE = 0.28  # Of Student's t on 4 degrees of freedom, which yields to strong evidence.
_SHAPES = np.linspace(-0.5, 2, 51)[:, None, None] + 1e-6
_MISTYPED = 0.02  # The share of exceedances that may be data errors of any size.
_REFUTING_CHANCE = 0.001
_FEWEST_TO_REFUTE = 5  # Fewer top values may lie close together just because they are rounded.
_EXCESSES = np.geomspace(0.1, 1e4, 50)


class FarTail(NamedTuple):
    """The posterior mean of ξ, and a quantile of the posterior predictive distribution."""

    shape: float
    quantile: float


def fit_far_tail(values: Floats, weights: Floats, chance: float, heaviest: float) -> FarTail:
    """Fit the largest 4√n values, or the top quarter if that is fewer. The weights add up to n.

    A new value exceeds the `quantile` with this `chance`, allowing for the error of estimation.
    Few exceedances give a light tail, and no ξ is above `heaviest`.
    """
    order = np.argsort(values)[::-1]
    n, totals = weights.sum(), np.cumsum(weights[order])
    threshold = values[order[np.searchsorted(totals, min(4 * np.sqrt(n), n / 4))]]
    excess, weights = values[values > threshold] - threshold, weights[values > threshold]
    if len(excess) < 3:
        return FarTail(LIGHT_SHAPE, 0.0)
    unit = values[order[np.searchsorted(totals, weights.sum() / 2)]] - threshold
    # Scales are listed by the median that they give, which hardly depends on the shape.
    medians = np.exp(np.linspace(-3.5, 3.5, 11) * min(1.5 / np.sqrt(weights.sum()), 0.4))[:, None]
    posterior = _posterior(excess / unit, weights, medians)
    shapes = np.minimum(_SHAPES, heaviest + 1e-6)
    beyond = posterior.ravel() @ _survival(_EXCESSES, shapes, medians).reshape(posterior.size, -1)
    rarity = -np.log((beyond * weights.sum() / n).clip(1e-300))
    far = np.exp(np.interp(-np.log(chance), rarity, np.log(_EXCESSES)))
    shape = min(float(_SHAPES.ravel() @ posterior.sum(axis=1)), heaviest, _hill_limit(excess))
    return FarTail(shape, float(threshold + unit * far))


def _hill_limit(excess: Floats) -> float:
    """Return the largest ξ that the spacing of the top values does not refute.

    A distant second hump looks like a very heavy tail, but its own values lie close together. In
    a Pareto tail, the logs of the top m over the next one add up to ξ times a Gamma(m) variable.
    """
    from scipy.special import gammaincinv

    logs = np.log(np.unique(excess)[::-1])
    m = np.arange(1, len(logs))
    limits = np.cumsum(-m * np.diff(logs)) / gammaincinv(m, _REFUTING_CHANCE)
    return float(limits[m >= _FEWEST_TO_REFUTE].min(initial=np.inf))


def _survival(x: Floats, shapes: Floats, medians: Floats) -> Floats:
    base = 1 + (2**shapes - 1) * x / medians
    return np.asarray(np.exp(-np.log(base.clip(1e-12)) / shapes) * (base > 0))


def _posterior(excess: Floats, weights: Floats, medians: Floats) -> Floats:
    """Return the chance of each shape and median.

    The likelihood is a mixture with a law that is flat in the logarithm, so that a few mistyped
    responses do not set the shape.
    """
    bins, place = np.unique(np.round(12 * np.log(excess).clip(-8, 40)), return_inverse=True)
    x, counts = np.exp(bins / 12), np.bincount(place, weights)
    scales = medians * _SHAPES / (2**_SHAPES - 1)
    density = _survival(x, _SHAPES, medians) / (scales + _SHAPES * x).clip(1e-12)
    mixed = (1 - _MISTYPED) * density + _MISTYPED / (30 * np.maximum(x, 1))
    logs = np.log(mixed) @ counts - 2.5 * np.log1p(
        ((_SHAPES[:, 0] - LIGHT_SHAPE) / _PRIOR_SCALE) ** 2 / 4
    )
    chances = np.exp(logs - logs.max())
    return np.asarray(chances / chances.sum())
