"""A small slice of the robustness study, with no peer."""

import pytest

from reports.robustness import properties
from reports.robustness.blunders import trial
from reports.robustness.processes import Process


@pytest.mark.parametrize("seed", range(500, 516))
def test_a_fit_of_a_random_process_does_not_blunder_in_silence(seed):
    scores = trial(Process(seed, most_rows=1500).case(test_rows=400))
    assert not scores["silent"], scores


@pytest.mark.parametrize("seed", range(500, 506))
def test_the_properties_of_any_fit_hold(seed):
    found = properties.check(Process(seed, most_rows=600).case(test_rows=100))
    assert all(found.values()), found
