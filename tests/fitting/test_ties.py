"""Counts, ratings, zeros, floors and caps."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, cgqr
from tests.simulate import METHODS, coverage, skewed, small_fit

X = np.random.default_rng(0).uniform(0, 2, 4000)
NOISE = np.random.default_rng(1).normal(size=4000)
PLAIN = skewed(400)


def test_counts_have_whole_quantiles_and_their_own_probabilities():
    data = pd.DataFrame({"x": X, "y": np.random.default_rng(2).poisson(np.exp(X))})
    fit, new = cgqr("y ~ x", data, effort="quick"), pd.DataFrame({"x": [0.2, 1.0, 1.8]})
    quantiles = fit.predict(quantiles=[0.001, 0.5, 0.9]).to_numpy()
    assert np.array_equal(quantiles, quantiles.round())
    assert quantiles.min() == 0
    assert fit.cdf(new, 2).tolist() == pytest.approx(stats.poisson.cdf(2, np.exp(new.x)), abs=0.05)
    assert fit.mean(new).tolist() == pytest.approx(np.exp(new.x).tolist(), rel=0.1)
    assert fit.bounds().ece["holdout"] < 0.03


@pytest.mark.parametrize(
    "y", [np.where(NOISE > 0, np.exp(X + NOISE), 0), np.maximum((X - 1) / 3 + NOISE, 0)]
)
def test_half_zeros_are_predicted_as_zeros(y):
    data = pd.DataFrame({"x": X, "y": y})
    fit = cgqr("y ~ x", data, effort="quick")
    assert fit.cdf(y=0).mean() == pytest.approx(0.5, abs=0.04)
    assert (fit.predict(quantiles=0.2) == 0).all()
    assert fit.bounds().ece["holdout"] < 0.04


@pytest.mark.parametrize("method", ["network", "clear"])
def test_ratings_stay_on_their_scale_and_intervals_include_their_ends(method):
    data = pd.DataFrame({"x": X, "y": np.clip(np.round(2 + X + NOISE), 1, 5)})
    fit = small_fit(method, data[:2000], "y ~ x")
    assert set(np.unique(fit.sample(size=5))) == {1, 2, 3, 4, 5}
    assert coverage(data.y[2000:], fit.interval(data[2000:], 0.8)) >= 0.8


def test_a_cap_is_found_and_named():
    fit = small_fit("network", pd.DataFrame({"x": X, "y": np.minimum(X + NOISE, 2.5)}), "y ~ x")
    assert fit.predict(quantiles=0.999).max() == 2.5
    assert "never above 2.5" in str(fit.summary())


@pytest.mark.parametrize("method", METHODS)
def test_no_prediction_leaves_the_support(method):
    fit = small_fit(method, PLAIN, support=(-4, 9))
    with pytest.warns(CalibqrWarning, match="extrapolation"):
        ends = fit.predict(quantiles=[1e-12, 1 - 1e-12])
    for table in (ends, fit.interval(), fit.sample(size=9)):
        assert -4 <= table.min(axis=None) <= table.max(axis=None) <= 9
    assert ends[1e-12].min() == -4


@pytest.mark.parametrize(
    ("method", "discrete", "is_rounded"),
    [("network", False, False), ("linear", "auto", False), ("linear", True, True)],
)
def test_discrete_decides_the_rounding(method, discrete, is_rounded):
    fit = small_fit(method, PLAIN.assign(y=(3 * PLAIN.y).round()), discrete=discrete)
    assert fit.predict().equals(fit.predict().round()) == is_rounded


@pytest.mark.parametrize(
    ("argument", "message"),
    [({"support": (0, None)}, "outside support"), ({"discrete": True}, "not a whole number")],
)
def test_a_declaration_that_the_data_contradicts_is_refused(argument, message):
    with pytest.raises(CalibqrError, match=message):
        cgqr("y ~ x", PLAIN, **argument)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("link", "inverse"), [("log", np.exp), ("log1p", np.expm1)])
def test_a_link_predicts_the_response_itself(method, link, inverse):
    linked = small_fit(method, PLAIN.assign(y=inverse(PLAIN.y)), f"{link}(y) ~ x", eps=0.5)
    median = small_fit(method, PLAIN, "y ~ x", eps=0.5).predict(quantiles=0.5)
    assert (getattr(np, link)(linked.predict(quantiles=0.5)) - median).abs().mean() < 0.15
    assert "on its own scale" in linked.summary().scale
