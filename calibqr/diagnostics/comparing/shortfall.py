"""Whether a fit's `interval()` covers too few of the rows on which models are compared."""

from typing import NamedTuple

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.calibration.precision import Precision
from calibqr.calibration.sampling import Sampling
from calibqr.diagnostics.assessment import dependent_units
from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.remedies import TRACK
from calibqr.diagnostics.findings import Finding
from calibqr.fitting.state import FitState
from calibqr.phrases import nominal, percent

_TAIL = ALARM["interval"]
_SHARES = np.linspace(0, 1, 1001)


class Intervals(NamedTuple):
    """The checks of a fit's `interval()`, and the effective number of rows that sized it."""

    checks: Checks
    sized_on: float


def sized_on(state: FitState) -> float:
    """Return the effective number of rows that size a fit's intervals, or else that trained it."""
    source = state.audit.source
    return state.audit.cards[source].effective_size if source else state.setup.counts["train"]


def shortfall(intervals: Intervals) -> Finding | None:
    """Report a coverage that is too low, with its confidence interval.

    It fails if it is too low for chance. If only the dependence among the rows could excuse it,
    the verdict is "unknown": these rows were under-covered, and others may or may not be.
    """
    checks, sizing = intervals
    rows, level = checks.rows, checks.scores.level
    _, [share], own = checks.overall([checks.covered])
    independent = Sampling.of(len(rows), rows.weights, None)
    alone = independent.precision().times(own.size / checks.precision.size)  # Less for censoring.

    def with_sizing(precision: Precision) -> Precision:
        """Add the sampling error of the rows that sized the intervals."""
        return precision.times(1 / (1 + precision.size / max(sizing, 1)))

    precision = with_sizing(alone.times(1 / _design_effect(checks, independent)))
    fails, is_short = (p.at_most(share, level)[0] < _TAIL for p in (precision, with_sizing(alone)))
    if not (fails or is_short):
        return None
    kept = _SHARES[
        np.minimum(precision.at_most(share, _SHARES), precision.at_least(share, _SHARES)) >= _TAIL
    ]
    low, high = kept.min(initial=share), kept.max(initial=share)
    units = dependent_units(checks.sampling)
    facts = (
        f"{nominal(level)} intervals from interval() cover only {percent(share)} of {rows.phrase} "
        f"({nominal(1 - 2 * _TAIL)} confidence interval {percent(low)} to {percent(high)}"
        f"{f', from {units}' * bool(units)})."
    )
    if not fails:
        facts += " With so few, it is unclear whether the shortfall will last."
    advice = "calibrate() on rows like these, or refit."
    if rows.time is not None:
        advice = f"If the data drift, {TRACK}"
        advice += "." if rows.time.is_unique else ", and with by= for each series."
    return Finding("shortfall", None, "fail" if fails else "unknown", f"{facts} {advice}")


def _design_effect(checks: Checks, independent: Sampling) -> float:
    """Return the factor by which groups and blocks of time raise the variance of the coverage.

    It is that of the misses themselves, inflated by (t / z)² since the clusters may be few. Other
    checks must also allow for clusters of misses that did not occur, but a shortfall has them.
    """
    sampling, event = checks.sampling, checks.covered
    covered = event.possibly if event.inside is None else event.inside
    if not sampling.clusterings:
        return 1.0
    least = independent.standard_error(covered) * float(normal_score(1 - _TAIL))
    if not (least > 0 and sampling.freedom > 0):
        return independent.size / sampling.size
    return max(sampling.margin(sampling.standard_error(covered), 1 - 2 * _TAIL) / least, 1.0) ** 2
