"""Scores of quantiles and intervals. Weights are sampling weights; groups are integer codes."""

import numpy as np
from numpy.typing import ArrayLike

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.plain import Floats, Integers

GRID = np.arange(1, 100) / 100
STANDARD_LEVELS = (0.025, *(round(0.05 * i, 2) for i in range(1, 20)), 0.975)
SHARPNESS_NAMES = {
    "interval": "95% width",
    "mpiw": "Mean interval width",
    "std": "Mean standard deviation",
}


def average(values: ArrayLike, weights: Floats | None = None) -> float:
    """Return the weighted mean."""
    return float(np.average(np.asarray(values, dtype=float), weights=weights))


def effective_size(n: int, weights: Floats | None = None, groups: Integers | None = None) -> float:
    """Return Kish's effective sample size (Σw)² / Σw², over rows' weights or groups' totals.

    Examples
    --------
    >>> effective_size(4, groups=np.array([0, 0, 1, 1]))
    2.0
    """
    totals = weights if groups is None else np.bincount(groups, weights).astype(float)
    if totals is None or n == 0:
        return float(n)
    totals = totals / totals.max()
    return float(totals.sum() ** 2 / np.square(totals).sum())


def weighted_quantile(values: Floats, taus: ArrayLike, weights: Floats | None = None) -> Floats:
    """Return, for each level, the least value with that share of the weight at or below it."""
    order = np.argsort(values)
    mass = np.cumsum(np.ones(len(values)) if weights is None else weights[order])
    position = np.searchsorted(mass, np.asarray(taus) * mass[-1] * (1 - 1e-12))
    return np.asarray(values[order[np.minimum(position, len(values) - 1)]])


def pinball(y: Floats, quantiles: Floats, taus: ArrayLike) -> Floats:
    """Score each row: the mean over levels of max(τr, (τ−1)r), with r = y − quantile.

    Examples
    --------
    >>> pinball(np.array([3.0]), np.array([[1.0, 5.0]]), [0.1, 0.9]).round(3)
    array([0.2])
    """
    tau = np.asarray(taus, dtype=float)
    residual = y[:, None] - quantiles
    linear = np.einsum("ij,j->i", residual, tau)
    return np.asarray((linear - np.minimum(residual, 0, out=residual).sum(axis=1)) / len(tau))


def interval_score(y: Floats, lower: Floats, upper: Floats, coverage: float) -> Floats:
    """Score each interval: its width plus 2 / (1 − coverage) times the distance from y to it."""
    return np.asarray(upper - lower + 2 / (1 - coverage) * np.abs(y - np.clip(y, lower, upper)))


def central_levels(coverage: float) -> list[float]:
    """Return the two quantile levels of a central interval."""
    return [round((1 - coverage) / 2, 15), round((1 + coverage) / 2, 15)]


def shares_below(pit: Floats, weights: Floats | None = None, taus: ArrayLike = GRID) -> Floats:
    """Return the calibration curve: share(PIT ≤ τ) at each of the increasing levels."""
    tau = np.asarray(taus, dtype=float)
    # The margin counts a PIT value that equals a level, up to rounding, as at most that level.
    mass = np.bincount(np.searchsorted(tau + 1e-12, pit), weights, minlength=len(tau) + 1)
    return np.asarray(np.cumsum(mass)[:-1] / mass.sum())


def ece(pit: Floats, weights: Floats | None = None, taus: ArrayLike = GRID) -> float:
    """Return the expected calibration error: the mean over levels of |share(PIT ≤ τ) − τ|."""
    return float(np.abs(shares_below(pit, weights, taus) - np.asarray(taus)).mean())


def noise_floor(n: float, taus: ArrayLike = GRID) -> float:
    """Return the mean ECE of a perfect model on n rows; about 0.31 / √n on the full grid."""
    tau = np.asarray(taus, dtype=float)
    return float(np.sqrt(2 * tau * (1 - tau) / (np.pi * n)).mean())


def sharpness(function: QuantileFunction, measure: str) -> Floats:
    """Return each row's spread by one of `SHARPNESS_NAMES`; lower is sharper."""
    if measure == "std":
        return function.moments()[1]
    lower = np.array([0.025]) if measure == "interval" else GRID[GRID < 0.5]
    return np.asarray((function.at(1 - lower) - function.at(lower)).mean(axis=1))
