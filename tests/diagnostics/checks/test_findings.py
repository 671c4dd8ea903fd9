"""The findings on simulated rows of known truth. reports/diagnostics has the longer runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import diagnose
from reports.diagnostics import scenarios
from reports.diagnostics.scenarios import normal_quantiles

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def failures(findings):
    return findings[findings["verdict"] == "fail"]


def count_alarms(simulate, runs):
    return sum(not failures(simulate(seed)).empty for seed in range(runs))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def _no_linear_baseline(monkeypatch):
    """It takes half the time of a diagnosis, and has no say in the checks of calibration."""
    monkeypatch.setattr("calibqr.diagnostics.external.diagnose.crossfitted_lines", lambda *_: None)


@pytest.mark.parametrize(
    "name", ["independent rows", "30 groups", "weights, log s.d. 2", "Poisson counts"]
)
def test_the_true_model_seldom_fails(name):
    assert count_alarms(scenarios.CORRECT[name], 20) <= 2


def test_the_true_quantile_function_of_a_rounded_response_seldom_fails():
    assert count_alarms(scenarios.CORRECT["a whole quantile function, rounded"], 30) <= 3


@pytest.mark.usefixtures("_no_linear_baseline")
def test_clustered_rows_do_raise_alarms_unless_their_groups_are_declared():
    assert count_alarms(scenarios.CORRECT["30 groups, without `groups=`"], 5) == 5


@pytest.mark.usefixtures("_no_linear_baseline")
@pytest.mark.parametrize("levels", [LEVELS, (0.05, 0.95)], ids=["five levels", "two levels"])
@pytest.mark.parametrize("fault", scenarios.FAULTS)
def test_a_planted_fault_is_named(fault, levels):
    assert all(scenarios.planted(seed, fault, levels)[0] for seed in range(4))


def test_wide_intervals_are_told_the_factor_that_would_mend_them(random):
    found = diagnose(random.normal(size=20_000), normal_quantiles(np.zeros(20_000), 1.25, LEVELS))
    (message,) = failures(found.findings)["message"]
    assert message.startswith("Intervals are too wide")
    assert float(message.split("they need ")[1].split()[0]) == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(("shift", "word"), [(0.5, "high"), (-0.5, "low")])
def test_bias_is_given_its_direction_and_size(random, shift, word):
    quantiles = normal_quantiles(np.full(20_000, shift), 1, LEVELS)
    (message,) = failures(diagnose(random.normal(size=20_000), quantiles).findings)["message"]
    assert f"biased, too {word}" in message
    assert float(message.split("off by about ")[1].split(". ")[0]) == pytest.approx(0.5, abs=0.035)


def test_a_noisy_group_is_blamed_alone_and_with_its_own_numbers(random):
    group = random.choice(list("abcd"), 4000)
    data = pd.DataFrame({"g": group, "proxy": (group == "c") + random.normal(0, 0.5, 4000)})
    y = random.normal(0, np.where(group == "c", 2, 1))
    found = failures(diagnose(y, normal_quantiles(np.zeros(4000), 1, LEVELS), data).findings)
    covered = np.abs(y[group == "c"]) <= stats.norm.ppf(0.95)
    assert found["term"].tolist() == ["g"]
    facts = f'too narrow for g = "c" ({covered.mean():.1%} of {len(covered):,} supplied rows'
    assert facts in found["message"].item()


def test_a_model_that_ignores_x_is_found_out_though_its_ece_is_nil(random):
    x = random.normal(size=3000)
    quantiles = normal_quantiles(np.zeros(3000), np.sqrt(2), LEVELS)
    result = diagnose(x + random.normal(size=3000), quantiles, pd.DataFrame({"x": x}))
    by_check = result.findings.set_index("check")
    assert result.metrics["ece"] < 0.015
    assert by_check.loc["local bias", ["term", "verdict"]].tolist() == ["x", "fail"]
    assert "too high for x from -" in by_check.loc["local bias", "message"]
    assert by_check.loc["skill over marginal", "message"].startswith("No better than ignoring")
    assert "Worse than" in by_check.loc["skill over linear", "message"]


def test_drift_is_named_by_its_period(random):
    days = pd.Series(pd.date_range("2020-01-01", periods=2000), name="day")
    y = random.normal(0, np.where(np.arange(2000) < 1800, 1, 2.5))
    quantiles = normal_quantiles(np.zeros(2000), 1, LEVELS)
    found = diagnose(y, quantiles, days.to_frame(), time="day").findings.set_index("check")
    assert found.loc["drift", ["term", "verdict"]].tolist() == ["day", "fail"]
    assert f"from {days[1800]:%Y-%m-%d} to {days[1999]:%Y-%m-%d}" in found.loc["drift", "message"]


def test_skew_is_found_where_centre_and_coverage_are_right(random):
    stated = stats.norm.ppf([0.01, 0.21, 0.5, 0.71, 0.91])
    quantiles = pd.DataFrame(np.tile(stated, (4000, 1)), columns=LEVELS)
    found = failures(diagnose(random.normal(size=4000), quantiles).findings)
    assert found["check"].tolist() == ["calibration"]
    assert "wrong shape" in found["message"].item()


def test_few_rows_never_pass_a_check_of_calibration():
    verdicts = scenarios.correct(0, n=32).set_index("check")["verdict"]
    assert set(verdicts[["coverage", "bias", "calibration", "local coverage"]]) == {"unknown"}


def test_many_rows_in_few_groups_are_too_few_to_tell():
    assert scenarios.clustered(0, 5).set_index("check").loc["bias", "verdict"] == "unknown"


def test_a_gross_fault_is_found_even_in_few_rows(random):
    found = diagnose(random.normal(size=30), normal_quantiles(np.zeros(30), 0.2, LEVELS)).findings
    assert "too narrow" in failures(found)["message"].iloc[0]
