"""Everything that a run will read, fixed before its first step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibqr.errors import CalibqrError, counted
from calibqr.models.encoder.encoder import TrainingArrays
from calibqr.models.ensemble import parameters
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.recipe import Recipe
from calibqr.models.memory import check_network_size
from calibqr.plain import Floats, Integers

MOMENTUM, SQUARES = 0.9, 0.95  # kernel.c has them too.
_WARM_UP = 20
_MOST_DRAWS = 10**9  # Each takes about twelve bytes.
_DRAWS_PER_STEP = 8  # A step's schedule takes the memory of this many.


@dataclass(frozen=True)
class Plan:
    """The parameters' start, rate and decay, and the contiguous 32-bit arrays that steps read.

    The `arrays` are those of `TrainingArrays` and `Indicators` that are not None; `pools`,
    which is each member's rows; the `order` and `draws` of `batch_order`; and the `schedule`.
    """

    start: Parameters[Floats]
    rate: Parameters[Floats]
    decay: Parameters[Floats]
    batch_size: int
    arrays: dict[str, np.ndarray]


def schedule(steps: int) -> Floats:
    """Return each step's factors on weight decay and learning rate, and its averaging weight."""
    step = np.arange(1, steps + 1)
    scale = np.minimum(1, step / _WARM_UP) * (1 - (step - 1) / steps)
    unbiased = np.sqrt(1 - SQUARES**step) / (1 - MOMENTUM**step)
    return np.column_stack([scale, scale * unbiased, np.clip(7 / step, 0.05, 1)])


def _check(data: TrainingArrays, recipe: Recipe) -> None:
    """Check the array sizes, which the compiled kernel does not check."""
    encoder, rows, indicators = data.encoder, len(data.dense), data.encoder.indicators
    per_row = (data.low, data.high, data.weights, data.log_odds)
    if not (
        all(column is None or column.shape == (rows,) for column in per_row)
        and (data.ends is None or data.ends.shape == (rows, 2))
        and data.dense.shape == (rows, encoder.dense_width)
        and data.codes.shape[:-1] == (rows,)
        and encoder.continuous <= encoder.dense_width
        and {len(indicators.factor), len(indicators.level), len(indicators.frequency)}
        == {encoder.width - encoder.dense_width}
        and np.all((indicators.factor >= 0) & (indicators.factor < data.codes.shape[1]))
    ):
        raise ValueError("The prepared rows do not match their encoder.")
    if data.log_odds is not None and recipe.knots != 1:
        raise ValueError("The logistic loss needs a recipe with one knot.")


def check_size(data: TrainingArrays, recipe: Recipe, members: int) -> None:
    """Refuse a run of this many networks if it would fill the memory."""
    inputs = data.encoder.width + recipe.frequencies * data.encoder.continuous
    check_network_size(members, recipe.width, recipe.depth - 1, inputs + recipe.knots)
    if recipe.steps * max(recipe.batch_size, _DRAWS_PER_STEP) >= _MOST_DRAWS:
        raise CalibqrError(
            f"The run is too long: {counted(recipe.steps, 'step')} of {counted(recipe.batch_size)} "
            "would fill the memory. Lower steps, epochs or batch_size."
        )


def make_plan(data: TrainingArrays, recipe: Recipe, seed: int, members: Sequence[int]) -> Plan:
    """Plan the training of some members."""
    _check(data, recipe)
    check_size(data, recipe, len(members))
    start = parameters.starting_values(data, recipe, seed, members)
    pools = np.stack([member_rows(len(data.low), recipe, seed, member) for member in members])
    order, draws = batch_order(pools.shape[1], recipe, seed)
    indicators = data.encoder.indicators
    floats: dict[str, Any] = {"draws": draws, "schedule": schedule(recipe.steps)}
    for name in ("dense", "low", "high", "weights", "log_odds", "ends"):
        floats[name] = getattr(data, name)
    floats["frequency"] = indicators.frequency
    integers = {"pools": pools, "order": order, "codes": data.codes}
    integers |= {"factor": indicators.factor, "level": indicators.level}
    arrays = {
        name: np.require(array, kind, ["C", "ALIGNED", "WRITEABLE"])
        for kind, group in ((np.float32, floats), (np.int32, integers))
        for name, array in group.items()
        if array is not None
    }
    rate, decay = parameters.rates(start, recipe), parameters.decays(start, recipe)
    return Plan(start, rate, decay, recipe.batch_size, arrays)


def member_rows(n: int, recipe: Recipe, seed: int, member: int) -> Integers:
    """Return the rows that a member trains on: all or a bootstrap, cut to the run's length."""
    rng, size = np.random.default_rng([seed, 2, member]), min(n, recipe.steps * recipe.batch_size)
    if recipe.bootstrap or size < n:
        return rng.choice(n, size, replace=recipe.bootstrap).astype(np.int32)
    # `batch_order` shuffles, so a rotation is enough to give each member its own batches.
    return np.roll(np.arange(n, dtype=np.int32), rng.integers(n))


def batch_order(pool_size: int, recipe: Recipe, seed: int) -> tuple[Integers, Floats]:
    """Return, for the whole run, positions in `member_rows` and draws within each target's range.

    All members share them, so a member's batches do not depend on which others are trained.
    """
    rng, total = np.random.default_rng([seed, 3]), recipe.steps * recipe.batch_size
    # One shuffle, shifted by a random amount in each pass, gives other batches for little work.
    shifts = rng.integers(pool_size, size=(-(-total // pool_size), 1), dtype=np.int32)
    passes = (rng.permutation(pool_size).astype(np.int32) + shifts) % pool_size
    return passes.ravel()[:total], rng.random(total, np.float32)
