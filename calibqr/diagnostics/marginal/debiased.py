"""A corrected average of a model over some rows, and its standard error.

A model that is tuned to predict is shrunk, and its error does not average out. A Newton step of the
regression of its `Residuals` on a `Sieve` b(x) measures that error. Each row's value is then moved
in proportion to b(x)ᵀγ. Effects, totals and decompositions are all such averages.

An average with gradient g in γ has the Riesz representer b(x)ᵀ(H + Λ)⁻¹g, for the information H and
the penalties Λ. Its variance is the sandwich of that representer, plus the squared bias that the
penalties are expected to leave. Where rows are correlated, a column counts for as many independent
rows as its design effect leaves.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size
from calibqr.diagnostics.marginal.estimator import Estimates
from calibqr.diagnostics.marginal.penalties import penalties_of
from calibqr.diagnostics.marginal.residuals import Forecaster, Residuals
from calibqr.diagnostics.marginal.sieve import Sieve
from calibqr.plain import Floats


@dataclass(frozen=True)
class _Step:
    """One level's Newton step, whose `covariance` is (H + Λ)⁻¹."""

    coefficients: Floats
    covariance: Floats
    penalties: Floats


class OneStep:
    """The one-step (debiased) estimator of a functional, on one sieve."""

    def __init__(self, residuals: Residuals, sieve: Sieve) -> None:
        self.residuals, self._sieve, checked = residuals, sieve, residuals.checked
        self._columns = sieve.columns(checked.clean, checked.features)
        self._columns *= residuals.precision[:, None]
        self._design_effects = residuals.sampling.design_effects(self._columns)
        self._steps, gram = [], np.empty(0)
        for level, shares in enumerate(residuals.information.T):
            if not level or (shares != residuals.information[:, level - 1]).any():
                scaled = self._columns * np.sqrt(residuals.weights * shares)[:, None]
                gram = scaled.T @ scaled
            self._steps.append(self._step(level, gram))

    def _step(self, level: int, gram: Floats) -> _Step:
        rows, noise = self.residuals, self.residuals.noise[level]
        fitted = (rows.fitted[:, level] - np.median(rows.fitted[:, level])) * rows.precision
        both = np.stack([rows.signs[:, level], rows.information[:, level] * fitted])
        score, own = rows.weights * both @ self._columns / noise
        blocks, effects, least = (
            self._sieve.blocks,
            self._design_effects,
            noise / rows.weights.sum(),
        )
        penalties = penalties_of(gram / noise, score + own, blocks, least, effects)
        covariance = np.linalg.inv(gram / noise + np.diag(penalties))
        return _Step(covariance @ score, covariance, penalties)

    def estimates(self, clean: pd.DataFrame) -> Estimates:
        """Return the corrected values of the checked rows, with some column changed."""
        return self.for_rows(clean, self.residuals.checked.forecaster)

    def for_rows(self, clean: pd.DataFrame, forecaster: Forecaster | None = None) -> Estimates:
        """Return the corrected values of any rows; by default, under the checked rows' model."""
        rows = self.residuals
        forecaster = forecaster or rows.checked.forecaster.for_other_rows(len(clean))
        features = forecaster.design.encode(clean)
        columns = self._sieve.columns(clean, features)
        values, rates = np.empty((2, len(clean), len(self._steps)))
        for at, function in forecaster(clean, features):
            values[at], rates[at] = rows.read(function)
            columns[at] *= rows.precision_of(function, values[at], rates[at])[:, None]
        values += rates * (columns @ self.coefficients)
        values[~features.valid] = np.nan
        return Estimates(values, rates, columns)

    @property
    def coefficients(self) -> Floats:
        """The correction's coefficients, as (columns, levels)."""
        return np.column_stack([step.coefficients for step in self._steps])

    def is_estimable(self, gradient: Floats) -> bool:
        """Return True, since an effect that the rows do not identify gets a large variance."""
        return True

    def representer(self, level: int, gradient: Floats) -> tuple[Floats, float]:
        """Return the weight of each row's residual in an average, and the expected squared bias."""
        rows, step = self.residuals, self._steps[level]
        direction = step.covariance @ gradient
        bias = float((step.penalties * self._design_effects) @ direction**2)
        return rows.weights / rows.noise[level] * (self._columns @ direction), bias

    def variance(self, level: int, gradient: Floats) -> tuple[float, float]:
        """Return the variance of an average with this gradient, and its degrees of freedom."""
        rows, (representer, bias) = self.residuals, self.representer(level, gradient)
        squares, freedom = representer**2 * rows.information[:, level], rows.freedom[level]
        variance, parts = rows.noise[level] * squares.sum(), representer * rows.signs[:, level]
        is_quantile = rows.functional.kind == "quantile"
        if not is_quantile:
            # The model may be too narrow, and a sample may lack the rare rows that rule a variance.
            parts = parts * rows.shrinkage
            variance = max(variance, parts @ parts)
        if not (clusterings := rows.sampling.clusterings) or not squares.any():
            return float(variance + bias), freedom
        # Satterthwaite's degrees of freedom, which are few if a few clusters dominate the average.
        count = max(min(effective_size(len(squares), squares, each) for each in clusterings) - 1, 1)
        clustered = rows.sampling.sum_of_squares(parts) * (1 + 1 / count)
        variance = clustered if is_quantile else max(clustered, variance)
        return float(variance + bias), 1 / (1 / count + 1 / freedom)
