"""Fits with `time`: the run that is chosen on a long series, and tails under shared shocks."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from calibqr import cgqr
from calibqr.calibration.tails import Tails


def test_the_latest_level_does_not_choose_the_short_run():
    rng, t = np.random.default_rng(0), np.arange(1300)
    data = pd.DataFrame({"t": t, "y": np.abs(t - 900) / 300 + rng.normal(size=len(t))})
    fit = cgqr("y ~ t", data, time="t", device="cpu", progress=False)
    assert fit.candidates.step.min() > 100


@pytest.mark.filterwarnings("ignore")
def test_far_quantiles_allow_for_the_shock_of_a_new_time():
    passed = []
    for seed in range(12):
        rng, t = np.random.default_rng(seed), np.repeat(np.arange(20), 75)
        x = rng.normal(size=len(t))
        y = x + 2 * rng.normal(size=20)[t] + rng.normal(size=len(t))
        fit = cgqr("y ~ x", pd.DataFrame({"t": t, "x": x, "y": y}), time="t", method="linear")
        low, high = fit.predict(pd.DataFrame({"x": [0.0]}), [0.001, 0.999]).to_numpy()[0]
        passed += [norm.cdf(low / 5**0.5), norm.sf(high / 5**0.5)]
    assert np.mean(passed) < 0.002


def test_a_forecast_narrower_than_any_that_was_checked_keeps_its_reach():
    tails = Tails((2.3, 2.3), reaches=(2.0, 2.0), narrowest=1.0)
    low, high = tails.slopes(np.outer([1e-3, 1e-6], tails.probes))
    assert low[0] == pytest.approx(low[1], rel=0.01)
    assert high.min() > 1
