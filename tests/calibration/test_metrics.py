import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from calibqr.calibration import metrics
from calibqr.calibration.quantiles import QuantileFunction


def test_pinball_matches_scikit_learn():
    y, *columns = np.random.default_rng(0).normal(size=(3, 50))
    expected = [mean_pinball_loss(y, q, alpha=t) for q, t in zip(columns, (0.1, 0.7), strict=True)]
    found = metrics.pinball(y, np.column_stack(columns), [0.1, 0.7])
    assert found.mean() == pytest.approx(np.mean(expected))


def test_interval_score_by_hand():
    score = metrics.interval_score(np.array([1.0, 5, -2]), np.zeros(3), np.full(3, 4.0), 0.9)
    assert score == pytest.approx([4, 24, 44])


def test_ece_is_zero_for_even_ranks_and_a_half_at_worst():
    assert metrics.ece(np.arange(1, 101) / 100) == pytest.approx(0)
    assert metrics.ece(np.ones(10)) == pytest.approx(0.5)


def test_a_weight_counts_as_repeated_rows():
    pit, counts = np.random.default_rng(0).random(30), np.arange(30) % 4
    assert metrics.ece(pit, counts * 1.0) == pytest.approx(metrics.ece(pit.repeat(counts)))


def test_noise_floor_is_a_perfect_models_mean_ece():
    simulated = [metrics.ece(pit) for pit in np.random.default_rng(0).random((2000, 200))]
    assert metrics.noise_floor(200) == pytest.approx(np.mean(simulated), rel=0.04)


def test_effective_size_by_hand():
    weights = np.array([1.0, 1, 2])
    assert metrics.effective_size(3, weights) == pytest.approx(16 / 6)
    assert metrics.effective_size(3, weights, np.array([0, 0, 1])) == pytest.approx(2)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        ("interval", 2 * 3.919928),
        ("std", 2),
        ("mpiw", np.mean([np.ptp(stats.norm(0, 2).interval(k / 50)) for k in range(1, 50)])),
    ],
)
def test_sharpness_of_a_normal(measure, expected):
    normal = QuantileFunction(np.array([0.0, 1.0]), np.array([[5.0, 7.0]]))
    assert metrics.sharpness(normal, measure)[0] == pytest.approx(expected)
