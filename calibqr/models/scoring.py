"""Scoring forecasts on one set of rows, chunk by chunk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration import censored_loss, metrics
from calibqr.calibration.censored_pits import CensoredPits
from calibqr.calibration.masses import Masses
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration, fit_recalibration
from calibqr.calibration.row_metrics import RowMetrics
from calibqr.calibration.selection import Candidate
from calibqr.design.features import Features
from calibqr.models.fold import Fold
from calibqr.models.masses.model import MassModel
from calibqr.models.model import Forecast
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.plain import Floats, stored

_OUTLIER_FACTOR = 100  # A row's loss is an outlier beyond this many times the 95th percentile.


def tie_draws(n: int, seed: int) -> Floats:
    """Return the uniform draws that place tied rows within their range of levels."""
    return np.random.default_rng([seed, 1]).random(n)


@stored("scorecard")
@dataclass(frozen=True)
class Scorecard:
    """One forecast's scores on one set of rows; `width` and `coverage` are of raw quantiles.

    If the response is censored, `censored` is the share of these rows that are. `pinball` then
    holds the censored loss, and the effective size allows for the censoring. `coverage` is NaN if
    the censoring hides an end of the interval.
    """

    n: int
    effective_size: float
    ece: float
    sharpness: float
    pinball: float
    width: float
    coverage: float
    outlier_loss: float
    censored: float | None = None

    def candidate(self, step: int, objective: str, recalibrated: bool = False) -> Candidate:
        """Return these scores as a candidate's."""
        scores = self.ece, self.sharpness, self.pinball
        return Candidate(step, objective, *scores, recalibrated, self.outlier_loss)


class Chunk(NamedTuple):
    """Some of a scorer's rows: their fold, features, place among all rows, and point masses."""

    fold: int
    features: Features
    place: slice
    masses: Masses | None


class Scorer:
    """Scores any number of forecasts on the same rows, with the same draws for ties.

    The rows of several folds are pooled, each predicted by its own fold's forecast.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        sharpness: str,
        seed: int,
        level: float = 0.95,
        masses: Sequence[MassModel | None] | None = None,
    ) -> None:
        self.rows, self.sharpness, self.level = Sample.joined(samples), sharpness, level
        self.draws, self.chunks, end = tie_draws(len(self.rows), seed), list[Chunk](), 0
        for fold, sample in enumerate(samples):
            if len(self.rows) and not len(sample):
                continue
            for features in (part.features() for part in sample.parts()):
                model = masses[fold] if masses else None
                place = slice(end, end := end + len(features))
                self.chunks.append(
                    Chunk(fold, features, place, model.predict(features) if model else None)
                )

    @classmethod
    def of(cls, folds: Sequence[Fold], options: Options) -> Self:
        """Return the scorer of the folds' validation rows, which adds their point masses."""
        samples, masses = [fold.validation for fold in folds], [fold.masses for fold in folds]
        return cls(samples, options.sharpness, options.seed, masses=masses)

    def functions(self, forecasts: Sequence[Forecast]) -> list[QuantileFunction]:
        """Return the quantile function of each chunk, given a forecast for each fold."""
        return [forecasts[chunk.fold](chunk.features) for chunk in self.chunks]

    def _whole(
        self, functions: Iterable[QuantileFunction]
    ) -> Iterator[tuple[QuantileFunction, slice]]:
        for function, chunk in zip(functions, self.chunks, strict=True):
            yield replace(function, masses=chunk.masses or function.masses), chunk.place

    def score(self, functions: Iterable[QuantileFunction]) -> Scorecard:
        """Score quantile functions, one for each of `chunks`."""
        if self.rows.ends is not None:
            return self._score_censored(list(functions))
        rows, ends, chunks, spreads = self.rows, metrics.central_levels(self.level), [], []
        for function, at in self._whole(functions):
            chunks.append(RowMetrics.of(function, rows.y[at], self.draws[at], ends))
            spreads.append(metrics.sharpness(function, self.sharpness))
        _, _, pit, _, lower, upper, loss = RowMetrics.joined(chunks)
        usual = _OUTLIER_FACTOR * np.quantile(loss, 0.95, method="lower") or np.inf
        covered, excess = (lower <= rows.y) & (rows.y <= upper), (loss - usual).clip(0)
        columns = (np.concatenate(spreads), loss, upper - lower, covered, excess)
        means = (metrics.average(column, rows.weights) for column in columns)
        ece = metrics.ece(pit, rows.weights)
        return Scorecard(len(rows), rows.effective_size, ece, *means)

    def _score_censored(self, functions: Sequence[QuantileFunction]) -> Scorecard:
        rows, (low, high), chunks = self.rows, self.rows.span, []
        start, end = metrics.central_levels(self.level)
        for function, at in self._whole(functions):
            width = np.diff(function.at([start, end]))[:, 0]
            surprise = censored_loss.surprise_of(function, low[at], high[at])
            chunks.append([metrics.sharpness(function, self.sharpness), surprise, width])
        spread, surprise, width = np.concatenate(chunks, axis=1)
        loss = censored_loss.row_losses(surprise, low, high, rows.weights)
        pits = self._censored_pits(functions)
        curve = pits.curve()
        coverage = pits.share_between(start, end) if curve.reaches(start, end) else np.nan
        sharpness, mean_loss, mean_width, censored = (
            metrics.average(each, rows.weights) for each in (spread, loss, width, rows.is_censored)
        )
        size = curve.effective_size(rows.effective_size)
        return Scorecard(
            len(rows), size, curve.ece(), sharpness, mean_loss, mean_width, coverage, 0.0, censored
        )

    def pit_ranges(self, functions: Iterable[QuantileFunction]) -> Floats:
        """Return the ends of each row's PIT, as normal scores in two columns."""
        (low, high), draws = self.rows.span, self.draws
        return np.concatenate(
            [f.pit_range(low[at], high[at], draws[at]) for f, at in self._whole(functions)]
        )

    def _censored_pits(self, functions: Iterable[QuantileFunction]) -> CensoredPits:
        low, high = self.pit_ranges(functions).T
        return CensoredPits.of(low, high, self.rows.weights)

    def recalibration(self, functions: Iterable[QuantileFunction]) -> Recalibration:
        """Return the map of levels under which the rows' PITs are evenly spread."""
        if self.rows.ends is not None:
            return self._censored_pits(functions).recalibration()
        y, draws = self.rows.y, self.draws
        pit_z = np.concatenate([f.pit_z(y[at], draws[at]) for f, at in self._whole(functions)])
        return fit_recalibration(pit_z, self.rows.weights)
