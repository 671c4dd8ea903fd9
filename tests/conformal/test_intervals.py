"""Each guarantee, on standard normal scores whose true coverage is known exactly."""

import numpy as np
import pytest
from scipy import stats

from calibqr.calibration.order_statistics import rows_needed, tolerance_rank
from calibqr.conformal.intervals import Request, caveats, thresholds
from calibqr.conformal.quantiles import pools
from calibqr.conformal.scores import HeldOutScores

KINDS = [("upper", False), ("lower", False), ("both", False), ("both", True)]
BIAS = 0.7


def scores_of(z, **more):
    return HeldOutScores("holdout", z, z, z, **more)


def coverages(n, request, equal_tailed):
    runs = np.random.default_rng(n).normal(BIAS, size=(1500, n))
    ends = np.array([thresholds(scores_of(z), request, equal_tailed)[:2] for z in runs])
    return np.diff(stats.norm.cdf(ends, BIAS))[:, 0]


@pytest.mark.parametrize(("side", "equal_tailed"), KINDS)
@pytest.mark.parametrize(("n", "expected"), [(19, 16 / 20), (20, 17 / 21)])
def test_mean_coverage_is_the_least_that_reaches_the_level(side, equal_tailed, n, expected):
    # A rank off by one moves it by 0.05.
    found = coverages(n, Request(0.8, side), equal_tailed).mean()
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("side", "equal_tailed"), KINDS)
def test_a_tolerance_interval_covers_with_its_confidence(side, equal_tailed):
    # Rank 27 of 30 has a confidence of 0.877; ranks 26 and 28 have 0.745 and 0.956.
    found = np.mean(coverages(30, Request(0.8, side, 0.8), equal_tailed) >= 0.8)
    assert found == pytest.approx(0.877, abs=0.034)


def test_the_tolerance_rank_is_the_least_with_the_confidence():
    for n, coverage, confidence in [(59, 0.95, 0.95), (100, 0.9, 0.5), (1000, 0.99, 0.9)]:
        k = tolerance_rank(n, coverage, confidence)
        assert stats.beta.sf(coverage, k, n + 1 - k) >= confidence
        assert stats.beta.sf(coverage, k - 1, n + 2 - k) < confidence


def test_a_95_95_bound_needs_59_rows():
    request, z = Request(0.95, "upper", 0.95), np.linspace(-3, 3, 59)
    assert rows_needed(0.95, 0.95) == 59
    ends = thresholds(scores_of(z), request)
    assert ends.upper == pytest.approx(3)
    assert caveats(scores_of(z), request, ends) == []
    [caveat] = caveats(scores_of(z[1:]), request, ends)
    assert "at least 59 holdout rows, and this fit has 58" in caveat


@pytest.mark.parametrize(("side", "equal_tailed"), KINDS)
def test_ties_never_lower_the_coverage(side, equal_tailed):
    rng, hits = np.random.default_rng(2), []
    for _ in range(500):
        z, step = rng.normal(size=39), rng.uniform(0.1, 1, 39)
        first = np.floor(z / step) * step
        last = first + step
        scores = HeldOutScores("holdout", first[:19], last[:19], z[:19])
        lower, upper = thresholds(scores, Request(0.8, side), equal_tailed)
        hits.append(np.mean((last[19:] >= lower) & (first[19:] <= upper)))
    assert 0.785 <= np.mean(hits) <= 0.83


def test_small_strata_share_a_pool_and_a_small_pool_borrows_all_rows():
    strata = np.repeat([0, 1, 2, 3], [9, 8, 30, 1])  # The last code is that of no level.
    scores = scores_of(np.arange(48.0), strata=strata)
    is_own, each = pools(scores, 3, Request(0.9))
    assert is_own.tolist() == [True, False, True]
    assert [own.pit.tolist() for own in each] == [
        [*range(9)],
        [*range(17, 47)],
        [*range(9, 17), 47],
    ]
    is_own, each = pools(scores, 3, Request(0.95))
    assert is_own.tolist() == [False, False, True]
    assert [len(own) for own in each] == [30, 48]
