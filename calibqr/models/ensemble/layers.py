"""The ensemble's forward pass, shared by training and prediction.

Every tensor is (members, units, rows), so each layer of all members is one batched product.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from calibqr.plain import Floats


class Layers(NamedTuple):
    """Weights. `frequency` and `phase` are (members, frequencies, continuous inputs, 1)."""

    frequency: Tensor
    phase: Tensor
    first: Tensor
    hidden: tuple[Tensor, ...]
    head: Tensor
    bias: Tensor


class Pass(NamedTuple):
    """A forward pass, with what the backward pass reads."""

    angles: Tensor
    inputs: Tensor
    sums: list[Tensor]
    states: list[Tensor]
    raw: Tensor
    quantiles: Tensor


def knots_z(count: int) -> Floats:
    """Return an odd number of normal scores from −2.6 to 2.6, closest around the median."""
    even = np.linspace(-1, 1, count)
    return 2.6 * (0.7 * even + 0.3 * even**3)


def stairs(count: int) -> Floats:
    """Return the matrix that turns a median, and the steps outward from it, into quantiles."""
    knot, step = np.indices((count, count)) - count // 2
    return np.where(step == 0, 1.0, np.sign(step) * ((knot * step > 0) & (abs(step) <= abs(knot))))


def forward(layers: Layers, x: Tensor, stairs: Tensor) -> Pass:
    """Map inputs to each member's quantiles. Steps are positive, so quantiles cannot cross."""
    angles = torch.addcmul(layers.phase, layers.frequency, x[:, None, : layers.phase.shape[2]])
    inputs = torch.cat([angles.cos().flatten(1, 2), x], dim=1)
    sums = [torch.bmm(layers.first, inputs)]
    states = [silu(sums[0])]
    for weight in layers.hidden:
        sums.append(torch.bmm(weight, states[-1]))
        states.append(silu(sums[-1]).add_(states[-1]))
    raw = torch.baddbmm(layers.bias, layers.head, states[-1])
    steps, middle = softplus(raw), raw.shape[1] // 2
    steps[:, middle] = raw[:, middle]
    return Pass(angles, inputs, sums, states, raw, torch.bmm(stairs, steps))
