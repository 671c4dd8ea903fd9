"""The backtest of one tail, the far tails of a fit, and the clustering of exceedances."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import compare, diagnose
from calibqr.diagnostics.checks.calibration_tests import ALARM
from calibqr.diagnostics.checks.clustering import clustering_p_value
from reports.diagnostics import scenarios
from reports.diagnostics.scenarios import normal_quantiles

N = 2000


@pytest.fixture
def y():
    return np.random.default_rng(0).normal(size=N)


def finding(result, check):
    return result.findings.set_index("check").loc[check]


def test_the_checks_together_spend_under_a_tenth():
    assert sum(ALARM.values()) < 0.1


@pytest.mark.parametrize(
    "levels", [[0.99], [0.99, 0.995], [0.01, 0.05], [0.5], [0.1, 0.5]], ids=str
)
def test_one_tail_gets_its_exceedances_and_no_interval(y, levels):
    quantiles = normal_quantiles(np.zeros(N), 1, levels)
    result, is_upper = diagnose(y, quantiles), levels[0] >= 0.5
    counts = (quantiles.lt(y, axis=0) if is_upper else quantiles.gt(y, axis=0)).sum().to_numpy()
    chances = 1 - np.array(levels) if is_upper else np.array(levels)
    tails = stats.binom.cdf(counts, N, chances), stats.binom.sf(counts - 1, N, chances)
    table = result.exceedances
    assert table["observed"].tolist() == counts.tolist()
    assert table["expected"].to_numpy() == pytest.approx(N * chances)
    assert table["p_value"].to_numpy() == pytest.approx(np.minimum(2 * np.minimum(*tails), 1))
    assert result.metrics["level"] == pytest.approx(1 - chances.min())
    assert finding(result, "exceedances")["verdict"] == "pass"
    assert "Exceedances among 2,000" in str(result)
    assert "interval" not in str(result).lower()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["width"] is None


def test_a_count_fails_just_when_it_leaves_the_printed_range():
    def row(count):
        bound = pd.Series(np.full(N, 0.5), name=0.99)
        return diagnose(1.0 * (np.arange(N) < count), bound).exceedances.iloc[0]

    low, high = row(20)[["low", "high"]]
    verdicts = [row(count)["verdict"] for count in (low - 1, low, high, high + 1)]
    assert verdicts == ["fail", "pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("level", "sd", "word"), [(0.99, 0.8, "low"), (0.01, 0.8, "high"), (0.95, 1.4, "high")]
)
def test_a_wrong_bound_is_given_its_direction(y, level, sd, word):
    result = diagnose(y, normal_quantiles(np.zeros(N), sd, [level]))
    assert finding(result, "exceedances")["message"].startswith(f"The quantiles are too {word}")


def test_a_bound_that_fails_in_one_group_is_named_and_reported(y, tmp_path):
    data = pd.DataFrame({"desk": np.tile(list("abcd"), N // 4)})
    y = y * np.where(data["desk"] == "c", 2, 1)
    result = diagnose(y, normal_quantiles(np.zeros(N), 1, [0.05]), data, time=np.arange(N))
    message = finding(result, "local coverage")["message"]
    assert message.startswith('The 95% lower bounds are too high for desk = "c"')
    page = result.report(tmp_path / "report.html").read_text("utf-8")
    assert all(
        words in page for words in ("Exceedances among", "UNDER-COVERED", "Rolling coverage")
    )


def test_models_of_one_tail_can_be_compared(y, tmp_path):
    right = normal_quantiles(np.zeros(N), 1, [0.99, 0.995])
    result = compare({"right": right, "low": 0.6 * right}, pd.Series(y))
    assert result.table["pareto"].tolist() == [True, False]
    assert "low: The quantiles are too low" in result.report(tmp_path / "a.html").read_text("utf-8")


def test_the_clustering_test_matches_a_count_of_every_arrangement():
    def spacing(places):
        return np.prod(np.diff([*places, places[0] + 30]))

    seen = (3, 4, 6, 9)
    exact = np.mean([spacing(c) <= spacing(seen) for c in itertools.combinations(range(30), 4)])
    assert clustering_p_value(np.isin(np.arange(30), seen)) == pytest.approx(exact, rel=0.4)


def test_clustering_follows_time_and_not_the_order_of_the_rows(y):
    bound, ordered = normal_quantiles(np.zeros(N), 1, [0.99]), np.sort(y)
    shuffled = np.random.default_rng(1).permutation(N)
    for time, verdict in [(np.arange(N), "fail"), (shuffled, "pass"), (shuffled // 50, "pass")]:
        assert finding(diagnose(ordered, bound, time=time), "clustering")["verdict"] == verdict
    grouped = diagnose(ordered, bound, time=np.arange(N), groups=np.arange(N) // 10)
    assert "not tested" in finding(grouped, "clustering")["message"]


def test_ties_that_vary_with_the_season_are_not_taken_for_clusters():
    rate = np.exp(3 * np.sin(np.arange(N) / 60) - 2)
    y, bound = np.random.default_rng(0).poisson(rate), stats.poisson.ppf(0.95, rate)
    result = diagnose(y, pd.DataFrame({0.95: bound}), time=np.arange(N))
    assert "fail" not in set(result.findings["verdict"])


@pytest.mark.parametrize("fault", scenarios.TAIL_FAULTS)
def test_a_fault_of_the_tails_is_found(fault):
    check, findings = scenarios.TAIL_FAULTS[fault]
    assert any(scenarios.fails(findings(seed), check) for seed in range(2))
