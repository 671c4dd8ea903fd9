from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from calibqr.calibration.metrics import GRID, ece
from calibqr.calibration.outcome import Link, Outcome, detect_outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import fit_recalibration


def normal(rows, mean=0.0, sd=1.0, outcome=None):
    values = np.tile([mean - sd, mean, mean + sd], (rows, 1))
    return QuantileFunction(np.array([-1.0, 0, 1]), values, outcome or Outcome())


def test_a_log_link_gives_scipys_lognormal():
    function, truth = normal(1, 1, 0.5, Outcome(Link("log"))), stats.lognorm(0.5, scale=np.e)
    assert function.at(GRID)[0] == pytest.approx(truth.ppf(GRID))
    assert function.cdf(np.array([4.0]))[0] == pytest.approx(truth.cdf(4))
    assert function.cdf(np.array([-1.0]))[0] == 0
    assert [*function.mean(), *function.std()] == pytest.approx([truth.mean(), truth.std()])


def test_cdf_inverts_any_quantile_function():
    rng = np.random.default_rng(0)
    knots, values = np.sort(rng.normal(size=6)), rng.exponential(size=(200, 6)).cumsum(axis=1)
    function, levels = QuantileFunction(knots, values), rng.random((200, 1))
    assert function.cdf(function.at(levels)[:, 0]) == pytest.approx(levels[:, 0])


def test_cdf_of_whole_numbers_includes_the_value():
    counts = normal(3, 1, 2, Outcome(discrete=True, floor=0))
    expected = [0, stats.norm(1, 2).cdf(0.5), stats.norm(1, 2).cdf(2.5)]
    assert counts.cdf(np.array([-0.2, 0, 2.9])) == pytest.approx(expected)


def test_ties_neither_blame_the_truth_nor_forgive_a_narrow_model():
    rng = np.random.default_rng(0)
    y, draws = np.maximum(rng.normal(size=20_000), 0), rng.random(20_000)
    assert ece(normal(len(y), outcome=Outcome(floor=0)).pit(y, draws)) < 0.006
    assert ece(normal(len(y), sd=0.25, outcome=Outcome(floor=0)).pit(y, draws)) > 0.06


def test_recalibration_mends_new_rows_and_has_slope_one_beyond_its_own():
    rng = np.random.default_rng(0)
    old, new = rng.normal(1, 2, size=(2, 5000))
    wrong, draws = normal(5000), rng.random(5000)
    mended = replace(wrong, recalibration=fit_recalibration(wrong.pit_z(old, draws)))
    assert ece(mended.pit(old, draws)) < 0.001
    assert ece(mended.pit(new, draws)) < 0.015 < 0.15 < ece(wrong.pit(new, draws))
    assert np.diff(mended.at_z([6.0, 7.0])[0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("rows", "shared", "is_floor"),
    [(100, 4, False), (100, 5, True), (1000, 19, False), (1000, 20, True)],
)
def test_a_floor_needs_two_percent_of_the_rows_and_five(rows, shared, is_floor):
    y = np.maximum(np.arange(rows), shared - 1) + 0.5
    outcome = detect_outcome(y, Link(), (-np.inf, np.inf), discrete=False, piles=(True, True))
    assert (outcome.floor, outcome.cap) == (y[0] if is_floor else -np.inf, np.inf)
