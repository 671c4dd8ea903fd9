"""What the fitted rows say of a model's error in a quantile, in the mean or in a chance.

Each is turned into a standardised residual, whose mean is 0 whatever the predictors if the model is
right. `debiased.py` regresses those on the predictors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.sampling import Sampling, pit_variables
from calibqr.data.chunks import chunks
from calibqr.data.folds import NO_FOLD
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.diagnostics.marginal.estimator import unrounded
from calibqr.diagnostics.marginal.sieve import Sieve
from calibqr.models.average import Average
from calibqr.models.sample import Sample
from calibqr.models.scoring import tie_draws
from calibqr.plain import Flags, Floats, Integers

_WINDOW = 0.25  # Half the range of normal scores over which a quantile's rate of change is read.
_LEAST_SPREAD = 0.1  # A share of the median spread, so that a few rows cannot dominate.
_UNSEEN_LEVELS = (np.arange(40) + 0.5) / 40


class Functional(NamedTuple):
    """What is averaged: the "quantile" at some `levels`, the chance "above" some, or the "mean"."""

    kind: str
    levels: tuple[float, ...] = (np.nan,)

    def is_rate(self, design: Design) -> bool:
        """Tell whether it is proportional to an exposure."""
        return self.kind == "mean" and design.exposure is not None


class Forecaster(Protocol):
    """The distributions from which a correction starts."""

    design: Design

    def __call__(
        self, clean: pd.DataFrame, features: Features
    ) -> list[tuple[Integers, QuantileFunction]]:
        """Return the rows' positions and their quantile functions, part by part."""

    def for_other_rows(self, count: int) -> "Forecaster":
        """Return the forecaster of this many rows that are not the checked ones."""


class ModelForecaster:
    """The distributions of some rows; in a cross-fit, each from the model that left it out."""

    def __init__(self, model: Average, design: Design, folds: Integers) -> None:
        self.design, self._model = design, model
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

    def for_other_rows(self, count: int) -> "ModelForecaster":
        """Return the forecaster that uses all the folds' models."""
        return ModelForecaster(self._model, self.design, np.full(count, NO_FOLD))


def _spread(function: QuantileFunction) -> Floats:
    """Return half the width of the central 68% of each row's continuous part."""
    return np.asarray(np.diff(replace(function, masses=None).linked_at([-1, 1]))[:, 0] / 2)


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


def dispersion(scores: Floats) -> float:
    """Return the spread of some normal scores, which a few outliers do not set."""
    return float(np.abs(scores - np.median(scores)).clip(1e-9, 3).mean())


@dataclass(frozen=True)
class Checked:
    """Fitted `rows` with their `clean` frame, their features, and the forecasts to correct.

    `unseen` has the normal scores of held-out rows, which show how closely the model follows these.
    """

    forecaster: Forecaster
    rows: Sample
    clean: pd.DataFrame
    features: Features
    unseen: Floats
    seed: int

    def sieve(
        self, functional: Functional, names: Sequence[str], term: str | None, by: str | None
    ) -> Sieve:
        """Return the sieve of some predictors. A rate's correction does not vary with exposure."""
        design, unused = self.forecaster.design, list[int]()
        if functional.is_rate(design):
            kept = {term, by, *design.columns_besides_offsets}
            names, unused = [name for name in names if name in kept], [*design.offsets.columns]
        return Sieve(self.clean, self.features, names, term, by, unused)

    def residuals(self, functional: Functional) -> "Residuals":
        """Return the residuals of a functional."""
        kind = QuantileResiduals if functional.kind == "quantile" else MomentResiduals
        return kind(self, functional)


class Residuals(ABC):
    """The rows' residuals at each level of a functional, shared by all the corrections.

    Attributes
    ----------
    signs : ndarray of shape (rows, levels)
        The residuals, in units in which a correction of 1 takes 1 off their mean.
    information : ndarray of shape (rows, levels)
        The share of a whole row's information that each row has.
    fitted : ndarray of shape (rows, levels)
        The model's own values, in the same units once they are multiplied by the `precision`.
    noise, freedom : ndarray of shape (levels,)
        The variance of a residual, and the degrees of freedom with which that is known.
    shrinkage : float
        By what factor held-out residuals are larger than these.
    """

    signs: Floats
    information: Floats
    fitted: Floats
    noise: Floats
    freedom: Floats

    def __init__(self, checked: Checked, functional: Functional) -> None:
        self.checked, self.functional, rows = checked, functional, checked.rows
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
        self.weights = weights * weights.sum() / (weights @ weights)
        functions = checked.forecaster(checked.clean, checked.features)
        self.scores, spread = np.empty((2, len(rows)))
        (low, high), draws = rows.span, tie_draws(len(rows), checked.seed)
        for at, function in functions:
            self.scores[at] = function.pit_z(low[at], draws[at], high[at])
            spread[at] = _spread(function)
        sampling = Sampling.of_rows(rows)
        self.sampling = sampling.judged_from(pit_variables(normal_level(self.scores)))
        self._unit = float(np.median(spread) or spread.mean() or 1)
        self.precision, self.shrinkage = 1 / np.maximum(spread / self._unit, _LEAST_SPREAD), 1.0
        if len(checked.unseen):
            self.shrinkage = max(dispersion(checked.unseen) / dispersion(self.scores), 1)
        self._measure(functions)

    def precision_of(self, function: QuantileFunction, values: Floats, rates: Floats) -> Floats:
        """Return the factor on each row's sieve: the median spread over its own."""
        return np.asarray(1 / np.maximum(_spread(function) / self._unit, _LEAST_SPREAD))

    @abstractmethod
    def _measure(self, functions: list[tuple[Integers, QuantileFunction]]) -> None:
        """Set the attributes that depend on the functional."""

    @abstractmethod
    def read(self, function: QuantileFunction) -> tuple[Floats, Floats]:
        """Return the functional at each level, and how far a correction of 1 moves it."""


class QuantileResiduals(Residuals):
    """Residuals (τ − 1{u ≤ z}) / density, for the normal scores u and their τ-quantile z.

    A correction moves the level and not the value, which serves every link, floor and mass alike.
    """

    def _measure(self, functions: list[tuple[Integers, QuantileFunction]]) -> None:
        taus, rows = np.array(self.functional.levels), self.checked.rows
        self.z = weighted_quantile(self.scores.clip(-8, 8), taus, rows.weights)
        self.fitted, rates = np.empty((2, len(rows), len(taus)))
        for at, function in functions:
            self.fitted[at] = replace(function, masses=None).linked_at(self.z) / self._unit
            rates[at] = self.read(function)[1]
        # A row whose quantile is held at a floor or a point mass says nothing of its slope.
        self.information = 1.0 * (rates > 0)
        densities, self.freedom = np.transpose([*map(self._density, taus, self.z)])
        densities /= self.shrinkage
        self.noise = taus * (1 - taus) / densities**2
        self.signs = self.information * (taus - (self.scores[:, None] <= self.z)) / densities

    def read(self, function: QuantileFunction) -> tuple[Floats, Floats]:
        """Return the quantiles, and their rate of change in the normal score."""
        z = np.tile(self.z, (len(function), 1))
        linked = function.linked_at(np.hstack([z, z - _WINDOW, z + _WINDOW]))
        values, below, above = np.split(unrounded(function.outcome, linked), 3, axis=1)
        return values, (above - below) / (2 * _WINDOW)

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


class MomentResiduals(Residuals):
    """Residuals of the response, or of the event that it is above a value, over their spread.

    A censored row has the residual that the model expects, given its range. It lacks the share of
    the information that is left as variance within that range (Louis 1982).
    """

    def _measure(self, functions: list[tuple[Integers, QuantileFunction]]) -> None:
        rows, count = self.checked.rows, len(self.functional.levels)
        values, spreads, seen, unseen = np.empty((4, len(rows), count))
        self._least = np.zeros(count)
        for at, function in functions:
            values[at], spreads[at] = self.read(function)
            seen[at], unseen[at] = self._seen(function, rows.take(at))
        self._least = _LEAST_SPREAD * np.sqrt(np.square(spreads).mean(axis=0)).clip(1e-12)
        spreads = np.maximum(spreads, self._least)
        if self.functional.kind == "mean":
            factors = self._factors(values, spreads)
            self._usual_factor = float(np.sqrt(np.square(factors).mean())) or 1.0
            self.precision = np.asarray(factors / self._usual_factor)
        kept = 1 - unseen / spreads**2
        # Negative shares are spread over the other rows, so that the regression stays proper.
        self.information = (
            kept.clip(0) * kept.mean(axis=0).clip(0.02) / kept.clip(1e-9).mean(axis=0)
        )
        self.signs = (seen - values) / spreads
        self.fitted = values / np.median(spreads * self.precision[:, None], axis=0)
        # Small residuals are half believed, since a sample may lack the rare, large ones.
        seen_noise = self.weights @ self.signs**2 / (self.weights @ self.information)
        self.noise = np.minimum(1, (1 + seen_noise) / 2) * self.shrinkage**2
        self.freedom = np.full(count, max(self.weights.sum() - 1, 1))

    def _factors(self, means: Floats, spreads: Floats) -> Floats:
        """Return a GLM's factors, under which each segment's residuals sum to 0.

        With an exposure they make the correction a share of the mean, which so stays proportional.
        """
        is_rate = self.functional.is_rate(self.checked.forecaster.design)
        return np.asarray((means / spreads if is_rate else spreads)[:, 0])

    def precision_of(self, function: QuantileFunction, values: Floats, rates: Floats) -> Floats:
        """Return the factor on each row's sieve."""
        if self.functional.kind != "mean":
            return super().precision_of(function, values, rates)
        return self._factors(values, rates) / self._usual_factor

    def read(self, function: QuantileFunction) -> tuple[Floats, Floats]:
        """Return the means or the chances, and their standard deviations for one row."""
        if self.functional.kind == "mean":
            stride = 2 if function.outcome.discrete else 5
            means, spreads = function.moments(1 / max(len(self.weights), 100), stride)
            return means[:, None], np.maximum(spreads[:, None], self._least)
        chances = function.survival(np.array(self.functional.levels))
        return chances, np.maximum(np.sqrt(chances * (1 - chances)), self._least)

    def _seen(self, function: QuantileFunction, rows: Sample) -> tuple[Floats, Floats]:
        """Return the mean and the variance of what is averaged, given each recorded response."""
        is_mean, levels = self.functional.kind == "mean", np.array(self.functional.levels)
        seen = rows.y[:, None].copy() if is_mean else 1.0 * (rows.y[:, None] > levels)
        unseen, open_ = np.zeros_like(seen), rows.is_censored
        if open_.any():
            function, (low, high) = function.rows(open_), (end[open_] for end in rows.span)
            first, last = (normal_level(z)[:, None] for z in function.pit_bounds(low, high))
            if is_mean:
                values = function.at((first + _UNSEEN_LEVELS * (last - first)).clip(1e-9, 1 - 1e-9))
                seen[open_, 0], unseen[open_, 0] = values.mean(axis=1), values.var(axis=1)
            else:
                shares = (last - 1 + function.survival(levels)) / (last - first).clip(1e-12)
                shares = np.where(
                    low[:, None] > levels, 1, shares.clip(0, 1) * (high[:, None] > levels)
                )
                seen[open_], unseen[open_] = shares, shares * (1 - shares)
        return seen, unseen
