import numpy as np
import pytest

from calibqr.calibration.detection import with_ties
from calibqr.calibration.outcome import Outcome

NOISE = np.random.default_rng(0).normal(size=2000)


def detected(y):
    return with_ties(Outcome(), y, (True, True), only_masses=False)


@pytest.mark.parametrize(
    ("rows", "shared", "is_floor"),
    [(100, 4, False), (100, 5, True), (1000, 19, False), (1000, 20, True)],
)
def test_a_floor_needs_two_percent_of_the_rows_and_five(rows, shared, is_floor):
    outcome = detected(np.maximum(np.arange(rows), shared - 1) + 0.5)
    assert (outcome.floor, outcome.cap) == (shared - 0.5 if is_floor else -np.inf, np.inf)


def test_masses_are_found_at_both_ends_and_between():
    outcome = detected(np.where(np.abs(NOISE) < 0.2, 0, NOISE.clip(-1, 1.5)))
    assert (outcome.floor, outcome.masses, outcome.cap) == (-1, (-1, 0, 1.5), 1.5)


@pytest.mark.parametrize("y", [NOISE, NOISE.round(1), np.round(3 * NOISE)])
def test_rounding_makes_no_mass(y):
    assert detected(y).masses == ()


def test_some_rows_are_left_for_the_rest():
    assert detected(np.repeat([0.0, 7.0], [1900, 100])).masses == (0,)


def test_a_mass_at_zero_has_no_sign():
    assert not np.signbit(detected(-np.maximum(NOISE, 0.0)).masses[0])
