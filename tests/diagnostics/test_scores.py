import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from calibqr.diagnostics.scores import score_forecast, score_quantiles

LEVELS = np.array([0.05, 0.5, 0.95])


def normal_crps(z):
    """Gneiting and Raftery's (2007) closed form, for a standard normal forecast."""
    return z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)


def test_pinball_loss_matches_scikit_learn():
    random = np.random.default_rng(0)
    y, quantiles = random.normal(size=50), np.sort(random.normal(size=(50, 3)))
    losses = [mean_pinball_loss(y, q, alpha=t) for q, t in zip(quantiles.T, LEVELS, strict=True)]
    scores = score_quantiles(quantiles, LEVELS, y, (0.05, 0.95))
    assert scores.pinball.mean() == pytest.approx(np.mean(losses))


def test_interval_score_charges_each_tail_at_its_own_level():
    y, ends = np.array([-1.0, 1.0, 7.0]), np.tile([0.0, 4.0], (3, 1))
    scores = score_quantiles(ends, np.array([0.1, 0.8]), y, (0.1, 0.8))
    assert scores.level == 0.7
    assert scores.interval_score(y) == pytest.approx([4 + 1 / 0.1, 4, 4 + 3 / 0.2])


def test_crps_of_normal_quantiles_matches_the_closed_form():
    z = np.linspace(-2, 2, 9)
    quantiles = np.tile(10 + 3 * stats.norm.ppf(LEVELS), (9, 1))
    scores = score_quantiles(quantiles, LEVELS, 10 + 3 * z, (0.05, 0.95))
    assert scores.crps == pytest.approx(3 * normal_crps(z), rel=0.005)


def test_a_whole_function_gives_exact_ranks_ends_and_crps(observed, normal_model):
    z = np.linspace(-2, 2, 9)
    forecast = normal_model(lambda frame: np.full(len(frame), 10), lambda frame: 3)
    scores = score_forecast([forecast], observed(10 + 3 * z), np.zeros(9), (0.025, 0.975))
    assert scores.pit == pytest.approx(stats.norm.cdf(z))
    assert scores.width == pytest.approx(np.full(9, 6 * 1.959964))
    assert scores.crps == pytest.approx(3 * normal_crps(z), rel=0.005)


def test_events_are_the_plain_comparisons_with_and_without_ties():
    random = np.random.default_rng(0)
    quantiles = np.sort(random.integers(0, 6, (500, 3))).astype(float)
    y, (lower, median, upper) = random.integers(0, 6, 500).astype(float), quantiles.T
    scores = score_quantiles(quantiles, LEVELS, y, (0.05, 0.95))
    inside, below = scores.between(0.05, 0.95), scores.between(0, 0.5)
    np.testing.assert_array_equal(inside.possibly, (lower <= y) & (y <= upper))
    np.testing.assert_array_equal(inside.surely, (lower < y) & (y < upper))
    np.testing.assert_array_equal(below.possibly, y <= median)
    np.testing.assert_array_equal(below.surely, y < median)


def test_crossing_quantiles_are_marked_and_scored_as_sorted():
    y, crossed = np.array([1.5, 1.5, 1.5]), np.array([[1.0, 2, 3], [3, 1, 2], [2, 2, 2]])
    scores = score_quantiles(crossed, LEVELS, y, (0.05, 0.95))
    assert scores.crossed.tolist() == [False, True, False]
    assert scores.pinball[1] == scores.pinball[0]
    assert scores.width.tolist() == [2, 2, 0]
