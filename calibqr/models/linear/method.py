"""Fitting linear quantile regressions: the method, and a quick one to compare others with."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.calibration.outcome import detect_outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.design.frames import listing
from calibqr.errors import CalibqrError, check_levels, warn
from calibqr.models.jobs import run_jobs
from calibqr.models.linear.model import LinearModel, Lines
from calibqr.models.linear.solver import Problem, Solution
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer

_BASELINE_LEVELS = (0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975)
_BASELINE_ROWS, _BASELINE_COLUMNS, _ROWS_PER_COLUMN = 4000, 350, 4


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


def _lines(
    rows: Sample, problem: Problem, levels: Sequence[float], solutions: list[Solution]
) -> Lines:
    tables = np.full((2, len(rows.design.linear_names()), len(levels)), np.nan)
    tables[:, problem.kept] = np.stack(solutions, axis=2)
    values, counts = np.unique(rows.outcome.link.forward(rows.y), return_counts=True)
    ties = values[counts >= max(5, len(rows) / 1000)]
    return Lines(rows.design, tuple(levels), tables[0], tables[1], ties, 100 * problem.round_off)


def fit(train: Sample, validation: Sample, options: Options) -> LinearModel:
    """Fit a line at each level."""
    if str(options.device) not in ("auto", "cpu"):
        raise CalibqrError(f'method="linear" runs on the CPU. Leave out device={options.device!r}.')
    asked = check_levels(STANDARD_LEVELS if options.quantiles is None else options.quantiles)
    # One line is no distribution.
    levels = asked + [
        level for level in (0.025, 0.5, 0.975) if len(asked) == 1 and [level] != asked
    ]
    problem, names = _problem(train), train.design.linear_names()
    if aliased := [name for j, name in enumerate(names) if j not in set(problem.kept)]:
        warn(f"Columns that are constant or collinear are left out: {listing(aliased, 20)}.")
    solutions = run_jobs(problem.solve, levels, options.n_jobs, "levels", options.progress)
    lines = _lines(train, problem, levels, solutions)
    candidate = Candidate(0, "pinball", math.nan, math.nan, math.nan)
    if len(validation):
        scorer = Scorer(validation, options.sharpness, options.seed)
        candidate = scorer.score(partial(lines.forecast, train.outcome)).candidate(0, "pinball")
    freedom = len(train) - len(problem.kept)
    if train.groups is not None:
        freedom = max(1, len(np.unique(train.groups)) - 1)
    return LinearModel(
        outcome=train.outcome,
        eps=options.eps,
        lines=lines,
        shown=len(asked),
        freedom=freedom,
        candidate=candidate,
    )


def baseline(train: Sample, seed: int) -> Callable[[pd.DataFrame], QuantileFunction] | None:
    """Fit a few levels roughly, on a sample; None where lines cannot be a fair comparison."""
    rows = train.at_most(_BASELINE_ROWS, seed)
    try:
        columns = len(rows.design.linear_names())
        if columns > min(_BASELINE_COLUMNS, len(rows) / _ROWS_PER_COLUMN):
            return None
        problem = _problem(rows)
    except CalibqrError:
        return None
    solutions = [problem.solve(level, exact=False) for level in _BASELINE_LEVELS]
    lines = _lines(rows, problem, _BASELINE_LEVELS, solutions)
    # Neither rounded nor clipped to piles, as with the linear method itself.
    outcome = detect_outcome(rows.y, rows.outcome.link, rows.outcome.support, False, (False, False))
    return lambda tidy: lines.forecast(outcome, rows.design.encode(tidy))
