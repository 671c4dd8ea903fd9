"""The training run of each fold."""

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
    rows = planned_rows or round(sum(len(fold.rest) for fold in folds) / len(folds))
    control, device = options.control or Control(), training_device(options.device, rows)
    return [Task(f.rest, control, options.effort, f.seed, device, rows, len(folds)) for f in folds]
