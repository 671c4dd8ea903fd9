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
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import mul
from typing import Any, NamedTuple, Self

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
# The shared regressions learn at every time at first, and in batches once each time adds little.
_TIMES_PER_BATCH_SIZE, _LARGEST_BATCH = 100, 25
_LARGEST_ERROR = 4.0  # In spreads, so that one mistyped response moves the forecasts little.
_MOST_LOG_CHANGE = 10.0  # Of a spread.
_CHANGES = np.array([[-np.inf, -_MOST_LOG_CHANGE], [np.inf, _MOST_LOG_CHANGE]])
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
        self.coefficients = np.tile(prior, (2, 1))
        self._gram, self._moments = np.zeros((2, len(prior), len(prior))), np.zeros((2, len(prior)))
        self._squares, self._count = np.ones(2), 1.0

    def predict(self, inputs: Floats) -> Floats:
        """Return both forecasts, for inputs whose last two axes are regression and term."""
        return np.asarray((inputs * self.coefficients).sum(axis=-1))

    def learn(self, inputs: Floats, values: Floats, units: Floats, times: int = 1) -> None:
        """Take the cases of some times: their inputs, their values, and the size of their noise."""
        x, y, kept = inputs / units[..., None], values / units, _KEPT**times
        self._gram = kept * self._gram + (x[..., None] * x[..., None, :]).sum(axis=0)
        self._moments = kept * self._moments + (x * (y - x @ self._prior)[..., None]).sum(axis=0)
        self._squares = kept * self._squares + ((y - self.predict(x)) ** 2).sum(axis=0)
        self._count = kept * self._count + len(y)
        penalties = _RIDGES / self._count * self._squares + 1e-6
        penalised = self._gram + penalties[:, None, None] * self._identity
        change = np.linalg.solve(penalised, self._moments[..., None])[..., 0]
        self.coefficients = self._prior + change


class _Issued(NamedTuple):
    """Forecasts of the centre and the log spread, as columns, with the inputs that gave them."""

    inputs: Floats
    forecast: Floats


def _surprises(scores: Floats, forecast: Floats) -> Floats:
    """Return how far finite scores put the centre and the log spread from their forecasts."""
    centre, spread = forecast[..., 0], np.exp(forecast[..., 1])
    errors = ((scores - centre) / spread).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    return np.column_stack([spread * errors, abs(errors) / _MEAN_ERROR - 1])


class _Schedule(NamedTuple):
    """Where each time's rows start, and how many of the earlier times are `known` at each."""

    starts: list[int]
    known: list[int]

    def arrivals(self) -> Iterator[tuple[int, range]]:
        """Yield each time, and the earlier times whose responses arrive just before it."""
        return enumerate(map(range, [0, *self.known], self.known))

    def rows(self, time: int) -> range:
        """Return the positions of a time's rows."""
        return range(self.starts[time], self.starts[time + 1])


def _shared_forecasts(scores: list[float], schedule: _Schedule, start: Start) -> Floats:
    """Return each time's forecast of the centre and the log spread, from their moving averages.

    A series may have very many times of one row each, so this works on plain numbers.
    """
    regressions, rates = _Regressions(_PRIOR), _RATES.tolist()
    weights, averages = regressions.coefficients.tolist(), [[0.0] * len(rates)] * 2
    issued, cases = list[tuple[Any, float, float]](), list[tuple[Any, Any, Any]]()
    learned = 0
    for _, arrived in schedule.arrivals():
        for time in arrived:
            inputs, shift, log_stretch = issued[time]
            centre, spread = start.centre + shift, start.spread * math.exp(log_stretch)
            errors = [
                min(max((scores[row] - centre) / spread, -_LARGEST_ERROR), _LARGEST_ERROR)
                for row in schedule.rows(time)
                if math.isfinite(scores[row])
            ]
            if errors:
                size = sum(map(abs, errors)) / len(errors) / _MEAN_ERROR
                observed = shift + spread * sum(errors) / len(errors), log_stretch + size - 1
                cases.append((inputs, observed, (math.exp(log_stretch), 1.0)))
                averages = [
                    [mean + rate * (new - mean) for mean, rate in zip(own, rates, strict=True)]
                    for own, new in zip(averages, observed, strict=True)
                ]
        if len(cases) > min(learned // _TIMES_PER_BATCH_SIZE, _LARGEST_BATCH):
            seen, values, units = map(np.array, zip(*cases, strict=True))
            regressions.learn(seen, values, units, times=len(cases))
            weights, learned, cases = regressions.coefficients.tolist(), learned + len(cases), []
        shift, log_stretch = (sum(map(mul, *pair)) for pair in zip(weights, averages, strict=True))
        issued.append((averages, shift, min(max(log_stretch, -_MOST_LOG_CHANGE), _MOST_LOG_CHANGE)))
    changes = np.array([each[1:] for each in issued]).reshape(-1, 2)
    return np.asarray(changes + np.array([start.centre, math.log(start.spread)]))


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


def _own_forecasts(scores: Floats, schedule: _Schedule, shared: Floats, series: Integers) -> Floats:
    """Return each row's forecast of the centre and the log spread of its series."""
    forecaster, waiting = _SeriesForecasts(int(series.max(initial=0)) + 1), dict[int, _Issued]()
    forecasts = np.empty((len(scores), 2))
    for now, arrived in schedule.arrivals():
        for time in arrived:
            at, own = slice(*schedule.starts[time : time + 2]), waiting.pop(time)
            if (is_finite := np.isfinite(scores[at])).any():
                own = _Issued(own.inputs[is_finite], own.forecast[is_finite])
                forecaster.learn(own, scores[at][is_finite], series[at][is_finite], shared[time])
        at = slice(*schedule.starts[now : now + 2])
        waiting[now] = forecaster.issue(series[at], shared[now])
        forecasts[at] = waiting[now].forecast
    return forecasts


@dataclass
class _Tally:
    """The misses in excess of their target, and the rows and times that have been answered."""

    excess: float = 0.0
    rows: int = 0
    times: int = 0
    latest: int = -1

    def add(self, excess: float, time: int) -> None:
        """Count one row."""
        self.excess += excess
        self.rows += 1
        self.times += time != self.latest
        self.latest = time


def _reaches(
    distances: list[float], schedule: _Schedule, start: Start, tail: int, series: list[int] | None
) -> list[float]:
    """Return each row's threshold in one tail, which it misses if its distance is greater."""
    first, rate, shortest = (
        float(x[tail]) for x in (start.reaches, start.miss_rates, start.shortest)
    )
    every, tallies, reaches = _Tally(), defaultdict[int, _Tally](_Tally), list[float]()
    most = math.inf if series is None else _MOST_SHARED
    for now, arrived in schedule.arrivals():
        for time in arrived:
            for row in schedule.rows(time):
                if not math.isnan(distances[row]):
                    every.add(excess := (distances[row] > reaches[row]) - rate, time)
                    if series is not None:
                        tallies[series[row]].add(excess, time)
        waiting, answered = now - arrived.stop, max(every.times, 1)
        misses = _MISSES_PER_SPREAD + (waiting + 1) * every.rows / answered
        every.excess = min(max(every.excess, (shortest - first) * misses), most * misses)
        shared = first + every.excess / misses
        if series is None:
            reaches += [shared] * len(schedule.rows(now))
            continue
        for own in (tallies[series[row]] for row in schedule.rows(now)):
            # A series awaits its rows of this time, and its usual share of each time still unknown.
            misses = _OWN_MISSES_PER_SPREAD + own.rows * (
                1 / max(own.times, 1) + waiting / answered
            )
            own.excess = max(own.excess, (shortest - shared) * misses)
            reaches.append(shared + own.excess / misses)
    return reaches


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
    schedule, (first, drawn, last) = _Schedule(starts.tolist(), known.tolist()), scores.T
    shared = _shared_forecasts(drawn.tolist(), schedule, start)
    if series is None:
        centre, log_spread = shared.repeat(np.diff(starts), axis=0).T
    else:
        centre, log_spread = _own_forecasts(drawn, schedule, shared, series).T
    spread, codes = np.exp(log_spread), None if series is None else series.tolist()
    distances = np.where(np.isnan(drawn), np.nan, [centre - last, first - centre]) / spread
    below, above = (_reaches(distances[i].tolist(), schedule, start, i, codes) for i in (0, 1))
    return np.column_stack([centre - spread * below, centre, centre + spread * above])
