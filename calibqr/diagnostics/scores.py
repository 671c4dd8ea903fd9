"""Predictions set against responses, reduced to a few numbers per row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import GRID, pinball
from calibqr.calibration.normal import normal_score
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.row_metrics import RowMetrics, grid_loss
from calibqr.data.chunks import chunks
from calibqr.diagnostics.observations import Observations
from calibqr.plain import Flags, Floats

Forecast = Callable[[pd.DataFrame], QuantileFunction]


@dataclass(frozen=True)
class Event:
    """That a row's PIT lies in (`start`, `end`], whose chance is their difference.

    A response equal to a quantile is on either side of it, so the event has two readings.
    """

    start: float
    end: float
    surely: Flags
    possibly: Flags

    @property
    def chance(self) -> float:
        """The share of rows in which a correct model has the event."""
        return round(self.end - self.start, 12)


@dataclass(frozen=True)
class Scores:
    """What the checks need of each row.

    Attributes
    ----------
    levels : ndarray
        The increasing levels at which the predictions are judged.
    ends : tuple of float
        The levels of `lower` and `upper`.
    whole : bool
        Whether each row's whole quantile function is known, which makes `pit` exactly
        uniform for a correct model, even with ties.
    first, last : ndarray
        The response is at most the τ-quantile if `first` ≤ τ, and below it if `last` ≤ τ.
    pit : ndarray
        The level at which the quantiles reach the response, drawn at random where tied.
    crossed : ndarray
        Whether the row's quantiles had to be sorted.
    raw : bool
        Whether these are a fit's own quantiles, which its `interval()` adjusts.
    """

    levels: Floats
    ends: tuple[float, float]
    whole: bool
    first: Floats
    last: Floats
    pit: Floats
    centre: Floats
    lower: Floats
    upper: Floats
    pinball: Floats
    crps: Floats
    crossed: Flags
    raw: bool

    @property
    def level(self) -> float:
        """The nominal coverage from `lower` to `upper`."""
        return round(self.ends[1] - self.ends[0], 12)

    @property
    def has_median(self) -> bool:
        """Whether `centre` is the model's own median, and not read between its other levels."""
        return 0.5 in self.levels

    @property
    def centre_name(self) -> str:
        """What to call `centre`."""
        return "median" if self.has_median else "centre"

    @property
    def width(self) -> Floats:
        """The width of each row's interval."""
        return self.upper - self.lower

    def between(self, start: float, end: float) -> Event:
        """Return the event that the response lies between two quantiles; 0 means no lower one."""
        above = start or -1.0
        return Event(
            start,
            end,
            surely=(self.first > above) & (self.last <= end),
            possibly=(self.last > above) & (self.first <= end),
        )

    def drawn_between(self, start: float, end: float) -> Flags:
        """Mark the rows whose drawn PIT is in (`start`, `end`]."""
        return (self.pit > (start or -1.0) + 1e-12) & (self.pit <= end + 1e-12)

    def central_pairs(self) -> list[tuple[float, float]]:
        """Return the levels that lie evenly about 0.5, from the narrowest interval outwards."""
        by_mirror = {round(1 - level, 9): level for level in self.levels.tolist()}
        lows = [low for low in self.levels[::-1].tolist() if low < 0.5]
        return [(low, by_mirror[round(low, 9)]) for low in lows if round(low, 9) in by_mirror]

    def interval_score(self, y: Floats) -> Floats:
        """Score each interval: its width, plus a miss's distance over that tail's level."""
        low, high = self.ends
        below = pinball(y, self.lower[:, None], [low]) / low
        return below + pinball(y, self.upper[:, None], [high]) / (1 - high)


def forecasts(forecast: Forecast, rows: Observations) -> Iterator[tuple[slice, QuantileFunction]]:
    """Yield the quantile functions of the rows, in chunks of bounded size."""
    for part in chunks(len(rows), rows.frame.shape[1]):
        yield part, forecast(rows.frame.take(rows.positions[part]).reset_index(drop=True))


def quantiles_of(forecast: Forecast, rows: Observations, levels: Floats) -> Floats:
    """Return the rows' quantiles at a few levels."""
    return np.concatenate([function.at(levels) for _, function in forecasts(forecast, rows)])


def score_forecast(
    forecast: Forecast, rows: Observations, draws: Floats, ends: tuple[float, float]
) -> Scores:
    """Score a model that gives each row a whole quantile function."""
    parts = []
    for part, function in forecasts(forecast, rows):
        metrics = RowMetrics.of(function, rows.y[part], draws[part], ends)
        parts.append([*metrics, _crps(metrics.pinball)])
    return _joined(GRID, ends, True, parts, np.zeros(len(rows), dtype=bool))


def score_quantiles(
    quantiles: Floats, levels: Floats, y: Floats, ends: tuple[float, float]
) -> Scores:
    """Score finite quantiles at increasing levels, sorting any that cross.

    Only the centre and the CRPS look between the levels, by interpolating in the normal score.
    """
    ceilings = np.append(levels, 1.0)
    # A tie reaches some unknown way into the gaps on both sides of its levels: take half.
    halfway = (ceilings + np.append(0.0, levels)) / 2
    draws = np.random.default_rng(0).random(len(y))
    parts, crossed = [], []
    for part in chunks(len(y), len(levels)):
        crossed.append((np.diff(quantiles[part], axis=1) < 0).any(axis=1))
        ordered = np.sort(quantiles[part], axis=1)
        under = (ordered < y[part, None]).sum(axis=1)
        reached = (ordered <= y[part, None]).sum(axis=1)
        drawn = halfway[under] + draws[part] * (halfway[reached] - halfway[under])
        pit = np.where(reached > under, drawn, ceilings[under])
        function = QuantileFunction(normal_score(levels), ordered)
        lower, upper = ordered[:, np.searchsorted(levels, ends)].T
        centre = function.at([0.5])[:, 0]
        loss = pinball(y[part], ordered, levels)
        crps = _crps(grid_loss(function, y[part]))
        parts.append([ceilings[under], ceilings[reached], pit, centre, lower, upper, loss, crps])
    return _joined(levels, ends, False, parts, np.concatenate(crossed))


def _crps(pinball_on_grid: Floats) -> Floats:
    # Twice the integral of the pinball loss, by trapezoids; the loss vanishes at 0 and 1.
    return 2 * pinball_on_grid * len(GRID) / (len(GRID) + 1)


def _joined(
    levels: Floats,
    ends: tuple[float, float],
    whole: bool,
    parts: list[list[Floats]],
    crossed: Flags,
) -> Scores:
    first, last, pit, centre, lower, upper, loss, crps = np.concatenate(parts, axis=1)
    return Scores(
        levels,
        ends,
        whole,
        first,
        last,
        pit,
        centre,
        lower,
        upper,
        loss,
        crps,
        crossed,
        raw=whole,
    )


def thinned(count: int, most: int) -> list[int]:
    """Return up to `most` evenly spaced positions out of `count`, with the first and the last."""
    return sorted({round(position) for position in np.linspace(0, count - 1, min(count, most))})
