"""A kernel machine, which finds smooth interactions in fewer rows than a network needs.

It is a Gaussian process with a Matérn kernel of order 3/2. Its metric is learned from the marginal
likelihood of small batches. Its centres are random points, so it holds no training row.
"""

from dataclasses import dataclass

import numpy as np

from calibqr.data.folds import deal
from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.pool.inputs import Columns, Table, units_of
from calibqr.plain import Floats, stored

_STEPS, _BATCH, _RATE = 30, 150, 0.4
_SHEAR = 0.15
_MIX_PRIOR, _SCALE_PRIOR = 0.2, 0.15  # Precisions of normal priors. The shear's is 1.
_CENTRES, _FOLDS = 400, 8
_POWERS, _MEMORY = (1.0, 0.5, 0.0), 0.8
_MOST_SPREADS, _MARGINS = 6, np.array([-0.5, 0.5])
_JITTER = 1e-12
_BLOCK_ROWS = 128  # Their kernels stay in the processor's cache.


@stored("kernel machine")
@dataclass(frozen=True)
class KernelMachine:
    """A weighted sum of kernels.

    Attributes
    ----------
    mix : ndarray of shape (columns,)
        The share of each column's natural view. The rest is its ranked view.
    metric : ndarray of shape (columns, columns)
        Maps the mixed columns to the space of the `centres`.
    power : float
        The sum predicts the Box-Cox transform of the target with this power, within `limits`.
    """

    mix: Floats
    metric: Floats
    centres: Floats
    coefficients: Floats
    intercept: float
    power: float
    limits: tuple[float, float]

    def predict(self, columns: Columns) -> Floats:
        """Return each row's centre, on the link's scale."""
        points = _mixed(*_views(columns), self.mix) @ self.metric
        blocks = np.split(points, range(_BLOCK_ROWS, len(points), _BLOCK_ROWS))
        sums = [_matern(block, self.centres)[0] @ self.coefficients for block in blocks]
        return self.restored(np.concatenate(sums))

    def restored(self, sums: Floats) -> Floats:
        """Turn sums of kernels into targets."""
        values = (self.intercept + sums).clip(*self.limits)
        return np.asarray(values ** (1 / self.power) if self.power else np.exp(values))


def _views(columns: Columns) -> tuple[Floats, Floats]:
    """Return the ranked view, and the step from it to the natural one with softened outliers."""
    return columns.ranked, np.arcsinh(columns.natural) - columns.ranked


def _mixed(ranked: Floats, step: Floats, mix: Floats) -> Floats:
    return ranked + mix * step


def _matern(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the kernel between two sets of points, and exp(−distance)."""
    distances = a @ (-2 * b.T)
    distances += np.square(a).sum(axis=1)[:, None]
    distances += np.square(b).sum(axis=1)
    np.sqrt(np.abs(distances, out=distances), out=distances)
    decay = np.exp(-distances)
    distances += 1
    distances *= decay
    return distances, decay


@dataclass(frozen=True)
class _Target:
    """The targets to some power, standardised and clipped, and the log slope of that map."""

    power: float
    middle: float
    unit: float
    values: Floats
    log_slopes: Floats

    @classmethod
    def of(cls, y: Floats, power: float) -> "_Target":
        raised = y**power if power else np.log(y)
        middle, unit = float(np.median(raised)), robust_scale(raised) or 1.0
        values = ((raised - middle) / unit).clip(-_MOST_SPREADS, _MOST_SPREADS)
        slopes = 0 * y if power == 1 else (power - 1) * np.log(y) + np.log(power or 1)
        middle, values = middle + unit * values.mean(), values - values.mean()
        return cls(power, middle, unit, values, slopes - np.log(unit))


class _Metric:
    """The kernel's settings, which Adam moves up the marginal likelihood."""

    def __init__(self, width: int) -> None:
        self.width, self.values = width, np.zeros(width * (width + 2) + 1)
        self._mean, self._square, self._steps = 0 * self.values, 0 * self.values, 0

    @property
    def settings(self) -> tuple[Floats, Floats, Floats, float]:
        """Each column's mix and scale, a shear of them all, and the noise over the signal."""
        width = self.width
        mix, scales, shear, noise = np.split(self.values, [width, 2 * width, -1])
        return (
            1 / (1 + np.exp(-mix)),
            np.exp(scales) / np.sqrt(width),
            np.eye(width) + _SHEAR * shear.reshape(width, width),
            float(0.1 * np.exp(noise[0])) + 1e-6,
        )

    def step(self, ranked: Floats, toward: Floats, targets: Floats) -> Floats:
        """Learn from one batch and its first column of targets. Return each column's misfit."""
        (mix, scales, shear, noise), n = self.settings, len(targets)
        scaled = _mixed(ranked, toward, mix) * scales
        points = scaled @ shear
        kernel, decay = _matern(points, points)
        inverse = np.linalg.inv(kernel + noise * np.eye(n))
        solved = inverse @ targets
        signals = (solved * targets).mean(axis=0) + 1e-12
        slopes = inverse - np.outer(solved[:, 0], solved[:, 0]) / signals[0]
        pulls = slopes * decay
        to_points = pulls @ points - pulls.sum(axis=1)[:, None] * points
        to_scaled = to_points @ shear.T
        gradient = np.concatenate(
            [
                (to_scaled * toward).sum(axis=0) * scales * mix * (1 - mix),
                (to_scaled * scaled).sum(axis=0),
                _SHEAR * (scaled.T @ to_points).ravel(),
                [noise * np.trace(slopes) / 2],
            ]
        )
        self._descend(gradient + self._prior())
        return np.asarray(np.log(signals) / 2)

    def _prior(self) -> Floats:
        pull, scales = self.values.copy(), slice(self.width, 2 * self.width)
        pull[: self.width] *= _MIX_PRIOR
        pull[scales] = _SCALE_PRIOR * (self.values[scales] - self.values[scales].mean())
        pull[-1] = 0
        return pull

    def _descend(self, gradient: Floats) -> None:
        self._steps += 1
        self._mean += 0.3 * (gradient - self._mean)
        self._square += 0.1 * (np.square(gradient) - self._square)
        mean, square = self._mean / (1 - 0.7**self._steps), self._square / (1 - 0.9**self._steps)
        self.values -= _RATE * (1 - self._steps / (_STEPS + 1)) * mean / (np.sqrt(square) + 1e-6)


def _learned(table: Table, rng: np.random.Generator) -> tuple[_Metric, _Target]:
    """Return the kernel's settings, and the power of the targets that fits best."""
    (ranked, toward), n = _views(table.columns), len(table.y)
    powers, metric = _POWERS if table.y.min() > 0 else _POWERS[:1], _Metric(ranked.shape[1])
    targets, misfits = [_Target.of(table.y, p) for p in powers], dict.fromkeys(powers, 0.0)
    for _ in range(_STEPS):
        batch = rng.choice(n, min(n, _BATCH), replace=False)
        values = np.column_stack([target.values[batch] for target in targets])
        found = metric.step(ranked[batch], toward[batch], values)
        for target, misfit in zip(targets, found, strict=True):
            misfits[target.power] *= _MEMORY
            misfits[target.power] += misfit - target.log_slopes[batch].mean()
        targets.sort(key=lambda target: misfits[target.power])
    return metric, targets[0]


def _centres(points: Floats, rng: np.random.Generator) -> Floats:
    """Draw from the normal distribution with the points' mean and covariance."""
    middle, (n, width) = points.mean(axis=0), points.shape
    variances, axes = np.linalg.eigh((points - middle).T @ (points - middle) / n)
    root = (axes * np.sqrt(variances.clip(0))) @ axes.T
    return np.asarray(middle + rng.normal(size=(min(_CENTRES, 2 * n), width)) @ root)


def fit_kernel_machine(table: Table, seed: int) -> tuple[KernelMachine, Floats]:
    """Return the machine, and its prediction of each row from the other folds.

    Leaving out single rows would be cheaper. But such a prediction falls as the row's own response
    rises, from which the next learner can work that response out.
    """
    rng = np.random.default_rng([seed, 31])
    metric, target = _learned(table, rng)
    mix, scales, shear, noise = metric.settings
    points = _mixed(*_views(table.columns), mix) @ (matrix := scales[:, None] * shear)
    centres = _centres(points, rng)
    basis, roots = _matern(points, centres)[0], np.sqrt(table.weights)
    weighted, y = basis * roots[:, None], target.unit * target.values * roots
    gram, moments = weighted.T @ weighted + noise * _matern(centres, centres)[0], y @ weighted
    gram += _JITTER * gram.diagonal().mean() * np.eye(len(gram))
    folds, left_out = deal(units_of(table.rows), _FOLDS, rng), np.empty(len(y))
    for own in (folds == fold for fold in range(_FOLDS)):
        part = weighted[own]
        left_out[own] = basis[own] @ np.linalg.solve(gram - part.T @ part, moments - y[own] @ part)
    low, high = target.middle + target.unit * (np.quantile(target.values, [0, 1]) + _MARGINS)
    limits = max(low, 0) if target.power == 0.5 else low, high
    coefficients = np.linalg.solve(gram, moments)
    machine = KernelMachine(mix, matrix, centres, coefficients, target.middle, target.power, limits)
    return machine, machine.restored(left_out)
