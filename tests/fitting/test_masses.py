"""Responses that are mostly one value, as claims are."""

import numpy as np
import pandas as pd
import pytest

from calibqr import Control, cgqr
from tests.simulate import METHODS, SMALL_SETTINGS, small_fit

NEW = pd.DataFrame({"x": np.linspace(0.05, 0.95, 30)})


def claims(share, rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    sizes = np.where(rng.random(rows) < share, rng.gamma(2, 500, rows), 0)
    return pd.DataFrame({"x": rng.random(rows), "y": sizes})


def fitted(method, data, formula="y ~ x", **arguments):
    """Networks keep their own schedule, since a rare rest is at risk from a long one."""
    settings = {"effort": "quick"} if method == "network" else SMALL_SETTINGS[method]
    return cgqr(formula, data, method=method, **settings | arguments)


@pytest.mark.parametrize("method", METHODS)
def test_four_claims_in_a_thousand_keep_their_mean_and_their_size(method):
    data = claims(0.004, 10_000)
    fit = fitted(method, data)
    assert fit.mean(NEW).mean() == pytest.approx(data.y.mean(), abs=2 * data.y.sem())
    assert fit.predict(NEW, 0.999).mean() == pytest.approx(data.y.quantile(0.999), rel=0.3)
    assert 1 - fit.cdf(NEW, 100).mean() == pytest.approx((data.y > 100).mean(), rel=0.3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("share", "left"), [(0.02, "log1p(y)"), (0.1, "y")])
def test_the_chance_of_a_claim_and_the_mean_are_right_with_any_link(method, share, left):
    data = claims(share)
    fit = fitted(method, data, f"{left} ~ x")
    assert 1 - fit.cdf(NEW, 0).mean() == pytest.approx((data.y > 0).mean(), rel=0.15)
    assert fit.mean(NEW).mean() == pytest.approx(data.y.mean(), abs=2 * data.y.sem())


@pytest.mark.parametrize("seed", range(3))
def test_a_network_does_not_learn_a_few_claims_by_heart(seed):
    data = claims(0.03, 1500, seed)
    fit = cgqr("log1p(y) ~ x", data, seed=seed)
    assert fit.mean(NEW).max() < 3 * fit.mean(NEW).min()
    assert fit.mean(NEW).mean() == pytest.approx(data.y.mean(), abs=3 * data.y.sem())


@pytest.mark.parametrize("method", METHODS)
def test_a_mass_in_the_middle_has_its_chance(method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(2000), "y": rng.normal(size=2000)})
    fit = fitted(method, data.assign(y=data.y.where(rng.random(2000) > 0.6, 0)))
    assert [fit.cdf(NEW, y).mean() for y in (-1e-9, 0)] == pytest.approx([0.2, 0.8], abs=0.03)


@pytest.mark.parametrize(("method", "folds"), [("network", None), ("linear", 5)])
def test_the_summary_names_each_of_several_masses_and_its_share(method, folds):
    data = claims(1, 1500)
    y = np.select([data.index % 2 == 0, data.index % 10 == 1], [0, 500], data.y.clip(upper=1500))
    fit = fitted(method, data.assign(y=y), folds=folds)
    for value in (0, 500, 1500):
        chance = (fit.cdf(NEW, value) - fit.cdf(NEW, value - 1e-6)).mean()
        assert chance == pytest.approx(np.mean(y == value), abs=0.03)
        share = fit.summary().scale.partition(f"point mass at {value} (")[2].partition("%")[0]
        assert float(share) / 100 == pytest.approx(np.mean(y == value), abs=0.03)
    assert fit.predict(NEW, 0.999).max() == 1500


@pytest.mark.parametrize("method", ["network", "linear"])
def test_weights_count_in_a_chance_that_follows_a_predictor(method):
    data = claims(1)
    has_claim = np.random.default_rng(1).random(len(data)) < data.x / 2
    fit = fitted(method, data.assign(y=data.y * has_claim, w=1 + 2 * has_claim), weights="w")
    truth = 1.5 * NEW.x / (1 + NEW.x)
    assert (1 - fit.cdf(NEW, 0) - truth).abs().mean() < 0.06


@pytest.mark.parametrize("method", METHODS)
def test_claims_that_are_all_alike_are_predicted_exactly(method):
    data = claims(0.05, 1000)
    fit = fitted(method, data.assign(y=250.5 * (data.y > 0)), folds=None)
    assert fit.predict(NEW, [0.5, 0.995]).mean().tolist() == pytest.approx([0, 250.5])


def test_the_linear_coefficients_are_those_of_all_the_rows():
    from sklearn.linear_model import QuantileRegressor

    data = claims(0.5, 400)
    fit = cgqr("y ~ x", data, method="linear", quantiles=[0.25, 0.9], validation=0, holdout=0)
    assert "point mass at 0" in fit.summary().scale
    for tau in (0.25, 0.9):
        exact = QuantileRegressor(quantile=tau, alpha=0).fit(data[["x"]], data.y)
        assert fit.params[tau].tolist() == pytest.approx([exact.intercept_, *exact.coef_], abs=1e-5)


@pytest.mark.parametrize("method", ["network", "clear"])
def test_a_control_with_no_settings_changes_nothing(method):
    data = claims(0.5, 500)
    data["y"] *= np.sin(12 * data.x) > -0.5  # A curve, so that the chance needs its network.
    plain, controlled = (
        fitted(method, data, control=each, folds=None) for each in (None, Control())
    )
    pd.testing.assert_frame_equal(plain.predict(NEW), controlled.predict(NEW), check_exact=True)


@pytest.mark.parametrize(("sign", "side", "end"), [(1, "upper", "lower"), (-1, "lower", "upper")])
def test_the_open_end_of_a_bound_is_the_limit_that_the_summary_names(sign, side, end):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame({"x": rng.random(900), "y": sign * rng.poisson(1.5, 900)})
    fit, new = small_fit("network", counts[:600], "y ~ x"), counts[600:]
    assert f"never {'below' if sign > 0 else 'above'} 0" in str(fit.summary())
    for each in (fit.interval, fit.conformalize().interval, fit.track):
        assert (each(new, side=side)[end] == 0).all()
    refuted = fit.calibrate(new.assign(y=new.y - sign * (new.x < 0.1)))
    assert np.isinf(refuted.interval(new, side=side)[end]).all()
