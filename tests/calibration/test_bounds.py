import numpy as np
import pytest

from calibqr import CalibqrError, ece_bound, validation_size
from calibqr.calibration.bounds import holdout_bound, uniform_bound
from calibqr.calibration.metrics import GRID, ece


@pytest.mark.parametrize(
    ("n", "feasible", "planned", "measured", "expected"),
    [
        (200, 20, 50, 0.03, [0.184273, 0.167849, 0.111995, 0.116541]),
        (1000, 40, 50, 0.02, [0.111736, 0.081648, 0.049404, 0.058702]),
        (5000, 50, 50, 0.01, [0.077770, 0.037570, 0.021504, 0.027308]),
    ],
)
def test_bounds_match_the_specified_table(n, feasible, planned, measured, expected):
    found = [
        ece_bound(0.05, n, feasible),
        uniform_bound(measured, n, planned),
        holdout_bound(measured, n),
        holdout_bound(measured, n, plain=False),
    ]
    assert found == pytest.approx(expected, abs=1e-6)


def test_bounds_stop_at_the_largest_ece():
    assert ece_bound(0.3, 5, 9) == uniform_bound(0.3, 5, 9) == holdout_bound(0.3, 5) == 0.5


@pytest.mark.parametrize("target", [0.051, 0.08, 0.2, 0.49])
def test_validation_size_is_the_least_that_reaches_the_target(target):
    n = validation_size(target, 0.05, 30, confidence=0.9)
    assert ece_bound(0.05, n, 30, 0.9) <= target < ece_bound(0.05, n - 1, 30, 0.9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: validation_size(0.05, 0.05, 3), "Raise target"),
        (lambda: ece_bound(0.05, 0, 3), "at least 1"),
        (lambda: ece_bound(0.05, 100, 0), "m must be"),
        (lambda: ece_bound(0.05, 100, 3, 95), "confidence=0.95"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CalibqrError, match=message):
        call()


def test_holdout_bound_holds_where_it_is_tight():
    # Ranks U² err to one side at every level, so the measured ECE falls short half the time.
    truth = np.abs(np.sqrt(GRID) - GRID).mean()
    measured = [ece(pit) for pit in np.random.default_rng(0).random((1000, 400)) ** 2]
    assert np.mean(np.less(measured, truth)) > 0.4
    assert np.mean([holdout_bound(e, 400, confidence=0.8) >= truth for e in measured]) >= 0.8
