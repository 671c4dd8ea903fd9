"""The paper's ReLU network, as functions of a list of weights.

`depth` counts linear layers, as the paper does: one in, one out, and `depth - 2` between them,
each with a skip around it. There is always a hidden layer.

=======  =============  =====
size     hidden layers  skips
=======  =============  =====
1 × 32   1              0
2 × 64   1              0
4 × 128  3              2
8 × 256  7              6
=======  =============  =====

The list holds the factors' embeddings, the level's weights, then a matrix and a bias per layer.
Each has a leading axis of independent copies, which run as one batched product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibqr.plain import Floats

Weights = Sequence[Tensor]
_EMBEDDING_WIDTH = 8


class Inputs(NamedTuple):
    """Standardised numbers of shape (n, p), and embedding rows of shape (n, factors)."""

    numeric: Tensor
    slots: Tensor

    def take(self, which: slice | Tensor) -> "Inputs":
        """Return some of the rows."""
        return Inputs(self.numeric[which], self.slots[which])


class Shape(NamedTuple):
    """The size of a network: its inputs, and the `width` and `depth` of its layers."""

    columns: int
    factors: int
    slots: int
    width: int
    depth: int


def initial_weights(
    shape: Shape, rng: np.random.Generator, outputs: int = 1, copies: int = 1, level: bool = False
) -> list[Floats]:
    """Draw weights as `torch.nn.Linear` does, uniformly within ±1/√inputs.

    Embeddings start at zero, so that a rare category has little effect unless its rows support one.
    """

    def draw(fan_in: int, rows: int, columns: int) -> Floats:
        bound = max(fan_in, 1) ** -0.5
        return rng.uniform(-bound, bound, (copies, rows, columns))

    inputs, width = shape.columns + shape.factors * _EMBEDDING_WIDTH, shape.width
    weights: list[Floats] = [np.zeros((copies, shape.slots, _EMBEDDING_WIDTH))]
    weights += [draw(inputs + level, rows, width) for rows in (int(level), inputs, 1)]
    for size in [*[width] * (shape.depth - 2), outputs]:
        weights += [draw(width, width, size), draw(width, 1, size)]
    return weights


def forward(weights: Weights, inputs: Inputs) -> Tensor:
    """Return the outputs of networks of x alone, of shape (copies, n, outputs)."""
    return _later_layers(weights, _first_layer(weights, inputs))


def forward_at(weights: Weights, inputs: Inputs, levels: Tensor) -> Tensor:
    """Return Q(x, τ) of one network, of shape (n, m), at m shared levels or at (n, m) levels."""
    # The first layer is linear, so its part in x serves all the levels.
    first = _first_layer(weights, inputs).transpose(0, 1) + levels.unsqueeze(-1) * weights[1]
    return _later_layers(weights, first).squeeze(-1)


def _look_up(table: Tensor, rows: Tensor) -> Tensor:
    """Return rows of a table, by the operation whose gradient is summed in a fixed order.

    That is `embedding` on a CPU and indexing on CUDA. Each is nondeterministic on the other.
    """
    return torch.nn.functional.embedding(rows, table) if table.is_cpu else table[rows]


def _first_layer(weights: Weights, inputs: Inputs) -> Tensor:
    embeddings, _, matrix, bias = weights[:4]
    copies, slots, _ = embeddings.shape
    x = inputs.numeric.expand(copies, -1, -1)
    if slots:
        starts = slots * torch.arange(copies, device=x.device).view(-1, 1, 1)
        found = _look_up(embeddings.flatten(0, 1), inputs.slots + starts)
        x = torch.cat([x, found.flatten(2)], dim=2)
    return torch.baddbmm(bias, x, matrix)


def _later_layers(weights: Weights, first: Tensor) -> Tensor:
    *middle, (matrix, bias) = zip(weights[4::2], weights[5::2], strict=True)
    hidden = first.relu_().reshape(len(matrix), -1, first.shape[-1])
    for inner_matrix, inner_bias in middle:
        hidden = hidden + torch.baddbmm(inner_bias, hidden, inner_matrix).relu_()
    return torch.baddbmm(bias, hidden, matrix).view(*first.shape[:-1], -1)
