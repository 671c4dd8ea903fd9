import numpy as np
import pytest

from calibqr.calibration.metrics import GRID
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.recalibration import fit_recalibration
from calibqr.conformal.exact_bound import FEWER_DRAWS, exact_bound, rows_for_bound


@pytest.mark.parametrize(("n", "bound"), [(45, 0.096), (259, 0.038), (1000, 0.019), (3000, 0.011)])
def test_the_bound_is_that_of_the_specification(n, bound):
    # The specification's own simulation, to three decimals. Ours is rounded up past its error.
    assert bound - 0.0005 <= exact_bound(n) <= 1.02 * bound + 0.0005


def test_the_bound_is_a_quantile_of_its_formula_on_sorted_uniforms():
    n = 30
    v = np.sort(np.random.default_rng(0).random((20_000, n)), axis=1)
    v = np.pad(v, [(0, 0), (1, 1)], constant_values=(0, 1))
    ranks = np.round((n + 1) * GRID, 9)
    errors = [abs(v[:, way(ranks).astype(int)] - GRID) for way in (np.floor, np.ceil)]
    worst = np.maximum(*errors).mean(axis=1)
    for confidence, most in [(0.5, 0.525), (0.95, 0.962)]:
        assert confidence <= np.mean(worst <= exact_bound(n, confidence)) <= most


def test_the_bound_is_true_and_tight_for_a_poor_model():
    n, eces = 300, []
    for u in np.random.default_rng(1).random((1500, n)):
        # The model is too narrow and too low: a row at true level u has this score.
        recalibration = fit_recalibration(3 * normal_score(u) + 2)
        reached = normal_level((recalibration.to_raw(normal_score(GRID)) - 2) / 3)
        eces.append(abs(reached - GRID).mean())
    assert 0.015 <= np.mean(np.array(eces) > exact_bound(n)) <= 0.05
    assert 0.25 <= np.mean(np.array(eces) > exact_bound(n, 0.5)) <= 0.5


def test_the_bound_grows_with_confidence_beyond_what_can_be_simulated():
    found = [exact_bound(200, c, FEWER_DRAWS) for c in (0.5, 0.95, 0.998, 1 - 1e-6)]
    assert (np.diff(found) > 0).all()
    assert exact_bound(0) == 0.5


def test_the_rows_for_a_bound_are_enough_and_not_many_more():
    rows = rows_for_bound(0.05)
    assert 150 <= rows <= 170
    assert exact_bound(rows) <= 0.05 < exact_bound(0.85 * rows)
    assert rows_for_bound(1e-12) > 1e23
