"""All members' parameters in one flat tensor, and the values they start from."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibqr.calibration.normal import normal_level
from calibqr.models.encoder.encoder import Prepared
from calibqr.models.ensemble.layers import knots_z
from calibqr.models.ensemble.recipe import Recipe
from calibqr.plain import Floats

_FOURIER_GATE = 0.3


class Parameters(NamedTuple):
    """Views of a flat tensor. `gate` scales each input, and so learns which ones matter."""

    frequency: Tensor
    phase: Tensor
    gate: Tensor
    first: Tensor
    hidden: Tensor
    head: Tensor
    bias: Tensor


def starting_bias(data: Prepared, knots: int, rng: np.random.Generator) -> Floats:
    """Return the head's bias at which it predicts the distribution of the line's residuals."""
    rows = rng.integers(len(data.low), size=5000)
    residual = data.low[rows] + rng.random(len(rows)) * (data.high[rows] - data.low[rows])
    z = knots_z(knots)
    quantiles = np.quantile(residual, normal_level(z))
    steps = (0.7 * np.diff(quantiles) + 0.24 * np.diff(z)).clip(max=20)
    return np.insert(np.log(np.expm1(steps)), knots // 2, quantiles[knots // 2])


def starting_values(
    data: Prepared, recipe: Recipe, bias: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    """Return one member's parameters, by the names in `Parameters`."""
    continuous, plain, width = data.encoder.continuous, data.encoder.width, recipe.width
    frequencies = (recipe.frequencies, continuous, 1)
    fourier = math.prod(frequencies)
    scales = np.geomspace(1, recipe.top_frequency, recipe.frequencies)[:, None, None]
    fan_in = plain + fourier * _FOURIER_GATE**2 / 2
    return {
        "frequency": scales * np.exp(0.35 * rng.normal(size=frequencies)),
        "phase": rng.uniform(0, 2 * np.pi, frequencies),
        "gate": np.repeat([[_FOURIER_GATE, 1.0]], [fourier, plain], axis=1),
        "first": rng.normal(0, fan_in**-0.5, (width, fourier + plain)),
        "hidden": rng.normal(0, width**-0.5, (recipe.depth - 1, width, width)),
        "head": np.zeros((recipe.knots, width)),
        "bias": bias[:, None],
    }


def views(flat: Tensor, shapes: list[tuple[int, ...]]) -> Parameters:
    """Cut a flat tensor into parameters of these shapes."""
    parts = torch.split(flat, [math.prod(shape) for shape in shapes])
    return Parameters(*(part.view(shape) for part, shape in zip(parts, shapes, strict=True)))
