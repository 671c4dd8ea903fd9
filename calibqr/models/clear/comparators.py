"""The intervals that CLEAR is compared with: PCS-UQ, and conformalized quantile regression."""

import numpy as np

from calibqr.calibration.metrics import weighted_quantile
from calibqr.calibration.order_statistics import conformal_quantile
from calibqr.calibration.outcome import Outcome
from calibqr.models.clear.search import Widths
from calibqr.plain import Floats

_MOST_PCS_FACTOR = 1000


def miss(y: Floats, centre: Floats, outcome: Outcome) -> Floats:
    """Return how far, and to which side, an interval must reach from the centre to hold y."""
    return np.asarray(np.clip(centre, *outcome.preimage(y)) - centre)


def pcs_factor(misses: Floats, widths: Widths, level: float, weights: Floats | None) -> float:
    """Return the least γ in [1, 1000] at which [f − γe⁻, f + γe⁺] covers `level` of the rows."""
    side = np.where(misses > 0, widths.epistemic[1], widths.epistemic[0])
    scores = np.divide(np.abs(misses), side, out=np.where(misses, np.inf, 0), where=side > 0)
    return float(
        np.clip(weighted_quantile(scores, level, weights) * (1 + 1e-9), 1, _MOST_PCS_FACTOR)
    )


def cqr_margin(y: Floats, ends: Floats, level: float, weights: Floats | None = None) -> float:
    """Return what CQR (Romano, Patterson and Candès) adds to both ends; it may be negative."""
    return float(conformal_quantile(np.maximum(ends[:, 0] - y, y - ends[:, -1]), level, weights))


def widened(ends: Floats, margin: float, outcome: Outcome) -> Floats:
    """Move the first and last of three columns apart, never past the middle one."""
    lower, middle, upper = ends.T
    lower, upper = np.minimum(lower - margin, middle), np.maximum(upper + margin, middle)
    low, high = max(outcome.floor, outcome.support[0]), min(outcome.cap, outcome.support[1])
    return np.asarray(np.column_stack([lower, middle, upper]).clip(low, high))
