"""Early stopping, which every kind of training shares."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from calibqr.errors import CalibqrError

_Checkpoint = TypeVar("_Checkpoint")


@dataclass
class EarlyStopping:
    """Counts the checkpoints since the lowest loss. With `patience=None` it never stops."""

    patience: int | None
    least: float = math.inf
    waited: int = 0

    def improves(self, loss: float) -> bool:
        """Take the next checkpoint's loss, and tell whether it is the lowest so far."""
        is_lower = loss < self.least
        self.least, self.waited = (loss, 0) if is_lower else (self.least, self.waited + 1)
        return is_lower

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out."""
        return self.patience is not None and self.waited >= self.patience


def best_checkpoint(
    checkpoints: Iterable[_Checkpoint], loss: Callable[[_Checkpoint], float], patience: int
) -> _Checkpoint:
    """Return the checkpoint of least loss, stopping after `patience` without a lower one."""
    best, stopping = None, EarlyStopping(patience)
    for checkpoint in checkpoints:
        if stopping.improves(loss(checkpoint)):
            best = checkpoint
        if stopping.should_stop:
            break
    if best is None:
        raise CalibqrError(
            "Training diverged. Try a lower rate, as in control=Control(learning_rate=0.001)."
        )
    return best
