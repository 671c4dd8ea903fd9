"""The check of `mean()` against the mean response."""

from collections.abc import Sequence

import numpy as np

from calibqr.calibration.metrics import effective_size
from calibqr.data.chunks import chunks
from calibqr.diagnostics.checks import remedies
from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, too_few
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast, in_chunks
from calibqr.phrases import number
from calibqr.plain import Floats

_MOST_ROWS, _FEWEST_UNITS, _FEWEST_VALUES = 4_000, 30, 10
# In mean absolute deviations of y: the largest gap that can pass, and the least that gets a note.
_NEAR, _FAR = 0.25, 3
# Under a correct model, the mean lies outside this many simulated ones with chance ALARM["mean"].
_SIMULATIONS = round(2 / ALARM["mean"]) - 1


def mean_finding(checks: Checks, forecasts: Sequence[FrameForecast]) -> Finding:
    """Compare the average of `mean()` with the mean response.

    A normal approximation fails for heavy tails and rare claims, so two tests must both reject. A
    Monte Carlo test, simulated from the model, allows for tails that the rows may not show. An
    empirical likelihood test allows for tails that the model may lack.
    """
    rows = checks.rows.at_most(_MOST_ROWS)
    means, simulated = _simulate(forecasts, rows)
    observed, predicted = rows.sampling.mean(rows.y), rows.sampling.mean(means)
    digits = next((d for d in range(3, 9) if number(observed, d) != number(predicted, d)), 3)
    facts = (
        f"it averages {number(predicted, digits)} on {checks.rows.sample_phrase(_MOST_ROWS)}, "
        f"whose mean response is {number(observed, digits)}"
    )
    on_tails = (
        f"mean() rests on tails that these rows cannot confirm: {facts}. Use the median, or check "
        "the transformation of the response."
    )
    if not np.isfinite(predicted) or (np.ptp(simulated) > 0 and _beyond(predicted, simulated)):
        return Finding("mean", None, "note", on_tails)
    # The simulated rows are independent, so their spread is inflated by the design effect.
    inflation = np.sqrt(effective_size(len(checks.rows), checks.rows.weights) / checks.size)
    centre = np.median(simulated)
    by_model = _beyond(observed, centre + inflation * (simulated - centre))
    by_rows = _likelihood_p_value(rows, rows.y - means) < ALARM["mean"]
    if by_model and by_rows:
        message = f"mean() is too {'low' if predicted < observed else 'high'}: {facts}."
        if not checks.scores.has_tails:
            return Finding("mean", None, "note", f"{message} {remedies.more_levels(checks)}")
        advice = "If the median is right, the fault is in the tails: do not use it for totals."
        return Finding("mean", None, "fail", f"{message} {advice}")
    deviations = np.abs(rows.y - np.median(rows.y))
    gap, spread = abs(predicted - observed), rows.sampling.mean(deviations)
    if by_rows and gap > _FAR * spread and np.count_nonzero(deviations) >= _FEWEST_VALUES:
        return Finding("mean", None, "note", on_tails)
    if checks.size < ENOUGH_ROWS or gap > _NEAR * spread:
        return too_few("mean", "mean() is right", facts + checks.size_in_words)
    return Finding("mean", None, "pass", f"mean() agrees with the data, within chance: {facts}.")


def _beyond(value: float, simulated: Floats) -> bool:
    return not simulated.min() <= value <= simulated.max()


def _simulate(forecasts: Sequence[FrameForecast], rows: Observations) -> tuple[Floats, Floats]:
    """Return each row's mean, and the mean responses of samples drawn from the model."""
    random, means, totals = np.random.default_rng(0), [], np.zeros(_SIMULATIONS)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    for part, function in in_chunks(forecasts, rows):
        for block in chunks(len(weights[part]), _SIMULATIONS):
            some, shares = function.rows(block), weights[part][block] / weights.sum()
            means.append(some.mean())
            totals += shares @ some.at_z(random.standard_normal((len(shares), _SIMULATIONS)))
    return np.concatenate(means), totals


def _likelihood_p_value(rows: Observations, residuals: Floats) -> float:
    """Test that the residuals have mean zero, with each of groups and periods as the units."""
    parts = residuals if rows.weights is None else residuals * rows.weights
    clusterings = rows.sampling.judged_from([residuals], ignores_drift=True).clusterings
    totals = [np.bincount(codes, parts).astype(float) for codes in clusterings]
    return max(map(_empirical_likelihood, totals or [parts]))


def _empirical_likelihood(units: Floats) -> float:
    """Return the p-value of the test that independent values have mean zero."""
    from scipy.optimize import minimize_scalar
    from scipy.special import chdtrc

    if len(units) < _FEWEST_UNITS or not units.any():
        return 1.0
    units = units * np.sign(units.sum())
    if units.min() >= 0:
        return 0.0
    # In its dual form, the log likelihood ratio is the maximum over λ of Σ log(1 + λ · unit).
    units = units / -units.min()
    best = minimize_scalar(
        lambda log_lambda: -np.log1p(np.exp(log_lambda) * units).sum(),
        bounds=(-30, np.log1p(-1 / len(units))),
    )
    return float(chdtrc(1, max(-2 * best.fun, 0)))
