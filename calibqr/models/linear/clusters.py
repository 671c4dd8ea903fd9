"""The clusters of a regression's rows, and the totals of its scores over them."""

import numpy as np

from calibqr.calibration.sampling import Sampling, crossed, pit_variables
from calibqr.data.chunks import chunks
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.vertex import ON_LINE
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers


def sampling_of(rows: Sample, period: int | None) -> Sampling:
    """Describe the rows, in periods of this many times."""
    time = rows.time if period else None
    return Sampling.of(len(rows), rows.weights, rows.groups, time).in_periods(period or 0)


def period_length(rows: Sample, x: Floats, lines: Floats, low: Floats, high: Floats) -> int | None:
    """Return the number of times in a period that the residuals' signs need; None without times.

    Each response lies from `low` to `high`, on the scale of the standardised `lines`.
    """
    if rows.time is None:
        return None
    below = np.empty(len(rows))
    for part in chunks(len(rows), len(lines)):
        fitted = x[part] @ lines.T
        # A line through a response, or within its range, counts as half below it.
        surely, possibly = fitted < low[part, None] - ON_LINE, fitted < high[part, None] + ON_LINE
        below[part] = (surely.mean(axis=1) + possibly.mean(axis=1)) / 2
    sampling = Sampling.of(len(rows), rows.weights, None, rows.time)
    return sampling.judged_from(pit_variables(below)).length


def totals(scores: Floats, clusters: Integers) -> Floats:
    """Return each cluster's total of each column, enlarged for one lost degree of freedom."""
    sums = np.array([np.bincount(clusters, column) for column in scores.T]).T
    return np.asarray(sums * np.sqrt(len(sums) / max(len(sums) - 1, 1)))


def excess_totals(scores: Floats, problem: Problem) -> Floats:
    """Return a square root, with a row per period, of what periods add to the groups' covariance.

    The two-way estimate adds the periods' covariance and subtracts that of the cells where groups
    and periods cross. That difference is kept only in the directions where it is positive, so the
    sum is a covariance matrix, and is never less than that of the groups alone.
    """
    assert problem.groups is not None
    assert problem.periods is not None
    by_period = totals(scores, problem.periods)
    by_cell = totals(scores, crossed(problem.groups, problem.periods))
    values, directions = np.linalg.eigh(by_cell.T @ by_cell)
    known = values > 1e-12 * values[-1]
    roots, directions = np.sqrt(values[known]), directions[:, known]
    # In coordinates where the cells' covariance is the identity, subtract 1 from each eigenvalue.
    left, sizes, axes = np.linalg.svd(by_period @ directions / roots, full_matrices=False)
    excess = left * np.sqrt((sizes**2 - 1).clip(0)) @ axes
    return np.asarray(excess * roots @ directions.T)
