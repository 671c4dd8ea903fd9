"""A robust straight line, so that a network has only to learn what a line misses."""

import numpy as np

from calibqr.plain import Floats

_ROUNDS = 12
_WIDEST = 1500  # Beyond this the eigendecomposition would outlast the training.


def robust_scale(values: Floats) -> float:
    """Return a standard deviation that a few outliers do not set."""
    low, lower, upper, high = np.quantile(values, [0.01, 0.1, 0.9, 0.99])
    if upper > lower:
        low, high = max(low, lower - 4 * (upper - lower)), min(high, upper + 4 * (upper - lower))
    return float(np.clip(values, low, high).std() or values.std())


def fit_line(inputs: Floats, y: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
    """Return the intercept and slopes of a Huber regression on (columns, rows) inputs.

    The ridge penalty is chosen by generalised cross-validation on the same rows. Third is how far
    each row pulled its own fitted value, against a fit that leaves it out.
    """
    middle = float(np.median(y))
    if not 0 < len(inputs) <= _WIDEST:
        return middle, np.zeros(len(inputs)), np.zeros(len(y))
    y, n = y - middle, len(y)
    means = inputs @ weights / n
    centred = inputs - means[:, None]
    spectrum, basis = np.linalg.eigh((centred * weights) @ centred.T)
    spectrum, penalties = spectrum.clip(0), np.geomspace(1e-3, 100 * n, 40)[:, None]
    freedom = np.maximum(n - 1 - (spectrum / (spectrum + penalties)).sum(axis=1), 1e-9)
    fitted = np.zeros(n)
    for _ in range(_ROUNDS):
        # Pulling in the far responses lets every round use the one decomposition.
        residual = y - fitted
        reach = 2.25 * np.median(np.abs(residual)) or np.abs(residual).max()
        pulled = fitted + np.clip(residual, -reach, reach) / np.mean(np.abs(residual) <= reach)
        level = pulled @ weights / n
        loadings = basis.T @ (centred @ (weights * (pulled - level)))
        explained = loadings**2 * (spectrum + 2 * penalties) / (spectrum + penalties) ** 2
        errors = (weights @ (pulled - level) ** 2 - explained.sum(axis=1)).clip(0) / freedom**2
        errors[freedom < 1] = np.inf
        penalised = spectrum + penalties[errors.argmin()]
        slopes = basis @ (loadings / penalised)
        fitted = level + slopes @ centred
    leverage = (weights * ((1 / penalised) @ np.square(basis.T @ centred))).clip(max=0.9)
    pull = (pulled - fitted) * leverage / (1 - leverage)
    # Where it is slight, undoing it would only blur a response that has little noise.
    pull *= np.interp(leverage.mean(), [0.05, 0.1], [0, 1])
    return float(middle + level - slopes @ means), slopes, pull
