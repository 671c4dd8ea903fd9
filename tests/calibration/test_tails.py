import numpy as np
import pytest
from scipy import stats

from calibqr.calibration.peaks_over_threshold import LIGHT_SHAPE, fit_far_tail
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.tails import HEAVY, Tails

TAILS = Tails.beyond(-np.inf, np.inf)


def far_tail(values, weights=None, chance=0.001, heaviest=np.inf):
    weights = np.ones(len(values)) if weights is None else weights / weights.mean()
    return fit_far_tail(values, weights, chance, heaviest)


@pytest.mark.parametrize("shape", [-0.2, 0.0, 0.5, 1.2])
def test_the_shape_of_a_large_sample_is_found(shape):
    values = stats.genpareto(shape).rvs(200_000, random_state=0)
    assert far_tail(values).shape == pytest.approx(shape, abs=0.1)


@pytest.mark.parametrize("law", [stats.norm(), stats.lognorm(1), stats.t(3)])
def test_the_far_quantile_is_exceeded_at_its_rate_on_average(law):
    samples = law.rvs((100, 1000), random_state=0)
    assert 1 / 1500 < law.sf([far_tail(values).quantile for values in samples]).mean() < 0.0015


def test_a_few_mistyped_values_do_not_set_the_shape():
    clean = np.random.default_rng(0).normal(size=2000)
    mistyped = np.append(clean, [150, 3e3, 1e4, 1e6, 1e9])
    assert far_tail(mistyped).shape == pytest.approx(far_tail(clean).shape, abs=0.05)


def test_a_distant_second_hump_is_no_heavy_tail():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(0, 0.1, 3000), rng.uniform(5, 15, 90))
    assert far_tail(values).shape < HEAVY
    assert far_tail(values).quantile > 14


def test_repeated_or_rounded_top_values_leave_a_tail_heavy():
    values = np.sort(np.random.default_rng(0).pareto(2, 3000))
    rounded = np.append(values[:-3], values[-3] + [0, 1e-6, 2e-6])
    assert far_tail(values.repeat(8)).shape > 0.3
    assert far_tail(rounded).shape > 0.3


def test_few_or_equal_values_give_a_light_tail():
    assert far_tail(np.array([1.0, 2, 5, 900])).shape == LIGHT_SHAPE
    assert far_tail(np.ones(500)).shape == LIGHT_SHAPE


def test_weights_undo_the_oversampling_of_large_values():
    rng = np.random.default_rng(0)
    values = rng.exponential(2, 20_000)
    quantile = far_tail(values, np.exp(-values / 2)).quantile
    assert quantile == pytest.approx(stats.expon.isf(0.001), rel=0.1)


def test_the_shape_can_be_capped():
    assert far_tail(stats.pareto(2).rvs(2000, random_state=0), heaviest=0.0).shape == 0


def test_the_tails_follow_the_units_of_the_response():
    y, probed = stats.t(4).rvs(3000, random_state=0), np.tile(TAILS.probes, (3000, 1))
    plain = TAILS.fitted(probed, y, None, 3000)
    moved = TAILS.fitted(1e6 * probed + 5, 1e6 * y + 5, None, 3000)
    assert [*moved.shapes, *moved.reaches] == pytest.approx([*plain.shapes, *plain.reaches])
    assert moved.ceilings == pytest.approx([1e6 * ceiling for ceiling in plain.ceilings])


def test_all_the_rows_rein_in_a_row_whose_outer_quantile_is_far_off():
    y = np.random.default_rng(0).normal(size=20_000)
    tails = TAILS.fitted(np.tile(TAILS.probes, (len(y), 1)), y, None, len(y))
    values = np.tile(TAILS.probes, (2, 1))
    values[:, -1] = [1.9, 4.5]
    low, high = QuantileFunction(TAILS.probes, values, tails=tails).at([0.999])[:, 0]
    assert low == pytest.approx(stats.norm.ppf(0.999), abs=0.15)
    assert high < 5.2  # Its own slope would give 6.5.
