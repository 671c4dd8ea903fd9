"""Choosing one checkpoint for the helper networks of all folds."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.stopping import best_checkpoint

# The summed loss of a checkpoint on one fold's stopping rows.
FoldLoss = Callable[[int, Ensemble], float]


def choose_checkpoint(
    runs: Sequence[Iterable[Ensemble]], loss: FoldLoss, patience: int, stop: int | None
) -> tuple[int, tuple[Ensemble, ...]]:
    """Train the folds' runs in step, to the checkpoint `stop` or else that of least pooled loss."""
    together = enumerate(zip(*runs, strict=False))
    if stop is not None:
        return list(islice(together, stop + 1))[-1]
    return best_checkpoint(
        together, lambda each: float(np.sum([loss(*pair) for pair in enumerate(each[1])])), patience
    )
