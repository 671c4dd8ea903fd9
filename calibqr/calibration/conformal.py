"""Split conformal prediction: the score that a new row stays under."""

import math
from fractions import Fraction

import numpy as np

from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.plain import Floats


def conformal_rank(n: int, level: float) -> int:
    """Return ⌈(n + 1) · level⌉, in exact arithmetic since floats miss whole numbers.

    Examples
    --------
    >>> conformal_rank(99, 0.55)
    55
    """
    return math.ceil((n + 1) * Fraction(str(level)))


def rows_needed(level: float) -> int:
    """Return the fewest scores that can guarantee an interval at this level."""
    share = Fraction(str(level))
    return math.ceil(share / (1 - share))


def is_enough(n: int, level: float, weights: Floats | None = None) -> bool:
    """Tell whether n scores can guarantee an interval at this level."""
    return effective_size(n, weights) + 1e-9 >= rows_needed(level)


def conformal_quantile(scores: Floats, level: float, weights: Floats | None = None) -> Floats:
    """Return the ⌈(n + 1) · level⌉-th smallest along the last axis, or else the largest.

    With weights it is the weighted quantile at the same level, n being the effective size.
    """
    n = scores.shape[-1]
    if weights is None:
        position = min(conformal_rank(n, level), n) - 1
        return np.partition(scores, position, axis=-1)[..., position]
    raised = min(1.0, level * (1 + 1 / effective_size(n, weights)))
    return np.asarray(np.apply_along_axis(weighted_quantile, -1, scores, raised, weights))


def central_scores(function: QuantileFunction, y: Floats) -> Floats:
    """Score each row: the least s ≥ 0 with y in [Q(Φ(−s)), Q(Φ(s))], or ∞ if there is none."""
    first, last = function.reach(y)
    return np.maximum(np.maximum(first, -last), 0)
