import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from calibqr.calibration.sampling import Sampling


def test_tails_of_independent_rows_are_the_binomials():
    precision, hits = Sampling(40).precision(), np.arange(41)
    assert precision.at_most(hits / 40, 0.9) == pytest.approx(stats.binom.cdf(hits, 40, 0.9))
    assert precision.at_least(hits / 40, 0.9) == pytest.approx(stats.binom.sf(hits - 1, 40, 0.9))


def test_band_keeps_just_the_counts_that_the_binomial_test_accepts():
    (low,), (high,) = Sampling(200).precision().band(0.9, 0.01)
    hits = np.arange(201)
    accepted = np.minimum(stats.binom.cdf(hits, 200, 0.9), stats.binom.sf(hits - 1, 200, 0.9))
    assert ((low <= hits / 200) & (hits / 200 <= high)).tolist() == (accepted >= 0.01).tolist()


def test_band_holds_a_share_with_very_uneven_weights():
    random = np.random.default_rng(0)
    weights = random.lognormal(0, 1.5, 300)
    low, high = Sampling.of(300, weights, None).precision().band(0.95, 0.02)
    shares = (random.random((5000, 300)) < 0.95) @ weights / weights.sum()
    assert 0.002 < np.mean(shares < low) < 0.028  # 0.02, and 4 standard errors
    assert np.mean(shares > high) < 0.028


def test_standard_error_is_the_clustered_one_of_statsmodels():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(25), 8)
    values = random.normal(size=25)[groups] + random.normal(size=200)
    clustered = sm.OLS(values, np.ones(200)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert Sampling.of(200, None, groups).standard_error(values) == pytest.approx(clustered.bse[0])
    assert Sampling(200).standard_error(values) == pytest.approx(stats.sem(values))


def test_one_group_gives_no_standard_error():
    assert np.isnan(Sampling.of(5, None, np.zeros(5, int)).standard_error(np.arange(5.0)))


def test_groups_are_worth_one_row_each_only_if_their_rows_are_alike():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(400), 5)
    sampling = Sampling.of(2000, None, groups)
    alike = sampling.judged_from([random.normal(size=400)[groups]])
    unrelated = sampling.judged_from([random.normal(size=2000)])
    assert alike.precision().size == pytest.approx([400])
    assert 1600 < unrelated.precision().size[0] <= 2000


def test_cells_count_only_their_own_share_of_a_group():
    groups, cells = np.array([0, 0, 1, 1, 1, 2]), np.array([0, 0, 0, 1, 1, 1])
    # In each cell the groups hold 2 rows and 1: 3² / (2² + 1²).
    assert Sampling.of(6, None, groups).precision(cells).size == pytest.approx([1.8, 1.8])
