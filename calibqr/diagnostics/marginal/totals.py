"""The total of some new rows' responses, with an interval.

Its centre is the sum of the rows' corrected means. It varies for three reasons: the rows' own
noise, which is drawn so that it has the right shape; the error of that centre; and the shocks that
rows of one group or one time share.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.sampling import Sampling
from calibqr.data.chunks import chunks
from calibqr.data.cleaning import with_column
from calibqr.data.folds import NO_FOLD
from calibqr.diagnostics.marginal.checked import averaged_rows, checked_rows
from calibqr.diagnostics.marginal.debiased import OneStep
from calibqr.diagnostics.marginal.residuals import Functional, ModelForecaster
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

_DRAWN_ROWS, _MOST_CELLS, _MOST_DRAWS = 2500, 10**7, 100_000
_NODES, _NODE_STEP = 400, 0.025
_STRATUM = "(stratum)"


class Clusters(NamedTuple):
    """The codes of some rows' groups and the ranks of their times, where they have those."""

    groups: Integers | None
    times: Integers | None


@dataclass
class _Sums:
    """A total's corrected and plain centre, and the variances of its noise and of all the rest."""

    centre: float = 0.0
    plain: float = 0.0
    noise: float = 0.0
    error: float = 0.0
    freedom: float = np.inf


class Totals:
    """The corrected means of new rows, from which the total of any of them follows.

    `steps` keeps the corrections between calls: that for new groups, and that for known ones.
    """

    def __init__(
        self, state: FitState, clean: pd.DataFrame, clusters: Clusters, steps: dict[bool, OneStep]
    ) -> None:
        self._clean, self._clusters = _with_strata(state, clean), clusters
        self._state = state = state.serving(design=replace(state.design, monotone=()))
        self._known = np.zeros(len(clean), dtype=bool)
        if (effects := state.model.models[-1].groups) is not None:
            self._known = effects.are_known(state.design.read_levels(clean))[:, 0]
        self._steps = steps
        if False not in steps:
            steps[False] = _correction(state.for_marginal_effects(), is_clustered=True)
        if self._known.any() and True not in steps:
            steps[True] = _correction(state, is_clustered=False)

    def draws(self, rows: Integers) -> tuple[float, Floats]:
        """Return the expected total of some rows, and draws of it."""
        sums, outcome = _Sums(), self._state.model.outcome
        for is_known in np.unique(self._known[rows]).tolist():
            self._add(sums, rows[self._known[rows] == is_known], is_known)
        rng = np.random.default_rng([self._state.seed, 38])
        totals = self._noise(rows, sums, rng)
        if not outcome.has_ties:  # Ties would be moved off their values.
            narrowing = min(self._steps[False].residuals.noise[0], 1) ** 0.5
            totals = sums.plain + narrowing * (totals - sums.plain)
        errors = rng.standard_t(min(sums.freedom, 1e6), len(totals)) * np.sqrt(sums.error)
        if outcome.floor >= 0 and sums.plain > 0:
            # An error in the rate multiplies a total, which so keeps its chance of being 0.
            change = sums.centre / sums.plain - 1
            factor = 1 + change if change > -0.5 else 0.25 / -change
            sums.centre = factor * sums.plain
            spread = np.sqrt(np.log1p(sums.error / sums.centre**2) / (sums.error or 1))
            totals = totals.clip(0) * factor * np.exp(spread * errors)
        else:
            totals += sums.centre - sums.plain + errors
        limits = len(rows) * outcome.floor, len(rows) * outcome.cap
        return float(np.clip(sums.centre, *limits)), (
            totals.round() if outcome.discrete else totals
        ).clip(*limits)

    def _add(self, sums: _Sums, rows: Integers, is_known: bool) -> None:
        """Add rows that are all of known groups, or all of new ones."""
        step, state = self._steps[is_known], self._state
        gradient, spreads, centre = np.zeros(len(step.coefficients)), np.empty(len(rows)), 0.0
        for part in chunks(len(rows), len(gradient) + 400):
            clean = self._clean.take(rows[part])
            forecaster = ModelForecaster(state.model, state.design, np.full(len(clean), NO_FOLD))
            found = step.for_rows(clean, forecaster)
            gradient += found.gradients(np.ones(len(clean)))[0]
            spreads[part], centre = found.rates[:, 0], centre + found.values.sum()
        variance, freedom = step.variance(0, gradient)
        residuals, noise = step.residuals, float(spreads @ spreads)
        # The fitted rows may vary more than the model says.
        excess = residuals.sampling.mean(np.square(residuals.signs[:, 0])) - 1
        sums.centre += centre
        sums.plain += centre - float(gradient @ step.coefficients[:, 0])
        sums.noise += noise
        sums.error += variance + max(excess, 0) * noise + self._shocks(rows, spreads, is_known)
        sums.freedom = min(sums.freedom, max(freedom, 3))

    def _shocks(self, rows: Integers, spreads: Floats, is_known: bool) -> float:
        """Return the sum of the covariances of the rows that share a group or a period."""
        fitted = self._steps[False].residuals.sampling
        groups, times = (None if each is None else each[rows] for each in self._clusters)
        new = Sampling.of(len(rows), None, groups, times).in_periods(fitted.length)
        in_group = fitted.group_correlation
        if is_known and fitted.groups is not None:
            # Given its effect, a group's rows share only the error in that effect.
            in_group /= 1 + in_group * (fitted.n / (fitted.groups.max() + 1) - 1)
        periods = new.periods
        if periods is None and times is not None and fitted.length:
            periods = np.zeros(len(rows), dtype=int)
        return sum(
            correlation * float(np.square(np.bincount(codes, spreads)).sum() - spreads @ spreads)
            for codes, correlation in ((new.groups, in_group), (periods, fitted.period_correlation))
            if codes is not None
        )

    def _noise(self, rows: Integers, sums: _Sums, rng: np.random.Generator) -> Floats:
        """Draw the sum of independent responses. For many rows, a sample gives its shape."""
        state, some = self._state, rng.permutation(rows)[:_DRAWN_ROWS]
        function = state.model.forecast(state.design.encode(self._clean.take(some)))
        # Each row's quantiles are read once, on a grid that is shifted so that none is favoured.
        grid = (np.arange(_NODES) + rng.random((len(some), 1)) - _NODES / 2) * _NODE_STEP
        values = function.at_z(grid).astype(float)
        count = min(_MOST_DRAWS, _MOST_CELLS // len(some))
        totals = np.zeros(count)
        for own, start in zip(values, grid[:, 0], strict=True):
            nodes = (rng.standard_normal(count, np.float32) - start) / _NODE_STEP + 0.5
            totals += own.take(nodes.astype(int), mode="clip")
        if len(some) == len(rows):
            return totals
        spreads = self._steps[False].residuals.read(function)[1]
        return np.asarray(
            sums.plain + (totals - totals.mean()) * np.sqrt(sums.noise / np.square(spreads).sum())
        )


def _with_strata(state: FitState, clean: pd.DataFrame) -> pd.DataFrame:
    maps = state.conformalization
    return with_column(clean, _STRATUM, maps.strata(clean)) if maps and maps.by else clean


def _correction(state: FitState, is_clustered: bool) -> OneStep:
    """Correct the means on the fitted rows, or on a holdout that came as a frame of its own.

    Such rows, as from `calibrate` or `conformalize`, stand for the new ones better than the rest.
    """
    is_apart = "holdout" in state.kept_rows().own and "holdout" not in state.members[-1].saw
    rows = averaged_rows(state, part="holdout" if is_apart else None)
    rows = rows if is_clustered else replace(rows, groups=None)
    clean, mean = _with_strata(state, rows.table()), Functional("mean")
    checked, by = checked_rows(state, rows, state.design, clean), [_STRATUM] * (_STRATUM in clean)
    sieve = checked.sieve(mean, [*state.design.fixed_predictors, *by], None, next(iter(by), None))
    return OneStep(checked.residuals(mean), sieve)
