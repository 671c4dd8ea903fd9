"""Effects of a predictor that is constant within groups or within times.

A flexible model can tell the clusters apart by such a predictor, and so learn each one's noise. Its
slope at the fitted rows is then that of the noise, and its residuals there are far too small. The
correction of such an effect therefore starts from a regression on the sieve, whose curves are
smoothed for the number of clusters.
"""

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS, weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.sampling import Sampling, pit_variables
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.marginal.penalties import penalties_of
from calibqr.diagnostics.marginal.sieve import Sieve
from calibqr.models.average import Average
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers

_MOST_WITHIN = 0.1  # The share of its variance that a predictor may have within the clusters.
_ROUNDS, _HUBER = 4, 2.0


def is_cluster_level(column: pd.Series, rows: Sample) -> bool:
    """Tell whether a column of the rows hardly varies within their groups or their times."""
    values = pd.Series(as_numbers(column))
    for labels in (rows.groups, rows.time):
        if labels is None:
            continue
        within = values.groupby(pd.factorize(labels)[0])
        freedom = (within.count() - 1).clip(lower=0).sum()
        squares = np.square(values - within.transform("mean")).sum()
        if squares < _MOST_WITHIN * freedom * values.var():
            return True
    return False


class SieveRegression:
    """A penalised Huber regression on a sieve, plus its residuals' quantiles.

    It is on the link's scale, and has the point masses of the `model`.
    """

    def __init__(
        self, model: Average, design: Design, sieve: Sieve, rows: Sample, clean: pd.DataFrame
    ) -> None:
        """`clean` is the frame of the `rows`, and `design` encodes it."""
        self.design, self._sieve = design, sieve
        self._outcome, self._masses = model.outcome, model.models[0].masses
        is_continuous = ~np.isin(rows.y, model.outcome.masses)
        rows, columns = rows.take(is_continuous), sieve.columns(clean, design.encode(clean))
        columns, targets = columns[is_continuous], rows.drawn_targets(np.random.default_rng(0))
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
        weights = weights * weights.sum() / (weights @ weights)
        gram, targets = (columns.T * weights) @ columns, targets - (centre := np.median(targets))
        sampling = Sampling.of_rows(rows)
        fitted = np.zeros(len(rows))
        for _ in range(_ROUNDS):
            residuals = targets - fitted
            scale = np.sqrt(np.pi / 2) * sampling.mean(np.abs(residuals)) or 1.0
            judged = sampling.judged_from(pit_variables(normal_level(residuals / scale)))
            working = fitted / scale + (residuals / scale).clip(-_HUBER, _HUBER)
            evidence, effects = (weights * working) @ columns, judged.design_effects(columns)
            penalties = penalties_of(gram, evidence, sieve.blocks, 1 / weights.sum(), effects)
            self._coefficients = scale * np.linalg.solve(gram + np.diag(penalties), evidence)
            fitted = columns @ self._coefficients
        self._offsets = centre + weighted_quantile(targets - fitted, STANDARD_LEVELS, rows.weights)

    def __call__(
        self, clean: pd.DataFrame, features: Features
    ) -> list[tuple[Integers, QuantileFunction]]:
        """Return the rows' positions and their quantile functions."""
        centres: Floats = self._sieve.columns(clean, features) @ self._coefficients
        function = QuantileFunction(
            normal_score(STANDARD_LEVELS),
            centres[:, None] + self._offsets,
            self._outcome,
            masses=self._masses.predict(features) if self._masses else None,
        )
        return [(np.arange(len(clean)), function)]

    def for_other_rows(self, count: int) -> "SieveRegression":
        """Return the regression itself, which serves any rows."""
        return self
