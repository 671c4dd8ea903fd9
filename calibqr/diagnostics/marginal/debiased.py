"""Effects in a flexible fit: a one-step correction of the model, and its standard error.

A model that is tuned to predict shrinks its slopes, so their plain average is biased. If the model
were right, each row's normal score u = Φ⁻¹(PIT) would have the τ-quantile z whatever its
predictors. So a Newton step of the quantile regression of u on a `Sieve` b(x) measures the error,
and the corrected quantile is Q(z + b(x)ᵀγ / s(x) | x), with s the row's spread. Moving the level
and not the value serves every link, floor and point mass alike.

An effect with gradient g in γ has the Riesz representer b(x)ᵀ(H + Λ)⁻¹g, for the information H and
the penalties Λ. Its variance is the sandwich of that representer, plus the squared bias that the
penalties are expected to leave. Where rows are correlated, a column counts for as many independent
rows as its design effect leaves.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.sampling import Sampling, pit_variables
from calibqr.data.chunks import chunks
from calibqr.data.folds import NO_FOLD
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.diagnostics.marginal.estimator import Quantiles, unrounded
from calibqr.diagnostics.marginal.penalties import penalties_of
from calibqr.diagnostics.marginal.sieve import Sieve
from calibqr.models.average import Average
from calibqr.models.sample import Sample
from calibqr.models.scoring import tie_draws
from calibqr.plain import Flags, Floats, Integers

_WINDOW = 0.25  # Half the range of normal scores over which a quantile's rate of change is read.
_LEAST_SPREAD = 0.1  # A share of the median spread, so that a few rows cannot dominate.


class Forecaster(Protocol):
    """The distributions from which a correction starts."""

    design: Design

    def __call__(
        self, clean: pd.DataFrame, features: Features
    ) -> list[tuple[Integers, QuantileFunction]]:
        """Return the rows' positions and their quantile functions, part by part."""


class ModelForecaster:
    """The distributions of some rows; in a cross-fit, each from the model that left it out."""

    def __init__(self, model: Average, design: Design, folds: Integers) -> None:
        self.design = design
        self._parts = [
            (model if fold == NO_FOLD else Average.of(model.models[fold]), rows[part])
            for fold in np.unique(folds)
            for rows in [np.flatnonzero(folds == fold)]
            for part in chunks(len(rows), design.width)
        ]

    def __call__(
        self, clean: pd.DataFrame, features: Features
    ) -> list[tuple[Integers, QuantileFunction]]:
        """Return the rows' positions and their quantile functions, part by part."""
        return [(rows, model.forecast(features.take(rows))) for model, rows in self._parts]


def _spread(function: QuantileFunction) -> Floats:
    return np.asarray(np.diff(replace(function, masses=None).linked_at([-1, 1]))[:, 0] / 2)


def _value_and_rate(function: QuantileFunction, z: Floats) -> tuple[Floats, Floats]:
    """Return quantiles on the response's scale, and their rate of change in the normal score."""
    linked = function.linked_at(np.hstack([z, z - _WINDOW, z + _WINDOW]))
    values, below, above = np.split(unrounded(function.outcome, linked), 3, axis=1)
    return values, (above - below) / (2 * _WINDOW)


def jumps(function: QuantileFunction, z: Floats) -> Flags:
    """Flag the scores `z` near which some row's quantile leaps between a point mass and the rest.

    A leap is longer than the central 68% of the row's continuous part.
    """
    if function.masses is None:
        return np.zeros(len(z), dtype=bool)
    ends = [unrounded(function.outcome, function.linked_at(z + by)) for by in (-_WINDOW, _WINDOW)]
    central = unrounded(function.outcome, replace(function, masses=None).linked_at([-1, 1]))
    on_mass = np.isclose(np.array(ends)[..., None], function.masses.values).any(axis=(0, 3))
    return np.asarray((on_mass & (ends[1] - ends[0] > np.diff(central))).any(axis=0))


def _dispersion(scores: Floats) -> float:
    return float(np.abs(scores - np.median(scores)).clip(1e-9, 3).mean())


class Residuals:
    """The rows' normal scores and their density at each level, shared by all terms' corrections."""

    def __init__(
        self,
        forecaster: Forecaster,
        rows: Sample,
        clean: pd.DataFrame,
        features: Features,
        taus: Floats,
        unseen: Floats,
        seed: int,
    ) -> None:
        """`clean` is the frame of the `rows`, and `unseen` the normal scores of held-out rows."""
        self.forecaster, self.clean, self.taus = forecaster, clean, taus
        self.features = features
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
        self.weights = weights * weights.sum() / (weights @ weights)
        functions, draws = forecaster(clean, self.features), tie_draws(len(rows), seed)
        self.scores, spread = np.empty((2, len(rows)))
        for at, function in functions:
            self.scores[at], spread[at] = function.pit_z(rows.y[at], draws[at]), _spread(function)
        sampling = Sampling.of(len(rows), rows.weights, rows.groups, rows.time)
        self.sampling = sampling.judged_from(pit_variables(normal_level(self.scores)))
        self._unit = float(np.median(spread) or spread.mean() or 1)
        self.precision = self.precision_of(spread)
        self.z = weighted_quantile(self.scores.clip(-8, 8), taus, rows.weights)
        self.fitted, rates = np.empty((2, len(rows), len(taus)))
        for at, function in functions:
            self.fitted[at] = replace(function, masses=None).linked_at(self.z) / self._unit
            rates[at] = _value_and_rate(function, np.tile(self.z, (len(at), 1)))[1]
        # A row whose quantile is held at a floor or a point mass says nothing of its slope.
        self.is_free: Flags = rates > 0
        self.densities, self.freedom = np.transpose([*map(self._density, taus, self.z)])
        if len(unseen):
            # Residuals on training rows are too small, which would overstate the density.
            self.densities /= max(_dispersion(unseen) / _dispersion(self.scores), 1)

    def precision_of(self, spread: Floats) -> Floats:
        """Return the inverse of each row's spread, relative to the median spread."""
        return np.asarray(1 / np.maximum(spread / self._unit, _LEAST_SPREAD))

    def _density(self, tau: float, z: float) -> tuple[float, float]:
        """Return the scores' density at z: the normal one, scaled by the count of rows near z.

        Also return the degrees of freedom that the noise in that count gives a standard error.
        """
        size, nominal = self.weights.sum(), normal_score(tau)
        width = 1.5 * size**-0.2
        expected = size * (normal_level(nominal + width) - normal_level(nominal - width))
        found = self.weights @ (np.abs(self.scores - z) < width)
        normal = np.exp(-(nominal**2) / 2) / np.sqrt(2 * np.pi)
        return float(normal * (found + 1) / (expected + 1)), float(expected / 2 + 1)


@dataclass(frozen=True)
class _Step:
    """One level's Newton step. `signs` are (τ − 1{u ≤ z}) / density; `covariance` is (H + Λ)⁻¹."""

    coefficients: Floats
    covariance: Floats
    penalties: Floats
    weights: Floats
    signs: Floats
    noise: float


class OneStep:
    """The one-step (debiased) estimator of the quantiles, on the sieve of one term."""

    def __init__(self, residuals: Residuals, sieve: Sieve) -> None:
        clean, features = residuals.clean, residuals.features
        self._residuals = residuals
        self._sieve = sieve
        self._columns = self._sieve.columns(clean, features) * residuals.precision[:, None]
        self._design_effects = residuals.sampling.design_effects(self._columns)
        self._steps, gram = [], np.empty(0)
        for level, is_free in enumerate(residuals.is_free.T):
            weights = residuals.weights * is_free
            if not level or (is_free != residuals.is_free[:, level - 1]).any():
                scaled = self._columns * np.sqrt(weights)[:, None]
                gram = scaled.T @ scaled
            self._steps.append(self._step(level, weights, gram))

    def _step(self, level: int, weights: Floats, gram: Floats) -> _Step:
        rows, columns = self._residuals, self._columns
        tau, density = rows.taus[level], rows.densities[level]
        noise = tau * (1 - tau) / density**2
        signs = (tau - (rows.scores <= rows.z[level])) / density
        fitted = rows.fitted[:, level] - np.median(rows.fitted[:, level])
        evidence = (weights * (fitted * rows.precision + signs)) @ columns / noise
        blocks, effects = self._sieve.blocks, self._design_effects
        penalties = penalties_of(
            gram / noise, evidence, blocks, noise / rows.weights.sum(), effects
        )
        covariance = np.linalg.inv(gram / noise + np.diag(penalties))
        coefficients = covariance @ ((weights * signs) @ columns / noise)
        return _Step(coefficients, covariance, penalties, weights / noise, signs, noise)

    def quantiles(self, clean: pd.DataFrame) -> Quantiles:
        """Return the corrected quantiles."""
        rows = self._residuals
        features = rows.forecaster.design.encode(clean)
        columns = self._sieve.columns(clean, features)
        coefficients = np.column_stack([step.coefficients for step in self._steps])
        values, rates = np.empty((2, len(clean), len(rows.taus)))
        for at, function in rows.forecaster(clean, features):
            columns[at] *= rows.precision_of(_spread(function))[:, None]
            values[at], rates[at] = _value_and_rate(function, np.tile(rows.z, (len(at), 1)))
        values += rates * (columns @ coefficients)
        values[~features.valid] = np.nan
        return Quantiles(values, rates, columns)

    def is_estimable(self, gradient: Floats) -> bool:
        """Return True, since an effect that the rows do not identify gets a large variance."""
        return True

    def variance(self, level: int, gradient: Floats) -> tuple[float, float]:
        """Return the variance of an effect with this gradient, and its degrees of freedom."""
        rows, step = self._residuals, self._steps[level]
        direction = step.covariance @ gradient
        representer = step.weights * (self._columns @ direction)
        bias = float((step.penalties * self._design_effects) @ direction**2)
        if not (clusterings := rows.sampling.clusterings) or not representer.any():
            return step.noise * float(representer @ representer) + bias, rows.freedom[level]
        # Satterthwaite's degrees of freedom, which are few if a few clusters dominate the effect.
        count = min(effective_size(len(representer), representer**2, each) for each in clusterings)
        freedom = max(count - 1, 1)
        variance = rows.sampling.sum_of_squares(representer * step.signs) * (1 + 1 / freedom)
        return variance + bias, 1 / (1 / freedom + 1 / rows.freedom[level])
