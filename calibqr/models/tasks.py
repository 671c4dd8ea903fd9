"""The training run of each fold."""

import math
from collections.abc import Sequence

from calibqr.models.control import Control
from calibqr.models.devices import training_device
from calibqr.models.fold import Fold
from calibqr.models.options import Options
from calibqr.models.training import Task


def tasks_for(
    folds: Sequence[Fold], options: Options, planned_rows: int | None = None
) -> list[Task]:
    """Return tasks that share one schedule: that of `planned_rows`, or of the folds' mean size."""
    rows = planned_rows or _usual_size(folds)
    control, device = options.control or Control(), training_device(options.device, rows)
    return [Task(f.rest, control, options.effort, f.seed, device, rows, len(folds)) for f in folds]


def _usual_size(folds: Sequence[Fold]) -> int:
    """Return about how many rows a fold learns the rest of the distribution from."""
    if len(folds) == 1:
        return len(folds[0].rest)
    # Rounded, so that one fold's responses do not reach its own model through the schedule.
    share = 2.0 ** math.ceil(math.log2(max(len(fold.rest) / len(fold.train) for fold in folds)))
    return math.ceil(share * sum(len(fold.train) for fold in folds) / len(folds))
