"""The normal and t distributions. scipy loads on first use, to keep the import quick."""

import numpy as np
from numpy.typing import ArrayLike

from calibqr.plain import Floats


def normal_score(taus: ArrayLike) -> Floats:
    """Return Φ⁻¹(level)."""
    from scipy.special import ndtri

    return np.asarray(ndtri(np.asarray(taus, dtype=float)))


def normal_level(z: ArrayLike) -> Floats:
    """Return Φ(score)."""
    from scipy.special import ndtr

    return np.asarray(ndtr(np.asarray(z, dtype=float)))


def outer_z(coverage: float) -> float:
    """Return the normal score of the upper end of a central interval."""
    return float(-normal_score((1 - coverage) / 2))


def t_margin(std_error: ArrayLike, freedom: ArrayLike, confidence: float = 0.95) -> Floats:
    """Return half the width of a two-sided confidence interval by Student's t."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, (1 + confidence) / 2) * np.asarray(std_error))
