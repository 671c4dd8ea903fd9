"""Estimates of one distribution from censored rows, with no model."""

import numpy as np

from calibqr.plain import Flags, Floats

_MOST_CELLS, _MOST_ROUNDS, _TOLERANCE = 200, 2000, 1e-6


def open_side(low: Floats, high: Floats) -> int:
    """Return 1 if every range is open above, −1 if every one is open below, and otherwise 0."""
    is_range = low < high
    return 1 if (high[is_range] == np.inf).all() else -int((low[is_range] == -np.inf).all())


def kaplan_meier(times: Floats, is_event: Flags, weights: Floats, at: Floats) -> Floats:
    """Return the estimate of P(T > t) at some times, from rows that are censored on the right."""
    distinct, place = np.unique(times, return_inverse=True)
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - np.bincount(place, weights * is_event) / at_risk)
    return np.asarray(np.append(1.0, survival)[np.searchsorted(distinct, at, side="right")])


def survival_curve(low: Floats, high: Floats, weights: Floats | None, at: Floats) -> Floats:
    """Return the estimate of P(Y > t) at some times, given the ends of each response.

    It is Kaplan and Meier's if the censoring is on one side, and otherwise Turnbull's.
    """
    weights, side = np.ones(len(low)) if weights is None else weights, open_side(low, high)
    if side > 0:
        return kaplan_meier(low, low == high, weights, at)
    if side < 0:
        # A row that is at most d is still at risk at −d, as a censored time is at its own.
        return 1 - kaplan_meier(-high, low == high, weights, np.nextafter(-at, -np.inf))
    shares = np.linspace(0, 1, _MOST_CELLS)
    edges = np.unique(np.quantile(high[np.isfinite(high)], shares, method="lower"))
    first, last, cells = np.searchsorted(edges, low), np.searchsorted(edges, high), len(edges) + 1
    pairs, place = np.unique(first * cells + last, return_inverse=True)
    (first, last), weights = np.divmod(pairs, cells), np.bincount(place, weights) / weights.sum()
    below = np.linspace(0, 1, cells + 1)
    for _ in range(_MOST_ROUNDS):  # EM, in which each round raises the likelihood.
        pull = weights / (below[last + 1] - below[first])
        steps = np.bincount(first, pull, cells + 1) - np.bincount(last + 1, pull, cells + 1)
        before, below = below, np.append(0, np.cumsum(np.diff(below) * steps.cumsum()[:-1]))
        if np.abs(below - before).max() < _TOLERANCE:
            break
    return np.asarray(1 - below[np.searchsorted(edges, at, side="right")]).clip(0, 1)
