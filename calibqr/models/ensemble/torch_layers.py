"""The ensemble's forward pass in torch, with the shapes of layers.py."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import silu, softplus

from calibqr.models.devices import Device, full_precision
from calibqr.models.ensemble.layers import Layers, stairs
from calibqr.plain import Floats

_CELLS = 2**25  # Numbers in one layer's activations. It is large, to keep GPU launches few.


class Pass(NamedTuple):
    """A forward pass, with what the backward pass reads."""

    angles: Tensor
    inputs: Tensor
    sums: list[Tensor]
    states: list[Tensor]
    raw: Tensor
    quantiles: Tensor


def forward(layers: Layers[Tensor], x: Tensor, stairs: Tensor) -> Pass:
    """Map (members, inputs, rows) to each member's quantiles."""
    angles = torch.addcmul(layers.phase, layers.frequency, x[:, None, : layers.phase.shape[2]])
    inputs = torch.cat([angles.cos().flatten(1, 2), x], dim=1)
    sums = [torch.bmm(layers.first, inputs)]
    states = [silu(sums[0])]
    for weight in layers.hidden.unbind(1):
        sums.append(torch.bmm(weight, states[-1]))
        states.append(silu(sums[-1]).add_(states[-1]))
    raw = torch.baddbmm(layers.bias, layers.head, states[-1])
    steps, middle = softplus(raw), raw.shape[1] // 2
    steps[:, middle] = raw[:, middle]
    return Pass(angles, inputs, sums, states, raw, torch.bmm(stairs, steps))


def moments(
    layers: Layers[Floats], x: Floats, device: Device, exact: bool, uploads: dict[Any, Any]
) -> tuple[Floats, Floats]:
    """Map (inputs, rows) to the members' mean quantiles, and to each member's median.

    `uploads` keeps `x` on the device, for the next checkpoint that scores the same rows.
    """

    def tensor(array: Floats) -> Tensor:
        return torch.tensor(array, dtype=torch.float64 if exact else torch.float32, device=device)

    (members, width, inputs), knots = layers.first.shape, layers.head.shape[1]
    weights, steps = Layers(*map(tensor, layers)), tensor(stairs(knots)).expand(members, -1, -1)
    if (key := (str(device), exact)) not in uploads:
        uploads[key] = tensor(x)
    parts = torch.split(uploads[key], max(64, _CELLS // (members * max(width, inputs))), dim=1)
    with full_precision(device):
        outputs = (forward(weights, p.expand(members, -1, -1), steps).quantiles for p in parts)
        joined = torch.cat([torch.cat([q.mean(0), q[:, knots // 2]]) for q in outputs], dim=1)
    found = joined.cpu().numpy().astype(float)
    return found[:knots], found[knots:]
