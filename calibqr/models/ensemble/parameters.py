"""The parameters that training moves, the values they start from, and their rates."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple

import numpy as np

from calibqr.models.encoder.encoder import TrainingArrays
from calibqr.models.ensemble.layers import Array, knots_tau, knots_z
from calibqr.models.ensemble.recipe import Recipe
from calibqr.plain import Floats

_FOURIER_GATE = 0.3
_NORMAL_SHARE = 0.03  # Tied residuals would leave steps of zero, which cannot grow.


class Parameters(NamedTuple, Generic[Array]):
    """As `Layers`, before `sharing`. `gate` scales each input, and so learns which ones matter."""

    frequency: Array
    phase: Array
    gate: Array
    first: Array
    hidden: Array
    head: Array
    bias: Array


def _starting_bias(data: TrainingArrays, knots: int, rng: np.random.Generator) -> Floats:
    """Return the head's bias at which it predicts the distribution of the line's residuals."""
    if data.log_odds is not None:
        return np.zeros(knots)
    weights = None if data.weights is None else data.weights.astype(float)
    rows = rng.choice(len(data.low), 20_000, p=None if weights is None else weights / weights.sum())
    residual = data.low[rows] + rng.random(len(rows)) * (data.high[rows] - data.low[rows])
    quantiles = np.interp(knots_tau(knots), np.linspace(0, 1, len(rows)), np.sort(residual))
    normal = 0.8 * np.diff(knots_z(knots))
    steps = ((1 - _NORMAL_SHARE) * np.diff(quantiles) + _NORMAL_SHARE * normal).clip(max=20)
    return np.insert(np.log(np.expm1(steps)), knots // 2, quantiles[knots // 2])


def starting_values(
    data: TrainingArrays, recipe: Recipe, seed: int, members: Sequence[int]
) -> Parameters[Floats]:
    """Return the members' parameters. A member's do not depend on who trains beside it."""
    continuous, plain, width = data.encoder.continuous, data.encoder.width, recipe.width
    frequencies = (recipe.frequencies, continuous, 1)
    fourier = math.prod(frequencies)
    scales = np.geomspace(1, recipe.top_frequency, recipe.frequencies)[:, None, None]
    fan_in = plain + fourier * _FOURIER_GATE**2 / 2
    gate = np.repeat([[_FOURIER_GATE, 1.0]], [fourier, plain], axis=1)
    bias = _starting_bias(data, recipe.knots, np.random.default_rng([seed, 4]))

    def draw(rng: np.random.Generator) -> Parameters[Floats]:
        return Parameters(
            frequency=scales * np.exp(0.35 * rng.normal(size=frequencies)),
            phase=rng.uniform(0, 2 * np.pi, frequencies),
            gate=gate,
            first=rng.normal(0, fan_in**-0.5, (width, fourier + plain)),
            hidden=rng.normal(0, width**-0.5, (recipe.depth - 1, width, width)),
            head=np.zeros((recipe.knots, width)),
            bias=bias[:, None],
        )

    drawn = [draw(np.random.default_rng([seed, 5, member])) for member in members]
    return Parameters(*(np.array(arrays, np.float32) for arrays in zip(*drawn, strict=True)))


def rates(start: Parameters[Floats], recipe: Recipe) -> Parameters[Floats]:
    """Return each parameter's peak learning rate. Gates and frequencies move by their own size."""
    rate = recipe.learning_rate
    plain = Parameters(*(np.full_like(array, rate) for array in start))
    return plain._replace(gate=3 * rate * start.gate, frequency=rate * start.frequency)


def decays(start: Parameters[Floats], recipe: Recipe) -> Parameters[Floats]:
    """Return the share of each parameter that a step at the peak rate takes away."""
    found = Parameters(*(np.zeros_like(array) for array in start))
    for matrix in (found.first, found.hidden, found.head):
        matrix.fill(recipe.learning_rate * recipe.weight_decay)
    return found
