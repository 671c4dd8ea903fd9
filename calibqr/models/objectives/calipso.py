"""CaliPSo (Capone et al. 2025): nested pairs of curves, each shifted to enclose its share of rows.

Each δ has a lower and an upper network. Pair 0 encloses all rows, pair 1 those left when the
outermost 5% are peeled off, and so on, so that the ten curves are the quantiles at δ and 1 − δ.

Every step passes the enclosed rows through all ten networks. With a literal schedule those are all
the training rows. Otherwise the shuffled rows are cut into blocks of a quarter of
`Schedule.pairwise_rows`, and each block stands for the training set while its batches last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibqr.models.mlp.centre import fit_centre
from calibqr.models.mlp.context import Checkpoints, TrainingContext, lazy_run
from calibqr.models.mlp.frozen import LEVELS, Checkpoint, constant, freeze
from calibqr.models.mlp.perceptron import Inputs, Weights, forward, initial_weights
from calibqr.models.mlp.rows import RowBatch, to_device
from calibqr.models.mlp.schedule import ScheduleChanges
from calibqr.models.training import Run, Task
from calibqr.plain import Floats, stored

DELTAS = (0.0, 0.025, 0.05, 0.1, 0.2)
_PAIRS = len(DELTAS)
_SCHEDULE = ScheduleChanges(
    epoch_share=100 / 1000, step_share=0.7, batch_size=250, networks=2 * _PAIRS
)
_NORM_PENALTIES = np.repeat([0.05, 0.005, 0.005, 0.005, 0.005], 2)
_WARM_NETWORKS = 4
_LEAST_WIDTH = 1e-6
_LEAST_BLOCK = 1000

# Networks are ordered l₀, u₀, l₁, u₁, and so on. This takes their curves to `LEVELS`.
_CURVE_LEVELS = np.array([(delta, 1 - delta) for delta in DELTAS]).ravel()
_INTERPOLATION = np.array(
    [
        np.interp(LEVELS, np.sort(_CURVE_LEVELS), np.sort(_CURVE_LEVELS) == at)
        for at in _CURVE_LEVELS
    ]
)


class Nesting(NamedTuple):
    """How the pairs enclose n rows.

    Attributes
    ----------
    members : Tensor of shape (pairs, n)
        Whether a row is in Dⱼ.
    touched : Tensor of shape (2 * pairs,)
        The row that each shifted curve passes through.
    cuts : Tensor of shape (pairs - 1, 2)
        z⁻ and z⁺: where, from 0 at a pair's lower curve to 1 at its upper, the next set lies.
    """

    members: Tensor
    touched: Tensor
    cuts: Tensor


def nest(outputs: Tensor, y: Tensor) -> Nesting:
    """Find the nested sets of rows, given the networks' outputs of shape (2 * pairs, n)."""
    residuals = (y - outputs).view(_PAIRS, 2, -1)
    members, touched, cuts = [torch.ones_like(y, dtype=torch.bool)], [], []
    for j, (above_lower, above_upper) in enumerate(residuals):
        inside = members[j]
        lower_shift, lowest = above_lower.masked_fill(~inside, math.inf).min(dim=0)
        upper_shift, highest = above_upper.masked_fill(~inside, -math.inf).max(dim=0)
        touched += [lowest, highest]
        if j == _PAIRS - 1:
            break
        rise = above_lower - lower_shift
        z = rise / (rise + (upper_shift - above_upper)).clamp(min=_LEAST_WIDTH)
        cuts.append(_tail_quantiles(z, inside, (DELTAS[j + 1] - DELTAS[j]) / (1 - 2 * DELTAS[j])))
        inner = inside & (z > cuts[-1][0]) & (z < cuts[-1][1])
        # Ties can leave no row strictly between the cuts.
        members.append(torch.where(inner.any(), inner, inside))
    return Nesting(torch.stack(members), torch.stack(touched), torch.stack(cuts))


def _tail_quantiles(values: Tensor, inside: Tensor, share: float) -> Tensor:
    """Return the `share` and `1 - share` quantiles of the values inside, as `numpy.quantile`."""
    ordered = values.masked_fill(~inside, math.inf).sort().values
    last = (inside.sum() - 1).to(values.dtype)
    position = torch.stack([share * last, (1 - share) * last])
    return ordered[position.long()].lerp(ordered[position.ceil().long()], position.frac())


def _outputs(weights: Weights, inputs: Inputs) -> Tensor:
    return forward(weights, inputs).squeeze(-1)


def loss(weights: Weights, rows: RowBatch, batch: slice) -> Tensor:
    """Return the mean squared distance from a batch of `rows` to the curves that enclose them."""
    with torch.no_grad():
        members, touched, _ = nest(_outputs(weights, rows.inputs), rows.y)
    # A shift's gradient comes from the one row it touches, so only those rows need a graph.
    which = torch.cat([touched, torch.arange(len(rows.y), device=touched.device)[batch]])
    residuals = rows.y[which] - _outputs(weights, rows.inputs.take(which))
    gaps = residuals[:, len(touched) :] - residuals.diagonal()[:, None]
    return (gaps.square().view(_PAIRS, 2, -1) * members[:, None, batch]).mean()


def penalty(weights: Weights, strengths: Tensor, step: int, steps: int) -> Tensor:
    """Return the weighted sum of each network's tensors' unsquared norms.

    In the second half of training it halves every 1% of the steps (one of the paper's 100 epochs).
    """
    norms = torch.stack([torch.linalg.vector_norm(weight, dim=(1, 2)) for weight in weights])
    return (norms * strengths).sum() * math.pow(0.5, max(0, -(-100 * step // steps) - 50))


@stored("calipso_network")
@dataclass(frozen=True)
class NestedNetworks(Checkpoint):
    """Ten networks, with their shifts and the `Nesting.cuts` found in training."""

    shifts: Floats
    cuts: Floats

    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Confine each pair to the cuts of the one outside it, and interpolate linearly in τ."""
        shifted = _outputs(networks[0], inputs) + constant(self.shifts, inputs.numeric)[:, None]
        curves = list(shifted[:2])
        for j, (low_cut, high_cut) in enumerate(self.cuts.tolist(), start=1):
            # The cuts were measured between the outer pair as shifted, and not as confined.
            outer_lower, outer_upper = shifted[2 * j - 2 : 2 * j]
            lower = shifted[2 * j].maximum(outer_lower.lerp(outer_upper, low_cut))
            upper = shifted[2 * j + 1].minimum(outer_lower.lerp(outer_upper, high_cut))
            lower = lower.minimum(curves[1])
            curves += [lower, upper.maximum(lower)]
        return torch.stack(curves, dim=1) @ constant(_INTERPOLATION, shifted)


def start(task: Task) -> Run:
    """Train by CaliPSo. For the paper's 1,000 epochs it runs 100, with a checkpoint after each."""
    return lazy_run(task, _train, _SCHEDULE)


def _train(context: TrainingContext) -> Checkpoints:
    schedule, encoding = context.schedule, context.encoding
    initial = initial_weights(context.shape, context.rng, copies=2 * _PAIRS)
    for array, median in zip(initial, fit_centre(context, torch.abs), strict=True):
        array[:_WARM_NETWORKS] = median.cpu().numpy()
    strengths = to_device(_NORM_PENALTIES, context.task.device)
    batches, steps = _batches_in_blocks(context), count(1)
    rows: RowBatch

    def next_loss(weights: Weights) -> Tensor:
        nonlocal rows
        rows, batch = next(batches)
        return loss(weights, rows, batch) + penalty(weights, strengths, next(steps), schedule.steps)

    for step, weights in context.descend(initial, next_loss):
        outputs = _outputs(weights, rows.inputs)
        _, touched, cuts = nest(outputs, rows.y)
        shifts = (rows.y - outputs)[:, touched].diagonal()
        found = shifts.cpu().numpy().copy(), cuts.cpu().numpy()
        yield step, NestedNetworks(encoding, (freeze(weights, encoding),), *found)


def _batches_in_blocks(context: TrainingContext) -> Iterator[tuple[RowBatch, slice]]:
    schedule = context.schedule
    size = schedule.pairwise_rows
    if not schedule.literal:
        size = min(size, max(size // 4, _LEAST_BLOCK))
    # Short blocks are skipped. They hold under half of the rows, so twice the draws are enough.
    for block in context.rows.blocks(size, 2 * schedule.draws, context.rng):
        if len(block.y) == size:
            for first in range(0, size, schedule.batch_size):
                yield block, slice(first, first + schedule.batch_size)
