import numpy as np
import pytest

from calibqr.calibration import selection
from calibqr.calibration.pareto import front_metrics, on_front
from calibqr.calibration.selection import Candidate


def random_candidates(seed):
    scores = np.random.default_rng(seed).uniform([0, 1, 1], [0.1, 2, 1.05], (15, 3))
    return [Candidate(step, "pinball", *row) for step, row in enumerate(scores)]


@pytest.mark.parametrize("slack", [None, 0.0, 0.01])
def test_choice_is_the_sharpest_feasible_candidate_within_the_slack(slack):
    for seed in range(30):
        candidates = random_candidates(seed)
        limit = np.inf if slack is None else (1 + slack) * min(c.pinball for c in candidates)
        for eps in (0.005, 0.03, 0.08, candidates[0].ece):
            allowed = [c for c in candidates if c.ece <= eps and c.pinball <= limit]
            expected = min(allowed, key=lambda c: c.sharpness).step if allowed else None
            assert selection.choose(selection.sharpest_by_eps(candidates, slack), eps) == expected


@pytest.mark.parametrize("slack", [None, 0.01])
def test_no_candidate_is_discarded_that_a_later_eps_selects(slack):
    for seed in range(30):
        candidates = random_candidates(seed)
        needed = {position for _, position in selection.sharpest_by_eps(candidates, slack)}
        for seen in range(1, len(candidates)):
            kept = selection.may_be_chosen(candidates[:seen], slack)
            assert needed & set(range(seen)) <= kept


def test_a_recalibrated_candidate_is_neither_feasible_nor_on_the_front():
    plain, mended = Candidate(1, "pinball", 0.04, 2, 1), Candidate(1, "pinball", 0, 1, 1, True)
    assert selection.front([plain, mended]).tolist() == [True, False]
    assert not mended.is_feasible(0.05)


def test_front_matches_its_definition_with_ties():
    points = np.random.default_rng(0).integers(8, size=(40, 2)).astype(float)
    points = points[points.sum(axis=1) > 4]
    beaten = [any((q <= p).all() and (q < p).any() for q in points) for p in points]
    assert (~on_front(points)).tolist() == beaten


def test_hv_gd_and_igd_worked_by_hand():
    # Scaled, a is (0, 1) and (½, ½); b is (1, 0) and (1, 1). The corner is (1.1, 1.1).
    sets = {"a": np.array([[0.01, 30], [0.02, 20]]), "b": np.array([[0.03, 10], [0.03, 30]])}
    front_area = 0.5 * 0.1 + 0.5 * 0.6 + 0.1 * 1.1
    found = front_metrics(sets)
    assert found["a"] == pytest.approx({"hv": 0.41 / front_area, "gd": 0, "igd": (0.5 / 3) ** 0.5})
    assert found["b"] == pytest.approx({"hv": 0.11 / front_area, "gd": 0.5, "igd": 0.5**0.5})


def test_a_wild_response_does_not_widen_the_slack():
    candidates = [
        Candidate(step, "pinball", 0.01, 1, 1e6 + loss, outlier_loss=1e6)
        for step, loss in enumerate([2, 1.005, 1])
    ]
    assert selection.within_slack(candidates, 0.01) == [1, 2]
