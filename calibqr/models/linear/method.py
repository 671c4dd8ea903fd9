"""Fitting linear quantile regressions: the linear method, and a quick baseline for the others."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.calibration.metrics import STANDARD_LEVELS, weighted_quantile
from calibqr.calibration.normal import normal_score
from calibqr.calibration.selection import Candidate
from calibqr.calibration.tails import Tails
from calibqr.data.frames import listing
from calibqr.errors import CalibqrError, check_levels, warn
from calibqr.models.fold import Fold
from calibqr.models.linear.estimation import fit_lines, residual_freedom
from calibqr.models.linear.lines import Lines
from calibqr.models.linear.model import LinearModel
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.models.tail_fitting import fit_tails

_ROWS_PER_COLUMN = 4


def _levels(options: Options) -> tuple[list[float], int]:
    """Return the levels to fit, and how many of the first were asked for."""
    if str(options.device) not in ("auto", "cpu"):
        raise CalibqrError(f'method="linear" runs on the CPU. Leave out device={options.device!r}.')
    asked = check_levels(STANDARD_LEVELS if options.quantiles is None else options.quantiles)
    # A single level does not define a distribution, so others are added to it.
    added = [tau for tau in (0.025, 0.5, 0.975) if len(asked) == 1 and [tau] != asked]
    return asked + added, len(asked)


def _cannot_fit_slopes(fold: Fold) -> bool:
    """Tell whether the rows outside the point masses are too few, or all have one response."""
    rows, design = fold.continuous_part, fold.train.design
    fewest = len(design.linear_names()) * (_ROWS_PER_COLUMN if fold.masses else 1) + 1
    return design.intercept and (len(rows) < fewest or not np.ptp(rows.y))


def _prediction_lines(
    rows: Sample, taus: Sequence[float], options: Options, is_flat: bool
) -> Lines:
    """Fit lines without standard errors; if `is_flat`, with an intercept only."""
    if not is_flat:
        return fit_lines(rows, taus, se=None, n_jobs=options.n_jobs)
    columns, y = len(rows.design.linear_names()), rows.outcome.link.forward(rows.y)
    coefficients = np.zeros((columns, len(taus)))
    coefficients[0] = weighted_quantile(y, taus, rows.weights)
    errors = np.full_like(coefficients, np.nan)
    return Lines(rows.design, tuple(taus), coefficients, errors, np.zeros(0), 0.0, None, None, ())


def _fit_fold(fold: Fold, options: Options, is_final: bool, is_flat: bool) -> LinearModel:
    """Fit a line at each level. Only the final model's coefficients are shown."""
    (taus, shown), train, continuous_lines = _levels(options), fold.population or fold.train, None
    if is_final:
        lines = fit_lines(
            train.unwarped(),
            taus,
            se=options.se,
            seed=options.seed,
            n_jobs=options.n_jobs,
            progress=options.progress,
        )
        if lines.aliased:
            warn(
                "Columns that are constant or collinear are left out: "
                f"{listing(lines.aliased, 20)}."
            )
        if fold.masses or fold.population or fold.outcome.link.warp:
            continuous_lines = _prediction_lines(fold.continuous_part, taus, options, is_flat)
    else:
        lines = _prediction_lines(fold.continuous_part, taus, options, is_flat)
    return LinearModel(
        outcome=fold.outcome,
        eps=options.eps,
        level=options.level,
        masses=fold.masses,
        lines=lines,
        continuous_lines=continuous_lines,
        fitted_tails=None,
        shown=shown,
        freedom=residual_freedom(lines, train),
        candidate=Candidate(0, "pinball", math.nan, math.nan, math.nan),
    )


def fit(folds: Sequence[Fold], options: Options, will_refit: bool) -> list[LinearModel]:
    """Fit the lines of each fold, and score them together."""
    flat = [_cannot_fit_slopes(fold) for fold in folds]
    if folds[0].train.time is None:  # Forward in time, only the first folds may be too small.
        flat = [any(flat)] * len(folds)
    models = [
        _fit_fold(f, options, not will_refit, is_flat)
        for f, is_flat in zip(folds, flat, strict=True)
    ]
    levels = models[0].fitted_levels
    tails = Tails.beyond(*normal_score([min(levels), max(levels)]))
    tails = fit_tails(folds, [model.continuous_forecast for model in models], tails)
    models = [replace(model, fitted_tails=tails) for model in models]
    if not len(folds[0].validation):
        return models
    scorer = Scorer.of(folds, options)
    card = scorer.score(scorer.functions([model.continuous_forecast for model in models]))
    return [replace(model, candidate=card.candidate(0, "pinball")) for model in models]


def refit(model: LinearModel, fold: Fold, options: Options) -> LinearModel:
    """Fit the lines to other rows."""
    # If the folds' lines had no slopes, the held-out scores describe only a refit without slopes.
    was_flat = fold.train.design.intercept and not model.lines.coefficients[1:].any()
    is_flat = was_flat or _cannot_fit_slopes(fold)
    refitted = _fit_fold(fold, options, True, is_flat)
    if was_flat and refitted.continuous_lines is None and refitted.lines.coefficients[1:].any():
        flat = _prediction_lines(fold.continuous_part, refitted.fitted_levels, options, True)
        refitted = replace(refitted, continuous_lines=flat)
    return replace(refitted, candidate=model.candidate, fitted_tails=model.fitted_tails)
