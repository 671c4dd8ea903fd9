"""Plateaus, what lies past the horizon, and the two kinds of one-sided bound."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, cgqr, compare, cross_validate, load
from calibqr.calibration.censored_loss import surprise_of
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.plateau import plateau_warp
from calibqr.calibration.quantiles import QuantileFunction
from tests.censoring.samples import LEFT, RIGHT, times, true_quantiles

pytestmark = pytest.mark.filterwarnings("ignore:Too many of the")
NEW = times(3000, seed=1)


def cured(rows, chances=(0.25, 0.25)):
    """Each arm has the event with its own chance, after a mean wait of 10, or else never."""
    rng = np.random.default_rng(3)
    arm, limit = rng.integers(2, size=rows), rng.uniform(30, 365, rows)
    true = np.where(rng.random(rows) < np.take(chances, arm), rng.exponential(10, rows), np.inf)
    return pd.DataFrame({"arm": arm, "time": np.minimum(true, limit), "event": true <= limit})


@pytest.mark.parametrize("method", ["linear", "network"])
@pytest.mark.parametrize("chances", [(0.25, 0.25), (0.3, 0.7)])
def test_survival_levels_off_at_the_share_that_never_has_the_event(method, chances, tmp_path):
    fit = cgqr("Surv(time, event) ~ arm", cured(2000, chances), method=method)
    arms, at = pd.DataFrame({"arm": [0, 1]}), np.array([10, 100, 300])
    true = 1 - np.outer(chances, stats.expon.cdf(at, scale=10))
    np.testing.assert_allclose(fit.survival(arms, at), true, atol=0.04)
    assert np.isposinf(fit.predict(arms, 0.8)).all()
    again = load(fit.save(tmp_path / "fit.calibqr"))
    pd.testing.assert_frame_equal(again.survival(arms, at), fit.survival(arms, at))


def test_under_a_plateau_the_coefficients_are_still_in_the_units_of_time():
    options = {"method": "linear", "quantiles": [0.1, 0.2], "holdout": 0}
    fit = cgqr("Surv(time, event) ~ arm", cured(2000, (0.3, 0.7)), **options)
    slow, quick = stats.expon.ppf([0.1 / 0.3, 0.1 / 0.7], scale=10)
    assert fit.params[0.1].tolist() == pytest.approx([slow, quick - slow], abs=0.8)
    effect = fit.marginal_effects("arm", 0.1).iloc[0]
    row = fit.tidy().query("term == 'arm' and quantile == 0.1").iloc[0]
    assert (effect.estimate, effect.std_error) == pytest.approx((row.estimate, row.std_error))


@pytest.mark.parametrize("law", [stats.expon(), stats.lognorm(1.5), stats.weibull_min(0.6)])
def test_a_curve_that_goes_on_falling_is_no_plateau(law):
    rng = np.random.default_rng(0)
    true, limit = law.rvs(1000, random_state=rng), rng.uniform(0, 4, 1000)
    assert not plateau_warp(np.minimum(true, limit), np.where(true < limit, true, np.inf), Link())


def test_a_warped_link_has_the_right_inverse_and_slope():
    link, y = Link("log", 1.0, ((0.5, -2.0), (1.5, -1.0), (3.0, -0.9))), np.array([0.1, 2, 9, 15])
    np.testing.assert_allclose(link.inverse(link.forward(y)), y)
    slopes = (link.forward(y + 1e-6) - link.forward(y)) / 1e-6
    np.testing.assert_allclose(np.exp(link.log_slope(y)), slopes, rtol=1e-4)


def test_the_loss_does_not_depend_on_quantiles_past_the_follow_up():
    values = np.array([[0.0, 1, 2, 3], [0, 1, 2, 300]])
    function = QuantileFunction(np.arange(4.0) - 2, values, Outcome(horizon=(-np.inf, 1.9)))
    for low, high in [(1.8, 1.8), (0.5, np.inf), (2.5, 2.5)]:
        first, second = surprise_of(function, np.full(2, low), np.full(2, high))
        assert first == pytest.approx(second)


def test_below_a_detection_limit_only_the_support_is_known():
    data = times(1500).assign(floored=lambda d: d.true.clip(lower=1), seen=lambda d: d.true > 1)
    fit, low = cgqr(LEFT, data, method="linear"), pd.DataFrame({"x": [-3.0], "g": 1})
    assert fit.predict(low, 0.5).item() == 0
    assert fit.interval(low, 0.5).to_numpy().tolist() == [[0, 0, 1]]
    with pytest.warns(CalibqrWarning, match="the lowest recorded value, 1"):
        np.testing.assert_array_equal(fit.survival(low, [0, 0.5]), [[1, np.nan]])
    assert fit.mean(NEW).mean() == pytest.approx(NEW.true.mean(), rel=0.1)
    with pytest.raises(CalibqrError, match="support="):
        cgqr('Surv(floored, seen, type="left") ~ x + g', data, method="linear").mean(NEW)


def test_amounts_under_a_detection_limit_get_a_link_but_no_floor():
    def limited(data):
        return data.assign(floored=data.floored.clip(lower=4), seen=data.seen & (data.true > 4))

    formula, data = 'Surv(floored, seen, type="left") ~ x + g', limited(times(1500))
    fit, low = cgqr(formula, data), pd.DataFrame({"x": [-3.0], "g": 1})
    assert "modelled as sqrt(floored)" in fit.summary().scale
    assert fit.predict(low, 0.5).item() == -np.inf
    with pytest.raises(CalibqrError, match="support="):
        fit.mean(NEW)
    upper, truth = fit.predict(NEW, 0.9), true_quantiles(NEW, [0.9])[0.9]
    assert (upper / truth - 1)[truth > 6].abs().median() < 0.1
    negative = limited(NEW)
    below = negative.assign(
        floored=negative.true.where(negative.seen, negative.true - 2), seen=True
    )
    assert fit.evaluate(below).metrics["n"] == len(NEW)
    assert fit.calibrate(below).interval(NEW, 0.8, side="upper").upper.min() == 4
    refitted = cgqr(formula, data, holdout=below[:300], refit=True, effort="quick")
    assert (refitted.predict(NEW, 0.9) / truth - 1)[truth > 6].abs().median() < 0.3


@pytest.mark.parametrize("limit", [0, 0.05])
def test_a_tobit_gets_no_link(limit):
    data = times(1500).assign(seen=lambda d: np.log(d.true) > 1)
    data["y"] = np.log(data.true).clip(lower=1) - 1 + limit
    fit = cgqr('Surv(y, seen, type="left") ~ x + g', data, effort="quick")
    assert "modelled as" not in fit.summary().scale


def test_models_are_compared_within_the_follow_up():
    def ended(data):
        return data.assign(time=data.true.clip(upper=2), event=data.true <= 2)

    data, true = ended(times(600)), true_quantiles(NEW, [0.1, 0.5, 0.9])
    models = {"ours": cgqr(RIGHT, data, method="linear", folds=None), "true": true}
    table = compare(models, NEW[["time", "event", "x", "g"]]).table
    assert table.width.max() < 2
    assert table.pinball["ours"] == pytest.approx(table.pinball["true"], rel=0.03)
    [values] = cross_validate(
        RIGHT, data, method="linear", folds=2, holdout=0.15
    ).predictions.values()
    assert ((values <= 2) | (values == np.inf)).all(axis=None)


@pytest.mark.parametrize("entry", ["early", "staggered"])
def test_a_lower_bound_is_near_its_level_where_many_rows_are_censored_early(entry):
    data, rng = times(3000).assign(day=np.linspace(0, 12, 3000)), np.random.default_rng(0)
    limit = np.where(rng.random(3000) < 0.4, rng.exponential(0.3, 3000), 100)
    limit, options = (limit, {}) if entry == "early" else (12.01 - data.day, {"time": "day"})
    data = data.assign(time=np.minimum(data.true, limit), event=data.true <= limit)
    fit = cgqr(RIGHT, data, method="linear", **options)
    lower = fit.interval(NEW, 0.9, side="lower").lower
    assert np.mean(lower <= NEW.true) == pytest.approx(0.9, abs=0.04)
    assert "censored" in " ".join(fit.guarantee(0.9, side="lower").reasons)
    assert not fit.bounds().proven.any()


def test_where_the_latest_rows_are_hardly_followed_the_bound_is_the_models_own():
    data = times(1500).assign(day=np.linspace(0, 3, 1500))
    limit = np.where(data.day < 2, 100, 0.05)
    data = data.assign(time=np.minimum(data.true, limit), event=data.true <= limit)
    fit = cgqr(RIGHT, data, method="linear", time="day")
    lower = fit.interval(NEW, 0.9, side="lower").lower
    assert np.mean(lower <= NEW.true) == pytest.approx(0.9, abs=0.03)


def test_held_out_rows_are_checked_within_the_follow_up_of_the_model_before_a_refit():
    data = cured(400).sort_values("time").assign(day=range(400))
    checked = cgqr(
        "Surv(time, event) ~ arm", data, method="linear", time="day", folds=None
    ).evaluate()
    assert np.isposinf(checked.intervals.upper).all()
    assert not (checked.intervals.miss > 0).any()
