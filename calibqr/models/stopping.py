"""Early stopping, which every kind of training shares."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from calibqr.errors import CalibqrError

_Checkpoint = TypeVar("_Checkpoint")
_FAST_FALL = 0.95
_LEAST_GAIN = 0.0075  # As a share of the loss, for each doubling of the steps.
_GAIN_NOISE = 0.15  # Over the root of the validation rows, about the standard error of a gain.
_WARM_UP_STEPS = 20


@dataclass
class EarlyStopping:
    """Counts the checkpoints since the lowest loss. With `patience=None` it never stops.

    The first `restart` checkpoints use up no patience. Nor does a later one whose loss is still
    falling fast, since it may yet pass the lowest from before the restart.
    """

    patience: int | None
    restart: int = 0
    least: float = math.inf
    seen: int = 0
    least_at: int = 0
    least_since_restart: float = math.inf

    def improves(self, loss: float) -> bool:
        """Take the next checkpoint's loss, and tell whether it is the lowest so far."""
        self.seen += 1
        is_lower = loss < self.least
        if is_lower:
            self.least, self.least_at = loss, self.seen
        if self.seen > self.restart:
            if loss < _FAST_FALL * self.least_since_restart < math.inf:
                self.least_at = self.seen
            self.least_since_restart = min(loss, self.least_since_restart)
        return is_lower

    @property
    def should_stop(self) -> bool:
        """Whether the patience has run out."""
        waited = self.seen - max(self.least_at, self.restart)
        return self.patience is not None and waited >= self.patience


def has_levelled_off(losses: Mapping[int, float], rows: float) -> bool:
    """Tell whether the last doubling of a run's steps clearly gained under 0.75% of the loss.

    `losses` are by step, on `rows` independent held-out rows. On 400 or fewer a gain is so
    uncertain that only a `patience` stops the run.
    """
    # Checkpoints are not spaced by exact doublings.
    earlier = [x for step, x in losses.items() if _WARM_UP_STEPS <= step <= 0.55 * max(losses)]
    if not earlier or rows <= (_GAIN_NOISE / _LEAST_GAIN) ** 2:
        return False
    least = min(losses.values())
    return bool(min(earlier) - least < (_LEAST_GAIN - _GAIN_NOISE / rows**0.5) * least)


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


def choose_checkpoint(
    runs: Sequence[Iterable[_Checkpoint]],
    loss: Callable[[int, _Checkpoint], float],
    patience: int,
    stop: int | None,
) -> tuple[int, tuple[_Checkpoint, ...]]:
    """Train the folds' runs in step, to the checkpoint `stop` or else that of least pooled loss.

    `loss(fold, checkpoint)` is the summed loss on one fold's stopping rows.
    """
    together = enumerate(zip(*runs, strict=False))
    if stop is not None:
        return list(islice(together, stop + 1))[-1]
    return best_checkpoint(
        together, lambda each: float(np.sum([loss(*pair) for pair in enumerate(each[1])])), patience
    )
