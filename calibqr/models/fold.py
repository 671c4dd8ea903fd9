"""What a method is given: rows to train on, and rows to score its candidates on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from calibqr.calibration.outcome import Outcome
from calibqr.models.control import Control
from calibqr.models.devices import training_device
from calibqr.models.masses.model import MassModel
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.training import Task


@dataclass(frozen=True)
class Fold:
    """One split of the rows. A single split is one fold, and cross-fitting has several.

    The `masses` are fitted already, so a method learns the distribution's continuous part.
    With a term such as ``(1 | g)``, the group effects are taken out of the responses of `train`
    and `validation`, and `population` has the training rows as they were.
    """

    train: Sample
    validation: Sample
    masses: MassModel | None
    seed: int
    population: Sample | None = None

    @property
    def outcome(self) -> Outcome:
        """The response's link, floor, cap and point masses, from this fold's training rows."""
        return self.train.outcome

    @cached_property
    def continuous_part(self) -> Sample:
        """The training rows whose response is not at a point mass."""
        return self.train.without_masses()


def tasks_for(
    folds: Sequence[Fold], options: Options, planned_rows: int | None = None
) -> list[Task]:
    """Return tasks that share one schedule: that of `planned_rows`, or of the folds' mean size."""
    rows = planned_rows or _mean_continuous_rows(folds)
    control, device = options.control or Control(), training_device(options.device, rows)
    return [
        Task(f.continuous_part, control, options.effort, f.seed, device, rows, len(folds))
        for f in folds
    ]


def _mean_continuous_rows(folds: Sequence[Fold]) -> int:
    """Return about how many rows a fold learns the continuous part from."""
    if len(folds) == 1:
        return len(folds[0].continuous_part)
    largest = max(len(fold.continuous_part) / len(fold.train) for fold in folds)
    # It is rounded, so that held-out responses do not leak into a model through its schedule.
    share = 2.0 ** math.ceil(math.log2(largest))
    return math.ceil(share * sum(len(fold.train) for fold in folds) / len(folds))
