import numpy as np
import pytest

from calibqr.calibration.order_statistics import conformal_quantile, rows_needed
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.scores import HeldOutScores


def test_the_quantile_covers_its_level_exactly():
    runs = np.random.default_rng(0).exponential(size=(20_000, 20))
    hits = runs[:, 0] <= conformal_quantile(runs[:, 1:], 0.9)
    assert hits.mean() == pytest.approx(0.9, abs=0.009)  # A rank off by one gives 0.85 or 0.95.


def test_rows_needed():
    assert [rows_needed(level) for level in (0.9, 0.95, 0.99)] == [9, 19, 99]


def test_too_few_scores_give_the_largest():
    assert conformal_quantile(np.array([3.0, 9.0, 1.0]), 0.95) == 9


def test_equal_weights_change_nothing_and_unequal_ones_do():
    scores = np.arange(1.0, 100)
    assert (
        conformal_quantile(scores, 0.8, np.full(99, 7.0)) == conformal_quantile(scores, 0.8) == 80
    )
    assert conformal_quantile(scores, 0.8, np.where(scores <= 50, 1.0, 1e-9)) == 41


def central_scores(function, y):
    first, last = function.pit_bounds(y)
    return HeldOutScores("holdout", first, last, first).central()


def test_a_score_is_the_least_that_reaches_y():
    normal = np.array([0.0, 1.0]), np.tile([10.0, 12.0], (3, 1))
    y = np.array([7.0, 10.0, 110.0])
    assert central_scores(QuantileFunction(*normal), y) == pytest.approx([1.5, 0, 50])
    rounded = QuantileFunction(*normal, Outcome(discrete=True, cap=20))
    assert central_scores(rounded, y) == pytest.approx([1.25, 0, np.inf])
