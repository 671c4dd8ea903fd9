"""Divide rows into training, validation and holdout parts, and training rows into folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data import limits
from calibqr.data.folds import assign_folds, most_forward_folds, time_ticks
from calibqr.errors import CalibqrError, check_count, check_share, is_number
from calibqr.plain import Flags, Integers

_AUTO_SHARE, _SMALL_DATA_SHARE = 0.15, 0.25
_MOST_VALIDATION, _MOST_HOLDOUT = 10_000, 100_000
_FEWEST_FOR_HOLDOUT = 127  # 15% of it is 19 rows, the fewest for a 95% conformal interval.
AUTO_FOLDS = 5
# From here a holdout has the 170 rows that can certify an ECE of 0.05, so its proofs are of use.
_FEWEST_FOR_SPLIT = 1200
_TRAIN, _VALIDATION, _HOLDOUT = range(3)


@dataclass(frozen=True)
class Split:
    """Sorted row positions of each part. `unsampled` are training rows beyond `max_rows`.

    With cross-fitting there are no validation rows, and `folds` has the fold of each training row.
    """

    train: Integers
    validation: Integers
    holdout: Integers
    unsampled: Integers
    folds: Integers | None = None


def split_rows(
    usable: Flags,
    *,
    validation: Any = "auto",
    holdout: Any = "auto",
    folds: Any = None,
    groups: Integers | None = None,
    time: pd.Series | None = None,
    max_rows: int | None = None,
    seed: int = 0,
    needs_validation: bool = True,
) -> Split:
    """Split the usable rows.

    Parameters
    ----------
    usable : ndarray of bool
        Rows with a missing group or time are left out as well.
    validation, holdout : "auto" or float
        Shares of the usable rows; either may be 0.
    folds : "auto", int or None
        How many folds to cross-fit. "auto" cross-fits data of fewer than 1,200 rows.
    groups : ndarray of int, optional
        Each group stays within one part, unless there is a `time`.
    time : Series, optional
        The holdout is the latest rows, with validation before it. Equal times stay together.
    max_rows : int, optional
        Train on a uniform sample of this many rows.
    needs_validation : bool
        If not, "auto" takes no validation rows when `holdout` is 0.

    Examples
    --------
    >>> split = split_rows(np.ones(1000, bool))
    >>> len(split.train), len(split.validation), len(split.holdout)
    (700, 150, 150)
    """
    if (all_groups := groups) is not None:
        usable = usable & (all_groups >= 0)
    if time is not None:
        usable = usable & time.notna().to_numpy()
    positions = np.flatnonzero(usable)
    is_small = len(positions) < _FEWEST_FOR_SPLIT
    is_automatic = isinstance(folds, str) and folds == "auto"
    if is_automatic:
        has_defaults = all(
            isinstance(part, str) and part == "auto" for part in (validation, holdout)
        )
        folds = AUTO_FOLDS if is_small and has_defaults else None
    if folds is not None:
        validation, holdout = 0, 0 if _share("holdout", holdout) is None else holdout
    sizes = _sizes(len(positions), validation, holdout, needs_validation)
    ticks = None if time is None else time_ticks(time)
    random = np.random.default_rng(seed)
    if groups is not None:
        groups = pd.factorize(groups[positions])[0]
        if (count := int(groups.max()) + 1) < limits.FEWEST_GROUPS:
            raise CalibqrError(
                f"A fit with groups needs at least {limits.FEWEST_GROUPS} of them, and the usable "
                f"rows have {count}. Use the column as a predictor instead."
            )
    if ticks is not None:
        parts = _by_time(ticks[positions], sizes)
    elif groups is not None:
        parts = _by_group(groups, sizes, random)
    else:
        parts = np.full(len(positions), _TRAIN, np.int8)
        chosen = random.choice(len(positions), sum(sizes.values()), replace=False)
        parts[chosen] = np.repeat(list(sizes), list(sizes.values()))
    train = positions[parts == _TRAIN]
    if len(train) < limits.FEWEST_TRAINING_ROWS:
        raise CalibqrError(
            f"The split leaves {len(train)} training rows, and a fit needs at least "
            f"{limits.FEWEST_TRAINING_ROWS}. Add rows, or lower validation= and holdout=."
        )
    sampled = _sample(len(train), max_rows, random)
    dealt = None
    if folds is not None:
        chosen = np.flatnonzero(parts == _TRAIN)[sampled]
        units = None if groups is None else groups[chosen]
        times = None if ticks is None else ticks[train[sampled]]
        if is_automatic and times is not None:
            folds = min(folds, most_forward_folds(times))
            if folds < 2:
                return split_rows(
                    usable, groups=all_groups, time=time, max_rows=max_rows, seed=seed
                )
        dealt = assign_folds(len(chosen), folds, units, times, random)
    return Split(
        train[sampled],
        positions[parts == _VALIDATION],
        positions[parts == _HOLDOUT],
        train[~sampled],
        dealt,
    )


def _sizes(rows: int, validation: Any, holdout: Any, needs_validation: bool) -> dict[int, int]:
    """Return the target sizes of the holdout and validation parts, omitting an empty part."""
    held, validating = _share("holdout", holdout), _share("validation", validation)
    if (held or 0) + (validating or 0) >= 1:
        raise CalibqrError(
            f"validation={validation} and holdout={holdout} leave no training rows. Their sum "
            "must be below 1."
        )
    if rows < limits.FEWEST_ROWS:
        raise CalibqrError(
            f"A fit needs at least {limits.FEWEST_ROWS} usable rows, and the data has {rows}."
        )
    is_small = rows < _FEWEST_FOR_HOLDOUT
    auto = round(rows * (_SMALL_DATA_SHARE if is_small else _AUTO_SHARE))
    sizes = {
        _HOLDOUT: 0 if is_small else min(auto, _MOST_HOLDOUT),
        _VALIDATION: 0 if held == 0 and not needs_validation else min(auto, _MOST_VALIDATION),
    }
    for part, name, share in ((_HOLDOUT, "holdout", held), (_VALIDATION, "validation", validating)):
        if share is not None:
            sizes[part] = round(rows * share)
            if share and not sizes[part]:
                raise CalibqrError(f"{name}={share} of {rows:,} rows is no row. Raise the share.")
    if sum(sizes.values()) >= rows:
        raise CalibqrError(
            f"validation={validation!r} and holdout={holdout!r} leave no training rows. Lower them."
        )
    return {part: size for part, size in sizes.items() if size}


def _share(name: str, value: Any) -> float | None:
    if isinstance(value, str) and value == "auto":
        return None
    if not is_number(value):
        raise CalibqrError(
            f'{name} must be "auto", a share of the rows such as 0.2, or a data frame; '
            f"got {value!r}."
        )
    return 0.0 if value == 0 else check_share(name, value, 0.2)


def _nearest(counts: Integers, size: int) -> int:
    """Return how many of the first units, at least one, come nearest to `size` rows."""
    return int(np.abs(np.cumsum(counts) - size).argmin()) + 1


def _by_time(ticks: Any, sizes: dict[int, int]) -> Integers:
    times, counts = np.unique(ticks, return_counts=True)
    if len(times) <= len(sizes):
        raise CalibqrError(
            f"Splitting by time needs at least {len(sizes) + 1} different times, one for each "
            f"part, and the usable rows have {len(times)}. Use a finer time, or leave time= out."
        )
    parts = np.full(len(ticks), _TRAIN, np.int8)
    end = len(times)
    for done, (part, size) in enumerate(sizes.items()):
        spared = len(sizes) - done  # One time for each earlier part.
        end -= _nearest(counts[spared:end][::-1], size)
        parts[(parts == _TRAIN) & (ticks >= times[end])] = part
    return parts


def _by_group(groups: Integers, sizes: dict[int, int], random: np.random.Generator) -> Integers:
    counts = np.bincount(groups)
    parts = np.full(len(counts), _TRAIN, np.int8)
    order = random.permutation(len(counts))
    for done, (part, size) in enumerate(sizes.items()):
        free = order[parts[order] == _TRAIN]
        # A group far larger than the part would leave too few training rows, so it goes last.
        oversize = np.where(counts[free] > 2 * size, counts[free], 0)
        free = free[np.argsort(oversize, kind="stable")][: done - len(sizes)]
        parts[free[: _nearest(counts[free], size)]] = part
    return parts[groups]


def _sample(rows: int, max_rows: int | None, random: np.random.Generator) -> Flags:
    if max_rows is None or check_count("max_rows", max_rows, limits.FEWEST_TRAINING_ROWS) >= rows:
        return np.ones(rows, bool)
    sampled = np.zeros(rows, bool)
    sampled[random.choice(rows, max_rows, replace=False)] = True
    return sampled
