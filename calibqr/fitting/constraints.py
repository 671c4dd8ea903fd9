"""Checking the columns that `monotone=` names, and placing the grid on each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.data.cleaning import read_values
from calibqr.data.frames import column
from calibqr.data.levels import TRUTHS
from calibqr.data.names import bare
from calibqr.design.axes import Axis
from calibqr.design.design import Design
from calibqr.design.variables import Factor
from calibqr.errors import CalibqrError, suggestion
from calibqr.models.average import Average
from calibqr.models.monotone import constrained, with_plateaus
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_CANDIDATES, _FEW_VALUES, _PROBED_ROWS, _RANKED_ROWS = 48, 12, 100, 20_000
# Each point costs a prediction for every row. These are the most for one, two and three columns.
_MOST_POINTS, _MOST_SLOW_POINTS = (32, 400, 1500), (32, 100, 350)
# The mean squared error of interpolation, in variances of the noise. It adds 0.05% to the loss.
_TOLERANCE = 0.001
_PROBES, _CORNER_PROBES = np.array([-1.0, 0.0, 1.0]), np.linspace(-1.6, 1.6, 9)


def read_axes(monotone: Mapping[str, int], design: Design, frame: pd.DataFrame) -> tuple[Axis, ...]:
    """Return an axis with no grid yet for each constrained column, or refuse the column."""
    columns = {bare(each.name): each for each in design.columns if each.name in design.predictors}
    axes = []
    for name, sign in monotone.items():
        if (own := columns.get(bare(name))) is None:
            raise CalibqrError(
                f"monotone names {name!r}, which is not a column among the formula's predictors. "
                f"Name the column itself, and not a term.{suggestion(name, columns)}"
            )
        if any(own.name in each.expression.columns for each in design.groupings):
            raise CalibqrError(
                f"monotone names {name!r}, whose levels have effects of their own from (1 | ...). "
                "Leave it out of one of the two."
            )
        codes = _ordered_codes(own.name, own.levels, design, frame) if own.kind == "factor" else ()
        axes.append(Axis(own.name, sign, np.zeros(0), codes=codes))
    return tuple(axes)


def _ordered_codes(
    name: str, levels: tuple[str, ...], design: Design, frame: pd.DataFrame
) -> tuple[int, ...]:
    """Return the codes of a factor's levels from the lowest to the highest."""
    for each in design.variables:
        if isinstance(each, Factor) and each.is_ordered and each.expression.columns == (name,):
            every = pd.Categorical.from_codes(np.arange(len(levels)), list(levels))
            ranks = each.evaluate({name: every}, len(levels), design.functions).codes
            return tuple(int(code) for code in np.argsort(ranks, kind="stable") if ranks[code] >= 0)
    dtype = column(frame, name, "monotone").dtype
    is_number = dtype.kind in "iufb" or {level.lower() for level in levels} <= TRUTHS.keys()
    if not (is_number or getattr(dtype, "ordered", False)):
        raise CalibqrError(
            f"monotone names {name!r}, a factor whose levels have no order. Make it an ordered "
            f"pd.Categorical, or write ordered({name}, levels=c(...)) in the formula."
        )
    return tuple(range(len(levels)))


def with_grids(axes: Sequence[Axis], model: Average, train: Sample) -> Design:
    """Return the design with a grid on each axis, placed where the model's curves bend.

    Points are added one by one, each where it removes the most error for the work that it adds.
    """
    if not axes:
        return train.design
    curves = [_Curves(axis, model, train) for axis in axes]
    most = (_MOST_SLOW_POINTS if model.models[0].is_slow else _MOST_POINTS)[len(axes) - 1]
    while True:
        points = math.prod(len(each.chosen) for each in curves)
        open_ = [
            each
            for each in curves
            if each.error > _TOLERANCE / len(axes)
            and len(each.chosen) < len(each.points)
            and points // len(each.chosen) * (len(each.chosen) + 1) <= most
        ]
        if not open_:
            break
        max(open_, key=lambda each: each.error * len(each.chosen)).refine()
    design = replace(train.design, monotone=tuple(each.axis() for each in curves))
    sloped = (_with_slopes(axis, model, replace(train, design=design)) for axis in design.monotone)
    return replace(design, monotone=tuple(sloped))


class _Curves:
    """Some rows' quantiles along one column, in units of their spread, and the points chosen."""

    def __init__(self, axis: Axis, model: Average, train: Sample) -> None:
        columns = [each for each in train.design.columns if each.name == axis.name]
        x = axis.numbers(read_values(columns, train.at_most(_RANKED_ROWS).table())[axis.name])
        x = x[~np.isnan(x)]
        self.points = np.arange(float(len(axis.codes))) if axis.codes else _candidates(x)
        self._axis = replace(axis, is_rounded=not axis.codes and len(self.points) > _FEW_VALUES)
        design = replace(train.design, monotone=(replace(axis, grid=self.points),))
        features = replace(train, design=design).at_most(_PROBED_ROWS).features()
        assert features.source is not None
        variants = features.source.on_grid(np.arange(len(features)))[0]
        function = model.free_forecast(variants).only(variants.valid)
        values = replace(function, masses=None).linked_at(_PROBES)
        spread = (values[:, 2:] - values[:, :1]) / 2
        if (mixed := with_plateaus(function)).plateaus:  # Its corners move along the column.
            values = mixed.linked_at(_CORNER_PROBES)
        if function.masses is not None:  # A change of 1 in a chance counts as 3 spreads.
            values = np.hstack([values, 3 * function.masses.chances * np.nanmedian(spread)])
        self._values = values.reshape(len(self.points), -1)
        spread = spread.clip(0.1 * np.nanmedian(spread) or 1e-300)
        self._units = np.broadcast_to(spread, values.shape).reshape(self._values.shape)
        nearest = np.searchsorted((self.points[1:] + self.points[:-1]) / 2, x)
        self._shares = (np.bincount(nearest, minlength=len(self.points)) + 1) / (len(x) + 1)
        # Ranks say nothing of how far apart levels are, so each level is a point.
        self.chosen = sorted({0, len(self.points) - 1} | set(range(len(axis.codes))))
        self.error = self._error(self.chosen)

    def _error(self, chosen: list[int]) -> float:
        kept, axis = self._values[chosen], replace(self._axis, grid=self.points[chosen])
        drawn = sum(
            np.where(share[:, None] > 0, share[:, None] * kept[at], 0)
            for at, share in axis.shares(self.points)
        )
        gaps = (drawn - self._values) / self._units
        if not np.isfinite(squares := np.square(gaps)).all():
            # A point that is undefined counts as an error, so that the grid closes in on its edge.
            squares = np.where(np.isnan(self._values), 0, np.nan_to_num(squares, nan=1))
        return float(self._shares @ squares.mean(axis=1))

    def refine(self) -> None:
        """Add the point that removes the most error."""
        others = set(range(len(self.points))) - set(self.chosen)
        trials = (sorted([*self.chosen, point]) for point in others)
        self.error, self.chosen = min((self._error(each), each) for each in trials)

    def axis(self) -> Axis:
        """Return the axis with the points chosen so far."""
        return replace(self._axis, grid=self.points[self.chosen])


def _candidates(x: Floats) -> Floats:
    """Return all the values if they are few, and otherwise points by rank and by distance."""
    if len(values := np.unique(x)) <= _CANDIDATES:
        return values if len(values) else np.zeros(1)
    by_rank = np.quantile(x, np.linspace(0, 1, _CANDIDATES), method="nearest")
    by_distance = np.linspace(values[0], values[-1], _CANDIDATES // 3)
    return np.union1d(
        by_rank, values[np.searchsorted(values, by_distance).clip(max=len(values) - 1)]
    )


def _with_slopes(axis: Axis, model: Average, train: Sample) -> Axis:
    """Give an axis the median slope of the projected medians over the outer tenths of its range."""
    if axis.codes or len(axis.grid) < 2:
        return axis
    low, high = axis.grid[[0, -1]]
    step, features = (high - low) / 10, train.at_most(_PROBED_ROWS // 5).features()
    assert features.source is not None
    points = np.array([low, low + step, high - step, high])
    probe = features.source._replace(axes=(replace(axis, grid=points),))
    variants = probe.on_grid(np.arange(len(features)))[0]
    function = constrained(
        variants, lambda each, _: replace(model.free_forecast(each), masses=None)
    )
    medians = function.linked_at([0.0]).reshape(4, -1)
    below, above = np.abs(np.median(medians[[1, 3]] - medians[[0, 2]], axis=1) / step).tolist()
    return replace(axis, slopes=(below, above))
