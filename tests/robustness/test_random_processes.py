"""A small slice of the robustness study, with no peer."""

from dataclasses import replace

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
    case = Process(seed, most_rows=600).case(test_rows=100)
    # The properties do not rest on accuracy, and two folds are averaged as five are.
    brief = {"effort": "quick", "folds": 2 if len(case.train) < 200 else None}
    found = properties.check(replace(case, arguments=case.arguments | brief))
    assert all(found.values()), found
