"""The sampling error of lines through censored rows, by a linearised multiplier bootstrap.

Each draw perturbs the estimating equations of `censored.py` by a normal multiplier for each row or
cluster, and takes one Newton step. The levels are coupled, since a censored row's chance P depends
on all its lines, so the step is taken for all of them at once.
"""

import numpy as np

from calibqr.calibration import piecewise
from calibqr.calibration.normal import normal_score
from calibqr.calibration.survival_curve import open_side
from calibqr.data.chunks import chunks
from calibqr.models.linear.bootstrap import DRAWS
from calibqr.models.linear.censored import beyond_horizon
from calibqr.models.linear.clusters import excess_totals
from calibqr.models.linear.covariance import bandwidth, check_joint_size
from calibqr.models.linear.problem import Problem
from calibqr.plain import Floats

_EM_DAMPING = 0.1  # One over the number of rounds that EM averages, roughly.
_LEAST_GAP = 0.3  # Where a row's lines nearly cross, their gap counts as this share of the usual.


def censored_draws(
    problem: Problem, low: Floats, high: Floats, taus: Floats, lines: Floats, seed: int
) -> Floats:
    """Return standardised lines as (levels, draws, columns), given those at increasing levels."""
    x, weights, (count, width) = problem.x, problem.weights, lines.shape
    check_joint_size(width, count)
    fitted = np.sort(x @ lines.T, axis=1)
    ends = np.array(piecewise.invert(taus, fitted, low, high))
    ends = np.where(np.isinf([low, high]), [[0], [1]], ends.clip(taus[0] / 2, (1 + taus[-1]) / 2))
    spans = (ends[1] - ends[0]).clip(1e-9)[:, None]
    chances = ((taus - ends[0][:, None]) / spans).clip(0, 1)
    chances[low == high] = (low[:, None] <= fitted)[low == high]
    jacobian = _jacobian(problem, np.array([low, high]), taus, fitted, ends, chances)
    rng, units = np.random.default_rng([seed, 19]), problem.units
    shared = None if problem.groups is None else rng.normal(size=(units.max() + 1, DRAWS))
    noise = np.zeros((count * width, DRAWS))
    for part in chunks(len(x), count * width + DRAWS):
        scores = (weights[part, None] * (chances[part] - taus))[:, :, None] * x[part, None]
        each = rng.normal(size=(len(scores), DRAWS)) if shared is None else shared[units[part]]
        noise += scores.reshape(len(scores), -1).T @ each
    if problem.periods is not None:
        shared = rng.normal(size=(problem.periods.max() + 1, DRAWS))
        signs = (weights[:, None] * (chances - taus)).T
        noise += np.vstack([excess_totals(x * s[:, None], problem).T @ shared for s in signs])
    # The ridge only keeps the system solvable where no row bounds a coefficient.
    jacobian += 1e-9 * np.abs(jacobian).max() * np.eye(len(jacobian))
    steps = np.linalg.solve(jacobian, noise).reshape(count, width, DRAWS)
    return np.asarray(lines[:, None] - steps.transpose(0, 2, 1))


def _jacobian(
    problem: Problem, span: Floats, taus: Floats, fitted: Floats, ends: Floats, chances: Floats
) -> Floats:
    """Return the derivative of each level's equations by each level's line."""
    x, weights, count, width = problem.x, problem.weights, len(taus), problem.x.shape[1]
    blocks, z = np.zeros((count, width, count, width)), normal_score(taus)
    below, above = (np.arange(count) - 2).clip(0), (np.arange(count) + 2).clip(max=count - 1)
    gaps = fitted[:, above] - fitted[:, below]
    usual = np.median(gaps, axis=0).clip(1e-9)
    gaps = np.maximum(gaps, _LEAST_GAP * usual)
    events = int(np.isfinite(span).sum(axis=1).min())
    windows = np.array([bandwidth(events, tau) for tau in taus])
    scales = (normal_score(taus + windows) - normal_score(taus - windows)) / 2
    scales *= usual / (z[above] - z[below])
    # An exact response, or a range that is narrow beside the kernel, enters by Powell's kernel.
    is_narrow = span[1] - span[0] < scales.min()
    some, middles = x[is_narrow], span[:, is_narrow].mean(axis=0)
    is_hidden = beyond_horizon(problem, span[0], span[1], fitted[is_narrow])
    for at, scale in enumerate(scales):
        distances = (middles - fitted[is_narrow, at]) / scale
        density = np.exp(-np.square(distances.clip(-30, 30)) / 2) / (scale * np.sqrt(2 * np.pi))
        # Beyond the last recorded value no response is seen, though the kernel reaches there.
        density *= ~is_hidden[:, at]
        blocks[at, :, at] = (some.T * (weights[is_narrow] * density)) @ some
    # A wider range enters by its ends, whose levels fall as the two lines beside them rise.
    is_inside = (chances > 0) & (chances < 1)
    densities = (taus[above] - taus[below]) / gaps
    for level, pulls in zip(ends, (1 - chances, chances), strict=True):
        pulls = pulls * is_inside * (weights / (ends[1] - ends[0]).clip(1e-9))[:, None]
        place = np.interp(level, taus, np.arange(count), left=-2, right=-2)
        for at in range(count):
            shares = (1 - np.abs(place - at)).clip(0) * ~is_narrow
            near = np.flatnonzero(shares)
            own = pulls[near] * (shares[near] * densities[near, at])[:, None]
            for other in np.flatnonzero(own.any(axis=0)):
                blocks[other, :, at] += (x[near].T * own[:, other]) @ x[near]
    if not open_side(*span):
        # EM stops after some rounds, which steadies what the ranges tell least of, as this does.
        for at in range(count):
            blocks[at, :, at] += _EM_DAMPING * (x.T * (weights * densities[:, at] * ~is_narrow)) @ x
    return blocks.reshape(count * width, -1)
