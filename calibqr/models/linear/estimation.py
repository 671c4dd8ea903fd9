"""Fitting a line at each level to some rows."""

from collections.abc import Sequence

import numpy as np

from calibqr.data.frames import listing
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, check_choice
from calibqr.models.linear.bootstrap import DRAWS, bootstrap
from calibqr.models.linear.caveats import caveats, horizon_caveats
from calibqr.models.linear.censored import solve_censored
from calibqr.models.linear.censored_draws import censored_draws
from calibqr.models.linear.clusters import period_length, sampling_of
from calibqr.models.linear.covariance import ESTIMATORS, Covariance
from calibqr.models.linear.lines import Lines
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_NOTABLE_LEVERAGE, _NOTABLE_MOVE = 0.25, 0.25
# Effective sample size over n. The kernel's 95% intervals cover 92% near 0.4, and 80% near 0.15.
_UNEVEN_WEIGHTS = 0.3
_NEEDS_EXACT = (
    "With a censored response the standard errors come from a bootstrap, since the sandwiches "
    "assume exact rows. Leave out se."
)


def fit_lines(
    rows: Sample,
    taus: Sequence[float],
    *,
    se: str | None = "auto",
    seed: int = 0,
    n_jobs: int | None = 1,
    progress: str | bool = False,
) -> Lines:
    """Fit the lines. With `se=None` they serve for prediction alone."""
    if se is not None:
        check_choice("se", se, ["auto", *ESTIMATORS])
    rows.design.check_linear_size(len(rows))
    rows = rows.net_of_offsets()
    features, levels = rows.features(), np.array(taus)
    problem = _checked_problem(rows, features)
    if rows.ends is not None:
        return _censored_lines(rows, problem, levels, se, seed)
    if se == "auto":
        se = "nid" if 1 / np.square(problem.weights).mean() < _UNEVEN_WEIGHTS else "ker"
    solved = solve(problem, levels, n_jobs=n_jobs, progress=progress)
    coefficients, errors = np.full((2, len(rows.design.linear_names()), len(taus)), np.nan)
    coefficients[problem.kept] = problem.coefficients(solved)
    draws, period, notes = None, None, tuple[str, ...]()
    if se is not None:
        period = period_length(rows, problem.x, solved, problem.y, problem.y)
        problem = problem.in_periods(sampling_of(rows, period).periods)
        if se == "boot":
            draws = bootstrap(problem, levels, solved, seed, n_jobs, progress)
        covariance = Covariance(problem, levels, solved, se, draws, n_jobs)
        errors[problem.kept] = covariance.errors(covariance.roots())
        notes = caveats(rows, features, covariance, errors[problem.kept])
    values, counts = np.unique(rows.outcome.link.forward(rows.y), return_counts=True)
    return Lines(
        rows.design,
        tuple(taus),
        coefficients,
        errors,
        ties=values[counts >= max(5, len(rows) / 1000)],
        round_off=100 * problem.round_off,
        se=se,
        draws=None if draws is None else np.array([problem.coefficients(d) for d in draws]),
        caveats=notes,
        period=period,
    )


def _censored_lines(
    rows: Sample, problem: Problem, taus: Floats, se: str | None, seed: int
) -> Lines:
    if se == "nid":
        raise CalibqrError(_NEEDS_EXACT)
    low, high = (
        (rows.outcome.link.forward(end) - problem.centre) / problem.scale for end in rows.span
    )
    grid, solved, identified, loose = solve_censored(problem, low, high, taus, seed)
    at, shape = np.searchsorted(grid, taus), (len(rows.design.linear_names()), len(taus))
    (coefficients, errors), unidentified = np.full((2, *shape), np.nan), np.zeros(shape, bool)
    coefficients[problem.kept] = problem.coefficients(solved[at])
    unidentified[problem.kept] = (loose | ~identified[:, None])[at].T
    draws, period = None, None
    if se is not None:
        period = period_length(rows, problem.x, solved, low, high)
        problem = problem.in_periods(sampling_of(rows, period).periods)
        drawn = np.repeat(solved[:, None], DRAWS, axis=1)
        known = grid[identified], solved[identified]
        drawn[identified] = censored_draws(problem, low, high, *known, seed)
        covariance = Covariance(problem, taus, solved[at], "boot", drawn[at])
        errors[problem.kept] = covariance.errors(covariance.roots())
        draws = np.array([problem.coefficients(each) for each in drawn[at]])
    return Lines(
        rows.design,
        tuple(taus.tolist()),
        coefficients,
        np.where(unidentified, np.nan, errors),
        ties=np.zeros(0),
        round_off=0.0,
        se=se and "boot",
        draws=draws,
        caveats=horizon_caveats(
            problem, low, high, taus[identified[at]], solved[at][identified[at]]
        ),
        unidentified=unidentified,
        period=period,
    )


def fitted_problem(lines: Lines, rows: Sample) -> Problem:
    """Rebuild the standardised regression that `lines` were fitted to, on their kept columns."""
    matrix = lines.design.linear_matrix(rows.features())
    problem = _standardised(rows.unwarped(), matrix[:, lines.kept])
    return problem.in_periods(sampling_of(rows, lines.period).periods)


def residual_freedom(lines: Lines, rows: Sample) -> int:
    """Return the degrees of freedom of the errors of lines that were fitted to these rows."""
    clusters = sampling_of(rows, lines.period).fewest_clusters
    return max(len(rows) - int(lines.kept.sum()) if clusters is None else clusters - 1, 1)


def fitted_covariance(lines: Lines, count: int, rows: Sample, se: str) -> Covariance:
    """Return the covariance estimator of the first `count` levels; `rows` are the training rows."""
    if lines.unidentified is not None:
        if se != "boot":
            raise CalibqrError(_NEEDS_EXACT)
        if (is_lost := lines.unidentified[:, :count].any(axis=0)).any():
            raise CalibqrError(
                "Censoring leaves some coefficients unidentified at the quantiles "
                f"{listing(np.array(lines.levels[:count])[is_lost].tolist())}. Fit with quantiles= "
                "that params has numbers for, and ask for those."
            )
    problem, draws = fitted_problem(lines, rows), None
    taus = np.array(lines.levels[:count])
    solved = problem.lines(lines.coefficients[lines.kept, :count])
    if se == "boot" and lines.draws is not None:
        draws = np.array([problem.lines(drawn) for drawn in lines.draws[:count]])
    elif se == "boot":
        draws = bootstrap(problem, taus, solved, seed=0)
    return Covariance(problem, taus, solved, se, draws)


def influential_row(lines: Lines, rows: Sample) -> tuple[int, float] | None:
    """Return the position of the row of highest leverage, and how far it moves the other medians.

    Quantile regression is robust to outliers in the response, but not in the predictors. The
    result is None unless the mean move is a notable share of the mean absolute residual.
    """
    problem, median = fitted_problem(lines, rows), np.array([0.5])
    # A row of leverage 1, such as the only row of a category, moves only its own prediction.
    leverage = np.where(problem.leverage < 1 - 1e-9, problem.leverage, 0)
    place, usual = int(leverage.argmax()), len(problem.kept) / len(rows)
    if leverage[place] < max(_NOTABLE_LEVERAGE, 3 * usual):
        return None
    others = np.arange(len(rows)) != place
    x, y = problem.x[others], problem.y[others]
    without = Problem.of(x, y, False, problem.weights[others], None)
    before = x @ solve(problem, median, exact=False)[0]
    after = x[:, without.kept] @ without.coefficients(solve(without, median, exact=False))[:, 0]
    if np.abs(before - after).mean() < _NOTABLE_MOVE * np.abs(y - after).mean():
        return None
    link = rows.outcome.link
    moved = [link.inverse(problem.centre + problem.scale * each) for each in (before, after)]
    return place, float(np.abs(moved[0] - moved[1]).mean())


def _standardised(rows: Sample, matrix: Floats) -> Problem:
    rows = rows.net_of_offsets()
    y = rows.outcome.link.forward(rows.y)
    return Problem.of(matrix, y, rows.design.intercept, rows.weights, rows.groups)


def _checked_problem(rows: Sample, features: Features) -> Problem:
    matrix = rows.design.linear_matrix(features)
    if not matrix.any():
        raise CalibqrError("The formula leaves nothing to fit. Keep the intercept, or add a term.")
    problem = _standardised(rows, matrix)
    if len(problem.kept) >= len(rows):
        raise CalibqrError(
            f"The formula has {matrix.shape[1]:,} columns and only {len(rows):,} rows train, so "
            'each line would pass through them all. Use fewer terms, or method="network".'
        )
    return problem
