"""The inputs that every objective trains from, and the lazy run that it returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from calibqr.models.devices import Device, full_precision
from calibqr.models.memory import check_network_size
from calibqr.models.mlp.descent import descend
from calibqr.models.mlp.encoding import Encoding
from calibqr.models.mlp.perceptron import Shape, Weights
from calibqr.models.mlp.rows import TrainingRows, standardise
from calibqr.models.mlp.schedule import USUAL_SCHEDULE, Schedule, ScheduleChanges, plan
from calibqr.models.training import Network, Run, Task
from calibqr.plain import Floats

_MOST_LEVELS = 30  # At which a step evaluates each row.

Checkpoints = Iterator[tuple[int, Network]]


@dataclass(frozen=True)
class TrainingContext:
    """The rows, settings and random numbers of one run."""

    task: Task
    schedule: Schedule
    encoding: Encoding
    rows: TrainingRows
    rng: np.random.Generator

    @property
    def shape(self) -> Shape:
        """The size of the run's networks."""
        columns, factors = self.rows.numeric.shape[1], self.rows.slots.shape[1]
        slots = int(self.encoding.starts[-1])
        return Shape(columns, factors, slots, self.schedule.width, self.schedule.depth)

    def descend(
        self, initial: list[Floats], next_loss: Callable[[Weights], Tensor]
    ) -> Iterator[tuple[int, Weights]]:
        """Train by the run's schedule."""
        return descend(initial, next_loss, self.schedule, self.task.device)


def lazy_run(
    task: Task,
    train: Callable[[TrainingContext], Checkpoints],
    changes: ScheduleChanges = USUAL_SCHEDULE,
) -> Run:
    """Plan a run. No training is done until its checkpoints are iterated over."""
    rows = task.rows if task.rows.weights is None else task.rows.take(task.rows.weights > 0)
    schedule = plan(task.control, task.planned_rows or len(rows), task.effort, changes)
    at_once = min(schedule.batch_size, len(rows)) * _MOST_LEVELS // changes.networks
    layers, networks = max(schedule.depth - 2, 0), changes.networks * task.folds
    check_network_size(networks, schedule.width, layers, rows.design.width, at_once)

    # The schedule may be planned for more rows than there are here.
    pairwise = len(rows) if schedule.literal else min(schedule.pairwise_rows, len(rows))
    schedule = replace(schedule, pairwise_rows=pairwise)

    def checkpoints() -> Checkpoints:
        # Training would not reach more rows than these.
        reached = max(schedule.draws, schedule.pairwise_rows)
        encoding, standardised = standardise(rows.at_most(reached, task.seed), task.device)
        rng = np.random.default_rng(task.seed)
        yield from train(TrainingContext(task, schedule, encoding, standardised, rng))

    return Run(schedule.checkpoints, schedule.patience, _in_grad_mode(checkpoints(), task.device))


def _in_grad_mode(checkpoints: Checkpoints, device: Device) -> Checkpoints:
    """Train with gradients on and in full precision. Restore the caller's modes at each yield."""
    while True:
        with torch.inference_mode(False), torch.enable_grad(), full_precision(device):
            checkpoint = next(checkpoints, None)
        if checkpoint is None:
            return
        yield checkpoint
