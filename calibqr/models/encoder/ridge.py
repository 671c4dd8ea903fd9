"""Ridge regression with a penalty for each term, chosen by the marginal likelihood.

One solver serves every loss. It takes Newton steps, halves each until the penalised loss falls,
and stops only when a further step would gain next to nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibqr.errors import warn
from calibqr.plain import Floats, Integers

# The penalties are tuned during the first steps, and then stay fixed so that the solver can end.
# Tuning ends sooner if it no longer moves the fit.
_TUNING_STEPS, _MOST_STEPS, _MOST_HALVINGS = 11, 500, 40
_FEWEST_TUNING_STEPS = 3
_TOLERANCE = 0.02  # A gain in log likelihood, of which one coefficient's noise makes 0.5.
_HUBER = 2.25  # In median absolute residuals, which is 1.5 standard deviations of normal noise.
_LEAST_LIMIT = (
    1e-3  # Without noise the limit would vanish, and the penalty would outweigh the rows.
)
_LARGEST_SIZE = 4.0  # In expected sizes. A larger residual counts as this large.
# A term's variance is drawn toward that of its kind, as by this many further coefficients.
_POOLING = 1.0
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 1e8
_MOST_LEVERAGE = 0.9
_CACHED_ROWS = 1024


class _Loss(NamedTuple):
    """Each row's loss at some fitted values, its derivative, and a positive curvature."""

    value: Floats
    slope: Floats
    curvature: Floats


@dataclass
class Ridge:
    """Penalised regressions on the same columns. Each fit starts from the last one's penalties.

    Attributes
    ----------
    columns : ndarray of shape (m, n)
        The first is the constant, which is not penalised.
    terms, kinds : ndarray
        The term of each of the other columns, and the kind of each term.
    variances : ndarray
        The prior variance of each term's coefficients, over that of the noise.
    freedom : float
        The effective number of coefficients, when the penalties were last tuned.
    """

    columns: Floats
    terms: Integers
    kinds: Integers
    variances: Floats
    freedom: float = 1.0

    @property
    def _penalties(self) -> Floats:
        return np.append(1e-9, 1 / self.variances[self.terms])

    def _gram(self, weights: Floats) -> Floats:
        gram, roots = np.zeros((len(self.columns),) * 2), np.sqrt(weights)
        for start in range(0, len(weights), _CACHED_ROWS):
            part = slice(start, start + _CACHED_ROWS)
            scaled = self.columns[:, part] * roots[part]
            gram += scaled @ scaled.T
        return gram

    def _tune(self, covariance: Floats, coefficients: Floats, noise: float) -> None:
        """Take one of MacKay's fixed-point steps toward the most likely variances."""
        count = len(self.variances)
        used = (1 - np.diag(covariance)[1:] / self.variances[self.terms]).clip(1e-12)
        freedom = np.bincount(self.terms, used, count)
        squares = np.bincount(self.terms, coefficients[1:] ** 2, count) / (noise or 1e-300)
        pooled = np.bincount(self.kinds, squares) / np.bincount(self.kinds, freedom).clip(1e-12)
        updated = (squares + _POOLING * pooled[self.kinds]) / (freedom + _POOLING)
        self.variances = updated.clip(_LEAST_VARIANCE, _MOST_VARIANCE)
        self.freedom = 1 + float(freedom.sum())

    def _minimise(
        self,
        loss_near: Callable[[Floats], Callable[[Floats], _Loss]],
        weights: Floats,
        intercept: float = 0.0,
        noise: float | None = None,
    ) -> Floats:
        """Return the coefficients of least penalised loss.

        `loss_near(fitted)` returns the loss, whose scale may follow the residuals while the
        penalties are tuned. `noise` is the variance of a row's slope, if the loss fixes it.
        """
        coefficients = np.append(intercept, np.zeros(len(self.terms)))
        fitted, dispersion = coefficients @ self.columns, noise or 1.0
        curvature = np.full(len(weights), np.inf)
        for number in range(_MOST_STEPS):
            if is_tuning := number <= _TUNING_STEPS:
                loss = loss_near(fitted)
            now, penalties = loss(fitted), self._penalties
            # The Gram matrix is most of the work, and a near one gives nearly the same step.
            if (np.abs(curvature - now.curvature) > 0.2 * now.curvature).any():
                curvature, gram = now.curvature, self._gram(weights * now.curvature)
            covariance = np.linalg.inv(gram + np.diag(penalties))
            gradient = self.columns @ (weights * now.slope) + penalties * coefficients
            step = -covariance @ gradient
            move, before = (
                step @ self.columns,
                weights @ now.value + penalties @ coefficients**2 / 2,
            )
            has_converged = -gradient @ step <= _TOLERANCE * dispersion + 1e-5 * before
            if has_converged and number >= _FEWEST_TUNING_STEPS:
                return coefficients
            for _ in range(_MOST_HALVINGS):
                after = loss(fitted + move)
                if weights @ after.value + penalties @ (coefficients + step) ** 2 / 2 < before:
                    coefficients, fitted = coefficients + step, fitted + move
                    break
                step, move = step / 2, move / 2
            else:
                if not is_tuning:  # No step descends, so only rounding is left.
                    return coefficients
            if number < _TUNING_STEPS:
                if noise is None:
                    freedom = max(len(fitted) - float(np.sum(covariance * gram)), 1.0)
                    dispersion = float(weights @ after.slope**2) / freedom
                self._tune(covariance, coefficients, dispersion)
        warn(
            "The starting model did not converge, so the fit may be poor. Look for extreme values "
            "in the response, the predictors and the weights."
        )
        return coefficients

    def huber(self, y: Floats, weights: Floats, precision: Floats, start: Floats) -> Floats:
        """Return the coefficients of a Huber regression. `precision` is 1 over each row's scale.

        `start` are fitted values from an earlier model, whose residuals set the first scale.
        """
        earlier = [start]

        def loss_near(fitted: Floats) -> Callable[[Floats], _Loss]:
            sizes = np.abs(y - (earlier.pop() if earlier and start.any() else fitted)) * precision
            limit = max(_huber_limit(sizes), _LEAST_LIMIT * precision.min())
            share, limits = np.mean(sizes <= limit), limit / precision

            def loss(fitted: Floats) -> _Loss:
                slope = np.clip(fitted - y, -limits, limits)
                # This curvature lets one step reach a level whose rows are all far from the start.
                curvature = limits / np.maximum(np.abs(fitted - y), limits)
                return _Loss(slope * (fitted - y - slope / 2) / share, slope / share, curvature)

            return loss

        return self._minimise(loss_near, weights * precision**2)

    def log_scale(self, sizes: Floats, weights: Floats) -> Floats:
        """Return the coefficients of log E[size], by a gamma regression that caps outliers."""
        logs = np.log(sizes.clip(1e-4))

        def loss(fitted: Floats) -> _Loss:
            excess = logs - fitted
            capped = np.minimum(excess, np.log(_LARGEST_SIZE))
            ratio = np.exp(capped)
            return _Loss(ratio * (1 + excess - capped) - excess, 1 - ratio, np.ones(len(sizes)))

        return self._minimise(lambda _: loss, weights)

    def logistic(self, labels: Floats, weights: Floats) -> Floats:
        """Return the coefficients of a logistic regression."""
        share = np.average(labels, weights=weights).clip(1e-9, 1 - 1e-9)

        def loss(fitted: Floats) -> _Loss:
            chances = (1 + np.tanh(fitted / 2)) / 2
            value = np.logaddexp(0, fitted) - labels * fitted
            return _Loss(value, chances - labels, (chances * (1 - chances)).clip(1e-9))

        return self._minimise(lambda _: loss, weights, np.log(share / (1 - share)), noise=1.0)

    def censored(self, low: Floats, high: Floats, weights: Floats) -> tuple[Floats, float, Floats]:
        """Return the coefficients and the scale of a regression with logistic noise.

        Each response lies from `low` to `high`, which may be equal or infinite. The scale allows
        for the fitted coefficients, as in REML, or it would vanish where they are many for the
        rows. The last result is how far each row moved its own fitted value.
        """
        from scipy.optimize import minimize_scalar
        from scipy.special import expit

        is_point, scales = high - low < 1e-9, [1.0]
        widths = np.where(is_point, 1, high - low)

        def value(fitted: Floats, scale: float) -> Floats:
            mass = np.where(is_point, 1 / scale, -np.expm1(-widths / scale))
            sides = np.logaddexp(0, (low - fitted) / scale) + np.logaddexp(
                0, (fitted - high) / scale
            )
            return np.asarray(sides - np.log(mass))

        def loss(fitted: Floats) -> _Loss:
            scale = scales[-1]
            above, below = expit((low - fitted) / scale), expit((fitted - high) / scale)
            curvature = (above * (1 - above) + below * (1 - below)).clip(1e-3) / scale**2
            return _Loss(value(fitted, scale), (below - above) / scale, curvature)

        def loss_near(fitted: Floats) -> Callable[[Floats], _Loss]:
            best = minimize_scalar(
                lambda log: weights @ value(fitted, np.exp(log)) - self.freedom * log,
                bounds=np.log(scales[-1]) + np.array([-1.5, 1.5]),
                options={"xatol": 0.01},
            )
            scales.append(max(float(np.exp(best.x)), _LEAST_LIMIT))
            return loss

        coefficients = self._minimise(loss_near, weights, noise=1.0)
        _, slope, curvature = loss(coefficients @ self.columns)
        leverage = self.leverage(weights * curvature)
        return coefficients, scales[-1], -slope / curvature * leverage / (1 - leverage)

    def leverage(self, weights: Floats) -> Floats:
        """Return how far each row's fitted value moves with its own response."""
        covariance = np.linalg.inv(self._gram(weights) + np.diag(self._penalties))
        variances = np.einsum("ij,ij->j", covariance @ self.columns, self.columns)
        return np.asarray((weights * variances).clip(max=_MOST_LEVERAGE))


def _huber_limit(sizes: Floats) -> float:
    return float(_HUBER * np.median(sizes) or sizes.max() or 1.0)


def winsorised(residuals: Floats) -> Floats:
    """Return Huber's working residuals: clipped, then rescaled so that a step is Newton's."""
    limit = _huber_limit(sizes := np.abs(residuals))
    return np.asarray(np.clip(residuals, -limit, limit) / np.mean(sizes <= limit))
