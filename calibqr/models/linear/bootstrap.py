"""The weighted bootstrap of the lines: `bsmethod="wxy"` in R, with a weight per row or cluster.

Exponential weights replace the counts of a resample. No row drops out, so a rare category never
makes a draw singular. A draw has the same weights at every τ, which gives the joint covariance.

Rows with both groups and periods are weighted by group, and what the periods add is drawn from its
normal approximation. A product of two weights would count each row's own noise three times.
"""

from functools import partial

import numpy as np

from calibqr.models.linear.covariance import Covariance
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import batch_size, solve_reweighted
from calibqr.plain import Floats

DRAWS = 200
_DRAWS_PER_JOB = 20


def bootstrap(
    problem: Problem,
    taus: Floats,
    lines: Floats,
    seed: int,
    n_jobs: int | None = 1,
    progress: str | bool = False,
) -> Floats:
    """Return standardised lines as (levels, draws, columns)."""
    from calibqr.models.jobs import run_jobs

    jobs = [range(first, first + _DRAWS_PER_JOB) for first in range(0, DRAWS, _DRAWS_PER_JOB)]
    job = partial(_refitted, problem, taus, lines, seed)
    draws = np.concatenate(run_jobs(job, jobs, n_jobs, "bootstrap", progress), axis=1)
    if problem.periods is None:
        return draws
    normals = np.random.default_rng([seed, DRAWS]).normal(size=(DRAWS, problem.periods.max() + 1))
    roots = Covariance(problem, taus, lines, "ker").excess_roots()
    return np.asarray(draws + [normals @ root for root in roots])


def _refitted(problem: Problem, taus: Floats, lines: Floats, seed: int, draws: range) -> Floats:
    refitted = np.empty((len(taus), len(draws), lines.shape[1]))
    cases = np.argwhere(np.ones(refitted.shape[:2]))
    for batch in np.array_split(cases, -(-len(cases) // batch_size(problem))):
        levels, positions = batch.T
        weights = np.array([_weights(problem, seed, draws[at]) for at in positions])
        refitted[levels, positions] = solve_reweighted(
            problem, taus[levels], weights, lines[levels]
        )
    return refitted


def _weights(problem: Problem, seed: int, draw: int) -> Floats:
    rng, units = np.random.default_rng([seed, draw]), problem.units
    return np.asarray(problem.weights * rng.exponential(size=units.max() + 1)[units])
