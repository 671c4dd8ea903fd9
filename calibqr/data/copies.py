"""Rows that are copies of one another, and so hold no more information than one of them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from calibqr.data.dataset import Dataset
from calibqr.data.limits import FEWEST_ROWS
from calibqr.plain import Integers

_NOTABLE_SHARE = 0.05  # Fewer copies than this move no figure by as much as its noise.
_LEAST_KAPPA = 0.6


def _pairs(codes: Integers) -> float:
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1) / 2)


def _are_copies(x: Integers, y: Integers) -> bool:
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


def without_copies(
    data: Dataset, positions: Integers, predictors: Iterable[str]
) -> tuple[Dataset, Integers]:
    """Keep the first of each row's copies, with the weight of them all.

    Rows that are equal by chance, as with a few discrete columns, are left alone.
    """
    columns = [data.frame[name] for name in predictors]
    columns += [pd.Series(role) for role in (data.group_keys, data.time) if role is not None]
    responses, fewest = pd.Series(data.y[positions]), _NOTABLE_SHARE * len(positions)
    y_keys = hash_pandas_object(responses, index=False).to_numpy()
    x_keys = np.zeros(len(positions), dtype=np.uint64)
    for done in range(len(columns) + 1):
        # Most data show after a column or two that few rows are equal.
        is_due = done in (0, 1, 4, len(columns))
        if is_due and pd.Series(x_keys + y_keys).duplicated().sum() < fewest:
            return data, positions
        if done < len(columns):
            hashes = hash_pandas_object(columns[done].take(positions), index=False).to_numpy()
            x_keys = (x_keys + hashes) * np.uint64(1_000_003)
    _, first, codes = np.unique(x_keys + y_keys, return_index=True, return_inverse=True)
    x, y = pd.factorize(x_keys)[0], pd.factorize(responses, sort=True)[0]
    if len(first) < FEWEST_ROWS or not _are_copies(x, y):
        return data, positions
    copy_of = np.arange(len(data))
    copy_of[positions] = positions[first][codes]
    weights = data.weights
    totals = np.bincount(codes, None if weights is None else weights[positions]).astype(float)
    if weights is not None or np.ptp(totals):
        weights = np.ones(len(data)) if weights is None else weights.copy()
        weights[positions[first]] = totals
    return replace(data, weights=weights, copy_of=copy_of), np.sort(positions[first])
