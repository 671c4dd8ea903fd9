"""A kernel machine, which finds smooth interactions in fewer rows than a network needs.

It is a Gaussian process with a Matérn kernel of order 3/2. Its metric is learned from the marginal
likelihood of small batches. Its centres are random points, so it holds no training row.
"""

from dataclasses import dataclass

import numpy as np

from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.pool.inputs import Columns, Table
from calibqr.plain import Floats, stored

_STEPS, _BATCH, _RATE = 30, 150, 0.4
_SHEAR = 0.15
_MIX_PRIOR, _SCALE_PRIOR = 0.2, 0.15  # Precisions of normal priors. The shear's is 1.
_CENTRES = 400
_POWERS = (1.0, 0.5, 0.0)
_MOST_SPREADS = 6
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


def fit_kernel_machine(table: Table, seed: int) -> tuple[KernelMachine, Floats]:
    """Return the machine, and its leave-one-out prediction of each row."""
    rng, (ranked, toward) = np.random.default_rng([seed, 31]), _views(table.columns)
    (n, width), powers = ranked.shape, _POWERS if table.y.min() > 0 else _POWERS[:1]
    targets, metric = [_Target.of(table.y, power) for power in powers], _Metric(width)
    misfits = dict.fromkeys(powers, 0.0)
    for _ in range(_STEPS):
        batch = rng.choice(n, min(n, _BATCH), replace=False)
        values = np.column_stack([target.values[batch] for target in targets])
        for target, misfit in zip(
            targets, metric.step(ranked[batch], toward[batch], values), strict=True
        ):
            misfit -= target.log_slopes[batch].mean()
            misfits[target.power] = 0.8 * misfits[target.power] + misfit
        targets.sort(key=lambda target: misfits[target.power])

    (mix, scales, shear, noise), target = metric.settings, targets[0]
    matrix = scales[:, None] * shear
    points = _mixed(ranked, toward, mix) @ matrix
    middle, count = points.mean(axis=0), min(_CENTRES, 2 * n)
    spreads, axes = np.linalg.eigh((points - middle).T @ (points - middle) / n)
    root = (axes * np.sqrt(spreads.clip(0))) @ axes.T
    centres = middle + rng.normal(size=(count, width)) @ root
    basis, prior = _matern(points, centres)[0], _matern(centres, centres)[0]
    weighted = basis.T * table.weights
    gram = weighted @ basis + noise * prior
    hats = np.linalg.solve(gram + _JITTER * np.trace(gram) / count * np.eye(count), weighted)
    coefficients, leverage = (
        hats @ target.values,
        np.einsum("ij,ji->i", basis, hats).clip(max=0.999),
    )
    left_out = (basis @ coefficients - leverage * target.values) / (1 - leverage)
    low, high = target.middle + target.unit * np.add(
        np.quantile(target.values, [0, 1]), [-0.5, 0.5]
    )
    limits = max(low, 0) if target.power == 0.5 else low, high
    machine = KernelMachine(
        mix, matrix, centres, target.unit * coefficients, target.middle, target.power, limits
    )
    return machine, machine.restored(target.unit * left_out)
