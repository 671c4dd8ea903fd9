"""Model-agnostic quantile regression (Chung et al. 2021).

A network f fits the mean. A second, g(x, p), is fitted by squared error to the quantiles of the
residuals among each row's neighbours. The prediction is f(x) + g(x, τ).

The search for neighbours is quadratic. Unless the paper is followed to the letter it uses a
uniform sample of `Schedule.pairwise_rows` rows, while f learns from all.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from calibqr.models.objectives.centre import fit_centre, predict_centre
from calibqr.models.objectives.frozen import freeze
from calibqr.models.objectives.neighbours import find_examples
from calibqr.models.objectives.perceptron import Inputs, Weights, forward, initial_weights
from calibqr.models.objectives.sampled_levels import LevelNetwork, quantiles_at
from calibqr.models.objectives.schedule import Pace
from calibqr.models.objectives.table import Batch, shuffled, to_device
from calibqr.models.objectives.workbench import Checkpoints, Workbench, lazy_run
from calibqr.models.training import Run, Task
from calibqr.plain import stored

_PASSES_PER_EPOCH = 25 / 1000
_EXAMPLE_SHARE = 0.8
# An example has one level where other objectives' rows have 30, so a batch can afford more.
_PACE = Pace(batch_size=512)
_EXAMPLES_PER_TRANSFER = 8192


def loss(quantiles: Tensor, residuals: Tensor) -> Tensor:
    """Return the mean squared error of g(x, p) against the neighbours' residuals."""
    return torch.nn.functional.mse_loss(quantiles, residuals)


@stored("maqr_network")
@dataclass(frozen=True)
class ResidualNetwork(LevelNetwork):
    """The network of the residuals' quantiles, then that of the mean."""

    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Return f(x) + g(x, τ)."""
        return forward(networks[1], inputs)[0] + super().standard_quantiles(networks, inputs)


def start(task: Task) -> Run:
    """Train by MAQR. The paper's 1,000 epochs mean 25 passes with 40 checkpoints in each."""
    return lazy_run(task, _train, _PACE)


def _train(bench: Workbench) -> Checkpoints:
    schedule, rng, encoding = bench.schedule, bench.rng, bench.encoding
    mean = fit_centre(bench, torch.square)
    table = bench.table.take(rng.permutation(len(bench.table))[: schedule.pairwise_rows])
    residuals = table.targets(slice(None), rng) - predict_centre(mean, table)
    examples = find_examples(table, residuals, rng)
    used = rng.permutation(len(examples.row))[: math.ceil(_EXAMPLE_SHARE * len(examples.row))]
    row, neighbour, level = examples.row[used], examples.neighbour[used], examples.level[used]
    importance = None if table.weights is None else table.weights[row] * table.weights[neighbour]

    if schedule.epochs is not None:
        steps = round(schedule.epochs * _PASSES_PER_EPOCH * schedule.steps_per_epoch(len(used)))
        schedule = replace(schedule, steps=max(steps, schedule.checkpoints))

    def draw(size: int) -> Iterator[tuple[Batch, Tensor]]:
        per_transfer = size * math.ceil(_EXAMPLES_PER_TRANSFER / size)
        for which in shuffled(len(used), importance, per_transfer, rng):
            y = to_device(residuals[neighbour[which]], table.device)
            levels = torch.split(to_device(level[which, np.newaxis], table.device), size)
            yield from zip(Batch(table.inputs(row[which]), y).split(size), levels, strict=True)

    batches, as_score = draw(schedule.batch_size), not schedule.literal

    def next_loss(weights: Weights) -> Tensor:
        (inputs, y), levels = next(batches)
        return loss(quantiles_at(weights, inputs, as_score, levels).view(-1), y)

    frozen_mean, initial = freeze(mean, encoding), initial_weights(bench.shape, rng, level=True)
    for step, weights in replace(bench, schedule=schedule).descend(initial, next_loss):
        yield step, ResidualNetwork(encoding, (freeze(weights, encoding), frozen_mean), as_score)
