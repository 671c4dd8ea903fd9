"""Intervals that adapt: quantile tracking (Angelopoulos, Candès and Tibshirani 2023).

Each score is standardised by forecasts of its centre and spread, made from the earlier scores.
On that scale a tail's threshold is its start, plus η times its misses in excess of the target.
While the standardised scores stay within B of the start, that excess cannot pass B/η by more than
the rows that are awaited. So the miss rate tends to at most its target, whatever the sequence.

With several series, `track_series` corrects those shared forecasts for each, and adds each series'
own excess to its thresholds. The shared part of a threshold is bounded below, so the same argument
holds within every series.
"""

import math
from collections import deque
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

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
# A series sees only its own misses, which are few, so each moves its threshold further.
_OWN_MISSES_PER_SPREAD = 4
_BORROWED_TIMES = 2  # A series' history starts with this many times at the shared forecasts.
_OWN_PRIOR = np.array([0, 0, 0, 0.5, 0, 0, 0, 0])
_MOST_SHARED = 2.0  # In spreads, so that a series that always misses cannot widen all the others.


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

    @property
    def shortest(self) -> Floats:
        """The least reaches. With ties an end may never miss, and would drift inward for ever."""
        return np.zeros(2) if self.miss_rates.all() else np.minimum(self.reaches - 1, 0)


class _Regressions:
    """Two ridge regressions, for the centre and the log spread, that slowly forget."""

    def __init__(self, prior: Floats) -> None:
        self._prior, self._identity = prior, np.eye(len(prior))
        self._coefficients = np.tile(prior, (2, 1))
        self._gram, self._moments = np.zeros((2, len(prior), len(prior))), np.zeros((2, len(prior)))
        self._squares, self._count = np.ones(2), 1.0

    def predict(self, inputs: Floats) -> Floats:
        """Return both forecasts, for inputs whose last two axes are regression and term."""
        return np.asarray((inputs * self._coefficients).sum(axis=-1))

    def learn(self, inputs: Floats, values: Floats, units: Floats) -> None:
        """Take one time's cases: their inputs, their values, and the size of their noise."""
        x, y = inputs / units[..., None], values / units
        self._gram = _KEPT * self._gram + (x[..., None] * x[..., None, :]).sum(axis=0)
        self._moments = _KEPT * self._moments + (x * (y - x @ self._prior)[..., None]).sum(axis=0)
        self._squares = _KEPT * self._squares + ((y - self.predict(x)) ** 2).sum(axis=0)
        self._count = _KEPT * self._count + len(y)
        penalties = _RIDGES / self._count * self._squares + 1e-6
        penalised = self._gram + penalties[:, None, None] * self._identity
        change = np.linalg.solve(penalised, self._moments[..., None])[..., 0]
        self._coefficients = self._prior + change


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
    return _track_together(scores, starts, known, start)[0]


def _track_together(
    scores: Floats, starts: Integers, known: Integers, start: Start
) -> tuple[Floats, Floats]:
    """Return the result of `track_scores`, and the spread that was forecast for each time."""
    forecasts, times, shortest = _Regressions(_PRIOR), len(known), start.shortest
    ends, spreads = np.empty((times, 3)), np.empty(times)
    averages, inputs = np.zeros((2, len(_RATES))), np.empty((times, 2, len(_RATES)))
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
                units = np.array([[spread / start.spread, 1]])
                forecasts.learn(inputs[then, None], observed[None], units)
                averages = averages + _RATES * (observed[:, None] - averages)
        done, inputs[now] = arrived, averages
        shift, log_spread = forecasts.predict(averages).tolist()
        awaited = (now + 1 - done) * answered_rows / max(answered_times, 1)
        step = 1 / (_MISSES_PER_SPREAD + awaited)
        excess = np.maximum(excess, (shortest - start.reaches) / step)
        log_spread = min(max(log_spread, -_LARGEST_LOG_SPREAD), _LARGEST_LOG_SPREAD)
        centre, spreads[now] = start.centre + shift, start.spread * math.exp(log_spread)
        below, above = spreads[now] * (start.reaches + step * excess)
        ends[now] = centre - below, centre, centre + above
    return ends, spreads


class _SeriesForecasts:
    """Forecasts of how each series' centre and log spread differ from the shared ones.

    A series has two sets of moving averages: of its values, and of their differences from the
    shared forecasts. The first suits series that move apart, and the second those that move
    together. One pair of regressions weighs them for all the series, so the forecasts stay near
    the shared ones for as long as the series are alike.
    """

    def __init__(self, count: int) -> None:
        self.regressions, self.times = _Regressions(_OWN_PRIOR), np.zeros(count)
        self._values, self._differences = np.zeros((2, count, 2, len(_RATES)))

    def inputs(self, series: Integers, shared: Floats) -> Floats:
        """Return the regressions' inputs, which are 0 for a series with no history."""
        inputs = np.dstack([self._values[series] - shared[:, None], self._differences[series]])
        return np.asarray(inputs * (self.times[series] > 0)[:, None, None])

    def add(self, series: Integers, differences: Floats, shared: Floats) -> None:
        """Take one time's differences from the `shared` forecasts into the averages."""
        self._values[series[self.times[series] == 0]] = shared[:, None]
        self.times[series] += 1
        # A short history is averaged evenly, or the slow averages would stay near their start.
        rates = np.maximum(_RATES, 1 / (self.times[series, None, None] + _BORROWED_TIMES))
        for averages, new in (self._values, differences + shared), (self._differences, differences):
            averages[series] += rates * (new[..., None] - averages[series])


class _Issued(NamedTuple):
    """One time's intervals. `places` gives each row's series among those `present`."""

    present: Integers
    places: Integers
    inputs: Floats
    forecast: Floats
    ends: Floats
    spread: Floats


def _sums_by_series(
    scores: Floats, places: Integers, ends: Floats, spreads: Floats
) -> tuple[Floats, ...]:
    """Sum one time's rows, each of which has its place among that time's `ends` and `spreads`.

    The results are the rows with a response, their misses at each end, the rows with a finite
    score, and the sums of those rows' standardised errors and of their sizes.
    """
    (first, drawn, last), (low, centre, high) = scores.T, ends[places].T
    is_finite = np.isfinite(drawn)
    errors = np.where(is_finite, (drawn - centre) / spreads[places], 0)
    errors = errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    columns = ~np.isnan(drawn), last < low, first > high, is_finite, errors, abs(errors)
    rows, below, above, *rest = (np.bincount(places, each).astype(float) for each in columns)
    return rows, np.column_stack([below, above]), *rest


def track_series(
    scores: Floats, starts: Integers, known: Integers, start: Start, series: Integers
) -> Floats:
    """Return, for each row, the scores at the lower end, centre and upper end of its interval.

    The arguments are those of `track_scores`, and each row's series as a code from 0. A series
    with no history gets the centre and the spread of all the rows together.
    """
    together, spreads = _track_together(scores, starts, known, start)
    shared = np.column_stack([together[:, 1], np.log(spreads)])
    count, shortest = int(series.max(initial=-1)) + 1, start.shortest
    forecasts, result = _SeriesForecasts(count), np.empty((len(scores), 3))
    own_excess, own_rows, own_times = np.zeros((count, 2)), np.zeros(count), np.zeros(count)
    excess, answered_rows, answered_times = np.zeros(2), 0.0, 0
    waiting = deque[_Issued]()
    for now, arrived in enumerate(known.tolist()):
        for then in range(now - len(waiting), arrived):
            present, places, inputs, forecast, ends, spread = waiting.popleft()
            rows, misses, finite, errors, sizes = _sums_by_series(
                scores[starts[then] : starts[then + 1]], places, ends, spread
            )
            beyond = misses - start.miss_rates * rows[:, None]
            own_excess[present] += beyond
            own_rows[present] += rows
            own_times[present] += rows > 0
            excess = excess + beyond.sum(axis=0)
            answered_rows += rows.sum()
            answered_times += bool(rows.any())
            if (seen := finite > 0).any():
                units = np.column_stack([spread, np.ones(len(spread))])[seen]
                means = np.column_stack([errors, sizes / _MEAN_ERROR])[seen] / finite[seen, None]
                observed = forecast[seen] + units * (means - [0, 1])
                forecasts.regressions.learn(inputs[seen], observed, units)
                forecasts.add(present[seen], observed, shared[then])
        awaited = (len(waiting) + 1) * answered_rows / max(answered_times, 1)
        step = 1 / (_MISSES_PER_SPREAD + awaited)
        excess = excess.clip((shortest - start.reaches) / step, _MOST_SHARED / step)
        reaches, at = start.reaches + step * excess, slice(starts[now], starts[now + 1])

        places, present = pd.factorize(series[at])
        # A series awaits its rows of this time, and its usual share of each time still unknown.
        times = 1 / np.maximum(own_times[present], 1) + len(waiting) / max(answered_times, 1)
        steps = 1 / (_OWN_MISSES_PER_SPREAD + own_rows[present] * times)[:, None]
        own_excess[present] = np.maximum(own_excess[present], (shortest - reaches) / steps)
        inputs = forecasts.inputs(present, shared[now])
        forecast = forecasts.regressions.predict(inputs)
        forecast[:, 1] = forecast[:, 1].clip(-_LARGEST_LOG_SPREAD, _LARGEST_LOG_SPREAD)
        centre, spread = shared[now, 0] + forecast[:, 0], spreads[now] * np.exp(forecast[:, 1])
        below, above = spread * (reaches + steps * own_excess[present]).T
        ends = np.column_stack([centre - below, centre, centre + above])
        result[at] = ends[places]
        waiting.append(_Issued(present, places, inputs, forecast, ends, spread))
    return result
