"""A measure of spread that outliers do not set."""

import numpy as np

from calibqr.plain import Floats


def robust_scale(values: Floats) -> float:
    """Return a standard deviation that a few outliers do not set."""
    low, lower, upper, high = np.quantile(values, [0.01, 0.1, 0.9, 0.99])
    if upper > lower:
        low, high = max(low, lower - 4 * (upper - lower)), min(high, upper + 4 * (upper - lower))
    return float(np.clip(values, low, high).std() or values.std())
