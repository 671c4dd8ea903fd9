"""Choosing a helper network's checkpoint by its validation loss."""

import math
from collections.abc import Callable, Iterable

from calibqr.errors import CalibqrError
from calibqr.models.ensemble.ensemble import Ensemble


def best_checkpoint(
    checkpoints: Iterable[Ensemble], loss: Callable[[Ensemble], float], patience: int
) -> Ensemble:
    """Return the checkpoint of least loss, stopping after `patience` without a lower one."""
    best, least, waited = None, math.inf, 0
    for checkpoint in checkpoints:
        waited += 1
        if (current := loss(checkpoint)) < least:
            best, least, waited = checkpoint, current, 0
        if waited >= patience:
            break
    if best is None:
        raise CalibqrError(
            "Training diverged. Try a lower rate, as in control=Control(learning_rate=0.001)."
        )
    return best
