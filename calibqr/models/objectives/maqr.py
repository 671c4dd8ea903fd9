"""Model-agnostic quantile regression (Chung et al. 2021).

A network f fits the mean. A second, g(x, p), is fitted by squared error to the quantiles of the
residuals among each row's neighbours. The prediction is f(x) + g(x, τ).

The search for neighbours is quadratic. Unless the paper is followed exactly, it uses a
uniform sample of `Schedule.pairwise_rows` rows, while f learns from all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from calibqr.models.mlp.centre import fit_centre, predict_centre
from calibqr.models.mlp.context import Checkpoints, TrainingContext, lazy_run
from calibqr.models.mlp.frozen import freeze
from calibqr.models.mlp.neighbours import find_pairs
from calibqr.models.mlp.perceptron import Inputs, Weights, forward, initial_weights
from calibqr.models.mlp.rows import RowBatch, shuffled, to_device
from calibqr.models.mlp.schedule import ScheduleChanges
from calibqr.models.objectives.sampled_levels import LevelNetwork, quantiles_at
from calibqr.models.training import Run, Task
from calibqr.plain import stored

_PASSES_PER_EPOCH = 25 / 1000
_EXAMPLE_SHARE = 0.8
# An example has one level where other objectives' rows have 30, so a batch can afford more.
_SCHEDULE = ScheduleChanges(batch_size=512)
_EXAMPLES_PER_BLOCK = 8192


def loss(quantiles: Tensor, residuals: Tensor) -> Tensor:
    """Return the mean squared error of g(x, p) against the neighbours' residuals."""
    return torch.nn.functional.mse_loss(quantiles, residuals)


@stored("maqr_network")
@dataclass(frozen=True)
class ResidualNetwork(LevelNetwork):
    """Two networks: the first gives the residuals' quantiles, and the second the mean."""

    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Return f(x) + g(x, τ)."""
        return forward(networks[1], inputs)[0] + super().standard_quantiles(networks, inputs)


def start(task: Task) -> Run:
    """Train by MAQR. For the paper's 1,000 epochs it runs 25 passes of 40 checkpoints each."""
    return lazy_run(task, _train, _SCHEDULE)


def _train(context: TrainingContext) -> Checkpoints:
    schedule, rng, encoding = context.schedule, context.rng, context.encoding
    mean = fit_centre(context, torch.square)
    rows = context.rows.take(rng.permutation(len(context.rows))[: schedule.pairwise_rows])
    residuals = rows.targets(slice(None), rng) - predict_centre(mean, rows)
    examples = find_pairs(rows, residuals, rng)
    used = rng.permutation(len(examples.row))[: math.ceil(_EXAMPLE_SHARE * len(examples.row))]
    row, neighbour, level = examples.row[used], examples.neighbour[used], examples.level[used]
    importance = None if rows.weights is None else rows.weights[row] * rows.weights[neighbour]

    if schedule.epochs is not None:
        steps_per_pass = math.ceil(len(used) / schedule.batch_size)
        steps = round(schedule.epochs * _PASSES_PER_EPOCH * steps_per_pass)
        schedule = replace(schedule, steps=max(steps, schedule.checkpoints))

    def draw(size: int) -> Iterator[tuple[RowBatch, Tensor]]:
        device, block = rows.device, size * math.ceil(_EXAMPLES_PER_BLOCK / size)
        own = torch.as_tensor(row, device=device)
        y, taus = to_device(residuals[neighbour], device), to_device(level[:, np.newaxis], device)
        for which, _ in shuffled(len(used), importance, block, schedule.draws, rng, device):
            batches = RowBatch(rows.inputs(own[which]), y[which]).split(size)
            yield from zip(batches, torch.split(taus[which], size), strict=True)

    batches, as_score = draw(schedule.batch_size), not schedule.literal

    def next_loss(weights: Weights) -> Tensor:
        (inputs, y), taus = next(batches)
        return loss(quantiles_at(weights, inputs, as_score, taus).view(-1), y)

    frozen_mean, initial = freeze(mean, encoding), initial_weights(context.shape, rng, level=True)
    for step, weights in replace(context, schedule=schedule).descend(initial, next_loss):
        yield step, ResidualNetwork(encoding, (freeze(weights, encoding), frozen_mean), as_score)
