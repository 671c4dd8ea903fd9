"""Fitting linear quantile regressions: the method, and a quick one to compare others with."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.calibration.outcome import detect_outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.data.frames import listing
from calibqr.errors import CalibqrError, check_levels, warn
from calibqr.models.linear.estimation import fit_lines
from calibqr.models.linear.model import LinearModel
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer

_BASELINE_LEVELS = (0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975)
_BASELINE_ROWS, _BASELINE_COLUMNS, _ROWS_PER_COLUMN = 4000, 350, 4


def fit(train: Sample, validation: Sample, options: Options) -> LinearModel:
    """Fit a line at each level."""
    if str(options.device) not in ("auto", "cpu"):
        raise CalibqrError(f'method="linear" runs on the CPU. Leave out device={options.device!r}.')
    asked = check_levels(STANDARD_LEVELS if options.quantiles is None else options.quantiles)
    # One line is no distribution.
    levels = asked + [
        level for level in (0.025, 0.5, 0.975) if len(asked) == 1 and [level] != asked
    ]
    lines = fit_lines(
        train,
        levels,
        se=options.se,
        seed=options.seed,
        n_jobs=options.n_jobs,
        progress=options.progress,
    )
    if lines.aliased:
        warn(f"Columns that are constant or collinear are left out: {listing(lines.aliased, 20)}.")
    candidate = Candidate(0, "pinball", math.nan, math.nan, math.nan)
    if len(validation):
        scorer = Scorer(validation, options.sharpness, options.seed)
        candidate = scorer.score(partial(lines.forecast, train.outcome)).candidate(0, "pinball")
    freedom = len(train) - len(lines.coefficients) + len(lines.aliased)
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
        lines = fit_lines(rows, _BASELINE_LEVELS, se=None, exact=False)
    except CalibqrError:
        return None
    # Neither rounded nor clipped to point masses, as with the linear method itself.
    outcome = detect_outcome(rows.y, rows.outcome.link, rows.outcome.support, False, (False, False))
    return lambda tidy: lines.forecast(outcome, rows.design.encode(tidy))
