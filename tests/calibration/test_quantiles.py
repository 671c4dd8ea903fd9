from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from calibqr.calibration.masses import Masses
from calibqr.calibration.metrics import GRID, ece
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration, fit_recalibration
from calibqr.calibration.tails import Tails


def normal(rows, mean=0.0, sd=1.0, outcome=None):
    values = np.tile([mean - sd, mean, mean + sd], (rows, 1))
    return QuantileFunction(np.array([-1.0, 0, 1]), values, outcome or Outcome())


def test_a_log_link_gives_scipys_lognormal():
    function, truth = normal(1, 1, 0.5, Outcome(Link("log"))), stats.lognorm(0.5, scale=np.e)
    assert function.at(GRID)[0] == pytest.approx(truth.ppf(GRID))
    assert function.cdf(np.array([4.0]))[0] == pytest.approx(truth.cdf(4))
    assert function.cdf(np.array([-1.0]))[0] == 0
    assert [*function.mean(), *function.moments()[1]] == pytest.approx([truth.mean(), truth.std()])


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


def test_a_recalibration_without_its_outermost_points_ignores_one_wild_row():
    scores = stats.norm.ppf(np.arange(1, 201) / 201)
    whole = fit_recalibration(np.append(scores[:-1], 9))
    assert whole.to_raw(np.array([3.0])) > 9
    assert whole.within(0.02).to_raw(np.array([3.0])) == pytest.approx(3)


def tangled(seed, rows=40):
    """Rows with tails and three point masses, and for an odd seed a link and a recalibration."""
    rng = np.random.default_rng(seed)
    values = rng.exponential(0.3, size=(rows, 9)).cumsum(axis=1) - 1
    shapes, reaches = rng.uniform(-0.4, 0 if seed % 2 else 0.4, 2), rng.uniform(0, 3, 2)
    shift = Recalibration(np.array([-1.0, 0.5]), np.array([-0.9, 0.7]))
    return QuantileFunction(
        np.linspace(-2.6, 2.6, 9),
        values,
        Outcome(Link("log" if seed % 2 else "identity")),
        shift if seed % 2 else None,
        Tails((2.0, 2.3), tuple(shapes), tuple(reaches), (6.0, 6.0), rows=1e4, most_raise=4),
        Masses(np.array([0.2, 1.0, 3.0]), rng.dirichlet([1, 1, 1, 4], rows)[:, :3]),
    )


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_with_masses_and_tails_never_cross(seed):
    quantiles = tangled(seed).at_z(np.linspace(-9, 9, 1500))
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_levels_of_a_quantile_hold_its_own_and_are_a_range_only_at_a_mass(seed):
    function = tangled(seed, rows=1000)
    z = np.random.default_rng(seed).uniform(-5, 5, 1000)
    y = function.at_z(z[:, None])[:, 0]
    first, last = function.pit_bounds(y)
    is_mass = np.isin(y, function.masses.values)
    assert 50 < is_mass.sum() < 950
    assert ((first <= z) & (z <= last))[is_mass].all()
    assert first[~is_mass] == pytest.approx(z[~is_mass], abs=1e-6)
    assert last[~is_mass] == pytest.approx(z[~is_mass], abs=1e-6)


def test_the_cdf_with_a_mass_is_that_of_the_mixture():
    function = replace(normal(4), masses=Masses(np.zeros(1), np.full((4, 1), 0.6)))
    y = np.array([-1, -1e-12, 0, 2])
    assert function.cdf(y) == pytest.approx(0.4 * stats.norm.cdf(y) + 0.6 * (y >= 0))


@pytest.mark.parametrize("seed", range(4))
def test_mean_and_expected_shortfall_are_integrals_of_the_quantiles(seed):
    function, middles = tangled(seed, rows=5), (np.arange(40_000) + 0.5) / 40_000
    for found, levels in [
        (function.mean(), middles),
        (function.expected_shortfall(0.9, 1), 0.9 + 0.1 * middles),
        (function.expected_shortfall(0.2, -1), 0.2 * middles),
    ]:
        assert found == pytest.approx(function.at(levels).mean(axis=1), rel=0.02, abs=0.01)


@pytest.mark.parametrize("shape", [0.0, 0.2, 0.4])
def test_a_tail_through_two_quantiles_of_scipys_genpareto_is_that_law(shape):
    truth, tails = stats.genpareto(shape), Tails((2.3, 2.3), (0.0, shape), rows=1e8)
    knots = np.union1d(np.linspace(-4, 2.3, 200), tails.probes)
    function = QuantileFunction(knots, truth.ppf(stats.norm.cdf(knots))[None], tails=tails)
    levels = [0.995, 0.9999, 0.999999]
    assert function.at(levels)[0] == pytest.approx(truth.ppf(levels), rel=0.005)
    assert function.mean()[0] == pytest.approx(truth.mean(), rel=0.005)
    shortfall = truth.expect(lb=truth.ppf(0.99), conditional=True)
    assert function.expected_shortfall(0.99, 1)[0] == pytest.approx(shortfall, rel=0.005)


def test_a_tail_is_flat_for_the_mean_beyond_a_hundred_times_its_rows():
    function = replace(normal(1), tails=Tails((2.3, 2.3), (0.0, 1.2), rows=100))
    levels = ((np.arange(1_000_000) + 0.5) / 1_000_000).clip(1e-4, 1 - 1e-4)
    assert function.mean()[0] == pytest.approx(function.at(levels).mean(), rel=0.01)


def test_a_mass_that_one_function_lacks_has_half_its_chance_in_the_average():
    one = replace(normal(1), masses=Masses(np.array([7.0]), np.array([[0.5]])))
    averaged = QuantileFunction.averaged([one, normal(1, mean=2)], Outcome())
    assert averaged.mean()[0] == pytest.approx(0.25 * 7 + 0.75 * 1)


def test_a_response_that_is_known_only_to_lie_in_a_range_spans_that_ranges_chance():
    function = replace(normal(3), masses=Masses(np.zeros(1), np.full((3, 1), 0.6)))
    low, high = np.array([1, -np.inf, -1]), np.array([np.inf, -1, 2])
    first, last = stats.norm.cdf(function.pit_bounds(low, high))
    expected = 0.4 * (stats.norm.cdf(high) - stats.norm.cdf(low)) + [0, 0, 0.6]
    assert last - first == pytest.approx(expected)
