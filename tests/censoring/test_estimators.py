"""The estimators under the censored checks. R's values are from survival 3.8.12."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

from calibqr.calibration import censored_loss
from calibqr.calibration.censored_pits import CensoredPits, chance_inside, likeliest_share
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.survival_curve import kaplan_meier, survival_curve
from calibqr.conformal.intervals import Request, thresholds
from calibqr.conformal.scores import HeldOutScores
from calibqr.design.draft import read_formula
from tests.censoring.samples import INTERVAL, LEFT, RIGHT, times


@pytest.mark.parametrize(
    ("formula", "in_r", "tolerance"),
    [
        (RIGHT, [0.788573, 0.564242, 0.237706], 1e-6),
        (LEFT, [0.747632, 0.483904, 0.178939], 0.002),
        (INTERVAL, [0.775411, 0.501990, 0.224437], 0.025),
    ],
)
def test_the_survival_curve_is_survfits(formula, in_r, tolerance):
    low, high = read_formula(formula, times(600)).ends.T
    found = survival_curve(low, high, None, np.array([1.0, 2, 5]))
    np.testing.assert_allclose(found, in_r, atol=tolerance)


def test_kaplan_meier_with_ties_and_weights_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    time, event, weights = rng.integers(20, size=300), rng.random(300) < 0.6, rng.uniform(1, 3, 300)
    wanted = SurvfuncRight(time, event, freq_weights=weights)
    np.testing.assert_allclose(
        kaplan_meier(time, event, weights, wanted.surv_times), wanted.surv_prob
    )


def censored_normals(rng, rows, kind, shift=0.0):
    z, limits = rng.normal(shift, 1, rows), rng.normal(0.5, 1, (2, rows))
    if kind == "both":
        low = np.where(limits < z, limits, -np.inf).max(axis=0)
        return CensoredPits.of(low, np.where(limits > z, limits, np.inf).min(axis=0), None)
    pits = CensoredPits.of(np.minimum(z, limits[0]), np.where(z <= limits[0], z, np.inf), None)
    return pits if kind == "right" else pits.mirrored()


@pytest.mark.parametrize("kind", ["right", "left", "both"])
def test_the_curves_stated_precision_is_its_sampling_error(kind):
    rng, levels = np.random.default_rng(1), np.array([0.3, 0.5, 0.7])
    curves = [censored_normals(rng, 400, kind).curve(levels) for _ in range(150)]
    _, shares, information = np.transpose(curves, (1, 0, 2))
    np.testing.assert_allclose(shares.mean(axis=0), levels, atol=0.01)
    stated = np.sqrt(levels * (1 - levels) / (400 * information.mean(axis=0)))
    np.testing.assert_allclose(shares.std(axis=0), stated, rtol=0.2)


def test_the_curve_shows_a_wrong_model_in_full_and_stops_where_the_rows_do():
    curve = censored_normals(np.random.default_rng(2), 20_000, "right", shift=0.5).curve()
    true = stats.norm.cdf(stats.norm.ppf(curve.levels) - 0.5)
    np.testing.assert_allclose(curve.shares, true, atol=0.02)
    assert curve.levels[-1] == pytest.approx(stats.norm.cdf(0.5 + stats.norm.ppf(0.9)), abs=0.015)


def test_for_exact_rows_the_likeliest_share_is_the_count():
    pit, cells = np.random.default_rng(3).random(300) ** 2, np.arange(300) % 3
    shares, information = likeliest_share(chance_inside(pit, pit, 0, 0.4), 0.4, np.ones(300), cells)
    np.testing.assert_allclose(shares, np.bincount(cells, pit <= 0.4) / 100, atol=1e-6)
    np.testing.assert_allclose(information, 1, atol=1e-4)


def test_the_loss_is_the_censored_likelihood_of_a_log_logistic_distribution():
    law, levels = stats.fisk(c=2, scale=3), censored_loss.LEVELS
    low, high = np.array([2.0, 4, -np.inf, 1]), np.array([2.0, np.inf, 1, 5])
    quantiles = np.tile(np.log(law.ppf(levels)), (4, 1))
    found = censored_loss.surprise(quantiles, levels, Outcome(Link("log")), low, high)
    wanted = [law.pdf(2), law.sf(4), law.cdf(1), (law.cdf(5) - law.cdf(1)) / 4]
    np.testing.assert_allclose(np.exp(-found), wanted)


def test_the_true_quantiles_have_a_lower_loss_than_any_near_them():
    pits = censored_normals(np.random.default_rng(4), 30_000, "right")

    def loss(shift, scale):
        quantiles = np.tile(shift + scale * stats.norm.ppf(censored_loss.LEVELS), (30_000, 1))
        ends = pits.low, pits.high
        each = censored_loss.surprise(quantiles, censored_loss.LEVELS, Outcome(), *ends)
        return censored_loss.row_losses(each, *ends, None).mean()

    assert loss(0, 1) < min(loss(0.1, 1), loss(-0.1, 1), loss(0, 1.1), loss(0, 0.9))


def scores_of(pits):
    ranges = np.column_stack([pits.low, pits.high])
    return HeldOutScores("holdout", pits.low, pits.high, pits.low, pit_range=ranges)


def test_a_lower_bound_covers_even_where_censoring_is_informative():
    rng, covered = np.random.default_rng(5), []
    for _ in range(400):
        z = rng.normal(size=29)
        is_lost = (z < -0.5) & (rng.random(29) < 0.8)  # Rows drop out just before the event.
        pits = CensoredPits.of(z - 0.01 * is_lost, np.where(is_lost, np.inf, z), None)
        lower = thresholds(scores_of(pits), Request(0.9, "lower")).lower
        assert thresholds(scores_of(pits.mirrored()), Request(0.9, "upper")).upper == -lower
        covered.append(stats.norm.sf(lower))
    assert 0.895 < np.mean(covered) < 0.92


@pytest.mark.parametrize("kind", ["right", "left", "both"])
def test_other_intervals_cover_about_their_level_and_nest(kind):
    rng, covered = np.random.default_rng(6), []
    for _ in range(25):
        scores = scores_of(censored_normals(rng, 500, kind))
        inner, outer = (thresholds(scores, Request(level)) for level in (0.5, 0.7))
        assert outer.lower <= inner.lower <= inner.upper <= outer.upper
        covered.append(np.diff(stats.norm.cdf(outer)))
    assert np.mean(covered) == pytest.approx(0.7, abs=0.025)
