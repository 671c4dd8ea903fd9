"""Solving a standardised quantile regression at many levels.

On few rows the levels are solved in batches. On many, each is solved with the preprocessing of
Portnoy and Koenker (1997): rows far from a pilot line are merged into one row on each side of it.
Merging can only lower the loss, and leaves it unchanged if no merged row changes side. So if none
does, the solution of the reduced problem is the solution for all the rows.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from calibqr.models.linear.interior_point import minimise
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.vertex import ROUND_OFF, nearest_vertex
from calibqr.plain import Flags, Floats

_EXACT_GAP, _ROUGH_GAP = 1e-13, 1e-5
_BATCH_CELLS = 16_000  # Levels times rows: a batch's arrays stay in the processor's cache.
_LEVELS_PER_JOB = 7  # It is fixed, so that n_jobs changes no result.
_FEWEST_NEAR = 600
_MOST_PILOT_STEPS = 30


def solve(
    problem: Problem,
    taus: Sequence[float] | Floats,
    *,
    exact: bool = True,
    n_jobs: int | None = 1,
    progress: str | bool = False,
) -> Floats:
    """Return a row of standardised coefficients per level; if `exact`, a vertex as `rq` gives."""
    from calibqr.models.jobs import run_jobs  # Here, to keep joblib out of `import calibqr`.

    levels, position = np.unique(taus, return_inverse=True)
    size = _LEVELS_PER_JOB if _is_tall(problem) else batch_size(problem)
    runs = np.array_split(levels, -(-len(levels) // size))
    solved = run_jobs(partial(_solve_levels, problem, exact), runs, n_jobs, "levels", progress)
    return np.concatenate(solved)[position]


def solve_reweighted(
    problem: Problem, taus: Floats, weights: Floats, starts: Floats, gap: float = _EXACT_GAP
) -> Floats:
    """Solve several regressions, each with its own level, row of weights and starting line."""
    if not _is_tall(problem):
        return minimise(problem.x, problem.y, taus, weights, starts, gap)
    size = max(_FEWEST_NEAR, int(4 * np.sqrt(problem.x.size)))
    cases = zip(taus, weights, starts, strict=True)
    return np.array([_preprocessed(problem, gap, *case, size) for case in cases])


def batch_size(problem: Problem) -> int:
    """Return how many regressions to solve together."""
    return max(1, _BATCH_CELLS // len(problem.y))


def _is_tall(problem: Problem) -> bool:
    """Tell whether few enough rows lie near a pilot line that merging the others pays."""
    near = max(_FEWEST_NEAR, int(problem.x.size ** (2 / 3)))
    return problem.sparse is None and len(problem.y) > 4 * near


def _solve_levels(problem: Problem, exact: bool, taus: Floats) -> Floats:
    gap = _EXACT_GAP if exact else _ROUGH_GAP
    x, y, weights, sparse = problem.x, problem.y, problem.weights, None
    if _is_tall(problem):
        lines = _solve_in_sequence(problem, gap, taus)
    else:
        starts = _shifted(problem, _least_squares(problem), taus)
        if sparse := problem.sparse:
            x, starts = sparse.columns, starts @ sparse.inverse.T
        lines = minimise(x, y, taus, weights, starts, gap)
    if exact:
        cases = zip(taus, lines, strict=True)
        lines = np.array([nearest_vertex(x, y, tau, weights, line) for tau, line in cases])
    return lines @ sparse.triangle.T if sparse else lines


def _shifted(problem: Problem, line: Floats, taus: Floats) -> Floats:
    """Return a line moved up or down to each level."""
    shifts = np.quantile(problem.y - problem.x @ line, taus)
    return np.asarray(line + np.outer(shifts, problem.x.mean(axis=0)))


def _least_squares(problem: Problem) -> Floats:
    """Return the least-squares line of the response winsorised at 1% and 99%."""
    clipped = np.clip(problem.y, *np.quantile(problem.y, [0.01, 0.99]))
    return np.asarray(clipped @ problem.x / len(clipped))


def _solve_in_sequence(problem: Problem, gap: float, taus: Floats) -> Floats:
    """Solve increasing levels, each from the previous line."""
    lines, size = [_least_squares(problem)], max(_FEWEST_NEAR, int(2 * np.sqrt(problem.x.size)))
    for tau in taus:
        pilot = _smoothed(problem, tau, _shifted(problem, lines[-1], tau[None])[0], 2 * size)
        lines.append(_preprocessed(problem, gap, tau, problem.weights, pilot, size))
    return np.array(lines[1:])


def _smoothed(problem: Problem, tau: float, line: Floats, band: int) -> Floats:
    """Move a line close to the solution, by Newton steps on a smoothed pinball loss.

    The loss is quadratic for the `band` rows nearest the line, so only they add curvature.
    """
    x, weights = problem.x, problem.weights
    residual = problem.y - x @ line

    def loss(residual: Floats) -> float:
        return float(weights @ (tau * residual - np.minimum(residual, 0)))

    least = loss(residual)
    for _ in range(_MOST_PILOT_STEPS):
        sizes = np.abs(residual)
        width = np.partition(sizes, band)[band] + ROUND_OFF
        slopes = weights * (tau - 0.5 + np.clip(residual / (2 * width), -0.5, 0.5))
        inside = np.flatnonzero(sizes < width)
        scaled = x.T.take(inside, axis=1) * np.sqrt(weights[inside])
        # The ridge stands in for the rows of a rare category, of which none may be in the band.
        curvature = scaled @ scaled.T + 0.02 * band * np.eye(len(line))
        step = np.linalg.solve(curvature, 2 * width * (slopes @ x))
        move, length = x @ step, 1.0
        while (after := loss(residual - length * move)) >= least:
            if (length := length / 4) < 0.01:
                return line
        line, residual, least = line + length * step, residual - length * move, after
        if np.abs(move).mean() < width / 20:
            break
    return line


def _preprocessed(
    problem: Problem, gap: float, tau: float, weights: Floats, pilot: Floats, size: int
) -> Floats:
    """Solve one level on about `size` rows near the pilot line, and on more if they are too few."""
    x, y, taus = problem.x, problem.y, np.array([tau])
    residual = y - x @ pilot
    # The pilot's error at a row grows with the square root of the row's leverage.
    distance, above = np.abs(residual) / (np.sqrt(problem.leverage) + ROUND_OFF), residual > 0
    near = distance <= np.partition(distance, size)[size]
    while 2 * np.count_nonzero(near) < len(y):
        merged = _merged(x, y, weights, near, above)
        line = minimise(*merged[:2], taus, merged[2], pilot[None], gap)[0]
        residual = y - x @ line
        crossed = ~near & (np.where(above, -residual, residual) > ROUND_OFF)
        if not crossed.any():
            return np.asarray(line)
        if np.count_nonzero(crossed) < size / 4:
            near |= crossed
        else:
            size = min(2 * size, len(y) - 1)
            near |= distance <= np.partition(distance, size)[size]
    return np.asarray(minimise(x, y, taus, weights, pilot[None], gap)[0])


def _merged(
    x: Floats, y: Floats, weights: Floats, near: Flags, above: Flags
) -> tuple[Floats, Floats, Floats]:
    """Return the near rows, then the mean of the others on each side, with their total weight."""
    sides = weights * np.array([~near & above, ~near & ~above])
    totals = sides.sum(axis=1)
    shares = sides[totals > 0] / totals[totals > 0, None]
    return (
        np.concatenate([x[near], shares @ x]),
        np.concatenate([y[near], shares @ y]),
        np.concatenate([weights[near], totals[totals > 0]]),
    )
