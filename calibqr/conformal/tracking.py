"""Intervals that adapt: quantile tracking (Angelopoulos, Candès and Tibshirani 2023).

Each score is standardised by forecasts of its centre and spread, made from the earlier scores.
On that scale a tail's threshold is its start, plus η times its misses in excess of the target.
While the standardised scores stay within B of the start, that excess cannot pass B/η by more than
the rows that are awaited. So the miss rate tends to at most its target, whatever the sequence.

With several series, those shared forecasts are corrected for each, and each series' own excess is
added to its thresholds. The shared part of a threshold is bounded below, so the same argument
holds within every series.
"""

import math
from collections import deque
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
_CHANGES = np.array([[-np.inf, -10], [np.inf, 10]])  # The limits of a centre and a log spread.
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


class _Issued(NamedTuple):
    """Forecasts of the centre and the log spread, as columns, with the inputs that gave them."""

    inputs: Floats
    forecast: Floats


def _surprises(scores: Floats, forecast: Floats) -> Floats:
    """Return how far finite scores put the centre and the log spread from their forecasts."""
    centre, spread = forecast[..., 0], np.exp(forecast[..., 1])
    errors = ((scores - centre) / spread).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    return np.column_stack([spread * errors, abs(errors) / _MEAN_ERROR - 1])


class _SharedForecasts:
    """Forecasts of the centre and the log spread of all the rows, from their moving averages."""

    def __init__(self, start: Start) -> None:
        self._origin = np.array([start.centre, math.log(start.spread)])
        self._regressions, self._averages = _Regressions(_PRIOR), np.zeros((2, len(_RATES)))

    def issue(self) -> _Issued:
        """Return the forecast for the present time."""
        return _Issued(
            self._averages, self._origin + self._regressions.predict(self._averages).clip(*_CHANGES)
        )

    def learn(self, issued: _Issued, scores: Floats) -> None:
        """Take the finite scores of the time for which a forecast was issued."""
        change = issued.forecast - self._origin
        observed = change + _surprises(scores, issued.forecast).sum(axis=0) / len(scores)
        units = np.array([[math.exp(change[1]), 1]])
        self._regressions.learn(issued.inputs[None], observed[None], units)
        self._averages = self._averages + _RATES * (observed[:, None] - self._averages)


class _SeriesForecasts:
    """Forecasts of each series' centre and log spread, as corrections to the shared ones.

    A series has two sets of moving averages: of its values, and of their differences from the
    shared forecasts. The first suits series that move apart, and the second those that move
    together. One pair of regressions weighs them for all the series, so the forecasts stay near
    the shared ones for as long as the series are alike.
    """

    def __init__(self, count: int) -> None:
        self._regressions, self._times = _Regressions(_OWN_PRIOR), np.zeros(count)
        self._values, self._differences = np.zeros((2, count, 2, len(_RATES)))

    def issue(self, series: Integers, shared: Floats) -> _Issued:
        """Return a forecast for each row. A series with no history gets the shared one."""
        inputs = np.dstack([self._values[series] - shared[:, None], self._differences[series]])
        inputs *= (self._times[series] > 0)[:, None, None]
        return _Issued(inputs, shared + self._regressions.predict(inputs).clip(*_CHANGES))

    def learn(self, issued: _Issued, scores: Floats, series: Integers, shared: Floats) -> None:
        """Take one time's finite scores, each with its row's forecast and series."""
        series, firsts, places, rows = np.unique(
            series, return_index=True, return_inverse=True, return_counts=True
        )
        sums = [np.bincount(places, each) for each in _surprises(scores, issued.forecast).T]
        observed = issued.forecast[firsts] + (np.array(sums) / rows).T
        units = np.exp(issued.forecast[firsts, 1:] * [1, 0])
        self._regressions.learn(issued.inputs[firsts], observed - shared, units)
        self._values[series[self._times[series] == 0]] = shared[:, None]
        self._times[series] += 1
        # A short history is averaged evenly, or the slow averages would stay near their start.
        rates = np.maximum(_RATES, 1 / (self._times[series, None, None] + _BORROWED_TIMES))
        for averages, new in (self._values, observed), (self._differences, observed - shared):
            averages[series] += rates * (new[..., None] - averages[series])


def track_scores(
    scores: Floats, starts: Integers, known: Integers, start: Start, series: Integers | None = None
) -> Floats:
    """Return, for each row, the scores at the lower end, centre and upper end of its interval.

    Parameters
    ----------
    scores : ndarray of shape (n, 3)
        In order of time, each row's first, drawn and last score; NaN where there is no response.
    starts : ndarray
        Where each time's rows start, and last the number of rows.
    known : ndarray
        For each time, how many of the earlier times have their responses known by then.
    series : ndarray, optional
        Each row's series as a code from 0, if each is to have a correction of its own.
    """
    count, shortest = 0 if series is None else int(series.max(initial=0)) + 1, start.shortest
    shared_forecasts, own_forecasts = _SharedForecasts(start), _SeriesForecasts(count)
    own_excess, own_rows, own_times = np.zeros((count, 2)), np.zeros(count), np.zeros(count)
    excess, answered_rows, answered_times = np.zeros(2), 0, 0
    ends, waiting = np.empty((len(scores), 3)), deque[tuple[slice, _Issued, _Issued]]()
    for now, arrived in enumerate(known.tolist()):
        while len(waiting) > now - arrived:
            at, shared, own = waiting.popleft()
            (first, drawn, last), (low, _, high) = scores[at].T, ends[at].T
            is_answered, is_finite = ~np.isnan(drawn), np.isfinite(drawn)
            misses = np.array([last < low, first > high]).T
            beyond = misses - start.miss_rates * is_answered[:, None]
            excess = excess + beyond.sum(axis=0)
            answered_rows += (rows := int(np.count_nonzero(is_answered)))
            answered_times += rows > 0
            if series is not None:
                np.add.at(own_excess, series[at], beyond)
                np.add.at(own_rows, series[at], is_answered)
                own_times[series[at][is_answered]] += 1
            if is_finite.any():
                shared_forecasts.learn(shared, drawn[is_finite])
                if series is not None:
                    own = _Issued(own.inputs[is_finite], own.forecast[is_finite])
                    own_forecasts.learn(
                        own, drawn[is_finite], series[at][is_finite], shared.forecast
                    )
        awaited = (len(waiting) + 1) * answered_rows / max(answered_times, 1)
        step, at = 1 / (_MISSES_PER_SPREAD + awaited), slice(starts[now], starts[now + 1])
        most = math.inf if series is None else _MOST_SHARED
        excess = excess.clip((shortest - start.reaches) / step, most / step)
        reaches = start.reaches + step * excess
        shared = own = shared_forecasts.issue()
        if series is not None:
            codes = series[at]
            # A series awaits its rows of this time, and its usual share of each time still unknown.
            times = 1 / np.maximum(own_times[codes], 1) + len(waiting) / max(answered_times, 1)
            steps = 1 / (_OWN_MISSES_PER_SPREAD + own_rows[codes] * times)[:, None]
            own_excess[codes] = np.maximum(own_excess[codes], (shortest - reaches) / steps)
            reaches = reaches + steps * own_excess[codes]
            own = own_forecasts.issue(codes, shared.forecast)
        ends[at] = own.forecast[..., :1]
        ends[at, ::2] += np.exp(own.forecast[..., 1:]) * reaches * [-1, 1]
        waiting.append((at, shared, own))
    return ends
