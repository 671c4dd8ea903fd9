"""Split conformal prediction: the order statistic that bounds a new row's conformity score."""

import bisect
import math
from fractions import Fraction

import numpy as np

from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.plain import Floats


def conformal_rank(n: int, coverage: float) -> int:
    """Return ⌈(n + 1) · coverage⌉, in exact arithmetic, since floats can round up past an integer.

    Examples
    --------
    >>> conformal_rank(99, 0.55)
    55
    """
    return math.ceil((n + 1) * Fraction(str(coverage)))


def tolerance_rank(n: int, coverage: float, confidence: float) -> int:
    """Return the least k with P(Beta(k, n + 1 − k) ≥ coverage) ≥ confidence; n + 1 if none.

    Examples
    --------
    >>> tolerance_rank(59, 0.95, 0.95), tolerance_rank(58, 0.95, 0.95)
    (59, 59)
    """
    from scipy.special import bdtr

    return bisect.bisect_left(range(n), confidence, key=lambda k: bdtr(k, n, coverage)) + 1


def rows_needed(coverage: float, confidence: float | None = None) -> int:
    """Return the fewest scores that can guarantee an interval of this coverage."""
    if confidence is not None:
        return max(1, math.ceil(math.log1p(-confidence) / math.log(coverage) - 1e-9))
    share = Fraction(str(coverage))
    return math.ceil(share / (1 - share))


def is_enough(n: int, coverage: float, weights: Floats | None = None) -> bool:
    """Tell whether n scores can guarantee an interval of this coverage."""
    return effective_size(n, weights) + 1e-9 >= rows_needed(coverage)


def conformal_quantile(
    conformity: Floats, coverage: float, weights: Floats | None = None
) -> Floats:
    """Return the ⌈(n + 1) · coverage⌉-th smallest along the last axis, or at most the n-th.

    With weights it is the weighted quantile at the same level, n being the effective size.
    """
    n = conformity.shape[-1]
    if weights is None:
        position = min(conformal_rank(n, coverage), n) - 1
        return np.partition(conformity, position, axis=-1)[..., position]
    raised = min(1.0, coverage * (1 + 1 / effective_size(n, weights)))
    return np.asarray(np.apply_along_axis(weighted_quantile, -1, conformity, raised, weights))
