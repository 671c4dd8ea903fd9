"""Projecting a model's quantiles so that they are monotone in some columns, exactly.

1. A row is predicted at every point of a grid on those columns, with its other columns as they are.
2. Each quantile becomes the midpoint of its running maximum from below and its running minimum
   from above. That leaves a monotone function as it is, and quantiles still cannot cross.
3. The row's own quantiles are interpolated by `Axis.shares`. Beyond the grid all rows share one
   slope.

The chance of a point mass at a floor or a cap is projected in the same way, which orders the whole
mixture. A mass between them may grow or shrink. If there is one, the masses are first mixed into
the quantiles as plateaus, and the levels at which each starts and ends are projected too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from statistics import NormalDist

import numpy as np
import pandas as pd

from calibqr.calibration.masses import Masses, Plateaus
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.design.axes import Axis
from calibqr.design.features import Features, Source
from calibqr.plain import Floats, Integers

# A forecast of some features, which are variants of the rows at the given positions.
VariantForecast = Callable[[Features, Integers], QuantileFunction]
_BLOCK_ROWS, _BLOCK_CELLS = 8192, 4_000_000
# Tails are read up to the first normal score, and go on straight to the second, past every level.
_TAIL_END, _FARTHEST, _TAIL_KNOTS = 4.5, 40.0, 6
# A plateau's corners fall at other levels in each row, so a function with one needs close knots.
_OUTER_KNOTS = np.array([2.5, 2.75, 3, 3.25, 3.5, 4, 4.5, 5.5, 7])
_PERCENTILES = [NormalDist().inv_cdf(level / 100) for level in range(1, 100)]
_CLOSE_KNOTS = np.concatenate([-_OUTER_KNOTS[::-1], _PERCENTILES, _OUTER_KNOTS])


def constrained(
    features: Features, forecast: VariantForecast, by_row: bool = False
) -> QuantileFunction:
    """Return the forecast of some rows, under any constraint of their design.

    Rows that differ only in constrained columns share their grid, unless the forecast is `by_row`.
    """
    if (source := features.source) is None or not len(features):
        return forecast(features, np.arange(len(features)))
    numbers = [axis.numbers(source.values[axis.name]) for axis in source.axes]
    every = np.arange(len(features))
    firsts, shared = (every, every) if by_row else _alike(source, numbers)
    points = math.prod(len(axis.grid) for axis in source.axes)
    size = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (features.numeric.shape[1] + 1)) // points)
    order, pieces = np.argsort(shared, kind="stable"), []
    stops = np.searchsorted(shared[order], np.arange(size, len(firsts), size))
    for block, rows in enumerate(np.split(order, stops)):
        variants, positions = source.on_grid(firsts[block * size : (block + 1) * size])
        function = _with_tails_as_knots(with_plateaus(forecast(variants, positions)))
        table = _projected(_columns(function), variants, source.axes)
        own = [each[rows] for each in numbers]
        pieces.append(_interpolated(table, shared[rows] % size, own, source.axes))
    table, knots = np.concatenate(pieces)[np.argsort(order)], len(function.knots)
    masses, plateaus = function.masses, function.plateaus
    values, chances = table[:, :knots], np.abs(table[:, knots:])
    for axis, x in zip(source.axes, numbers, strict=True):
        beyond = np.nan_to_num(x - x.clip(axis.grid[0], axis.grid[-1]))
        values += (axis.sign * beyond * np.where(beyond < 0, *axis.slopes))[:, None]
    masses = masses and Masses(masses.values, chances)
    if plateaus is not None:
        starts, ends = np.hsplit(normal_score(chances), 2)
        plateaus = replace(plateaus, starts=starts, ends=ends)
    return replace(function, values=values, masses=masses, plateaus=plateaus)


def _alike(source: Source, numbers: Sequence[Floats]) -> tuple[Integers, Integers]:
    """Return the first row of each set that shares a grid, and each row's set."""
    free = {axis.name: np.isnan(x) for axis, x in zip(source.axes, numbers, strict=True)}
    keys = pd.util.hash_pandas_object(pd.DataFrame(source.values | free), index=False)
    _, firsts, shared = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, shared


def with_plateaus(function: QuantileFunction) -> QuantileFunction:
    """Mix the point masses into the quantiles, if any lies between the floor and the cap."""
    masses, outcome = function.masses, function.outcome
    if masses is None or not any(outcome.floor < value < outcome.cap for value in masses.values):
        return function
    mixture = replace(function, outcome=Outcome(outcome.link), recalibration=None)
    bounds = np.dstack([mixture.pit_bounds(np.full(len(function), each)) for each in masses.values])
    plateaus = Plateaus(masses.values, outcome.link.forward(masses.values), *bounds)
    values = mixture.linked_at(_CLOSE_KNOTS)
    return replace(
        function, knots=_CLOSE_KNOTS, values=values, tails=None, masses=None, plateaus=plateaus
    )


def _with_tails_as_knots(function: QuantileFunction) -> QuantileFunction:
    """Return the function with no level that is extrapolated from a row's own outer slopes."""
    knots, plain = function.knots, replace(function, recalibration=None, masses=None)
    if function.tails is not None:
        low, high = (
            np.linspace(x, max(_TAIL_END, x + 1), _TAIL_KNOTS) for x in function.tails.starts
        )
        inner = knots[(knots > 1e-6 - low[0]) & (knots < high[0] - 1e-6)]
        knots = np.concatenate([-low[::-1], inner, high])
        plain = QuantileFunction(knots, plain.linked_at(knots))
    ends = plain.linked_at([-_FARTHEST, _FARTHEST])
    values = np.column_stack([ends[:, 0], plain.values, ends[:, 1]])
    knots = np.concatenate([[-_FARTHEST], knots, [_FARTHEST]])
    return replace(function, knots=knots, values=values, tails=None)


def _columns(function: QuantileFunction) -> Floats:
    """Return all that must rise: quantiles, a cap's chance, and the other chances negated."""
    if (plateaus := function.plateaus) is not None:
        edges = np.hstack([plateaus.starts, plateaus.ends]).clip(*_CLOSE_KNOTS[[0, -1]])
        return np.hstack([function.values, -normal_level(edges)])
    if (masses := function.masses) is None:
        return function.values
    signs = np.where(masses.values <= function.outcome.floor, -1, 1)
    return np.hstack([function.values, signs * masses.chances])


def _projected(columns: Floats, variants: Features, axes: Sequence[Axis]) -> Floats:
    """Return a monotone table as (each axis, rows, columns). Undefined points have no say in it."""
    shape = (*(len(axis.grid) for axis in axes), -1, columns.shape[1])
    below, above = columns.reshape(shape), columns.reshape(shape).copy()
    if not variants.valid.all():
        is_valid, every = variants.valid.reshape(*shape[:-1], 1), tuple(range(len(axes)))
        counted = is_valid | ~is_valid.any(axis=every)
        least = below.min(axis=every, where=counted, initial=np.inf)
        most = below.max(axis=every, where=counted, initial=-np.inf)
        below, above = np.where(is_valid, below, least), np.where(is_valid, below, most)
    for at, axis in enumerate(axes):
        for table, sign, extreme in ((below, 1, np.maximum), (above, -1, np.minimum)):
            steps = np.moveaxis(table, at, 0)[:: sign * axis.sign]
            for step in range(1, len(steps)):  # This is much faster than `accumulate` here.
                extreme(steps[step - 1], steps[step], out=steps[step])
    return np.asarray((below + above) / 2)


def _interpolated(
    table: Floats, places: Integers, numbers: Sequence[Floats], axes: Sequence[Axis]
) -> Floats:
    sides = [axis.shares(x) for axis, x in zip(axes, numbers, strict=True)]
    total = np.zeros((len(places), table.shape[-1]))
    for corner in product(*sides):
        indices, shares = zip(*corner, strict=True)
        total += np.prod(shares, axis=0)[:, None] * table[(*indices, places)]
    return total
