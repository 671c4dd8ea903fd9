"""An additive model: a slope for every input, and a smooth curve for each continuous one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibqr.models.encoder.ridge import Ridge
from calibqr.models.kernel.interpolation import interpolate
from calibqr.plain import Floats, Integers, stored

_GRID = np.linspace(0, 1, 33)
# The work of a fit grows as rows times columns squared. On many rows the network finds the curves.
_MOST_WORK, _MOST_CURVE_COLUMNS = 1e8, 160
_SHAPES, _FEWEST_SHAPES, _MOST_SHAPES = 60, 5, 14  # In all, and for each curve.
_WIDEST = 1500  # Beyond this the linear algebra would outlast the training.


@stored("additive model")
@dataclass(frozen=True)
class Additive:
    """The sum of `intercept`, `slopes` times the inputs, and a curve of each of the first inputs.

    A curve is a (2, points) table of inputs and values, and is flat beyond its ends.
    """

    intercept: float
    slopes: Floats
    curves: tuple[Floats, ...] = ()

    def predict(self, inputs: Floats) -> Floats:
        """Return the value for inputs of shape (columns, rows)."""
        total = self.intercept + np.einsum("i,ij->j", self.slopes, inputs)
        for values, curve in zip(inputs, self.curves, strict=False):
            total += interpolate(values, *curve)
        return np.asarray(total)


def _spline_basis(x: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return a grid, and on it the `rank` smoothest shapes of a cubic spline, beyond a line.

    Each is scaled so that a ridge penalty is the spline's penalty on curvature. The spline runs
    along a blend of the value and its rank, so it can bend sooner where values are crowded.
    """
    ordered = np.sort(x)
    quantiles = ordered[np.round(_GRID * (len(x) - 1)).astype(int)]
    grid = np.union1d(quantiles, np.linspace(ordered[0], ordered[-1], 17))
    if len(grid) < 3:
        return grid, np.zeros((0, len(grid)))
    mass = np.diff(np.searchsorted(ordered, (grid[1:] + grid[:-1]) / 2), prepend=0, append=len(x))
    mass = (mass + 0.1) / (mass + 0.1).sum()
    unit = (grid - grid[0]) / (grid[-1] - grid[0])
    smooth_rank = (
        1
        / (1 + np.exp((unit - unit[:, None]) / (0.25 * np.sqrt(mass @ (unit - mass @ unit) ** 2))))
        @ mass
    )
    position = (smooth_rank + unit) / 2
    root = np.sqrt(mass)

    def without_line(values: Floats, along: Floats) -> Floats:
        line = np.linalg.qr(np.column_stack([root, root * along]))[0]
        return np.asarray(values - line @ (line.T @ values))

    cubic = np.abs(position - position[:, None]) ** 3 * np.outer(root, root)
    cubic = without_line(without_line(cubic, position).T, position)
    bend = root * (position - mass @ position)
    kernel = cubic / np.trace(cubic) + np.outer(bend, bend) / (bend @ bend)
    strengths, shapes = np.linalg.eigh(without_line(without_line(kernel, unit).T, unit))
    strengths = strengths[-rank:].clip(0)
    return grid, (shapes[:, -rank:] * np.sqrt(strengths / strengths.sum()) / root[:, None]).T


Spline = tuple[Floats, Floats]


def splines_of(continuous: Floats, columns: int) -> list[Spline]:
    """Return a spline basis for each continuous input, with as many columns as time allows."""
    count, rows = continuous.shape
    room = min(_MOST_CURVE_COLUMNS, int((_MOST_WORK / rows) ** 0.5) - columns)
    rank = min(
        room // max(count, 1), int(np.clip(_SHAPES // max(count, 1), _FEWEST_SHAPES, _MOST_SHAPES))
    )
    return [_spline_basis(x, rank) for x in _usual(continuous)] if rank > 1 else []


class AdditiveBasis:
    """The columns of an additive model on some rows, and the way back from their coefficients."""

    def __init__(self, inputs: Floats, terms: Integers, splines: Sequence[Spline]) -> None:
        """Take inputs as (columns, rows), each one's term, and the splines of the first."""
        self._width, self._splines = len(inputs), splines
        if len(inputs) > _WIDEST:
            inputs, terms = inputs[:0], terms[:0]
        usual = _usual(inputs)
        self._means, self._sizes = usual.mean(axis=1), usual.std(axis=1)
        self._sizes[self._sizes <= 1e-12 * np.abs(self._means)] = np.inf
        blocks = [
            np.ones((1, inputs.shape[1])),
            (inputs - self._means[:, None]) / self._sizes[:, None],
        ]
        blocks += [_evaluated(x, *spline) for x, spline in zip(inputs, splines, strict=False)]
        straight = int(terms.max(initial=-1)) + 1
        curved = np.repeat(np.arange(len(splines)), [len(block) for block in blocks[2:]])
        kinds = np.repeat([0, 1], [straight, len(splines)])
        terms = np.concatenate([terms, straight + curved]).astype(int)
        self.ridge = Ridge(np.vstack(blocks), terms, kinds, np.where(kinds, 0.02, 0.2))

    def model(self, coefficients: Floats, unit: float = 1.0, shift: float = 0.0) -> Additive:
        """Return the model with these coefficients, times `unit` and plus `shift`."""
        sizes = [1, len(self._sizes), *(len(shapes) for _, shapes in self._splines)]
        intercept, slopes, *bends = np.split(unit * coefficients, np.cumsum(sizes)[:-1])
        slopes = slopes / self._sizes
        curves = (
            np.stack([grid, bend @ shapes])
            for bend, (grid, shapes) in zip(bends, self._splines, strict=True)
        )
        return Additive(
            float(shift + intercept[0] - slopes @ self._means),
            np.pad(slopes, (0, self._width - len(slopes))),
            tuple(curves),
        )


def _usual(inputs: Floats) -> Floats:
    """Clip outliers, so that they set neither a scale nor a grid."""
    ordered = np.sort(inputs[:, :: inputs.shape[1] // 2000 + 1], axis=1)
    low, high = (ordered[:, [round(share * (ordered.shape[1] - 1))]] for share in (0.05, 0.95))
    margin = np.where(high > low, 1.5 * (high - low), np.inf)
    return np.asarray(np.clip(inputs, low - margin, high + margin))


def _evaluated(x: Floats, grid: Floats, shapes: Floats) -> Floats:
    if not len(shapes):
        return np.zeros((0, len(x)))
    place = interpolate(x, grid, np.arange(len(grid), dtype=float))
    left = np.minimum(place.astype(int), len(grid) - 2)
    rises = np.diff(shapes, axis=1).take(left, axis=1)
    return np.asarray(shapes.take(left, axis=1) + (place - left) * rises)
