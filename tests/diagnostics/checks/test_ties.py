"""Ties and rounding, which must not fail a model that is right."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import cgqr, compare, diagnose
from calibqr.calibration.quantiles import QuantileFunction
from reports.diagnostics.scenarios import as_a_fit

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def failures(result):
    return result.findings.query("verdict == 'fail'")["message"].tolist()


@pytest.mark.parametrize("rest", [stats.gamma(2, scale=500), stats.norm()], ids=["floor", "inner"])
def test_quartile_lines_on_a_response_of_mostly_zeros_do_not_fail(rest):
    random = np.random.default_rng(0)
    y = np.where(random.random(3000) < 0.6, 0, rest.rvs(3000, random_state=random))
    data = pd.DataFrame({"x": random.normal(size=3000), "y": y})
    fit, new = cgqr("y ~ x", data[:2000], method="linear", quantiles=LEVELS[1:4]), data[2000:]
    result = fit.evaluate(new)
    assert failures(result) == failures(fit.summary()) == failures(compare({"fit": fit}, new)) == []
    below = (new["y"] < fit.predict(new, 0.5)).mean()
    assert f"{below:.1%} below it" in result.findings.set_index("check").loc["bias", "message"]


def test_what_is_wrong_beyond_the_fitted_levels_is_a_note_and_at_them_a_failure():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=4000), "y": random.standard_t(2, 4000)})
    fit, new = cgqr("y ~ x", data[:2000], method="linear", quantiles=LEVELS[1:4]), data[2000:]
    notes = fit.evaluate(new).findings.set_index("check")
    assert notes.loc["unfitted levels", "verdict"] == "note"
    assert notes["message"].str.contains("to quantiles=").sum() == 1
    assert any(
        "raw 50% intervals" in each for each in failures(fit.evaluate(new.eval("y = 2 * y")))
    )


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ year"])
def test_a_response_without_noise_does_not_fail(formula):
    x = np.random.default_rng(0).normal(size=800)
    data = pd.DataFrame({"x": x, "year": 2000 + 10 * x, "y": 1 + 2 * x})
    fit = cgqr(formula, data, method="linear", folds=None)
    findings = fit.summary().findings
    assert set(findings["verdict"]) == {"note", "pass"}
    assert "exact" in set(findings["check"])
    assert not findings["message"].str.contains("more rows").any()


def test_the_rounding_of_single_precision_does_not_fail_either():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=800)})

    def forecast(frame):
        centre = frame["x"].to_numpy(np.float32).astype(float)
        return QuantileFunction(np.array([0.0, 1.0]), np.c_[centre, centre + 3e-7])

    assert "fail" not in set(as_a_fit(forecast, data["x"], data)["verdict"])


def test_small_noise_is_not_taken_for_rounding():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    wide = pd.DataFrame({0.1: x - 1e-6, 0.9: x + 1e-6})
    assert "too wide" in failures(diagnose(x + 1e-8 * noise, wide))[0]
    assert failures(diagnose(x + 1e-15, pd.DataFrame({0.1: x, 0.9: x}))) == []


def test_the_noise_floor_allows_for_ties_but_hides_no_fault():
    y = np.random.default_rng(0).poisson(0.5, 50_000)

    def metrics(rate):
        quantiles = np.tile(stats.poisson.ppf(LEVELS, rate), (len(y), 1))
        return diagnose(y, pd.DataFrame(quantiles, columns=LEVELS)).metrics

    right, wrong = metrics(0.5), metrics(3)
    assert right["ece"] <= right["noise_floor"] < 1.2 * right["ece"]
    assert wrong["ece"] > 3 * wrong["noise_floor"]
