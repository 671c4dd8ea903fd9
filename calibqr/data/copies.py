"""Detecting and merging duplicated rows, which hold no more information than one of them.

Equal rows also arise by chance, where the predictors take few values and so does the response at
each of them. Such rows are observations of their own, so "auto" merges only what chance cannot
explain.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from calibqr.data.dataset import Dataset
from calibqr.data.limits import FEWEST_ROWS
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.plain import Integers

_NOTABLE_SHARE = 0.05  # A smaller share of copies moves no estimate by more than its noise.
_LEAST_KAPPA = 0.6
_FEWEST_ROWS_PER_LEVEL = 5


def _pairs(codes: Integers) -> float:
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1) / 2)


def _agree_beyond_chance(x: Integers, y: Integers) -> bool:
    """Tell whether rows that agree on one side of the formula nearly always agree on the other.

    `x` codes the predictors and `y` orders the responses. The measure is Cohen's kappa. Chance
    agreement is that of unrelated rows or, if more, that of neighbouring responses, since
    rounded values tie about as often as they just miss.
    """
    # The commonest response may be a point mass, which has no neighbours.
    kept = y != np.bincount(y).argmax()
    x, y = x[kept], y[kept]
    if len(y) < 2:
        return False
    cells, place, counts = np.unique(
        x * (int(y.max()) + 2) + y, return_inverse=True, return_counts=True
    )
    equal, near = _pairs(place), float((np.diff(cells) == 1) @ (counts[1:] * counts[:-1]))
    same_x, same_y, all_pairs = _pairs(x), _pairs(y), len(y) * (len(y) - 1) / 2
    chance = max(same_x * same_y / all_pairs, near)
    return equal > chance and equal - chance > _LEAST_KAPPA * (min(same_x, same_y) - chance)


def _are_copies(x: Integers, y: Integers, counts: Integers, levels: int) -> bool:
    """Tell whether equal rows are copies or a strong discrete relation, and warn if unclear.

    `counts` says how often each distinct row occurs, and `levels` is the largest factor's size.
    """
    distinct = len(counts)
    if distinct < FEWEST_ROWS or not _agree_beyond_chance(x, y):
        return False
    # Counts with a common divisor suggest stacked data, not sampling. If many rows occur once, the
    # next row is likely to be unseen (Good-Turing), so the fit must be checked on unseen rows.
    is_stacked, single_share = np.gcd.reduce(counts) > 1, np.sum(counts == 1) / len(y)
    if not is_stacked and max(x.max(), y.max()) < distinct / 2:
        return False  # With few predictor values and few responses, equal rows are expected.
    has_rows_to_spare = distinct >= _FEWEST_ROWS_PER_LEVEL * levels
    if has_rows_to_spare and (is_stacked or single_share >= _NOTABLE_SHARE):
        return True
    warn(
        f"Only {distinct:,} of the {len(y):,} rows are distinct. Each row is taken as an "
        "observation of its own, which is right if the predictors nearly fix the response. If the "
        "rows are copies, as after a bad join, the intervals are too narrow: fit with "
        'copies="merge". Otherwise copies="keep" silences this warning.'
    )
    return False


def without_copies(
    data: Dataset, positions: Integers, predictors: Iterable[str], copies: str = "auto"
) -> tuple[Dataset, Integers]:
    """Merge each row's copies into the first, summing their weights. `copies` is as in `cgqr`."""
    check_choice("copies", copies, ["auto", "merge", "keep"])
    if copies == "keep" or not len(positions):
        return data, positions
    columns = [data.frame[name] for name in predictors]
    levels = max((len(c.cat.categories) for c in columns if c.dtype == "category"), default=1)
    columns += [pd.Series(role) for role in (data.group_keys, data.time) if role is not None]
    responses = pd.Series(data.y[positions] + 0.0)  # Adding 0 turns −0 into 0.
    fewest = 1 if copies == "merge" else _NOTABLE_SHARE * len(positions)
    y_keys = hash_pandas_object(responses, index=False).to_numpy()
    if data.ends is not None:
        y_keys = hash_pandas_object(
            pd.DataFrame(data.ends[positions] + 0.0), index=False
        ).to_numpy()
    x_keys = np.zeros(len(positions), dtype=np.uint64)
    for done in range(len(columns) + 1):
        # Stop early if few rows are equal, which most data show after a column or two.
        is_due = done in (0, 1, 4, len(columns))
        if is_due and pd.Series(x_keys + y_keys).duplicated().sum() < fewest:
            return data, positions
        if done < len(columns):
            values = columns[done].take(positions)
            values = values + 0.0 if values.dtype.kind == "f" else values
            hashes = hash_pandas_object(values, index=False).to_numpy()
            x_keys = (x_keys + hashes) * np.uint64(1_000_003)
    _, first, codes = np.unique(x_keys + y_keys, return_index=True, return_inverse=True)
    # Censored rows often share a limit that the predictors fix, so only the others are evidence.
    seen = ~data.is_censored[positions]
    x, y = pd.factorize(x_keys[seen])[0], pd.factorize(responses[seen], sort=True)[0]
    counts = np.bincount(codes[seen])
    if copies == "auto" and not _are_copies(x, y, counts[counts > 0], levels):
        return data, positions
    copy_of = np.arange(len(data))
    copy_of[positions] = positions[first][codes]
    weights = data.weights
    totals = np.bincount(codes, None if weights is None else weights[positions]).astype(float)
    if weights is not None or np.ptp(totals):
        weights = np.ones(len(data)) if weights is None else weights.copy()
        weights[positions[first]] = totals
    return replace(data, weights=weights, copy_of=copy_of), np.sort(positions[first])


def check_enough_distinct(distinct: int, usable: int) -> None:
    """Refuse a merge that leaves too few rows to fit."""
    if distinct < FEWEST_ROWS <= usable:
        raise CalibqrError(
            f'copies="merge" leaves {distinct} distinct rows of {usable:,}, and a fit needs at '
            f'least {FEWEST_ROWS}. If equal rows are separate observations, use copies="keep".'
        )
