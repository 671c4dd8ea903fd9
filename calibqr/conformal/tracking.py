"""Intervals that adapt: quantile tracking (Angelopoulos, Candès and Tibshirani 2023).

Each score is standardised by forecasts of its centre and spread, made from the earlier scores.
On that scale a tail's threshold is its start, plus η times its misses in excess of the target.
While the standardised scores stay within B of the start, that excess cannot pass B/η by more than
the rows that are awaited. So the miss rate tends to at most its target, whatever the sequence.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from calibqr.conformal.intervals import Request, thresholds
from calibqr.conformal.scores import HeldOutScores
from calibqr.plain import Floats, Integers

# 1/η is this plus the rows that are awaited, since those may all miss together.
_MISSES_PER_SPREAD = 20
# The forecasts are ridge regressions on moving averages that forget at these rates.
_RATES = 5.0 ** -np.arange(4)
_PRIOR = np.array([0, 0, 0, 0.3])
_RIDGES = np.array([15.0, 50.0])  # For the centre and the spread, in units of their own noise.
_KEPT = 1 - 1 / 500
_LARGEST_ERROR = 4.0  # In spreads, so that one mistyped response moves the forecasts little.
_LARGEST_LOG_SPREAD = 10.0
_FEWEST_SCORES = 20
_MEAN_ERROR = math.sqrt(2 / math.pi)  # Of a standard normal.


class Start(NamedTuple):
    """The scores' centre and spread before any response arrives, and each tail's state.

    `reaches` are the distances of the lower and the upper end from the centre, in spreads.
    """

    centre: float
    spread: float
    reaches: Floats
    miss_rates: Floats

    @classmethod
    def of(cls, scores: HeldOutScores, request: Request) -> Self:
        """Start at the interval that held-out scores give; with too few, at the model's own."""
        miss = 1 - request.coverage
        rates = {"both": [miss / 2] * 2, "upper": [0, miss], "lower": [miss, 0]}[request.side]
        own = np.array(thresholds(HeldOutScores.none(), request)) * [-1, 1]
        finite = scores.take(np.isfinite(scores.drawn))
        if len(finite) < _FEWEST_SCORES:
            return cls(0.0, 1.0, own, np.array(rates))
        centre, spread = finite.middle(finite.drawn)
        ends, spread = thresholds(finite, request, equal_tailed=True), spread or 1.0
        # A threshold moves only with misses, so one that starts far off would take long to recover.
        reaches = (np.array(ends) - centre) / spread * [-1, 1]
        return cls(centre, spread, reaches.clip(own - 0.5, own + 0.5), np.array(rates))


class _Forecasts:
    """Forecasts of two series that start at 0, each from its own moving averages."""

    def __init__(self) -> None:
        self.averages: Floats = np.zeros((2, len(_RATES)))
        self._coefficients = np.tile(_PRIOR, (2, 1))
        self._gram, self._moments = np.zeros((2, len(_RATES), len(_RATES))), self.averages
        self._squares, self._count, self._identity = np.ones(2), 1.0, np.eye(len(_RATES))

    def values(self) -> list[float]:
        """Return the next value of each."""
        return list((self.averages * self._coefficients).sum(axis=1).tolist())

    def learn(self, averages_then: Floats, values: Floats, units: Floats) -> None:
        """Take one time's values, the averages that forecast them, and the size of their noise."""
        x, y = averages_then / units[:, None], values / units
        self._gram = _KEPT * self._gram + x[:, :, None] * x[:, None]
        self._moments = _KEPT * self._moments + x * (y - x @ _PRIOR)[:, None]
        self._squares = _KEPT * self._squares + (y - (x * self._coefficients).sum(axis=1)) ** 2
        self._count = _KEPT * self._count + 1
        penalties = _RIDGES / self._count * self._squares + 1e-6
        penalised = self._gram + penalties[:, None, None] * self._identity
        self._coefficients = _PRIOR + np.linalg.solve(penalised, self._moments[..., None])[..., 0]
        self.averages = self.averages + _RATES * (values[:, None] - self.averages)


def track_scores(scores: Floats, starts: Integers, known: Integers, start: Start) -> Floats:
    """Return, for each time, the scores at the lower end, centre and upper end of its intervals.

    Parameters
    ----------
    scores : ndarray of shape (n, 3)
        In order of time, each row's first, drawn and last score; NaN where there is no response.
    starts : ndarray
        Where each time's rows start, and last the number of rows.
    known : ndarray
        For each time, how many of the earlier times have their responses known by then.
    """
    forecasts, times = _Forecasts(), len(known)
    ends, spreads = np.empty((times, 3)), np.empty(times)
    averages = np.empty((times, *forecasts.averages.shape))
    # With ties an end may never miss, and would drift inward without limit. It stops at the centre.
    shortest = np.zeros(2) if start.miss_rates.all() else np.minimum(start.reaches - 1, 0)
    excess, answered_rows, answered_times, done = np.zeros(2), 0, 0, 0
    for now, arrived in enumerate(known.tolist()):
        for then in range(done, arrived):
            own = scores[starts[then] : starts[then + 1]]
            first, drawn, last = own[~np.isnan(own[:, 1])].T
            (low, centre, high), spread = ends[then].tolist(), spreads[then]
            misses = np.count_nonzero(last < low), np.count_nonzero(first > high)
            excess = excess + misses - start.miss_rates * len(drawn)
            answered_rows += len(drawn)
            answered_times += len(drawn) > 0
            if count := len(drawn := drawn[np.isfinite(drawn)]):
                errors = ((drawn - centre) / spread).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
                shift = centre - start.centre + spread * errors.sum() / count
                growth = abs(errors).sum() / count / _MEAN_ERROR - 1
                observed = np.array([shift, math.log(spread / start.spread) + growth])
                forecasts.learn(averages[then], observed, np.array([spread / start.spread, 1]))
        done, averages[now], (shift, log_spread) = arrived, forecasts.averages, forecasts.values()
        awaited = (now + 1 - done) * answered_rows / max(answered_times, 1)
        step = 1 / (_MISSES_PER_SPREAD + awaited)
        excess = np.maximum(excess, (shortest - start.reaches) / step)
        log_spread = min(max(log_spread, -_LARGEST_LOG_SPREAD), _LARGEST_LOG_SPREAD)
        centre, spreads[now] = start.centre + shift, start.spread * math.exp(log_spread)
        below, above = spreads[now] * (start.reaches + step * excess)
        ends[now] = centre - below, centre, centre + above
    return ends
