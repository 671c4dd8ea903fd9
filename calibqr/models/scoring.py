"""Scoring forecasts on one set of rows, chunk by chunk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from calibqr.calibration import metrics
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.row_metrics import RowMetrics
from calibqr.calibration.selection import Candidate
from calibqr.design.features import Features
from calibqr.models.sample import Sample
from calibqr.plain import Floats, stored

Predictor = Callable[[Features], QuantileFunction]
_OUTLIER_FACTOR = 100  # A row's loss is an outlier beyond this many times the 95th percentile.


def tie_draws(n: int, seed: int) -> Floats:
    """Return the uniform draws that place tied rows within their range of levels."""
    return np.random.default_rng([seed, 1]).random(n)


@stored("scorecard")
@dataclass(frozen=True)
class Scorecard:
    """One forecast's scores on one set of rows; `width` and `coverage` are of raw quantiles."""

    n: int
    effective_size: float
    ece: float
    sharpness: float
    pinball: float
    width: float
    coverage: float
    outlier_loss: float

    def candidate(self, step: int, objective: str, recalibrated: bool = False) -> Candidate:
        """Return these scores as a candidate's."""
        scores = self.ece, self.sharpness, self.pinball
        return Candidate(step, objective, *scores, recalibrated, self.outlier_loss)


class Scorer:
    """Scores any number of forecasts on the same rows, with the same draws for ties."""

    def __init__(self, rows: Sample, sharpness: str, seed: int, level: float = 0.95) -> None:
        self.rows, self.sharpness, self.level = rows, sharpness, level
        self.draws = tie_draws(len(rows), seed)
        self._features = [part.features() for part in rows.parts()]

    def chunks(self) -> Iterator[tuple[Features, slice]]:
        """Yield features, with the slice of the rows that they belong to."""
        start = 0
        for features in self._features:
            yield features, slice(start, start := start + len(features))

    def score(self, forecast: Predictor) -> Scorecard:
        """Score a forecast."""
        return self.score_functions(forecast(features) for features in self._features)

    def score_functions(self, functions: Iterator[QuantileFunction]) -> Scorecard:
        """Score quantile functions, one for each of `chunks`."""
        rows, ends, chunks, spreads = self.rows, metrics.central_levels(self.level), [], []
        for function, (_, at) in zip(functions, self.chunks(), strict=True):
            chunks.append(RowMetrics.of(function, rows.y[at], self.draws[at], ends))
            spreads.append(metrics.sharpness(function, self.sharpness))
        _, _, pit, _, lower, upper, loss = RowMetrics.joined(chunks)
        usual = _OUTLIER_FACTOR * np.quantile(loss, 0.95, method="lower") or np.inf
        covered, excess = (lower <= rows.y) & (rows.y <= upper), (loss - usual).clip(0)
        columns = (np.concatenate(spreads), loss, upper - lower, covered, excess)
        means = (metrics.average(column, rows.weights) for column in columns)
        return Scorecard(len(rows), rows.effective_size, metrics.ece(pit, rows.weights), *means)

    def pit_z(self, forecast: Predictor) -> Floats:
        """Return each row's PIT as a normal score."""
        return np.concatenate(
            [
                forecast(features).pit_z(self.rows.y[rows], self.draws[rows])
                for features, rows in self.chunks()
            ]
        )
