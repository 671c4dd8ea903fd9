import numpy as np
import pytest

from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.families import Margin

OUTCOMES = [Outcome(), Outcome(Link("log")), Outcome(discrete=True), Outcome(floor=-1, cap=30)]
Z = np.linspace(-60, 60, 1201)


def family(outcome):
    rng, knots = np.random.default_rng(0), np.array([-2.0, 0, 2])
    values = rng.normal(size=(40, 1)) + rng.uniform(0.01, 1, (40, 1)) * knots
    function = QuantileFunction(knots, values, outcome)
    return Margin.of(function, np.array([-4.0, 4.0]), 100), function


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_intervals_are_nested_and_start_as_the_models_own(outcome):
    margin, function = family(outcome)
    values, inner = margin.at_z(function, Z), abs(Z) <= margin.start
    assert (np.diff(values) >= 0).all()
    np.testing.assert_allclose(values[:, inner], function.at_z(Z[inner]))


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("is_limited", [True, False])
def test_a_response_is_reached_exactly_from_its_first_score_to_its_last(outcome, is_limited):
    margin, function = family(outcome)
    margin = margin if is_limited else margin.without_limits()
    y = outcome.observe(np.random.default_rng(1).normal(0, 3, 40))
    (first, last), values = margin.scores(function, y), margin.at_z(function, Z)
    np.testing.assert_array_equal(values >= y[:, None], first[:, None] <= Z)
    np.testing.assert_array_equal(values <= y[:, None], last[:, None] >= Z)


def test_narrow_and_wide_rows_grow_by_the_same_margin_and_then_slow_down():
    margin, function = family(Outcome())
    growth = np.diff(margin.at_z(function, margin.start + np.array([0, 1, 100, 101])))
    np.testing.assert_allclose(growth[:, 0], margin.unit)
    np.testing.assert_allclose(growth[:, 2], margin.unit / 8)
