"""Which rows each member trains on, and in what order."""

import numpy as np

from calibqr.models.ensemble.recipe import Recipe
from calibqr.plain import Floats, Integers


def member_rows(n: int, recipe: Recipe, seed: int, member: int) -> Integers:
    """Return the rows that a member trains on: a shuffle or a bootstrap, as far as it will get."""
    rng, size = np.random.default_rng([seed, 2, member]), min(n, recipe.steps * recipe.batch_size)
    return rng.choice(n, size, replace=recipe.bootstrap).astype(np.int32)


def batch_order(pool_size: int, recipe: Recipe, seed: int) -> tuple[Integers, Floats]:
    """Return, for the whole run, positions in `member_rows` and draws within each target's range.

    All members share them, so a member's batches do not depend on who trains beside it.
    """
    rng, total = np.random.default_rng([seed, 3]), recipe.steps * recipe.batch_size
    passes = np.tile(np.arange(pool_size, dtype=np.int32), (-(-total // pool_size), 1))
    return rng.permuted(passes, axis=1, out=passes).ravel()[:total], rng.random(total, np.float32)
