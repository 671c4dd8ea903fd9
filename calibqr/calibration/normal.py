"""The standard normal distribution. scipy loads on first use, to keep the import quick."""

import numpy as np
from numpy.typing import ArrayLike

from calibqr.plain import Floats


def normal_score(levels: ArrayLike) -> Floats:
    """Return Φ⁻¹(level)."""
    from scipy.special import ndtri

    return np.asarray(ndtri(np.asarray(levels, dtype=float)))


def normal_level(scores: ArrayLike) -> Floats:
    """Return Φ(score)."""
    from scipy.special import ndtr

    return np.asarray(ndtr(np.asarray(scores, dtype=float)))


def outer_score(level: float) -> float:
    """Return the normal score of the upper end of a central interval."""
    return float(-normal_score((1 - level) / 2))
