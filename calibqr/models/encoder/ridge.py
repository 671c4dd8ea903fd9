"""Ridge regression with a penalty for each term, chosen by the marginal likelihood."""

from dataclasses import dataclass

import numpy as np

from calibqr.plain import Floats, Integers

_ROUNDS = 12
_HUBER = 2.25  # In median absolute residuals, which is 1.5 standard deviations of normal noise.
# A term's variance is drawn toward that of its kind, as by this many further coefficients.
_POOLING = 1.0
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 1e8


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
    """

    columns: Floats
    terms: Integers
    kinds: Integers
    variances: Floats

    def _covariance(self, gram: Floats) -> Floats:
        return np.linalg.inv(gram + np.diag(np.append(1e-9, 1 / self.variances[self.terms])))

    def _update(self, covariance: Floats, coefficients: Floats, noise: float | None) -> None:
        """Take one of MacKay's fixed-point steps toward the most likely variances."""
        count = len(self.variances)
        used = (1 - np.diag(covariance)[1:] / self.variances[self.terms]).clip(1e-12)
        freedom = np.bincount(self.terms, used, count)
        squares = np.bincount(self.terms, coefficients[1:] ** 2, count) / (noise or 1e-300)
        pooled = (np.bincount(self.kinds, squares) / np.bincount(self.kinds, freedom).clip(1e-12))[
            self.kinds
        ]
        updated = (squares + _POOLING * pooled) / (freedom + _POOLING)
        self.variances = updated.clip(_LEAST_VARIANCE, _MOST_VARIANCE)

    def _solve(self, gram: Floats, working: Floats, weights: Floats) -> tuple[Floats, Floats]:
        covariance = self._covariance(gram)
        return covariance, covariance @ (self.columns @ (weights * working))

    def _noise(self, covariance: Floats, gram: Floats, squares: float) -> float:
        return squares / max(self.columns.shape[1] - float(np.sum(covariance * gram)), 1.0)

    def _gram(self, weights: Floats) -> Floats:
        scaled = self.columns * np.sqrt(weights)
        return np.asarray(scaled @ scaled.T)

    def huber(self, y: Floats, weights: Floats, precision: Floats, start: Floats) -> Floats:
        """Return the coefficients of a Huber regression. `precision` is 1 over each row's scale."""
        weights = weights * precision**2
        gram, fitted = self._gram(weights), start
        for _ in range(_ROUNDS):
            # Pulling in the far responses lets every round use the one Gram matrix.
            working = fitted + winsorised((y - fitted) * precision) / precision
            covariance, coefficients = self._solve(gram, working, weights)
            fitted = coefficients @ self.columns
            noise = self._noise(covariance, gram, float(weights @ (working - fitted) ** 2))
            self._update(covariance, coefficients, noise)
        return coefficients

    def log_scale(self, sizes: Floats, weights: Floats) -> Floats:
        """Return the coefficients of log E[size], by a gamma regression that caps outliers."""
        gram, fitted = self._gram(weights), np.zeros(len(sizes))
        for _ in range(_ROUNDS):
            working = fitted + np.minimum(sizes / np.exp(fitted), 4) - 1
            covariance, coefficients = self._solve(gram, working, weights)
            fitted = coefficients @ self.columns
            noise = self._noise(covariance, gram, float(weights @ (working - fitted) ** 2))
            self._update(covariance, coefficients, noise)
            fitted = fitted.clip(-5, 5)
        return coefficients

    def logistic(self, labels: Floats, weights: Floats) -> Floats:
        """Return the coefficients of a logistic regression."""
        share = np.average(labels, weights=weights).clip(1e-9, 1 - 1e-9)
        fitted = np.full(len(labels), np.log(share / (1 - share)))
        for _ in range(_ROUNDS + 4):
            chances = 1 / (1 + np.exp(-fitted.clip(-30, 30)))
            information = (chances * (1 - chances)).clip(1e-6)
            working = fitted + (labels - chances) / information
            gram = self._gram(weights * information)
            covariance, coefficients = self._solve(gram, working, weights * information)
            target = coefficients @ self.columns
            # A full Newton step overshoots where an event is rare.
            fitted = fitted + (target - fitted) * min(
                1, 3 / (np.quantile(abs(target - fitted) * (information > 1e-3), 0.99) + 1e-12)
            )
            self._update(covariance, coefficients, 1.0)
        return coefficients

    def leverage(self, weights: Floats) -> Floats:
        """Return how far each row's fitted value moves with its own response."""
        covariance = self._covariance(self._gram(weights))
        return np.asarray(weights * np.einsum("ij,ij->j", covariance @ self.columns, self.columns))


def winsorised(residuals: Floats) -> Floats:
    """Return Huber's working residuals: clipped, then rescaled so that a step is Newton's."""
    sizes = np.abs(residuals)
    limit = _HUBER * np.median(sizes) or sizes.max()
    return np.asarray(np.clip(residuals, -limit, limit) / np.mean(sizes <= limit))
