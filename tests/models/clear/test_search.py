"""The worked example of the method's specification: α = 0.2 and ten rows."""

import numpy as np
import pytest

from calibqr.calibration.outcome import Outcome
from calibqr.conformal import comparators
from calibqr.models.clear.search import LAMBDAS, Widths, first_allowed, least_loss, search

Y = np.array([10.5, 9, 13, 10, 16.5, 14.5, 19, 17, 16, 23])
WIDTHS = Widths(
    np.arange(10.0, 20),
    np.array([[1, 1.5, 1, 1, 2, 0.5, 1, 1, 2, 1], [1, 1, 2, 1, 2, 1, 0.5, 1, 1.5, 1]]),
    np.array(
        [
            [0.2, 0.2, 0.3, 1.5, 0.1, 0.4, 1, 0, 0.5, 0.5],
            [0.2, 0.3, 0.1, 1, 0.2, 0.4, 2, 0, 0.5, 0.5],
        ]
    ),
)


def test_the_search_finds_the_published_choice():
    gammas, losses = search(Y, WIDTHS, 0.8)
    best = least_loss(losses)
    assert (len(LAMBDAS), best) == (4011, 1367)
    expected = [1.041718, 1.170725, 0.311830]
    assert [LAMBDAS[best], gammas[best], losses[best]] == pytest.approx(expected, abs=1e-6)
    below, above = gammas[best] * (WIDTHS.aleatoric + LAMBDAS[best] * WIDTHS.epistemic)
    assert (WIDTHS.centre - below)[[0, 1, 9]] == pytest.approx([8.5854, 9, 17.2195], abs=1e-4)
    assert (WIDTHS.centre + above)[[0, 6, 9]] == pytest.approx(
        [11.4146, 19.0245, 20.7805], abs=1e-4
    )


def test_fixed_lambdas():
    gammas, losses = search(Y, WIDTHS, 0.8, lambdas=np.array([0.0, 1.0]))
    assert [*gammas, *losses] == pytest.approx([4, 1.2, 0.53, 0.3134], abs=1e-4)


def test_a_tie_goes_to_the_smallest_lambda():
    agreeing = WIDTHS._replace(epistemic=np.zeros((2, 10)))
    assert least_loss(search(Y, agreeing, 0.8)[1]) == 0


@pytest.mark.parametrize(
    ("best", "error", "least"), [(0, 0.25, 0.5), (0.2, 0.01, 0.3), (0, 9, 1), (5, 0.01, 1)]
)
def test_lambda_is_kept_as_near_1_as_the_rows_allow(best, error, least):
    losses = 1 + (LAMBDAS - best) ** 2
    assert LAMBDAS[first_allowed(losses, error)] == pytest.approx(least, rel=0.01)


def test_cqr_on_residuals():
    ends = WIDTHS.centre[:, None] + WIDTHS.aleatoric.T * [-1, 1]
    assert comparators.cqr_margin(Y, ends, 0.8) == pytest.approx(2.5)


def test_pcs_takes_the_least_factor_that_covers():
    # The rows need 2.5, 10, 10, 2, 12.5, 1.25, 1.5, 0, 4 and 8: the eighth smallest is 10.
    assert comparators.pcs_factor(Y - WIDTHS.centre, WIDTHS, 0.8, None) == pytest.approx(10)
    assert comparators.pcs_factor(np.ones(10), WIDTHS, 0.95, None) == 1000


def test_a_negative_margin_never_turns_an_interval_over():
    ends = comparators.widened(np.array([[1.0, 2, 6]]), -3, Outcome())
    assert ends.tolist() == [[2, 2, 3]]
