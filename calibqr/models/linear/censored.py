"""Lines through censored rows, which solve Σ w x (P − τ) = 0 at every level of a grid.

P is the chance that the line is above the row's response. It is 0 or 1 for an exact row. A censored
row spans the levels from a to b in its own lines, and has P = (τ − a) / (b − a) between them.

With censoring on one side, each level needs only the earlier ones, so one pass solves them all
(Portnoy 2003, as R's `crq` does). Otherwise stochastic EM does (Yang, Narisetty and He 2018).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibqr.calibration import piecewise
from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.survival_curve import open_side, survival_curve
from calibqr.errors import CalibqrError, warn
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve, solve_reweighted
from calibqr.plain import Flags, Floats

_FAR, _GAP = 1e3, 1e-6  # In ranges of the response, and in the mean loss.
_MOST_LOST = 0.1  # A level is not identified if its line is unbounded at more of the rows.
# A step may misplace this much of the weight: a share of the sampling error, or else the least.
_STEP_ERROR, _LEAST_STEP_ERROR, _SHORT_STEP = 0.15, 0.002, 0.015
_FEWEST_ABOVE = 0.2  # As a share of the rows that should be above a line.
_ROUNDS_PER_BLOCK, _MOST_BLOCKS = 6, 10
_FEWEST_FOLLOWED, _STEPS = 10, 200


class CensoredLines(NamedTuple):
    """A standardised line at each level of a grid.

    A line that is not `identified` continues the others in parallel. `loose` marks, as (levels,
    columns), the coefficients that a few rows leave unbounded, such as a category with no event.
    """

    levels: Floats
    lines: Floats
    identified: Flags
    loose: Flags


def solve_censored(
    problem: Problem, low: Floats, high: Floats, taus: Floats, seed: int
) -> CensoredLines:
    """Fit these levels and the standard ones, given the standardised ends of each response."""
    grid, side = np.union1d(STANDARD_LEVELS, taus), open_side(low, high)
    if side > 0:
        found = _in_sequence(problem, np.isinf(high), grid)
    elif side < 0:
        found = _in_sequence(replace(problem, y=-problem.y), np.isinf(low), 1 - grid[::-1])
        found = CensoredLines(grid, -found.lines[::-1], found.identified[::-1], found.loose[::-1])
    else:
        found = _by_stochastic_em(problem, low, high, grid, seed)
    if found.identified.sum() < 2:
        raise CalibqrError(
            "So many rows are censored that hardly any line is identified. Use fewer terms, add "
            'levels that the rows reach to quantiles=, or fit with method="network".'
        )
    return found._replace(lines=_continued(problem, low, high, found))


def _in_sequence(problem: Problem, is_open: Flags, grid: Floats) -> CensoredLines:
    """Solve increasing levels, with rows that are censored on the right.

    A censored row counts as above the line until an earlier line has crossed it. That errs where
    one step crosses many rows, as at a limit that they share, so such a step is halved.
    """
    x, y, weights = problem.x, problem.y, problem.weights
    lines, loose = np.zeros((len(grid), x.shape[1])), np.zeros((len(grid), x.shape[1]), bool)
    identified, crossed_at, pending = np.zeros(len(grid), bool), np.ones(len(y)), [*grid[::-1]]
    previous, start = 0.0, x.mean(axis=0) * np.quantile(y, grid[0])
    allowed = max(_STEP_ERROR / np.sqrt(len(y)), _LEAST_STEP_ERROR)
    while pending:
        tau = pending[-1]
        line, is_loose = _next_line(problem, tau, _kept(is_open, crossed_at, tau), start)
        # A line with hardly any event above it rests on the censoring times alone.
        fewest = min(x.shape[1], int(_FEWEST_ABOVE * (1 - tau) * len(y)))
        if line is not None and np.count_nonzero(~is_open & (y > x @ line + 1e-4)) < fewest:
            line = None
        error, crossings = np.inf, crossed_at.copy()
        if line is not None:
            before, fitted = x @ start, x @ line
            is_new = is_open & (crossed_at == 1) & (fitted >= y)
            part = (y - before)[is_new] / (fitted - before)[is_new] if previous else 0.5
            crossings[is_new] = previous + part * (tau - previous)
            error = np.mean(weights * is_new * _kept(is_open, crossings, tau))
        if error > allowed and tau - previous > _SHORT_STEP:
            pending.append((tau + previous) / 2)
        elif line is None:
            break
        else:
            previous, start, crossed_at, at = pending.pop(), line, crossings, grid == tau
            lines[at], identified[at], loose[at] = line, True, is_loose
    return CensoredLines(grid, lines, identified, loose)


def _kept(is_open: Flags, crossed_at: Floats, tau: float) -> Floats:
    """Return the share of each row's weight that stays at its recorded value."""
    return np.where(is_open, (tau - crossed_at).clip(0) / (1 - crossed_at).clip(1e-12), 1)


def _next_line(
    problem: Problem, tau: float, kept: Floats, start: Floats
) -> tuple[Floats | None, Flags]:
    """Solve one level, with the weight that is not `kept` above every line.

    Return the line, or None if it is not identified, and mark the coefficients that are loose.
    """
    x, top, reach = problem.x, problem.y.max(), np.ptp(problem.y)
    moved, is_loose = problem.weights * (1 - kept), np.zeros(x.shape[1], bool)
    far = (moved @ x / (moved.sum() or 1))[None], top + _FAR * reach, moved.sum(keepdims=True)
    unbounded = _solved(problem, tau, kept, far, start)
    if not (is_lost := x @ unbounded > top + _FAR / 10 * reach).any():
        return unbounded, is_loose
    if np.average(is_lost, weights=problem.weights) > _MOST_LOST:
        return None, is_loose
    line = _solved(problem, tau, kept, (x, top + reach / 10, moved), start)
    changes = problem.back @ (unbounded - line) / np.linalg.norm(problem.back, axis=1)
    return line, np.abs(changes) > 0.01 * np.linalg.norm(unbounded - line)


def _solved(
    problem: Problem, tau: float, kept: Floats, added: tuple[Floats, float, Floats], start: Floats
) -> Floats:
    """Solve one level on a share of each row's weight, and on some added rows of one response."""
    rows, response, added_weights = added
    weights = np.append(problem.weights * kept, added_weights)
    x, y = np.vstack([problem.x, rows]), np.append(problem.y, np.full(len(rows), response))
    some = weights > 0
    extended = replace(problem, x=x[some], y=y[some], weights=weights[some], sparse=None)
    lines = solve_reweighted(extended, np.array([tau]), weights[None, some], start[None], _GAP)
    return np.asarray(lines[0])


def _by_stochastic_em(
    problem: Problem, low: Floats, high: Floats, grid: Floats, seed: int
) -> CensoredLines:
    """Draw each response from its lines and fit again, until two blocks of rounds agree."""
    rng, x, z = np.random.default_rng([seed, 17]), problem.x, normal_score(grid)
    with np.errstate(invalid="ignore"):
        y = np.where(np.isfinite(high - low), low + rng.random(len(x)) * (high - low), problem.y)
    blocks: list[Floats] = []
    while len(blocks) < _MOST_BLOCKS:
        rounds = []
        for _ in range(_ROUNDS_PER_BLOCK):
            rounds.append(solve(replace(problem, y=y), grid, exact=False))
            fitted = np.sort(x @ rounds[-1].T, axis=1)
            first, last = normal_level(piecewise.invert(z, fitted, low, high))
            drawn = normal_score(first + rng.random(len(y)) * (last - first)).clip(-5, 5)
            y = piecewise.evaluate(z, fitted, drawn[:, None])[:, 0].clip(low, high)
        blocks.append(np.mean(rounds, axis=0))
        noise = np.var(rounds, axis=0, ddof=1).mean() + 1e-12
        if len(blocks) > 2 and np.square(blocks[-1] - blocks[-2]).mean() < 2 * noise:
            break
    else:
        warn("The lines through the censored rows did not settle, so they may be far off.")
    lines = np.mean(blocks[-2:], axis=0)
    beyond = beyond_horizon(problem, low, high, x @ lines.T)
    # A line that is past the last recorded value at most of the rows rests on the draws alone.
    return CensoredLines(grid, lines, beyond.mean(axis=0) < 0.5, np.zeros(lines.shape, bool))


def beyond_horizon(problem: Problem, low: Floats, high: Floats, fitted: Floats) -> Flags:
    """Mark the fitted values that are past every recorded value, on a side that is censored."""
    above, below = fitted > problem.y.max(), fitted < problem.y.min()
    return np.asarray((np.isinf(high).any() & above) | (np.isinf(low).any() & below))


def _continued(problem: Problem, low: Floats, high: Floats, found: CensoredLines) -> Floats:
    """Put each line that is not identified parallel to the nearest that is."""
    known, z = np.flatnonzero(found.identified), normal_score(found.levels)
    nearest = known[np.abs(z[:, None] - z[known]).argmin(axis=1)]
    rise = np.median(problem.x @ (found.lines[known[-1]] - found.lines[known[0]]))
    slope = max(rise, 0) / (z[known[-1]] - z[known[0]])
    shifts = (z - z[nearest]) * slope
    for sign, last in ((-1, known[0]), (1, known[-1])):
        if (is_past := sign * z > sign * z[last]).any():
            ends = sign * (np.array([low, high])[::sign] - problem.x @ found.lines[last])
            steps = sign * (z[is_past] - z[last])
            shifts[is_past] = sign * _shifts(problem, ends, sign * z[last], steps, slope)
    return np.asarray(found.lines[nearest] + np.outer(shifts, problem.x.mean(axis=0)))


def _shifts(problem: Problem, ends: Floats, start: float, steps: Floats, slope: float) -> Floats:
    """Return how far to raise the line at normal score `start`, for each step in that score.

    `ends` are those of its residuals. Their own survival curve gives the shifts as far as they are
    followed, and beyond that they go on at the `slope`, as under normality.
    """
    low, high = ends[:, ends[1] > 0]
    recorded = np.sort(np.where(np.isinf(high), low, high))
    if (recorded > 0).sum() <= _FEWEST_FOLLOWED:
        return steps * slope
    at = np.linspace(0, recorded[-_FEWEST_FOLLOWED], _STEPS)
    survival = survival_curve(low, high, problem.weights[ends[1] > 0], at)
    above = normal_level(-start) * survival / survival[0]
    reached = -normal_score(above.clip(1e-9)) - start
    return np.asarray(np.interp(steps, reached, at) + (steps - reached[-1]).clip(0) * slope)
