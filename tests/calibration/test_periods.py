"""The choice of periods, and the effective sizes that follow from it."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

from calibqr.calibration.sampling import Sampling


def autoregression(size, memory, random):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=size + 100))[100:]


def judged(values, times, groups=None, **options):
    return Sampling.of(len(values), None, groups, times).judged_from([values], **options)


@pytest.mark.parametrize("rows_a_time", [1, 20])
def test_independent_rows_seldom_get_periods_and_otherwise_lose_nothing(rows_a_time):
    times = np.arange(400) // rows_a_time
    runs = [judged(each, times) for each in np.random.default_rng(0).normal(size=(400, 400))]
    assert np.mean([run.length > 0 for run in runs]) < 0.095  # 0.05, and 4 standard errors
    assert {run.size for run in runs if not run.length} == {400}


def test_rows_that_share_a_shock_count_as_their_times():
    random, times = np.random.default_rng(1), np.arange(3000) // 50
    found = judged(random.normal(size=60)[times] + 0.1 * random.normal(size=3000), times)
    assert (found.length, found.size) == (1, pytest.approx(60))


def test_the_size_of_a_series_is_near_that_of_the_formula_for_an_autoregression():
    found = judged(autoregression(20_000, 0.8, np.random.default_rng(0)), np.arange(20_000))
    assert found.size == pytest.approx(20_000 * (1 - 0.8) / (1 + 0.8), rel=0.2)


def test_the_order_of_the_rows_and_the_units_play_no_part():
    random, times = np.random.default_rng(0), np.arange(500)
    values, order = autoregression(500, 0.8, random), random.permutation(500)
    size = judged(values, times).size
    assert judged(1e-9 * values[order], times[order]).size == pytest.approx(size)


def test_intervals_for_the_mean_of_a_series_hold():
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        found = judged(values := autoregression(1000, 0.8, random), np.arange(1000))
        held.append(abs(values.mean()) < found.margin(found.standard_error(values)))
    assert np.mean(held) > 0.9


@pytest.mark.parametrize("drift", [np.linspace(0, 3, 900), np.repeat([0, 3], [600, 300])])
def test_drift_can_be_kept_from_excusing_itself(drift):
    values, times = drift + np.random.default_rng(0).normal(size=900), np.arange(900) // 30
    assert judged(values, times).size < 30
    assert judged(values, times, ignores_drift=True).size == 900


def test_a_panel_has_the_two_way_standard_error_of_statsmodels():
    random, (times, groups) = np.random.default_rng(0), np.divmod(np.arange(1600), 40)
    values = random.normal(size=40)[times] + random.normal(size=40)[groups]
    both = {"groups": np.column_stack([groups, times])}
    expected = sm.OLS(values, np.ones(1600)).fit(cov_type="cluster", cov_kwds=both).bse[0]
    found = judged(values, times, groups)
    assert found.standard_error(values) == pytest.approx(expected, rel=0.005)
    assert found.size < min(judged(values, times).size, judged(values, None, groups).size)


def test_groups_that_are_the_times_count_once():
    codes = np.arange(600) // 20
    values = np.random.default_rng(0).normal(size=30)[codes]
    assert judged(values, codes, codes).size == pytest.approx(30)


def test_the_periods_of_earlier_rows_can_only_lower_the_size():
    alone = judged(np.random.default_rng(2).normal(size=20), np.arange(20))
    assert (alone.size, alone.knowing((10, 1.0)).size) == (20, pytest.approx(2))
    assert alone.in_periods(10).knowing((2, 0.1)).size == pytest.approx(2)


@pytest.mark.parametrize("times", [[0], [0, 0, 0], [0, 1], [0, 0, 1, 1], list(range(12))])
@pytest.mark.parametrize("ignores_drift", [False, True])
def test_few_times_or_constant_values_give_a_size(times, ignores_drift):
    for values in (np.ones(len(times)), np.arange(len(times), dtype=float)):
        assert 1 <= judged(values, np.array(times), ignores_drift=ignores_drift).size <= len(times)
