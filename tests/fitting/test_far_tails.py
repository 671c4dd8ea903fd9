"""Heavy tails, and what is said of results that rest on them."""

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
    assert "The upper tail is heavy" in str(fit.summary())
    assert "The lower tail" not in str(fit.summary())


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


def test_the_tails_do_not_depend_on_held_out_rows():
    train, first, second = (sample(stats.t(3), 500, seed) for seed in range(3))
    fits = [
        small_fit("linear", train, "y ~ x", validation=rows[:250], holdout=rows[250:], folds=None)
        for rows in (first, second.assign(y=10 * second.y))
    ]
    pd.testing.assert_frame_equal(*(fit.predict(NEW, [0.002, 0.998]) for fit in fits))
