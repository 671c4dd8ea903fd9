"""The network Q(x, τ) with the level as an input, trained at levels drawn for each batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from calibqr.models.mlp.context import Checkpoints, TrainingContext, lazy_run
from calibqr.models.mlp.frozen import LEVELS, Checkpoint, constant, freeze
from calibqr.models.mlp.perceptron import Inputs, Weights, forward_at, initial_weights
from calibqr.models.mlp.rows import MOST_DRAWS, to_device
from calibqr.models.mlp.schedule import USUAL_SCHEDULE, ScheduleChanges
from calibqr.models.training import Run, Task
from calibqr.plain import stored

LEAST_LEVEL = 1e-3
_PAPER_LEVELS, _FEWEST_LEVELS = 30, 8

Quantiles = Callable[[Tensor], Tensor]
"""A batch's quantile function: from m levels to quantiles of shape (rows, m)."""
Loss = Callable[[Quantiles, Tensor, Tensor], Tensor]
"""From a batch's quantile function, its targets of shape (rows, 1) and the levels, to a loss."""


def quantiles_at(weights: Weights, inputs: Inputs, as_score: bool, taus: Tensor) -> Tensor:
    """Evaluate Q(x, τ), giving the network τ itself or its normal score."""
    if as_score:
        # `erfinv` is used because Apple's GPUs lack `ndtri`.
        taus = math.sqrt(2) * torch.erfinv(2 * taus.clamp(LEAST_LEVEL, 1 - LEAST_LEVEL) - 1)
    return forward_at(weights, inputs, taus)


@stored("level_network")
@dataclass(frozen=True)
class LevelNetwork(Checkpoint):
    """One network of x and the level; see `quantiles_at` for `as_score`."""

    as_score: bool

    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Evaluate the network at each level."""
        return quantiles_at(networks[0], inputs, self.as_score, constant(LEVELS, inputs.numeric))


def train_at_sampled_levels(
    task: Task, loss: Loss, changes: ScheduleChanges = USUAL_SCHEDULE
) -> Run:
    """Minimise `loss`, with uniform levels drawn for each batch and shared by its rows."""
    return lazy_run(task, partial(_train, loss), changes)


def _train(loss: Loss, context: TrainingContext) -> Checkpoints:
    as_score = not context.schedule.literal
    batches = context.rows.batches(context.schedule, context.rng)
    taus = _draw_levels(context)

    def next_loss(weights: Weights) -> Tensor:
        inputs, y = next(batches)
        return loss(partial(quantiles_at, weights, inputs, as_score), y[:, None], next(taus))

    initial = initial_weights(context.shape, context.rng, level=True)
    for step, weights in context.descend(initial, next_loss):
        yield step, LevelNetwork(context.encoding, (freeze(weights, context.encoding),), as_score)


def _draw_levels(context: TrainingContext) -> Iterator[Tensor]:
    count = _PAPER_LEVELS
    if not context.schedule.literal:
        # A step costs rows times levels, so a batch larger than the paper's takes fewer.
        count = min(max(count * 64 // context.schedule.batch_size, _FEWEST_LEVELS), count)
    steps = min(context.schedule.steps, MOST_DRAWS // count)
    while True:
        drawn = to_device(context.rng.random((steps, count), np.float32), context.task.device)
        yield from (drawn[step] for step in range(steps))
