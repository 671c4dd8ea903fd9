"""Scores of predictions for each row: PIT values, intervals, pinball loss and CRPS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import row_losses, surprise_of
from calibqr.calibration.censored_pits import CensoredPits, chance_inside
from calibqr.calibration.distributions import Distributions, Stitched
from calibqr.calibration.metrics import GRID, STANDARD_LEVELS, pinball
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.row_metrics import RowMetrics, grid_loss
from calibqr.data.chunks import chunks
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats, Integers

FrameForecast = Callable[[pd.DataFrame], Distributions]
# Errors below these shares of the response's standard deviation are rounding, in each precision.
_SINGLE, _DOUBLE = 1e-5, 1e-10
_LEVEL_ROUNDING = 1e-12


class Band(NamedTuple):
    """Each row's interval, with its centre. A one-sided bound has an infinite end."""

    centre: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Event:
    """The event that a row's PIT lies in (`start`, `end`].

    A response equal to a quantile could count on either side: `possibly` includes such ties, and
    `surely` does not. If the response is censored, `inside` is the event's chance under a correct
    model, given what is known of each row.
    """

    start: float
    end: float
    surely: Flags
    possibly: Flags
    inside: Floats | None = None

    @property
    def chance(self) -> float:
        """The event's probability under a correct model."""
        return round(self.end - self.start, 12)


@dataclass(frozen=True)
class Scores:
    """The scores of each row, from which the checks are computed.

    Attributes
    ----------
    levels : ndarray
        The increasing levels at which the predictions are judged.
    ends : tuple of float
        The levels of `lower` and `upper`. The open end of a one-sided bound is 0 or 1.
    whole : bool
        Whether each row's whole quantile function is known, which makes `pit` exactly
        uniform for a correct model, even with ties.
    first, last : ndarray
        The response is at most the τ-quantile if `first` ≤ τ, and below it if `last` ≤ τ.
    pit : ndarray
        The probability integral transform of the response, randomised where it is tied.
    crossed : ndarray
        Whether the row's quantiles had to be sorted.
    raw : bool
        Whether these are a fit's own quantiles, which its `interval()` adjusts.
    fitted : tuple of float or None
        The levels at which a whole quantile function was fitted, if it is only interpolated
        between them and extrapolated beyond.
    is_linear : bool
        Whether the model is a line at each level, which decides what to advise.
    exact : bool
        Whether every prediction is its response, but for rounding. All rows then count as tied.
    censored : ndarray or None
        If the response is censored, whether each row is. Such a row's PIT lies from `first` to
        `last`, and its `pit` is not used. `pinball` then holds the censored loss, and `crps` NaN.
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
    fitted: tuple[float, ...] | None = None
    is_linear: bool = False
    exact: bool = False
    censored: Flags | None = None

    @property
    def one_sided(self) -> bool:
        """Whether the levels lie in one tail, so that there is a bound and no interval."""
        return self.ends[0] == 0 or self.ends[1] == 1

    @property
    def settles_ties(self) -> bool:
        """Whether the model gives each tie's probability, so that randomised PITs are exact."""
        return self.whole and self.fitted is None

    @property
    def has_tails(self) -> bool:
        """Whether enough levels were fitted to test the model's mean and its far tails."""
        return self.was_fitted(*STANDARD_LEVELS)

    def was_fitted(self, *taus: float) -> bool:
        """Tell whether the model was fitted at all these levels, where 0 and 1 need no fitting."""
        return self.fitted is None or {round(tau, 9) for tau in taus} <= {0, 1, *self.fitted}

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
        if self.has_median:
            return "median"
        return "bound" if self.one_sided else "centre"

    @property
    def width(self) -> Floats:
        """The width of each row's interval; NaN for a one-sided bound."""
        return np.full(len(self.upper), np.nan) if self.one_sided else self.upper - self.lower

    def between(self, start: float, end: float) -> Event:
        """Return the event that the response lies between two quantiles; 0 means no lower one."""
        above, inside = start or -1.0, None
        if self.censored is not None:
            inside = chance_inside(self.first, self.last, start, end)
        return Event(
            start,
            end,
            surely=(self.first > above) & (self.last <= end),
            possibly=(self.last > above) & (self.first <= end),
            inside=inside,
        )

    def censored_pits(self, weights: Floats | None) -> CensoredPits:
        """Return each PIT as a range, which is a point unless its row is censored."""
        assert self.censored is not None
        low, high = normal_score(np.where(self.censored, [self.first, self.last], self.pit))
        return CensoredPits.of(low, high, weights)

    def within(self, tau: float) -> Event:
        """Return the event of no exceedance: below an upper quantile, or above a lower one."""
        return self.between(0, tau) if tau >= 0.5 and self.ends[1] < 1 else self.between(tau, 1)

    def drawn_between(self, start: float, end: float) -> Flags:
        """Mark the rows whose randomised PIT is in (`start`, `end`]."""
        return (self.pit > (start or -1.0) + 1e-12) & (self.pit <= end + 1e-12)

    def central_pairs(self) -> list[tuple[float, float]]:
        """Return the pairs of levels that are symmetric about 0.5, the narrowest interval first."""
        by_mirror = {round(1 - level, 9): level for level in self.levels.tolist()}
        lows = [low for low in self.levels[::-1].tolist() if low < 0.5]
        return [(low, by_mirror[round(low, 9)]) for low in lows if round(low, 9) in by_mirror]

    def interval_score(self, y: Floats) -> Floats:
        """Return the Winkler interval score: width + a miss's distance / its tail's mass."""
        if self.one_sided or self.censored is not None:
            return np.full(len(y), np.nan)
        low, high = self.ends
        below = pinball(y, self.lower[:, None], [low]) / low
        return below + pinball(y, self.upper[:, None], [high]) / (1 - high)


def distributions(
    forecasts: Sequence[FrameForecast], clean: pd.DataFrame, folds: Integers | None
) -> Distributions:
    """Return each row's distribution by the forecast of its fold, or else by the only one."""
    if folds is None:
        return forecasts[0](clean)
    return Stitched.of(folds, lambda fold, rows: forecasts[fold](clean.take(rows)))


def in_chunks(
    forecasts: Sequence[FrameForecast], rows: Observations
) -> Iterator[tuple[slice, Distributions]]:
    """Yield the distributions of the rows, in chunks of bounded size."""
    for part in chunks(len(rows), rows.frame.shape[1]):
        some = rows.take(part)
        yield part, distributions(forecasts, some.table(), some.folds)


def quantiles_of(forecasts: Sequence[FrameForecast], rows: Observations, levels: Floats) -> Floats:
    """Return the rows' quantiles at a few levels."""
    return np.concatenate([function.at(levels) for _, function in in_chunks(forecasts, rows)])


def levels_of(forecasts: Sequence[FrameForecast], rows: Observations, band: Band) -> Floats:
    """Return the levels from which and to which each row's interval runs, as two columns."""
    chunked = in_chunks(forecasts, rows)
    z = [np.column_stack(f.pit_bounds(band.lower[at], band.upper[at])) for at, f in chunked]
    return normal_level(np.concatenate(z))


def score_forecast(
    forecasts: Sequence[FrameForecast],
    rows: Observations,
    draws: Floats,
    ends: tuple[float, float],
    fitted: tuple[float, ...] | None = None,
) -> Scores:
    """Score a model that gives each row a whole quantile function."""
    if rows.ends is not None:
        scores = _score_censored(in_chunks(forecasts, rows), rows, draws, ends)
    else:
        parts = []
        for part, function in in_chunks(forecasts, rows):
            metrics = RowMetrics.of(function, rows.y[part], draws[part], ends)
            parts.append([*metrics, _crps(metrics.pinball)])
        scores = _joined(GRID, ends, True, parts, np.zeros(len(rows), dtype=bool))
    scores = replace(
        scores,
        # A response equals the quantile at its last level too, and is below it only after that.
        first=np.maximum(scores.first - _LEVEL_ROUNDING, 0),
        last=np.minimum(scores.last + _LEVEL_ROUNDING, 1),
        fitted=None if fitted is None else tuple(sorted(round(tau, 9) for tau in fitted)),
        is_linear=fitted is not None,
    )
    if rows.ends is not None:
        return scores
    # Networks work in single precision, and lines in double.
    return _without_rounding(scores, rows.y, draws, _SINGLE if fitted is None else _DOUBLE)


def _score_censored(
    functions: Iterable[tuple[slice, Distributions]],
    rows: Observations,
    draws: Floats,
    ends: tuple[float, float],
) -> Scores:
    (low, high), parts = rows.span, []
    for at, function in functions:
        first, last = map(normal_level, function.pit_bounds(low[at], high[at]))
        pit = first + np.where(low[at] < high[at], 0.5, draws[at]) * (last - first)
        band = function.at([0.5, *np.clip(ends, 1e-9, 1 - 1e-9)]).T
        surprise = surprise_of(function, low[at], high[at])
        parts.append([first, last, pit, *band, surprise, np.full(len(pit), np.nan)])
    scores = _joined(GRID, ends, True, parts, np.zeros(len(rows), dtype=bool))
    loss = row_losses(scores.pinball, low, high, rows.weights)
    return replace(scores, pinball=loss, censored=rows.is_censored)


def score_table(
    quantiles: Floats,
    levels: Floats,
    rows: Observations,
    ends: tuple[float, float],
    outcome: Outcome = Outcome(),  # noqa: B008 (frozen)
) -> Scores:
    """Score a table of quantiles, as `score_quantiles` does, within an outcome's horizon."""
    scores = score_quantiles(outcome.restricted(quantiles), levels, rows.y, ends)
    if rows.ends is None:
        return scores
    if len(levels) < 2:
        raise CalibqrError(
            "A censored response can only be checked against two or more quantiles, which place "
            "its censoring time in the distribution. Add a level, such as the median."
        )
    function = QuantileFunction(normal_score(levels), np.sort(quantiles, axis=1), outcome)
    draws = np.random.default_rng(0).random(len(rows))
    whole = _score_censored([(slice(None), function)], rows, draws, ends)
    pits = whole.censored_pits(rows.weights).evened_between(levels)
    first, last = normal_level([pits.low, pits.high])
    # Levels in one tail say too little of the distribution for a likelihood.
    loss = np.full(len(rows), np.nan) if scores.one_sided else whole.pinball
    scores = replace(scores, pinball=loss, crps=whole.crps, censored=whole.censored)
    return replace(scores, first=first, last=last, pit=(first + last) / 2, exact=False)


def score_quantiles(
    quantiles: Floats, levels: Floats, y: Floats, ends: tuple[float, float]
) -> Scores:
    """Score finite quantiles at increasing levels, sorting any that cross.

    Only the centre and the CRPS look between the levels, by interpolating in the normal score.
    """
    ceilings = np.append(levels, 1.0)
    # A tied value's mass extends an unknown way towards the neighbouring levels. Assume halfway.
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
        loss = pinball(y[part], ordered, levels)
        band, crps = _band_and_crps(ordered, levels, y[part], ends)
        parts.append([ceilings[under], ceilings[reached], pit, *band, loss, crps])
    scores = _joined(levels, ends, False, parts, np.concatenate(crossed))
    return _without_rounding(scores, y, draws, _DOUBLE)


def _band_and_crps(
    ordered: Floats, levels: Floats, y: Floats, ends: tuple[float, float]
) -> tuple[Band, Floats]:
    """Return each row's interval and CRPS. One tail tells too little for a CRPS."""
    low, high = ends
    lower = ordered[:, np.searchsorted(levels, low)] if low > 0 else np.full(len(y), -np.inf)
    upper = ordered[:, np.searchsorted(levels, high)] if high < 1 else np.full(len(y), np.inf)
    if low > 0 and high < 1:
        function = QuantileFunction(normal_score(levels), ordered)
        return Band(function.at([0.5])[:, 0], lower, upper), _crps(grid_loss(function, y))
    bound = lower if low > 0 else upper
    centre = ordered[:, np.searchsorted(levels, 0.5)] if 0.5 in levels else bound
    return Band(centre, lower, upper), np.full(len(y), np.nan)


def _without_rounding(scores: Scores, y: Floats, draws: Floats, precision: float) -> Scores:
    """If the predictions equal the responses but for rounding, treat every row as a tie."""
    errors = np.maximum(np.abs(scores.lower - y), np.abs(scores.upper - y))
    if not errors.max() <= precision * np.std(y.clip(-1e100, 1e100)):
        return scores
    first, last = np.zeros(len(y)), np.ones(len(y))
    return replace(
        scores, first=first, last=last, pit=draws, centre=y, lower=y, upper=y, exact=True
    )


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
