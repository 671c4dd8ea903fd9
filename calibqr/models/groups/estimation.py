"""Estimating the effects of groups from the residuals of a model of the rows within them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.calibration.normal import normal_score
from calibqr.models.encoder.units import LevelUnits
from calibqr.models.groups.effects import (
    KNOTS,
    GroupEffects,
    RowEffects,
    at_knots,
    log_odds_of,
    moments,
    multiplier,
    odds_factor,
)
from calibqr.models.groups.intercepts import Case, Normal, Posterior, fit_intercepts
from calibqr.models.model import Model
from calibqr.models.offsets import whole_forecast
from calibqr.models.sample import Sample
from calibqr.plain import Flags, Floats, Integers

_FEWEST_FOR_SCALE = 8
_EVIDENCE = 3.0  # In standard errors. Without it, all levels share one scale.
_LOGISTIC_STEPS = 6
# For G normal effects, the mean squared gap between their quantiles and the normal's, which is the
# squared Wasserstein distance, averages about 1.2 / G. A gap under twice that is taken as chance.
_SHAPE_NOISE = 2.4


@dataclass(frozen=True)
class GroupedRows:
    """Rows with their levels, and their responses on the model's scale with any ties broken.

    `is_continuous` flags the rows that are not at a point mass.
    """

    levels: Integers
    counts: tuple[int, ...]
    y: Floats
    is_continuous: Flags

    @classmethod
    def of(cls, rows: Sample, levels: Integers, seed: int) -> Self:
        """Describe a sample, whose rows have these `levels`."""
        is_continuous, y = ~np.isin(rows.y, rows.outcome.masses), np.zeros(len(rows))
        y[is_continuous] = rows.without_masses().drawn_targets(np.random.default_rng([seed, 14]))
        counts = tuple(len(each.levels) for each in rows.design.groupings)
        return cls(levels, counts, y, is_continuous)

    def in_units(self, units: LevelUnits | None, codes: Integers) -> Self:
        """Return the rows with each response in its factor's unit, if there are units."""
        centres, spreads = units.of(codes) if units else (0.0, 1.0)
        return replace(self, y=(self.y - centres) / spreads)

    def take(self, which: Flags) -> Self:
        """Return some of the rows."""
        return type(self)(self.levels[which], self.counts, self.y[which], self.is_continuous[which])

    @property
    def sizes(self) -> tuple[Integers, ...]:
        """For each grouping, the number of rows at each level, and last 0 for a new one."""
        pairs = zip(self.levels.T, self.counts, strict=True)
        return tuple(np.bincount(codes[codes >= 0], minlength=n + 1) for codes, n in pairs)

    def intercepts(self, values: Floats, noise: Floats, used: Flags, **options: bool) -> Posterior:
        """Fit intercepts to the rows that are `used`. The others still get their effects."""
        found = fit_intercepts(self.levels[used], self.counts, values[used], noise[used], **options)
        if used.all():
            return found
        left_out = {}
        for case, own in found.left_out.items():
            left_out[case] = every = found.intercepts.of(np.where(case, self.levels, -1))
            every.mean[used], every.variance[used] = own
        return found._replace(left_out=left_out)

    def log_spreads(self, values: Floats, is_required: bool = False) -> Posterior | None:
        """Fit the log spread of some values within the outermost levels; None if all are alike."""
        codes = np.where(self.is_continuous, self.levels[:, 0], -1)
        used = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] >= _FEWEST_FOR_SCALE)
        if len(np.unique(codes[used])) < 2:
            return None
        sizes = np.abs(values - pd.Series(values).groupby(codes).transform("median").to_numpy())
        usual = pd.Series(sizes).groupby(codes).transform("mean").to_numpy()
        logs = np.log(sizes + 0.05 * usual + 1e-9 * (usual[used].mean() or 1))
        by_level = pd.Series(logs[used]).groupby(codes[used])
        count, means = by_level.size().to_numpy(), by_level.mean().to_numpy()
        between = count @ np.square(means - logs[used].mean()) / (len(count) - 1)
        ratio = between / (np.average(by_level.var(), weights=count) or 1e-300)
        if not is_required and ratio < 1 + _EVIDENCE * np.sqrt(2 / (len(count) - 1)):
            return None
        outermost = replace(self, levels=self.levels[:, :1], counts=self.counts[:1])
        return outermost.intercepts(logs, np.ones(len(logs)), used)


class Estimate(NamedTuple):
    """The posteriors of the effects on the continuous part, and each row's factors."""

    centre: Posterior
    log_scale: Posterior | None
    amplitude: Floats
    scale: Floats


def estimate(
    rows: GroupedRows, amplitude: Floats, within: Normal, is_scaled: bool | None = None
) -> Estimate:
    """Estimate the effects, given each row's amplitude and its distribution `within` a group.

    `is_scaled` says whether the levels have scales of their own. By default the rows decide.
    """
    residuals, unit = rows.y - amplitude * within.mean, amplitude * np.sqrt(within.variance)
    centre = rows.intercepts(residuals, unit**2, rows.is_continuous)
    log_scale = None
    if is_scaled is not False:
        # The effects come out first, or dividing by the unit would spread a level's rows apart.
        errors = residuals - centre.intercepts.of(rows.levels).mean
        if len(rows.counts) > 1:  # The inner effects have taken some of each row's own noise.
            errors = residuals - centre.left_out[True, True].mean
        log_scale = rows.log_spreads(errors / unit, bool(is_scaled))
    scale = multiplier(log_scale.intercepts if log_scale else None, rows.levels)
    if log_scale is not None:
        centre = rows.intercepts(residuals, np.square(unit * scale), rows.is_continuous)
    return Estimate(centre, log_scale, amplitude, scale)


class Residuals:
    """A trained method's distributions of some rows, from which their groups' effects follow."""

    def __init__(self, model: Model, sample: Sample, seed: int, units: LevelUnits | None) -> None:
        levels, codes, moment, odds, self.units = [], [], [], [], units
        for features in map(Sample.features, sample.parts(len(KNOTS))):
            levels.append(features.levels)
            codes.append(features.codes)
            quantiles = at_knots(whole_forecast(replace(model, masses=None), features))
            moment.append([*moments(quantiles), quantiles[:, len(KNOTS) // 2].copy()])
            if model.masses:
                odds.append(log_odds_of(model.masses.predict(features)))
        mean, spread, median = np.concatenate(moment, axis=1)
        self.typical = float(mean.mean()), float(np.mean(median - mean))
        rows = GroupedRows.of(sample, np.concatenate(levels), seed)
        self.rows = rows.in_units(units, np.concatenate(codes))
        # No row may count for far more than the others because its spread is nearly 0.
        self.within = Normal(mean, spread.clip(0.1 * spread.mean() or 1.0) ** 2)
        self.odds = np.concatenate(odds).T if odds else np.empty((0, len(sample)))
        self.events = np.equal.outer(model.masses.values if model.masses else [], sample.y)

    def _fit(
        self, which: Flags, has_amplitude: bool, is_scaled: bool | None
    ) -> tuple[GroupEffects, Estimate, list[Posterior]]:
        rows, within = self.rows.take(which), Normal(*(each[which] for each in self.within))
        spreads = rows.log_spreads(rows.y, is_required=True) if has_amplitude else None
        log_amplitude = spreads.intercepts if spreads else None
        found = estimate(rows, multiplier(log_amplitude, rows.levels), within, is_scaled)
        odds, used = [], np.ones(len(rows.y), dtype=bool)
        for marginal, events in zip(self.odds[:, which], self.events[:, which], strict=True):
            odds.append(_logistic(rows, marginal, events, used))
            used = used & ~events
        effects = GroupEffects(
            rows.sizes,
            found.centre.intercepts,
            log_amplitude,
            found.log_scale.intercepts if found.log_scale else None,
            tuple(each.intercepts for each in odds),
            1.0,
            _shape(found.centre.intercepts.tables[0][rows.sizes[0] > 0, 0]),
            self.typical,
            self.units,
        )
        return effects, found, odds

    def fitted(self, is_trained: Flags, targets: Sample, has_amplitude: bool) -> GroupEffects:
        """Return the effects of all the rows' levels. Those of a new level use training rows only.

        The method trained on the `targets`, which are the continuous ones of the trained rows.
        """
        effects, found, _ = self._fit(is_trained, has_amplitude, None)
        mean, variance = (each[is_trained & self.rows.is_continuous] for each in self.within)
        squares, dispersion = np.square(targets.y - mean) / variance, 1.0
        for _ in range(4):  # Outliers are capped as they are in the effects' own dispersion.
            dispersion = np.average(squares.clip(max=9 * dispersion), weights=targets.weights)
        narrowing = float(np.sqrt(found.centre.dispersion / dispersion)) if dispersion else 1.0
        effects = replace(effects, narrowing=narrowing)
        if is_trained.all():
            return effects
        every = self._again(effects)[0]
        amplitude, scale = (
            own and new and own.with_priors_of(new)
            for own, new in (
                (every.log_amplitude, effects.log_amplitude),
                (every.log_scale, effects.log_scale),
            )
        )
        odds = (own.with_priors_of(new) for own, new in zip(every.odds, effects.odds, strict=True))
        return replace(
            effects,
            sizes=every.sizes,
            centre=every.centre.with_priors_of(effects.centre),
            log_amplitude=amplitude,
            log_scale=scale,
            odds=tuple(odds),
        )

    def _again(self, like: GroupEffects) -> tuple[GroupEffects, Estimate, list[Posterior]]:
        every = np.ones(len(self.rows.y), dtype=bool)
        return self._fit(every, like.log_amplitude is not None, like.log_scale is not None)

    def left_out(self, effects: GroupEffects) -> dict[Case, RowEffects]:
        """Return each row's effects in each case, as the other rows estimate them."""
        (_, found, odds), levels, cases = self._again(effects), self.rows.levels, {}
        for case, centre in found.centre.left_out.items():
            own = effects.of(np.where(case, levels, -1))
            if found.log_scale and case[0]:
                scale = multiplier(effects.log_scale, levels, found.log_scale.left_out[True,])
                own = own._replace(scale=scale)
            cases[case] = own._replace(centre=centre, odds=tuple(x.left_out[case] for x in odds))
        return cases


def _logistic(rows: GroupedRows, marginal: Floats, events: Flags, used: Flags) -> Posterior:
    """Fit effects on the log odds of an event, by penalised quasi-likelihood."""
    effect: Floats = np.zeros(len(events))
    among = 0.0
    for _ in range(_LOGISTIC_STEPS):
        chances = (1 + np.tanh((marginal * odds_factor(among) + effect) / 2)) / 2
        noise = 1 / (chances * (1 - chances)).clip(1e-3)
        found = rows.intercepts(effect + (events - chances) * noise, noise, used, is_exact=True)
        effect = found.intercepts.of(rows.levels).mean
        among = sum(table[-1, 1] for table in found.intercepts.tables)
    return found


def _shape(effects: Floats) -> Floats:
    """Return the standardised quantiles of some effects, drawn to the normal as chance allows."""
    if len(effects) < 3 or not effects.std():
        return KNOTS
    scores = normal_score((np.arange(len(effects)) + 0.625) / (len(effects) + 0.25))
    gaps = np.sort(effects - effects.mean()) / effects.std() - scores / scores.std()
    trust = max(0.0, 1 - _SHAPE_NOISE / (gaps @ gaps or 1e-300))
    return np.maximum.accumulate(KNOTS + trust * np.interp(KNOTS, scores, gaps))
