"""Assigning rows to folds: at random with each group kept whole, or forward in time."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.limits import FEWEST_TRAINING_ROWS
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Integers

NO_FOLD = -1


def check_folds(folds: Any) -> int:
    """Return `folds` as a whole number of at least 2."""
    if isinstance(folds, Integral) and not isinstance(folds, bool) and int(folds) >= 2:
        return int(folds)
    raise CalibqrError(
        f"folds must be a whole number of at least 2, such as 5; got {folds!r}. Each fold is "
        "predicted from the others, so one is too few. For a single split, use folds=None."
    )


def time_ticks(time: pd.Series) -> Any:
    """Return times as numbers in the same order."""
    return time.to_numpy() if time.dtype.kind in "iuf" else time.array.asi8


def deal(units: Integers, folds: int, rng: np.random.Generator) -> Integers:
    """Give each row a fold, so that a unit's rows stay together and folds are alike in size."""
    codes = pd.factorize(units)[0]
    sizes = np.bincount(codes)
    order = rng.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    # Units go to folds in serpentine order (0, 1, 2, 2, 1, 0, ...), the largest unit first.
    turn = np.arange(len(sizes)) % (2 * folds)
    dealt = np.empty(len(sizes), dtype=np.int32)
    dealt[order] = np.minimum(turn, 2 * folds - 1 - turn)
    return np.asarray(dealt[codes])


def _first_block(counts: Integers) -> int:
    """Return how many of the earliest times are needed to reach the minimum of training rows."""
    return int(np.searchsorted(np.cumsum(counts), FEWEST_TRAINING_ROWS)) + 1


def most_forward_folds(ticks: Any) -> int:
    """Return the most forward folds possible: one per distinct time after the first block."""
    counts = np.unique(ticks, return_counts=True)[1]
    return max(len(counts) - _first_block(counts), 0)


def _forward(ticks: Any, folds: int) -> Integers:
    """Cut time into a first block, which is in no fold, and a block for each fold."""
    _, place, counts = np.unique(ticks, return_inverse=True, return_counts=True)
    if folds > (most := most_forward_folds(ticks)):
        raise CalibqrError(
            f"folds={folds} needs that many different times after the first "
            f"{FEWEST_TRAINING_ROWS} rows, and there are {most:,}. Use fewer folds, or a "
            "finer time."
        )
    before, starts, least = np.append(0, np.cumsum(counts)), list[int](), _first_block(counts)
    for left in range(folds, 0, -1):
        done = before[starts[-1]] if starts else 0
        nearest = int(np.abs(before - done - (len(ticks) - done) / (left + 1)).argmin())
        starts.append(min(max(nearest, least), len(counts) - left))
        least = starts[-1] + 1
    return np.asarray(np.searchsorted(starts, place, side="right") - 1, dtype=np.int32)


def assign_folds(
    rows: int, folds: int, groups: Integers | None, ticks: Any, rng: np.random.Generator
) -> Integers:
    """Return each row's fold. With times, the earliest rows have `NO_FOLD`."""
    if ticks is not None:
        return _forward(ticks, folds)
    units = np.arange(rows) if groups is None else groups
    if folds > (count := len(np.unique(units))):
        what = "distinct rows" if groups is None else "groups"
        raise CalibqrError(
            f"folds={folds:,} is more than the {count:,} {what} that there are to deal out. Use "
            f"at most {count:,} folds; 5 is usual."
        )
    dealt = deal(units, folds, rng)
    if (fewest := rows - int(np.bincount(dealt).max())) < FEWEST_TRAINING_ROWS:
        raise CalibqrError(
            f"With folds={folds}, one fold leaves only {fewest} training rows, and a fit needs at "
            f"least {FEWEST_TRAINING_ROWS}. Add rows, or use more folds."
        )
    return dealt


def train_and_test(folds: Integers, is_forward: bool) -> Iterator[tuple[Flags, Flags]]:
    """Yield, for each fold, the rows to train on and the fold's own rows."""
    for fold in range(int(folds.max()) + 1):
        yield folds < fold if is_forward else folds != fold, folds == fold
