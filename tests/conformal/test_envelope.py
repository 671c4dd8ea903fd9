"""Tracked intervals stay near the responses, and give up no coverage for it."""

import numpy as np
import pandas as pd
import pytest

from calibqr import load
from calibqr.conformal.envelope import Past, envelope
from tests.simulate import small_fit

pytestmark = pytest.mark.filterwarnings("ignore:Some rows are well outside")
DAYS = np.arange(500)


def panel(y, lag=7):
    rows = pd.MultiIndex.from_product(map(range, y[lag:].shape), names=["day", "station"])
    data = rows.to_frame(index=False).assign(y=y[lag:].ravel(), lag=y[:-lag].ravel())
    return data[data.day < 150], data[data.day >= 150]


@pytest.mark.parametrize("formula", ["log1p(y) ~ log1p(lag)", "log(y) ~ log(lag)", "y ~ lag"])
def test_an_outage_leaves_the_ends_near_each_series_responses(formula, tmp_path):
    riders = np.geomspace(1, 20, 6) * np.random.default_rng(0).lognormal(0, 0.05, (500, 6))
    riders[(DAYS > 200) & (DAYS % 110 < 8)] *= 0.01
    past, later = panel(riders)
    fit = load(small_fit("linear", past, formula, time="day").save(tmp_path / "fit", rows=False))
    tracked = fit.track(later, 0.9, delay=7, by="station")
    assert (tracked.upper < 3 * later.groupby("station").y.transform("max")).all()
    assert tracked.lower.min() >= 0
    assert tracked.covered.groupby(later.station).mean().between(0.85, 0.95).all()


@pytest.mark.parametrize("growth", [0.05, 0.2])
def test_growth_that_outruns_the_envelope_is_still_covered(growth):
    logs = growth * (DAYS - 160).clip(0) + np.random.default_rng(0).normal(0, 0.1, 500)
    past, later = panel(np.exp(logs)[:, None])
    tracked = small_fit("linear", past, "log(y) ~ 1", time="day").track(later, 0.9, delay=7)
    assert tracked.covered[100:].mean() > 0.87


def test_the_first_negative_response_removes_the_floor():
    y = 10 - 0.06 * (DAYS - 160).clip(0) + np.random.default_rng(0).normal(size=500)
    past, later = panel(y[:, None])
    tracked = small_fit("linear", past, "y ~ 1", time="day").track(later, 0.9)
    assert tracked.lower[later.y.shift().cummin() >= 0].min() == 0
    assert tracked.covered[later.y < 0].mean() > 0.8


@pytest.mark.parametrize("delay", [1, 5])
def test_even_responses_that_explode_seldom_pass_the_envelope(delay):
    times = np.arange(400)
    y, known = np.exp(times**2 / 300), (times + 1 - delay).clip(0)
    ends = envelope(Past(y, times, known, (0, 1)), np.ones((400, 3)), np.zeros(400, dtype=int), 0.9)
    assert np.sum(y > ends[:, 1]) <= 2 * delay + np.sqrt(400 * delay)
