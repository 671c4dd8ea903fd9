"""The kinds of interval. Each reads the held-out scores, and gives a rule for any rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from calibqr.calibration.normal import outer_z
from calibqr.calibration.order_statistics import conformal_quantile, is_enough, rows_needed
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import counted
from calibqr.plain import Floats

# From quantile functions to three columns: the lower end, the median and the upper end.
Rule = Callable[[QuantileFunction], Floats]


def interval_rule(scores: HeldOutScores, coverage: float) -> tuple[Rule, list[str]]:
    """Return the rule of a two-sided interval, and sentences on whatever weakens it."""
    z, enough = outer_z(coverage), is_enough(len(scores), coverage, scores.weights)
    is_scaled = scores.distances is not None
    critical = own = 1.0 if is_scaled else z
    if len(scores):
        conformity = scores.stretches(z) if is_scaled else scores.central()
        # Rounding must not put the row that set the score outside its own interval.
        critical = float(conformal_quantile(conformity, coverage, scores.weights)) * (1 + 1e-9)
        critical = critical if enough else max(critical, own)
    caveats = [] if enough else [_too_few(scores, coverage)]
    if not math.isfinite(critical):
        return _whole_support, [*caveats, _unbounded(scores, coverage)]
    if is_scaled:
        return lambda function: _stretched(function, critical).at_z([-z, 0.0, z]), caveats
    return lambda function: function.at_z([-critical, 0.0, critical]), caveats


def _stretched(function: QuantileFunction, factor: float) -> QuantileFunction:
    centre = function.linked_at([0.0])
    return replace(function, values=centre + factor * (function.values - centre))


def _whole_support(function: QuantileFunction) -> Floats:
    low, high = function.outcome.support
    return np.column_stack(np.broadcast_arrays(low, function.at_z([0.0])[:, 0], high))


def _unbounded(scores: HeldOutScores, coverage: float) -> str:
    return (
        f"No finite interval covers {100 * coverage:g}% of the {scores.source} rows, since some "
        "lie where the model never predicts, such as beyond a floor or cap. The interval is "
        "the whole support. Ask for a lower level, or add rows."
    )


def _too_few(scores: HeldOutScores, coverage: float) -> str:
    need = (
        f"This {100 * coverage:.12g}% interval carries no guarantee: that needs at least "
        f"{counted(rows_needed(coverage), 'holdout row')}"
    )
    if scores.source is None:
        return f"{need}, and this fit has none. Fit with a holdout, or use calibrate()."
    size = f" (effective sample size {scores.effective_size:.0f})" * (scores.weights is not None)
    return (
        f"{need}, and this fit has {len(scores):,} {scores.source} rows{size}. Add rows, or ask "
        "for a lower level."
    )
