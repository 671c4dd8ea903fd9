"""Crossover from a nearly optimal line to a vertex, which fits one row per column exactly."""

from typing import Any

import numpy as np

from calibqr.plain import Floats

ROUND_OFF = 1e-9  # On the standardised scale, a smaller residual is zero.
ON_LINE = 1e-7  # Wider than that, since the lines may come from coefficients.
_DEPENDENT = 1e-9


def nearest_vertex(x: Floats, y: Floats, tau: float, weights: Floats, line: Floats) -> Floats:
    """Return a vertex of the linear programme whose loss is no higher than that of `line`.

    Where several lines are optimal, an interior-point method ends between them. The line is then
    rotated about the rows that it fits exactly, without raising the loss, until it fits enough.
    """
    from scipy.linalg import qr

    residual = y - x @ line
    touching = np.flatnonzero(np.abs(residual) < ROUND_OFF)
    basis: list[int] = []
    free: Floats = np.eye(x.shape[1])
    if len(touching):
        axes, triangle, order = qr(_rows(x, touching).T, pivoting=True, check_finite=False)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)
        basis, free = list(touching[order[:rank]]), axes[:, rank:]
    while free.shape[1]:
        rise = x @ free[:, 0]
        rise[np.abs(rise) < _DEPENDENT] = 0
        moving = np.flatnonzero(rise)
        gain = (weights * (tau - (residual < 0))) @ rise / (weights @ np.abs(rise))
        distance = residual[moving] / rise[moving]
        ahead = distance * (1 if gain > ROUND_OFF else -1) >= 0
        met = np.argmin(np.where(ahead | ~ahead.any(), np.abs(distance), np.inf))
        residual -= distance[met] * rise
        basis.append(moving[met])
        free = _orthogonal_part(free, _rows(x, moving[[met]])[0])
    return np.asarray(np.linalg.solve(_rows(x, basis), y[basis]))


def _rows(x: Any, which: Any) -> Floats:
    """Return some rows of an array that may be sparse."""
    return np.asarray(x[which] if isinstance(x, np.ndarray) else x[which, :].toarray())


def _orthogonal_part(axes: Floats, row: Floats) -> Floats:
    """Return an orthonormal basis of the span of `axes` orthogonal to `row`, by Householder."""
    normal = row @ axes
    normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
    return np.asarray(axes[:, 1:] - np.outer(axes @ normal, 2 * normal[1:] / (normal @ normal)))
