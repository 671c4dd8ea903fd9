"""The Frisch-Newton interior-point method for quantile regression (Portnoy and Koenker 1997).

The programme is to minimise Σ w (τ above + (1 − τ) below), where y − xβ = above − below and both
are positive. Its dual has a rank score in [0, 1] for each row, with Σ w x (rank − 1 + τ) = 0.
Mehrotra's predictor-corrector steps drive above·(1 − rank) and below·rank to zero together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats

_MOST_STEPS = 2000  # About 15 is usual; extreme leverage and levels have taken a few hundred.
_BOLD_REACH, _CAUTIOUS_REACH = 0.9995, 0.9  # The fraction of the way to the boundary.
_CAUTIOUS_CENTRING = 0.3
_RIDGE = 1e-14  # Keeps Newton's equations solvable along a direction in which the loss is flat.


class _Step(NamedTuple):
    line: Floats
    above: Floats
    below: Floats
    rank: Floats


@dataclass
class _Batch:
    """Regressions of one response on one design. Each array has a row per regression.

    `slack` is 1 − `rank`. It is stored separately, since either may come within round-off of zero.
    """

    tau: Floats
    weights: Floats
    line: Floats
    above: Floats
    below: Floats
    rank: Floats
    slack: Floats
    least_gap: Floats

    @classmethod
    def at(cls, x: Floats, y: Floats, taus: Floats, weights: Floats, starts: Floats) -> Self:
        """Return a feasible interior point with the given lines."""
        tau, residual = taus[:, None], y - starts @ x.T
        weights = np.broadcast_to(weights / weights.sum(axis=-1, keepdims=True), residual.shape)
        above, below = np.maximum(residual, 0), np.maximum(-residual, 0)
        margin = _dot(weights, tau * above + (1 - tau) * below) + 1e-6
        slack = np.broadcast_to(tau, residual.shape).copy()
        above, below, least_gap = above + margin, below + margin, np.full(tau.shape, np.inf)
        return cls(tau, weights, starts.copy(), above, below, 1 - slack, slack, least_gap)

    def take(self, which: Flags) -> Self:
        return type(self)(*(array[which] for array in vars(self).values()))

    def gap(self) -> Floats:
        """Return the duality gap, which bounds how far each mean loss is above its minimum."""
        return _dot(self.weights, self.above * self.slack + self.below * self.rank)

    def advance(self, x: Floats, gap: Floats) -> None:
        """Take one predictor-corrector step.

        Such steps can cycle. If one fails to narrow the gap, the next is a plain Newton step to the
        central path, with equal primal and dual step lengths, which always narrows it.
        """
        is_bold, self.least_gap = gap < 0.99 * self.least_gap, np.minimum(gap, self.least_gap)
        up, down = self.above / self.slack, self.below / self.rank
        stiffness = 1 / (up + down)
        pull = self.weights * stiffness
        solve = _solver(x, pull)
        imbalance = self.weights * (self.tau - self.slack)

        def newton(above: Floats, below: Floats) -> _Step:
            """Return the Newton step, given the changes in `above` and `below` at fixed ranks."""
            target = below - above
            line = solve((pull * target + imbalance) @ x)
            rank = stiffness * (target - line @ x.T)
            return _Step(line, above + up * rank, below - down * rank, rank)

        step = newton(-self.above, -self.below)
        primal, dual = self._lengths(step, 1.0)
        moved = dual * step.rank
        predicted = (self.above + primal * step.above) * (self.slack - moved)
        predicted += (self.below + primal * step.below) * (self.rank + moved)
        centring = np.where(is_bold, (_dot(self.weights, predicted) / gap) ** 3, _CAUTIOUS_CENTRING)
        centre, bend = centring * gap / 2, step.rank * is_bold
        step = newton(
            (centre + step.above * bend) / self.slack - self.above,
            (centre - step.below * bend) / self.rank - self.below,
        )
        lengths = self._lengths(step, np.where(is_bold, _BOLD_REACH, _CAUTIOUS_REACH))
        primal, dual = np.where(is_bold, lengths, lengths.min(axis=0))
        moved = dual * step.rank
        self.line += primal * step.line
        self.above += primal * step.above
        self.below += primal * step.below
        self.rank += moved
        self.slack -= moved

    def _lengths(self, step: _Step, reach: Floats | float) -> Floats:
        """Return the step lengths that keep the primal and the dual variables positive."""
        primal = -np.minimum((step.above / self.above).min(1), (step.below / self.below).min(1))
        dual = np.maximum((step.rank / self.slack).max(1), -(step.rank / self.rank).min(1))
        return np.asarray(reach / np.maximum(np.array([primal, dual])[..., None], reach))


def _dot(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right)[:, None])


def _solver(x: Any, weights: Floats) -> Callable[[Floats], Floats]:
    """Return what solves x'Wx b = c, for each row of weights and the same row of c."""
    if isinstance(x, np.ndarray):
        normal = _normal_matrices(x, weights)
        return lambda sides: np.linalg.solve(normal, sides[..., None])[..., 0]
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    factors = []
    for normal in (x.T @ (x * own[:, None]) for own in weights):
        ridged = (normal + _RIDGE * normal.diagonal().max() * eye_array(x.shape[1])).tocsc()
        factors.append(splu(ridged, "MMD_AT_PLUS_A", diag_pivot_thresh=0))
    return lambda sides: np.array([f.solve(c) for f, c in zip(factors, sides, strict=True)])


def _normal_matrices(x: Floats, weights: Floats) -> Floats:
    width = x.shape[1]
    normal = np.empty((len(weights), width, width))
    for matrix, root in zip(normal, np.sqrt(weights), strict=True):
        scaled = x.T * root
        np.matmul(scaled, scaled.T, out=matrix)
    diagonals = normal.reshape(len(weights), -1)[:, :: width + 1]
    diagonals += _RIDGE * diagonals.max(axis=1, keepdims=True)
    return normal


def minimise(
    x: Floats, y: Floats, taus: Floats, weights: Floats, starts: Floats, tolerance: float
) -> Floats:
    """Return a line per level whose mean pinball loss is within `tolerance` of the minimum.

    The levels are solved as one batch, which on few rows costs little more than one level. `starts`
    has a row per level. `weights` are positive, and may have a row per level too. `x` may be
    a sparse array.
    """
    x = np.asfortranarray(x) if isinstance(x, np.ndarray) else x
    batch = _Batch.at(x, y, taus, weights, starts)
    lines, unfinished = np.empty_like(starts), np.arange(len(taus))
    for _ in range(_MOST_STEPS):
        gap = batch.gap()
        if (done := gap[:, 0] < tolerance).any():
            lines[unfinished[done]] = batch.line[done]
            if done.all():
                return lines
            batch, unfinished, gap = batch.take(~done), unfinished[~done], gap[~done]
        batch.advance(x, gap)
    raise CalibqrError(
        f"The line at level {taus[unfinished[0]]:g} did not converge. Look for extreme values in "
        "the response, the predictors and the weights."
    )
