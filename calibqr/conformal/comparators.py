"""The intervals that CLEAR is compared with: PCS-UQ, and conformalized quantile regression."""

from collections.abc import Callable

import numpy as np

from calibqr.calibration.metrics import central_levels, weighted_quantile
from calibqr.calibration.order_statistics import conformal_quantile
from calibqr.calibration.outcome import Outcome
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, check_choice
from calibqr.models.clear.model import ClearModel
from calibqr.models.clear.search import Widths
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_MOST_PCS_FACTOR = 1000


def comparator(
    model: Model, kind: str, coverage: float, rows: Callable[[], Sample]
) -> Callable[[Features], Floats]:
    """Return the lower end, median and upper end of PCS-UQ, CQR or CQR on residuals.

    They are other methods than the fit's own, so they are sized on the held-out `rows` afresh.
    """
    if not isinstance(model, ClearModel):
        raise CalibqrError(f'kind={kind!r} needs a CLEAR fit. Fit with method="clear".')
    check_choice("kind", kind, ["pcs", "cqr", "cqr_residual"])
    sample, outcome = rows(), model.outcome
    if kind == "pcs":
        return _pcs(model, coverage, sample)

    def ends(features: Features) -> Floats:
        if kind == "cqr_residual":
            return _around(outcome, *model.widths(features, coverage)[:2])
        return model.direct_forecast(features).at(sorted([0.5, *central_levels(coverage)]))

    held_out = np.concatenate([ends(part.features()) for part in sample.parts()])
    margin = cqr_margin(sample.y, held_out, coverage, sample.weights)
    return lambda features: widened(ends(features), margin, outcome)


def _pcs(model: ClearModel, coverage: float, sample: Sample) -> Callable[[Features], Floats]:
    held_out = Widths.joined([model.widths(part.features(), coverage) for part in sample.parts()])
    misses = model.outcome.miss(sample.y, held_out.centre)
    factor = pcs_factor(misses, held_out, coverage, sample.weights)

    def rule(features: Features) -> Floats:
        centre, _, epistemic = model.widths(features, coverage)
        return _around(model.outcome, centre, factor * epistemic)

    return rule


def _around(outcome: Outcome, centre: Floats, widths: Floats) -> Floats:
    return outcome.observe(np.column_stack([centre - widths[0], centre, centre + widths[1]]))


def pcs_factor(misses: Floats, widths: Widths, coverage: float, weights: Floats | None) -> float:
    """Return the least γ in [1, 1000] at which [f − γe⁻, f + γe⁺] covers `coverage` of the rows."""
    side = np.where(misses > 0, widths.epistemic[1], widths.epistemic[0])
    conformity = np.divide(np.abs(misses), side, out=np.where(misses, np.inf, 0), where=side > 0)
    return float(
        np.clip(weighted_quantile(conformity, coverage, weights) * (1 + 1e-9), 1, _MOST_PCS_FACTOR)
    )


def cqr_margin(y: Floats, ends: Floats, coverage: float, weights: Floats | None = None) -> float:
    """Return what CQR (Romano, Patterson and Candès) adds to both ends; it may be negative."""
    return float(conformal_quantile(np.maximum(ends[:, 0] - y, y - ends[:, -1]), coverage, weights))


def widened(ends: Floats, margin: float, outcome: Outcome) -> Floats:
    """Move the first and last of three columns apart, never past the middle one."""
    lower, middle, upper = ends.T
    lower, upper = np.minimum(lower - margin, middle), np.maximum(upper + margin, middle)
    low, high = max(outcome.floor, outcome.support[0]), min(outcome.cap, outcome.support[1])
    return np.asarray(np.column_stack([lower, middle, upper]).clip(low, high))
