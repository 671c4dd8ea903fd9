"""Heavy tails, and what is said of results that rest on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrWarning, cgqr
from tests.simulate import METHODS, small_fit

NEW = pd.DataFrame({"x": np.linspace(-1.5, 1.5, 30)})


def sample(noise, rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": x + noise.rvs(rows, random_state=rng)})


@pytest.mark.parametrize("method", METHODS)
def test_losses_like_the_danish_fires_have_their_size_and_a_note(method):
    truth = stats.genpareto(0.5, 1, 1.2)
    fit = small_fit(method, pd.DataFrame({"y": truth.ppf(np.arange(1, 2001) / 2001)}), "y ~ 1")
    assert 1 / 3 < (1 - fit.cdf(NEW, 100).mean()) / truth.sf(100) < 3
    shortfall = truth.expect(lb=truth.ppf(0.99), conditional=True)
    assert fit.expected_shortfall(NEW, 0.99).mean() == pytest.approx(shortfall, rel=0.35)
    assert "The upper tail is heavy" in str(fit.summary(details=True))
    assert "The lower tail" not in str(fit.summary(details=True))


@pytest.mark.parametrize("method", METHODS)
def test_far_levels_of_lognormal_noise_are_exceeded_near_their_rate_with_one_warning(method):
    noise, taus, rates = stats.lognorm(1.5), np.array([0.999, 0.9999, 0.99995]), []
    for seed in range(3):
        fit = small_fit(method, sample(noise, seed=seed), "y ~ x")
        with pytest.warns(CalibqrWarning, match=r"below 1 in 2,000. At 0.9999\b") as caught:
            quantiles = fit.predict(NEW, taus)
        assert len(caught) == 1
        rates.append(noise.sf(quantiles.sub(NEW.x, axis=0)).mean(axis=0) / (1 - taus))
    assert 0.5 < np.mean(rates, axis=0)[0] < 2.5
    assert 0.3 < np.mean(rates, axis=0)[1] < 4


@pytest.mark.parametrize("method", ["network", "linear"])
def test_a_heavy_lower_tail_mirrors_an_upper_one(method):
    data = sample(stats.lognorm(1))
    upper = small_fit(method, data, "y ~ x").expected_shortfall(NEW, 0.99)
    lower = small_fit(method, -data, "y ~ x").expected_shortfall(-NEW, 0.99, side="lower")
    assert -lower.mean() == pytest.approx(upper.mean(), rel=0.1)


@pytest.mark.parametrize("left", ["y", "log(y)"])
def test_an_infinite_mean_warns_and_stays_on_the_scale_of_the_data(left):
    data = sample(stats.pareto(0.7, loc=10))
    fit = cgqr(f"{left} ~ 1", data, method="linear")
    with pytest.warns(CalibqrWarning, match="or even infinite"):
        assert data.y.median() < fit.mean(NEW).max() < data.y.max()


@pytest.mark.parametrize("rows", [30, 100, 2000])
def test_the_mean_of_a_light_tail_gives_no_warning(rows):
    for seed in range(3):
        fit = small_fit("linear", sample(stats.norm(), rows, seed), "y ~ x")
        assert fit.mean(NEW).mean() == pytest.approx(0, abs=4 / rows**0.5)


@pytest.mark.parametrize("method", METHODS)
def test_a_few_mistyped_responses_leave_the_tail_light(method):
    data = sample(stats.norm())
    fit = small_fit(method, data.assign(y=data.y.mask(data.index % 400 == 0, 1e6)), "y ~ x")
    assert (fit.expected_shortfall(NEW, 0.99) - NEW.x).mean() == pytest.approx(2.665, abs=0.5)
    assert "tail is heavy" not in str(fit.summary())


@pytest.mark.parametrize("method", METHODS)
def test_the_tails_follow_the_validation_rows_and_never_the_holdout(method):
    train, first, second = (sample(stats.t(3), 500, seed) for seed in range(3))
    wild = second.assign(y=10 * second.y)
    usual, other_holdout, other_validation = (
        small_fit(method, train, "y ~ x", validation=a, holdout=b).predict(NEW, [0.002, 0.998])
        for a, b in ((first, second), (first, wild), (wild, first))
    )
    pd.testing.assert_frame_equal(usual, other_holdout)
    assert (other_validation.abs() > 3 * usual.abs()).all(axis=None)


@pytest.mark.parametrize("eps", [0.5, 0.02])
def test_validation_rows_leave_every_level_of_the_ece_to_a_fixed_checkpoint(eps):
    """The `uniform` bound rests on this, with a recalibration too."""
    train, validation = sample(stats.norm(), 500), sample(stats.norm(scale=1.6), 500, 1)
    fit = small_fit("network", train, "y ~ x", validation=validation, holdout=0, eps=eps)
    assert fit.candidates.recalibrated.any() == (eps < 0.5)
    function = fit._state.final.forecast(fit._state.read(NEW).clean)
    grid, without_tails = np.arange(1, 100) / 100, replace(function, tails=None)
    np.testing.assert_allclose(function.at(grid), without_tails.at(grid), atol=1e-9)
    assert not np.allclose(function.at([0.9999]), without_tails.at([0.9999]))


def test_with_ties_the_uniform_bound_allows_for_the_tails():
    fit = small_fit("network", sample(stats.norm()).round(), "y ~ x", eps=0.5)
    chosen, row = fit.candidates.query("selected"), fit.bounds().loc["uniform"]
    deviation = np.sqrt(np.log(2 * row.models / 0.05) / (2 * row.n))
    assert row.bound == pytest.approx(chosen.ece.item() + 0.01 + deviation)
