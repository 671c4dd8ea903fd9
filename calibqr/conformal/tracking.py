"""Intervals that adapt: quantile tracking (Angelopoulos, Candès and Tibshirani 2023).

Each tail has a threshold on the signed score, which moves by η·(miss − its target rate) once a
response is known. For scores within a range B, the miss rate over T rows is then within
(B + η)/(ηT) of its target, whatever the sequence; a delay adds to that. The scores are first
centred by a forecast from the earlier ones, which narrows the intervals after a shift.
"""

import os
from collections import deque

import numpy as np

from calibqr.plain import Floats, Integers

_RECENT_ROWS = 100
_STEP_SHARE = float(os.environ.get("STEP", 1 / 20))  # η, as a share of the recent scores' range.
_P = float(os.environ.get("P", 0.5))
# The centre is a ridge regression on moving averages that forget at these rates.
_RATES = 8.0 ** -np.arange(4)
_RIDGE, _MEMORY = 10.0, 2000


class _Centre:
    """A forecast of the next score from moving averages of those that are known."""

    def __init__(self) -> None:
        self.averages: Floats = np.zeros(len(_RATES))
        self.coefficients: Floats = np.zeros(len(_RATES))
        self._gram, self._moments = np.zeros((len(_RATES),) * 2), np.zeros(len(_RATES))

    def learn(self, averages_then: Floats, score: float) -> None:
        """Take one time's mean score, and the averages from which it was forecast."""
        kept = 1 - 1 / _MEMORY
        self._gram = kept * self._gram + np.outer(averages_then, averages_then)
        self._moments = kept * self._moments + score * averages_then
        self.coefficients = np.linalg.solve(
            self._gram + _RIDGE * np.eye(len(_RATES)), self._moments
        )
        self.averages = self.averages + _RATES * (score - self.averages)


def track_scores(
    scores: Floats,
    starts: Integers,
    known: Integers,
    thresholds: Floats,
    miss_rates: Floats,
    history: Floats,
) -> Floats:
    """Return, for each time, the scores at the lower end, centre and upper end of its intervals.

    Parameters
    ----------
    scores : ndarray
        Each row's signed score in order of time, NaN where there is no response.
    starts : ndarray
        Where each time's rows start, and last the number of rows.
    known : ndarray
        For each time, how many of the earlier times have their responses known by then.
    thresholds, miss_rates : ndarray
        The starting threshold and the target of the lower and the upper tail.
    history : ndarray
        Finite scores of held-out rows, which set the first steps.
    """
    centre, recent, done = _Centre(), deque(history[-_RECENT_ROWS:].tolist(), _RECENT_ROWS), 0
    ends, averages = np.empty((len(known), 3)), np.empty((len(known), len(_RATES)))
    lower, upper = thresholds.tolist()
    for now, arrived in enumerate(known.tolist()):
        for then in range(done, arrived):
            own = scores[starts[then] : starts[then + 1]]
            if not len(own := own[~np.isnan(own)]):
                continue
            low, middle, high = ends[then]
            least, most = min(recent), max(recent)
            span = max(most - least, 1e-6)
            # Misses come in runs while responses are awaited, and each run must count for less.
            awaited = (starts[now] - starts[then]) / len(own)
            step = _STEP_SHARE * span / (len(own) * awaited**_P)
            lower -= step * (np.count_nonzero(own < low) - miss_rates[0] * len(own))
            upper += step * (np.count_nonzero(own > high) - miss_rates[1] * len(own))
            # One mistyped response must not move the centre or the step far.
            errors = np.clip(own - middle, least - span / 2, most + span / 2)
            recent.extend(errors.tolist())
            centre.learn(averages[then], middle + errors.mean())
        done, averages[now] = max(done, arrived), centre.averages
        middle = float(centre.averages @ centre.coefficients)
        # Thresholds that have crossed give an interval of one point, which misses.
        meeting = (lower + upper) / 2 if lower > upper else None
        low, high = (lower, upper) if meeting is None else (meeting, meeting)
        ends[now] = middle + low, middle, middle + high
    return ends
