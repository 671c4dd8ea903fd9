"""What a marginal effect compares: each row at two values of one predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibqr.design.design import Design
from calibqr.design.variables import Factor
from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.errors import CalibqrError
from calibqr.plain import Floats

# A finite difference spans this share of the rows each way, or this many standard deviations
# if that is less.
_STEP_SHARE, _STEP_DEVIATIONS = 0.02, 0.1
_FEWEST_IN_HEAP, _HEAP_DEVIATIONS = 10, 0.5
_INFINITESIMAL = 1e-3


@dataclass(frozen=True)
class Contrast:
    """The change in a quantile as a column goes from `low` to `high`, over the `distance`.

    The distance is NaN in a row that has no part in the average.
    """

    label: str
    low: Any
    high: Any
    distance: Floats


def contrasts_of(design: Design, column: pd.Series, is_smooth: bool) -> list[Contrast]:
    """Return a number's slope, or each level's difference from the reference level.

    A number with two values counts as a factor. Only a model that `is_smooth` is differentiated
    exactly. Any other gets a finite difference, since it is unreliable between neighbouring rows.
    """
    levels = known_values(design, column)
    if len(levels) < 2:
        raise CalibqrError(
            f"{column.name!r} has one value in the training rows, so it has no effect to estimate."
        )
    if not is_factor(column) and len(levels) > 2:
        return [_slope(column, as_numbers(column), levels, is_smooth)]
    values, ones = like(column, levels), np.ones(len(column))
    names = written(values)
    reference, *others = (values.array.take(np.full(len(column), at)) for at in range(len(levels)))
    return [
        Contrast(f"{name} - {names[0]}", reference, other, ones)
        for name, other in zip(names[1:], others, strict=True)
    ]


def known_values(design: Design, column: pd.Series) -> Floats:
    """Return a number's distinct values, or the codes of the trained levels, reference first."""
    numbers = as_numbers(column)
    codes = np.unique(numbers[np.isfinite(numbers)])
    if not is_factor(column):
        return codes
    present = {column.cat.categories[int(code)]: code for code in codes}
    for variable in design.variables:
        if isinstance(variable, Factor) and variable.expression.columns == (column.name,):
            ordered = [variable.levels[at] for at in variable.order]
            if set(ordered) - {None} <= set(column.cat.categories):
                return np.array([present[level] for level in ordered if level in present])
    return codes


def _slope(column: pd.Series, numbers: Floats, distinct: Floats, is_smooth: bool) -> Contrast:
    is_known = np.isfinite(numbers)
    x, ordered = np.where(is_known, numbers, distinct[0]), np.sort(numbers[is_known])
    ranks, reach = np.searchsorted(ordered, x), int(np.ceil(_STEP_SHARE * len(ordered)))
    below, above = (ordered[np.clip(ranks + by, 0, len(ordered) - 1)] for by in (-reach, reach))
    step = np.minimum((above - below) / 2, _STEP_DEVIATIONS * ordered.std())
    step = np.maximum(step, gap := np.diff(distinct).min())
    heap = np.unique(ordered, return_counts=True)[1].max()
    if heap > max(2 * reach, _FEWEST_IN_HEAP) and not is_smooth:
        # The rows on one value may be a kind of their own, whose jump would rule a short step.
        step = np.full(len(x), gap * max(1, round(_HEAP_DEVIATIONS * ordered.std() / gap)))
    if is_smooth:
        step = step * _INFINITESIMAL
    unit, label = 1.0, "slope"
    if column.dtype.kind != "f":
        unit = pd.Timedelta(days=1) / pd.Timedelta(1, column.dt.unit)
        step, label = np.maximum(step, 1), "slope per day"
    ends = [x - step, x + step]
    low, high = (like(column, end if is_smooth else end.clip(*distinct[[0, -1]])) for end in ends)
    distance = (as_numbers(high) - as_numbers(low)) / unit
    return Contrast(label, low.array, high.array, np.where(is_known, distance, np.nan))
