"""MAQR's examples: each row's neighbours give an empirical distribution of its residual."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from calibqr.data.chunks import chunks
from calibqr.models.mlp.rows import TrainingRows
from calibqr.plain import Floats, Integers

_NEIGHBOURS = 40
_MOST_EXAMPLES = 5_000_000
_LEVEL_DISTANCE = 4.0  # The squared distance between the values of a standardised, balanced dummy.
_ROUNDING = 1e-9


class NeighbourPairs(NamedTuple):
    """Pairs of rows: `neighbour`'s residual is the quantile at `level` of those around `row`."""

    row: Integers
    neighbour: Integers
    level: Floats


def find_pairs(rows: TrainingRows, residuals: Floats, rng: np.random.Generator) -> NeighbourPairs:
    """Pair each row with its neighbours, itself included, unless it has no other.

    Two rows are neighbours if their kernel weight w = exp(−‖xᵢ − xⱼ‖² / 2) is at least w₀, the mean
    weight between a row and its 40th nearest. A neighbour's level is the empirical CDF at its
    residual, weighted by w times any sampling weight. With many predictors a row outweighs all its
    neighbours, and the levels crowd at 0 and 1; that is a limit of the method.

    Rows that are alike can make n² pairs, so a uniform sample of 5 million is kept at most.
    """
    order = np.argsort(residuals)
    rows = rows.take(order)
    squared_radius = _squared_radius(rows) + _ROUNDING
    found = []
    for part, distances in _squared_distances(rows):
        near = distances <= squared_radius
        near[near.sum(axis=1) < 2] = False
        mass = np.exp(-distances / 2, out=np.zeros_like(distances), where=near)
        if rows.weights is not None:
            mass *= rows.weights
        mass = mass.cumsum(axis=1)
        pairs = np.flatnonzero(near)
        most = _MOST_EXAMPLES * len(near) // len(rows)
        if len(pairs) > most:
            pairs = rng.choice(pairs, most, replace=False)
        row, neighbour = np.divmod(pairs, len(rows))
        found.append((order[part][row], order[neighbour], mass[row, neighbour] / mass[row, -1]))
    return NeighbourPairs(*map(np.concatenate, zip(*found, strict=True)))


def _squared_radius(rows: TrainingRows) -> float:
    """Return −2 log w₀, without forming w, which underflows with many predictors."""
    rank = min(_NEIGHBOURS, len(rows) - 1)
    blocks = _squared_distances(rows)
    to_last = np.concatenate([np.partition(block, rank)[:, rank].copy() for _, block in blocks])
    least = to_last.min()
    return float(least - 2 * np.log(np.exp((least - to_last) / 2).mean()))


def _squared_distances(rows: TrainingRows) -> Iterator[tuple[slice, Floats]]:
    """Yield the n × n matrix a block of rows at a time."""
    x = rows.numeric.astype(float)
    norms = np.square(x).sum(axis=1)
    for part in chunks(len(rows), len(rows)):
        block = (-2 * x[part]) @ x.T
        block += norms
        block += norms[part, None]
        for slots in rows.slots.T:
            block += _LEVEL_DISTANCE * (slots[part, None] != slots)
        yield part, block
