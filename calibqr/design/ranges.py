"""The training range of each numeric variable, and how far beyond it a new row may fall by chance.

A new row from the same source passes the largest of n training values with chance 1 / (n + 1).
How far it then goes depends on the tail, so a generalised Pareto distribution is fitted to the
spacing of the outermost values. Its shape and scale are averaged over, not estimated: few rows, or
a heavy tail, then make a distant row unsurprising. Real columns also have outliers that their tail
gives no sign of, so a share of the chance is kept for those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from calibqr.data.cleaning import Values
from calibqr.design.variables import take
from calibqr.errors import CalibqrError
from calibqr.formula.compiler import Compiler
from calibqr.formula.expression import Expression, Functions
from calibqr.formula.syntax import Node
from calibqr.formula.values import as_numbers
from calibqr.plain import Floats, Integers, stored

_LOGARITHMS = ("log", "log2", "log10")
# Functions that leave their training range when their argument does.
_TRANSFORMS = {
    *_LOGARITHMS,
    *("log1p", "exp", "expm1", "sqrt", "cbrt", "square", "arcsinh", "as.numeric"),
    *("scale", "center", "standardize", "poly", "bs", "ns", "+", "-", "*", "/", "^"),
}
_TAIL_ROWS, _SORTED_ROWS = 50, 20_000
# The share of the rows beyond an end that are outliers. Their distance has a Pareto tail of this
# power, on the scale of the last few training values.
_OUTLIER_SHARE, _OUTLIER_POWER, _OUTLIER_ROWS = 0.1, 1.5, 10
# The grid that is averaged over, and the distances that are stored, in widths of the tail.
_SHAPES = np.arange(-0.875, 1.5, 0.25)[:, None, None]
_SCALES = np.geomspace(1 / 32, 8, 20)[:, None]
_DISTANCES = 2.0 ** np.arange(-3, 15)


class Argument(NamedTuple):
    """The expression whose range is checked: ``x`` in ``ns(log(x), 3)``, but all of ``sin(x)``."""

    expression: Expression
    is_logged: bool


@stored("range end")
@dataclass(frozen=True)
class RangeEnd:
    """One end of a training range.

    Attributes
    ----------
    end : float
    width : float
        The distance that the outermost training values span.
    log_chances : tuple of float
        For a new row, the log chance of passing the end by each of some multiples of `width`.
    is_logged : bool
        Whether distances are between logarithms.
    """

    end: float
    width: float
    log_chances: tuple[float, ...]
    is_logged: bool

    def __post_init__(self) -> None:
        if len(self.log_chances) != len(_DISTANCES) or not self.width > 0:
            raise CalibqrError("A stored training range is damaged. Fit the model again.")

    def chances(self, x: Floats) -> Floats:
        """Return the chance that a new row is as far out as each of these values beyond the end."""
        with np.errstate(all="ignore"):
            distance = np.abs(np.log(x / self.end) if self.is_logged else x - self.end)
            at = np.log(distance / self.width)
        return np.asarray(np.exp(np.interp(at, np.log(_DISTANCES), self.log_chances)))


@stored("training range")
@dataclass(frozen=True)
class TrainingRange:
    """The values that an expression took in the training rows. Dates and spans are in days."""

    expression: Expression
    lower: RangeEnd
    upper: RangeEnd

    @property
    def name(self) -> str:
        """The column's name, or the expression's spelling."""
        return self.expression.columns[0] if self.expression.is_column else self.expression.label


def argument_of(node: Node, compiler: Compiler) -> Argument:
    """Strip from a variable the functions that only rescale or expand one argument."""
    expression, is_logged = compiler.expression(node), False
    while True:
        operation = expression.steps[-1].operation
        inner = [arg for arg in node.args if arg.kind != "keyword"]
        varying = [arg for arg in inner if operation in _TRANSFORMS and compiler.varies(arg)]
        if len(varying) != 1 or (operation in ("/", "^") and varying[0] is not inner[0]):
            return Argument(expression, is_logged)
        node, outer = varying[0], expression
        expression = compiler.expression(node)
        if expression.steps != outer.steps:  # Brackets and I() add no step.
            is_logged = operation in _LOGARITHMS


def learn_ranges(
    arguments: Sequence[Argument], values: Values, train: Integers, functions: Functions
) -> tuple[TrainingRange, ...]:
    """Return the range of each distinct argument that has one number in each row."""
    logged = {argument.expression.label for argument in arguments if argument.is_logged}
    ranges = []
    for label, expression in {x.expression.label: x.expression for x in arguments}.items():
        expression = expression.learn(values, functions, train)
        value = expression.evaluate(take(values, expression.columns, train), functions)
        if np.ndim(value) != 1:
            continue
        x = as_numbers(value)
        if rows := int(np.count_nonzero(np.isfinite(x))):
            distinct, counts = _outer_values(x)
            is_logged = label in logged and bool(distinct[0] > 0)
            lower = _learn_end(distinct, counts, rows, is_logged)
            upper = _learn_end(distinct[::-1], counts[::-1], rows, is_logged=False)
            ranges.append(TrainingRange(expression, lower, upper))
    return tuple(ranges)


def _outer_values(x: Floats) -> tuple[Floats, Integers]:
    """Return the distinct finite values and their counts. Of very many, leave out the middle."""
    if len(x) > _SORTED_ROWS:
        some = x[:: len(x) // _SORTED_ROWS + 1]
        if len(some := np.unique(some[np.isfinite(some)])) > 4 * _TAIL_ROWS:
            x = x[(x <= some[2 * _TAIL_ROWS]) | (x >= some[-2 * _TAIL_ROWS])]
    distinct, counts = np.unique(x[np.isfinite(x)], return_counts=True)
    return distinct, counts


def _learn_end(distinct: Floats, counts: Integers, rows: int, is_logged: bool) -> RangeEnd:
    """Fit the tail at one end of a range. `distinct` is sorted from that end inwards."""
    end, outside = float(distinct[0]), -np.log(rows + 1.0)
    outer = np.log(distinct[: _TAIL_ROWS + 2]) if is_logged else distinct[: _TAIL_ROWS + 2]
    # A few values say little of the tail however often they repeat, as in a column of mostly zeros.
    counts = np.minimum(counts, max(len(distinct), counts.min()))
    with np.errstate(all="ignore"):
        depths = _spread_ties(np.abs(outer - outer[0]), counts[: len(outer)])
    size = min(_TAIL_ROWS, int(counts.sum()) // 2)
    if not 0 < (width := float(depths[size])) < np.inf:
        return RangeEnd(end, 1.0, (float(outside),) * len(_DISTANCES), is_logged)
    log_chances = outside + _log_chances_beyond(tuple((depths[: size + 1] / width).tolist()))
    return RangeEnd(end, width, tuple(log_chances.round(2).tolist()), is_logged)


@lru_cache(maxsize=64)  # Dummies, and other columns of few values, share their spacing.
def _log_chances_beyond(depths: tuple[float, ...]) -> Floats:
    """Return the log chance of each of the distances, for a row that passes the end.

    `depths` are the outermost rows' distances from the end, from 0 to 1.
    """
    excesses, size = 1 - np.array(depths[:-1]), len(depths) - 1
    scales = _SCALES * (np.median(excesses) or 1.0) * 2
    with np.errstate(all="ignore"):
        hazards = _cumulative_hazard(excesses, scales).sum(axis=-1, keepdims=True)
        fit = -size * np.log(scales) - (1 + _SHAPES) * hazards
        weights = np.exp(fit - fit.max()) * (1 + _SHAPES / scales > 0)
        beyond = np.exp(-_cumulative_hazard(1 + np.append(0, _DISTANCES), scales))
        survival = (weights * beyond).sum(axis=(0, 1))
        outlier = (1 + _DISTANCES / depths[min(size, _OUTLIER_ROWS)]) ** -_OUTLIER_POWER
    chances = (1 - _OUTLIER_SHARE) * survival[1:] / survival[0] + _OUTLIER_SHARE * outlier
    return np.asarray(np.log(chances))


def _spread_ties(depths: Floats, counts: Integers) -> Floats:
    """Return the outermost rows' distances from the end, spreading ties up to the next value."""
    if len(depths) < 2:
        return np.zeros(_TAIL_ROWS + 1)
    rows = np.append(0, np.cumsum(counts))
    depths = np.append(depths, 2 * depths[-1] - depths[-2])
    return np.asarray(np.interp(np.arange(_TAIL_ROWS + 1), rows, depths))


def _cumulative_hazard(x: Floats, scales: Floats) -> Floats:
    """Return minus the log survival function of the generalised Pareto, on the whole grid."""
    # Past the end of a bounded tail, a huge hazard does as well as an infinite one, and is faster.
    return np.asarray(np.log(np.maximum(1 + _SHAPES / scales * x, 1e-30)) / _SHAPES)
