"""Taking the effects of groups out of the responses, so that a method learns what is left.

The effects come from an additive mixed model. Each row loses the effect that the other rows of its
levels estimate, so its own response never leaks into its target.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibqr.calibration.outcome import Outcome
from calibqr.models.encoder.additive import AdditiveBasis
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.encoder.preparation import Preparation
from calibqr.models.encoder.units import LevelUnits, factor_with_own_units
from calibqr.models.groups.effects import multiplier
from calibqr.models.groups.estimation import Estimate, GroupedRows, estimate
from calibqr.models.groups.intercepts import Normal
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers

_PASSES = 2


class Within(NamedTuple):
    """The continuous training and validation rows, with what is left of their responses.

    With `has_amplitude`, the predictors act in proportion to each level's own spread. With
    `units`, the responses are first measured in those of a plain factor.
    """

    train: Sample
    validation: Sample
    has_amplitude: bool
    units: LevelUnits | None


class _MixedModel:
    """An additive model with random intercepts, fitted by generalised least squares."""

    def __init__(self, sample: Sample, rows: GroupedRows, has_amplitude: bool, seed: int) -> None:
        self.work, self.rows = Preparation(sample, np.random.default_rng([seed, 15])), rows
        # A lagged response can lie far from its usual values in one series and still follow a line.
        scaler, self.has_amplitude = self.work.encoder.scaler, has_amplitude
        self.excess = np.square(scaler.excess(self.work.sample.numeric)).sum(axis=0)
        limits = np.full_like(scaler.limits, np.inf) * [[-1], [1]]
        self.work.encoder = replace(self.work.encoder, scaler=replace(scaler, limits=limits))
        self.line: Floats = np.zeros(len(sample))
        for _ in range(_PASSES):
            self.encoder = self._fit_line(self.effects(rows, self.line))
            self.line = self.predict(sample)
        self.found = self.effects(rows, self.line)

    def effects(self, rows: GroupedRows, line: Floats) -> Estimate:
        """Estimate the effects on the residuals of a line."""
        spreads = rows.log_spreads(rows.y, is_required=True) if self.has_amplitude else None
        amplitude = multiplier(spreads.intercepts if spreads else None, rows.levels)
        return estimate(rows, amplitude, Normal(line, np.ones(len(line))))

    def _fit_line(self, found: Estimate) -> Encoder:
        """Regress on rows less the share of their level's mean that leaves them uncorrelated."""
        work, at, intercepts = self.work, self.work.sampled, found.centre.intercepts
        levels, amplitude, scale = self.rows.levels[at], found.amplitude[at], found.scale[at]
        outermost = np.where(np.arange(levels.shape[1]) == 0, -1, levels)
        codes = np.unique(np.where(levels[:, 0] < 0, -1 - at, levels[:, 0]), return_inverse=True)[1]
        sizes, noise = np.bincount(codes), found.centre.dispersion * np.square(amplitude * scale)
        share = 1 - np.sqrt(noise / (noise + sizes[codes] * intercepts.tables[0][-1, 1]))

        def whitened(values: Floats) -> Floats:
            return np.asarray(values - share * (np.bincount(codes, values) / sizes)[codes])

        encoded = work.encoded_sample()
        basis = AdditiveBasis(encoded.straight, work.encoder.terms, work.splines(encoded))
        ridge = replace(basis.ridge, columns=np.array([*map(whitened, basis.ridge.columns)]))
        # The effects of the inner grouping and the overall mean are taken as they stand.
        y = whitened(self.rows.y[at] - intercepts.of(outermost).mean) / amplitude
        unit, precision = robust_scale(y) or 1.0, scale.min() / scale / np.sqrt(1 + self.excess)
        precision /= np.median(precision)
        coefficients = ridge.huber(y / unit, work.weights[at], precision, np.zeros(len(y)))
        coefficients[0] -= np.mean(coefficients @ basis.ridge.columns)
        return replace(work.encoder, centre=basis.model(coefficients, unit))

    def predict(self, sample: Sample) -> Floats:
        """Return the line for some rows."""
        parts = map(Sample.features, sample.parts(self.encoder.width))
        return np.concatenate([self.encoder.line(self.encoder.encode(part)) for part in parts])

    @property
    def loss(self) -> float:
        """The mean Laplace loss of the rows, each predicted from the others.

        As in Akaike's criterion, each level's own amplitude and scale add 1 to the total.
        """
        errors, variance, _ = _errors(self.rows, self.line, self.found)
        loss = np.log(np.mean(np.abs(errors) / variance**0.5)) + np.log(variance).mean() / 2
        factors = self.has_amplitude + (self.found.log_scale is not None)
        return float(loss + factors * np.count_nonzero(self.rows.sizes[0]) / len(errors))


def _errors(rows: GroupedRows, line: Floats, found: Estimate) -> tuple[Floats, Floats, Floats]:
    """Return each row's leave-one-out error, its variance, and the part of that due to noise."""
    effect = found.centre.left_out[(True,) * len(rows.counts)]
    noise = found.centre.dispersion * np.square(found.amplitude * found.scale)
    return rows.y - effect.mean - found.amplitude * line, noise + effect.variance, noise


def _grouped(sample: Sample, seed: int) -> tuple[GroupedRows, Integers]:
    """Return the rows with their levels, and the codes of their plain factors."""
    parts = [(each.levels, each.codes) for each in map(Sample.features, sample.parts())]
    levels, codes = map(np.concatenate, zip(*parts, strict=True))
    return GroupedRows.of(sample, levels, seed), codes


def _targets(sample: Sample, rows: GroupedRows, line: Floats, found: Estimate) -> Sample:
    """Return the rows with what is left of their responses, weighted by how well that is known."""
    errors, variance, noise = _errors(rows, line, found)
    scale = found.amplitude * found.scale / np.exp(np.log(found.scale).mean())
    weights = noise / variance * (1 if sample.weights is None else sample.weights)
    return replace(sample, y=line + errors / scale, weights=weights, groups=None, outcome=Outcome())


def _forms(
    train: Sample, rows: GroupedRows, codes: Integers, seed: int
) -> Iterator[tuple[float, _MixedModel, LevelUnits | None]]:
    """Yield each form of the mixed model that the rows suggest, with its loss and its units."""
    counts, choices = train.design.level_counts, list[LevelUnits | None]([None])
    if (factor := factor_with_own_units(codes, counts, rows.y)) is not None:
        choices.append(LevelUnits.fit(factor, codes[:, factor], counts[factor], rows.y))
    for units in choices:
        own, shift = rows.in_units(units, codes), np.log(units.of(codes)[1]).mean() if units else 0
        for has_amplitude in [False, True] if own.log_spreads(own.y) else [False]:
            model = _MixedModel(train, own, has_amplitude, seed)
            yield model.loss + shift, model, units


def within_groups(train: Sample, validation: Sample, seed: int) -> Within:
    """Take the effects out of a fold's rows. No validation row affects a training target."""
    train, validation = train.without_masses(), validation.without_masses()
    _, model, units = min(_forms(train, *_grouped(train, seed), seed), key=lambda form: form[0])
    targets = _targets(train, model.rows, model.line, model.found)
    if not len(validation):
        return Within(targets, targets.take(slice(0)), model.has_amplitude, units)
    both = Sample.joined([train, validation])
    rows, codes = _grouped(both, seed)
    rows, line = rows.in_units(units, codes), np.append(model.line, model.predict(validation))
    checked = _targets(both, rows, line, model.effects(rows, line)).take(slice(len(train), None))
    return Within(targets, checked, model.has_amplitude, units)
