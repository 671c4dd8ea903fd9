import numpy as np
import pytest

from calibqr.calibration.metrics import interval_score
from calibqr.conformal.intervals import Request
from calibqr.conformal.scores import HeldOutScores
from calibqr.conformal.tracking import Start, track_scores

START = Start.of(HeldOutScores.none(), Request(0.9))
ROWS = 1500
NOISE, LATE = np.random.default_rng(0).normal(size=ROWS), np.arange(ROWS) >= 500


def tracked(z, per_time=1, delay=1):
    starts = np.arange(0, len(z) + 1, per_time)
    known = np.maximum(np.arange(len(starts) - 1) + 1 - delay, 0)
    scores = np.column_stack([z] * 3) if z.ndim == 1 else z
    return track_scores(scores, starts, known, START).T


@pytest.mark.parametrize(
    ("centre", "spread", "per_time", "delay", "loss"),
    [
        (0, 1, 1, 1, 1.03),
        (0, 1, 25, 1, 1.01),
        (4 * LATE, 1, 1, 1, 1.12),
        (4 * LATE, 1, 1, 5, 1.3),
        (4 * LATE, 1, 25, 1, 1.6),
        (0, 1 + 2 * LATE, 1, 1, 1.06),
        (0, 1 - 0.7 * LATE, 1, 1, 1.1),
        (np.arange(ROWS) / 100, 1, 1, 1, 1.12),
    ],
)
def test_each_tail_keeps_its_rate_at_little_more_than_the_true_intervals_score(
    centre, spread, per_time, delay, loss
):
    z = centre + spread * NOISE
    lower, _, upper = tracked(z, per_time, delay)
    assert [np.mean(z < lower), np.mean(z > upper)] == pytest.approx([0.05, 0.05], abs=0.015)
    best = interval_score(z, centre - 1.645 * spread, centre + 1.645 * spread, 0.9).mean()
    assert interval_score(z, lower, upper, 0.9).mean() < loss * best


def test_the_rate_holds_for_a_sequence_that_is_not_random():
    z = np.where(np.arange(3000) % 100 < 20, 3.0, -1.0) + np.sin(np.arange(3000.0) ** 2)
    lower, _, upper = tracked(z)
    assert np.mean((lower <= z) & (z <= upper)) == pytest.approx(0.9, abs=0.02)


def test_one_mistyped_response_hardly_moves_the_intervals():
    z = NOISE[:600].copy()
    z[300] = 1e12
    assert abs(tracked(z) - tracked(NOISE[:600])).max() < 0.6


def test_ends_that_could_not_miss_for_a_long_time_come_back_soon():
    scores = np.column_stack([NOISE] * 3)
    scores[:1200, 0], scores[:1200, 2] = -np.inf, np.inf
    lower, centre, upper = tracked(scores)
    assert ((lower <= centre) & (centre <= upper)).all()
    assert np.mean(((lower <= NOISE) & (upper >= NOISE))[1400:]) > 0.8
