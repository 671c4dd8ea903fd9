"""Each member's batches, drawn on the device from indices that are uploaded once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibqr.models.encoder.encoder import INDICATOR_SIZE, Prepared
from calibqr.models.ensemble.recipe import Recipe
from calibqr.plain import Integers

_BLOCK_CELLS = 2**18  # Steps are gathered together until they hold this many numbers.


class Batch(NamedTuple):
    """Inputs of shape (members, inputs, rows); targets and weights of (members, 1, rows)."""

    x: Tensor
    y: Tensor
    weights: Tensor | None


def member_rows(n: int, recipe: Recipe, seed: int, member: int) -> Integers:
    """Return the rows that a member trains on: a shuffle or a bootstrap, as far as it will get."""
    rng, size = np.random.default_rng([seed, 2, member]), min(n, recipe.steps * recipe.batch_size)
    return rng.choice(n, size, replace=recipe.bootstrap).astype(np.int32)


def batches(
    data: Prepared, recipe: Recipe, seed: int, members: Sequence[int], device: torch.device
) -> Iterator[Batch]:
    """Upload the rows, and return the batches. A member's do not depend on who trains beside it."""

    def upload(array: np.ndarray) -> Tensor:
        kind = torch.float32 if array.dtype.kind == "f" else torch.int32
        return torch.as_tensor(array, dtype=kind, device=device)

    rng, size, total = np.random.default_rng([seed, 3]), recipe.batch_size, recipe.steps
    pools = upload(np.stack([member_rows(len(data.low), recipe, seed, m) for m in members]))
    epoch = np.arange(pools.shape[1], dtype=np.int32)
    passes = np.tile(epoch, (-(-total * size // len(epoch)), 1))
    order = upload(rng.permuted(passes, axis=1).ravel()[: total * size])
    draws = upload(rng.random(total * size, dtype=np.float32))
    dense, codes, low, high = map(upload, (data.dense, data.codes, data.low, data.high))
    weights = None if data.weights is None else upload(data.weights)
    factor, level, frequency = map(upload, vars(data.encoder.indicators).values())
    block = size * max(1, _BLOCK_CELLS // (len(members) * size * data.encoder.width))

    def by_step(values: Tensor) -> tuple[Tensor, ...]:
        steps = len(values) // (len(members) * size)
        return values.view(len(members), steps, size, -1).permute(1, 0, 3, 2).contiguous().unbind()

    def draw() -> Iterator[Batch]:
        for start in range(0, total * size, block):
            positions, shares = order[start : start + block], draws[start : start + block]
            rows = pools.index_select(1, positions).flatten()
            x = dense.index_select(0, rows)
            if len(level):
                own = codes.index_select(0, rows).index_select(1, factor)
                x = torch.cat([x, ((own == level).float() - frequency) * INDICATOR_SIZE], dim=1)
            ends = (low.index_select(0, rows), high.index_select(0, rows))
            y = by_step(torch.lerp(*ends, shares.repeat(len(members))))
            w = [None] * len(y) if weights is None else by_step(weights.index_select(0, rows))
            yield from map(Batch, by_step(x), y, w)

    return draw()
