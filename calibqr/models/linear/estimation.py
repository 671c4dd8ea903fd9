"""Fitting a line at each level to some rows."""

from collections.abc import Sequence

import numpy as np

from calibqr.errors import CalibqrError
from calibqr.models.linear.covariance import Covariance
from calibqr.models.linear.lines import Lines
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.models.sample import Sample


def _problem(rows: Sample) -> Problem:
    design = rows.design
    design.check_linear_size(len(rows))
    matrix, y = design.linear_matrix(rows.features()), rows.outcome.link.forward(rows.y)
    if not matrix.any():
        raise CalibqrError("The formula leaves nothing to fit. Keep the intercept, or add a term.")
    problem = Problem.of(matrix, y, design.intercept, rows.weights, rows.groups)
    if len(problem.kept) >= len(rows):
        raise CalibqrError(
            f"The formula has {matrix.shape[1]:,} columns and only {len(rows):,} rows train, so "
            'each line would pass through them all. Use fewer terms, or method="network".'
        )
    return problem


def fit_lines(
    rows: Sample,
    taus: Sequence[float],
    *,
    se: str | None = "ker",
    exact: bool = True,
    seed: int = 0,
    n_jobs: int | None = 1,
    progress: str | bool = False,
) -> Lines:
    """Fit the lines. With `se=None` they serve for prediction alone."""
    problem = _problem(rows)
    solved = solve(problem, taus, exact=exact, n_jobs=n_jobs, progress=progress)
    tables = np.full((2, len(rows.design.linear_names()), len(taus)), np.nan)
    tables[0, problem.kept] = problem.coefficients(solved)
    if se is not None:
        tables[1, problem.kept] = Covariance(problem, np.array(taus), solved, se).errors()
    values, counts = np.unique(rows.outcome.link.forward(rows.y), return_counts=True)
    ties = values[counts >= max(5, len(rows) / 1000)]
    return Lines(rows.design, tuple(taus), tables[0], tables[1], ties, 100 * problem.round_off)
