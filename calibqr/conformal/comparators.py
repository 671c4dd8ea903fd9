"""The intervals that CLEAR is compared with: PCS-UQ, and conformalized quantile regression."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calibqr.calibration.metrics import central_levels, weighted_quantile
from calibqr.calibration.order_statistics import conformal_quantile
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, check_choice
from calibqr.models.average import Average
from calibqr.models.clear.model import ClearModel
from calibqr.models.clear.search import Widths
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_MOST_PCS_FACTOR = 1000


def comparator(
    model: Average,
    kind: str,
    coverage: float,
    held_out: Callable[[], Sequence[tuple[Average, Sample]]],
) -> Callable[[Features], Floats]:
    """Return the lower end, median and upper end of PCS-UQ, CQR or CQR on residuals.

    They are other methods than the fit's own, so they are sized afresh on the `held_out` rows,
    each with the model that did not train on them. New rows get the mean over the folds.
    """
    members = [member for member in model.models if isinstance(member, ClearModel)]
    if not members:
        raise CalibqrError(f'kind={kind!r} needs a CLEAR fit. Fit with method="clear".')
    check_choice("kind", kind, ["pcs", "cqr", "cqr_residual"])
    pairs, outcome = held_out(), model.outcome
    rows = Sample.joined([sample for _, sample in pairs])
    if rows.design.groupings or rows.design.monotone or rows.design.offset_terms:
        raise CalibqrError(
            f"kind={kind!r} is the method as published, with no effects of groups, no offset "
            "and no monotone constraint. Leave out kind."
        )

    def widths(models: Sequence[Any], features: Features) -> Widths:
        each = [member.widths(features, coverage) for member in models]
        return Widths(*(np.mean(part, axis=0) for part in zip(*each, strict=True)))

    def ends(models: Sequence[Any], features: Features) -> Floats:
        if kind == "cqr_residual":
            return _around(outcome, *widths(models, features)[:2])
        direct = QuantileFunction.averaged([m.direct_forecast(features) for m in models], outcome)
        return direct.at(sorted([0.5, *central_levels(coverage)]))

    chunks = [(each.models, part.features()) for each, sample in pairs for part in sample.parts()]
    if kind != "pcs":
        found = np.concatenate([ends(*chunk) for chunk in chunks])
        margin = cqr_margin(rows.y, found, coverage, rows.weights)
        return lambda features: widened(ends(members, features), margin, outcome)
    joined = Widths.joined([widths(*chunk) for chunk in chunks])
    factor = pcs_factor(outcome.miss(rows.y, joined.centre), joined, coverage, rows.weights)

    def pcs(features: Features) -> Floats:
        centre, _, epistemic = widths(members, features)
        return _around(outcome, centre, factor * epistemic)

    return pcs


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
