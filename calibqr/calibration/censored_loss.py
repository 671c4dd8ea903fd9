"""A loss for censored responses, for which the pinball loss cannot be computed.

It is the censored log-likelihood, which is a proper score if censoring is independent of the
response given the predictors. The density of a whole quantile function is too noisy to choose a
model by, so the score is that of a smooth distribution through a few of its quantiles.

It is reported as exp(−log-likelihood per event). Like the pinball loss, that is in the response's
units and grows in step with the noise, so the same shares of it mean the same.
"""

import numpy as np

from calibqr.calibration import piecewise
from calibqr.calibration.distributions import Distributions
from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.survival_curve import survival_curve
from calibqr.plain import Floats

LEVELS = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])
_NARROWEST = 0.01  # No two quantiles count as closer than this share of their mean distance.
_TIED_WIDTH, _LEAST_CHANCE = 0.1, 1e-6
_TAIL_BEND = 3.0  # Far out the log odds grow as a logarithm, so that no outlier rules the loss.


def loss_name(is_censored: bool) -> str:
    """Name the loss that a response of this kind is scored by."""
    return "censored loss" if is_censored else "pinball loss"


def _levels_between(start: Floats, end: Floats) -> Floats:
    """Squeeze the `LEVELS` between the chances below each end of the horizon, for each row."""
    end = end.clip(_LEAST_CHANCE)
    start = np.minimum(start, end * (1 - _LEAST_CHANCE))
    first, last = np.maximum(start, LEVELS[0] * end), np.minimum(end, 1 - LEVELS[0] * (1 - start))
    return np.asarray(first[:, None] + np.outer(last - first, LEVELS - LEVELS[0]) / np.ptp(LEVELS))


def surprise_of(function: Distributions, low: Floats, high: Floats) -> Floats:
    """Return `surprise` for whole distributions, by their quantiles within the horizon."""
    chances = (
        np.nan_to_num(function.cdf(np.full(len(function), end)), nan=side)
        if np.isfinite(end)
        else np.full(len(function), side)
        for side, end in zip((0.0, 1.0), function.outcome.reach, strict=True)
    )
    levels = _levels_between(*chances)
    return surprise(function.linked_at(normal_score(levels)), levels, function.outcome, low, high)


def surprise(
    quantiles: Floats, levels: Floats, outcome: Outcome, low: Floats, high: Floats
) -> Floats:
    """Return each row's negative log-likelihood, given increasing quantiles on the link's scale.

    The log odds are linear between the `levels`, which may differ by row. A finite range of
    responses is scored by its mean density, so that it is on the same scale as an exact response.
    """
    gaps, levels = np.diff(quantiles, axis=1), np.broadcast_to(levels, quantiles.shape)
    spreads = gaps.mean(axis=1)
    # A row whose quantiles are all equal borrows a width, or it alone would set the loss.
    usual = np.median(spreads[spreads > 0]) if (spreads > 0).any() else 0.0
    least = np.where(spreads > 0, _NARROWEST * spreads, _TIED_WIDTH * usual)
    least = np.maximum(least, 1e-12 * (np.abs(quantiles[:, 0]) + 1e-100))
    gaps, knots = np.maximum(gaps, least[:, None]), np.log(levels / (1 - levels))
    quantiles = np.column_stack([quantiles[:, 0], gaps]).cumsum(axis=1)
    start, end = outcome.preimage(low, high)
    steps = np.arange(knots.shape[1], dtype=float)
    places = np.column_stack(piecewise.invert(steps, quantiles, start, end))
    straight = piecewise.evaluate(steps, knots, places).T
    inner = straight.clip(knots[:, 0], knots[:, -1])
    bend = np.log1p(np.abs(straight - inner) / _TAIL_BEND)
    first, last = inner + np.sign(straight - inner) * _TAIL_BEND * bend
    segment = np.searchsorted(steps[1:-1], places[:, 0])
    log_slope = np.log((np.diff(knots) / gaps)[np.arange(len(gaps)), segment]) - bend[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        width = np.where(np.isfinite(high - low) & (low < high), high - low, 1)
        of_range = np.log(-np.expm1(first - last) / width)
        rise = np.where(last - first > 1e-12, of_range, log_slope + outcome.link.log_slope(low))
        total = np.logaddexp(0, first) + np.logaddexp(0, -last) - rise
    # A response beyond a floor or cap is impossible for every candidate alike.
    return np.where(np.isfinite(total) | np.isnan(quantiles[:, 0]), total, 0.0)


def marginal_surprise(
    known: tuple[Floats, Floats],
    weights: Floats | None,
    outcome: Outcome,
    low: Floats,
    high: Floats,
) -> Floats:
    """Return `surprise` under one distribution for all rows, from the `known` rows' ends."""
    recorded = np.concatenate([end[np.isfinite(end)] for end in known])
    times = np.unique(np.quantile(recorded, np.linspace(0, 1, 200), method="lower"))
    shares = 1 - survival_curve(*known, weights, times)
    # Only the levels that the rows reach have quantiles.
    levels = _levels_between(shares[:1] * np.isinf(known[0]).any(), shares[-1:])
    quantiles = np.interp(levels, shares, outcome.link.forward(times + outcome.discrete / 2))
    return surprise(np.tile(quantiles, (len(low), 1)), levels, outcome, low, high)


def event_share(low: Floats, high: Floats, weights: Floats | None = None) -> float:
    """Return the share of rows that are not censored on the side where most are."""
    censored = np.average(np.isinf([low, high]), axis=1, weights=weights).max()
    return float(max(1 - censored, 1 / max(len(low), 1)))


def row_losses(surprises: Floats, low: Floats, high: Floats, weights: Floats | None) -> Floats:
    """Return a value for each row whose mean is the loss, and whose spread gives its error."""
    share, mean = event_share(low, high, weights), np.average(surprises, weights=weights)
    return np.asarray(np.exp(min(float(mean) / share, 300)) * (1 + (surprises - mean) / share))
