"""What every objective starts from, and the lazy run that it ends in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from calibqr.models.objectives.descent import descend
from calibqr.models.objectives.encoding import Encoding
from calibqr.models.objectives.perceptron import Shape, Weights
from calibqr.models.objectives.schedule import USUAL_PACE, Pace, Schedule, plan
from calibqr.models.objectives.table import Table, tabulate
from calibqr.models.training import Network, Run, Task
from calibqr.plain import Floats

Checkpoints = Iterator[tuple[int, Network]]


@dataclass(frozen=True)
class Workbench:
    """The rows, settings and random numbers of one run."""

    task: Task
    schedule: Schedule
    encoding: Encoding
    table: Table
    rng: np.random.Generator

    @property
    def shape(self) -> Shape:
        """The size of the run's networks."""
        columns, factors = self.table.numeric.shape[1], self.table.slots.shape[1]
        slots = int(self.encoding.starts[-1])
        return Shape(columns, factors, slots, self.schedule.width, self.schedule.depth)

    def descend(
        self, initial: list[Floats], next_loss: Callable[[Weights], Tensor]
    ) -> Iterator[tuple[int, Weights]]:
        """Train by the run's schedule."""
        return descend(initial, next_loss, self.schedule, self.task.device)


def lazy_run(task: Task, train: Callable[[Workbench], Checkpoints], pace: Pace = USUAL_PACE) -> Run:
    """Plan a run, and leave all work to the drawing of its checkpoints."""
    rows = task.rows if task.rows.weights is None else task.rows.take(task.rows.weights > 0)
    schedule = plan(task.control, len(rows), task.effort, pace)

    def checkpoints() -> Checkpoints:
        # Training would not reach more rows than these.
        reached = max(schedule.steps * schedule.batch_size, schedule.pairwise_rows)
        encoding, table = tabulate(rows.at_most(reached, task.seed), task.device)
        rng = np.random.default_rng(task.seed)
        yield from train(Workbench(task, schedule, encoding, table, rng))

    return Run(schedule.checkpoints, schedule.patience, _with_gradients(checkpoints()))


def _with_gradients(checkpoints: Checkpoints) -> Checkpoints:
    """Train whatever the caller's gradient mode, and hand that mode back at each checkpoint."""
    while True:
        with torch.inference_mode(False), torch.enable_grad():
            checkpoint = next(checkpoints, None)
        if checkpoint is None:
            return
        yield checkpoint
