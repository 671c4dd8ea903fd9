"""Fitted effects of groups, and the distribution that they give a row.

A method learns the distribution within a group. On the model's scale a row's response is then

    effect + amplitude · (mean + scale · noise),

where the mean and the noise are the method's, and the rest belong to the row's levels. The effect
is uncertain: a little for a level with many rows, and by the whole spread among groups for a new
one. So the row's distribution is that of a sum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration.masses import Masses
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.models.encoder.units import LevelUnits
from calibqr.models.groups.intercepts import Intercepts, Normal
from calibqr.plain import Flags, Floats, Integers, stored

KNOTS = np.linspace(-4.5, 4.5, 37)
# Moments are taken over the middle knots, so that a heavy tail does not set them.
_INNER = np.abs(KNOTS) <= 2.5
_CHANCES = np.exp(-(KNOTS**2) / 2) * _INNER / np.exp(-(KNOTS[_INNER] ** 2) / 2).sum()
_UNIT = float(np.sqrt(_CHANCES @ KNOTS**2))
_LOGISTIC = 0.346  # Averaging over normal log odds of variance v divides them by √(1 + 0.346 v).


def at_knots(function: QuantileFunction) -> Floats:
    """Return the continuous part's quantiles at the `KNOTS`, fitted tails included."""
    return replace(function, recalibration=None, masses=None).linked_at(KNOTS)


def moments(quantiles: Floats) -> tuple[Floats, Floats]:
    """Return a robust mean and standard deviation, from quantiles at the `KNOTS`."""
    # A matrix product would round a row differently in another batch.
    mean = (quantiles * _CHANCES).sum(axis=-1)
    return mean, np.sqrt((np.square(quantiles - mean[..., None]) * _CHANCES).sum(axis=-1)) / _UNIT


def log_odds_of(masses: Masses) -> Floats:
    """Return the log odds of each point mass, given that the response is no earlier one."""
    later = (1 - masses.chances.cumsum(axis=1)).clip(1e-12)
    return np.asarray(np.log(masses.chances.clip(1e-12) / later))


def odds_factor(variance: Floats | float) -> Floats:
    """Return the ratio of log odds within a group to those averaged over effects of a variance."""
    return np.asarray(np.sqrt(1 + _LOGISTIC * variance))


class RowEffects(NamedTuple):
    """Each row's effects. `is_new` says whether its level of the outermost grouping is new."""

    centre: Normal
    amplitude: Floats
    scale: Floats
    odds: tuple[Normal, ...]
    is_new: Flags

    def take(self, which: slice | Integers | Flags) -> "RowEffects":
        """Return the effects of some rows."""
        centre, *odds = (Normal(x[which], v[which]) for x, v in (self.centre, *self.odds))
        factors = self.amplitude[which], self.scale[which]
        return RowEffects(centre, *factors, tuple(odds), self.is_new[which])


def multiplier(logs: Intercepts | None, levels: Integers, left_out: Normal | None = None) -> Floats:
    """Return each row's root mean square of a log-normal factor, which is 1 if there is none."""
    if logs is None:
        return np.ones(len(levels))
    mean, variance = left_out or logs.of(levels)
    return np.asarray(np.exp(np.minimum(mean + variance, logs.tables[0][:, 0].max())))


@stored("group effects")
@dataclass(frozen=True)
class GroupEffects:
    """The effects of the levels of one or two groupings.

    Attributes
    ----------
    sizes : tuple of ndarray
        For each grouping, the number of rows behind each level's effect, and last 0 for a new one.
    centre : Intercepts
    log_amplitude, log_scale : Intercepts or None
        For the outermost grouping, if its levels differ in them.
    odds : tuple of Intercepts
        The effects on the log odds of each point mass.
    narrowing : float
        The factor on the method's noise, which includes the error of the effects it trained with.
    shape : ndarray
        The quantiles of the outermost effects at the `KNOTS`, standardised.
    typical : tuple of float
        The method's mean over the rows, and the distance of its median from that mean.
    units : LevelUnits or None
        If the levels of a plain factor are on very different scales, the units in which the
        method and the effects both work.
    """

    sizes: tuple[Integers, ...]
    centre: Intercepts
    log_amplitude: Intercepts | None
    log_scale: Intercepts | None
    odds: tuple[Intercepts, ...]
    narrowing: float
    shape: Floats
    typical: tuple[float, float]
    units: LevelUnits | None = None

    def are_known(self, levels: Integers) -> Flags:
        """Flag, for each row and grouping, a level that has an effect of its own."""
        return np.column_stack([each[levels[:, at]] > 0 for at, each in enumerate(self.sizes)])

    def for_new_levels(self) -> Self:
        """Return the effects with which every level counts as new."""
        return replace(self, sizes=tuple(map(np.zeros_like, self.sizes)))

    def of(self, levels: Integers) -> RowEffects:
        """Return the effects of rows with these levels."""
        levels = np.where(self.are_known(levels), levels, -1)
        return RowEffects(
            self.centre.of(levels),
            multiplier(self.log_amplitude, levels),
            multiplier(self.log_scale, levels),
            tuple(each.of(levels) for each in self.odds),
            levels[:, 0] < 0,
        )

    def by_level(self, grouping: int) -> tuple[Floats, Floats]:
        """Return the median of a typical row at each level, up to a constant, and its scale."""
        shifts = self.centre.tables[grouping][:-1, 0]
        unit = np.median(self.units.spreads[:-1]) if self.units else 1.0
        if grouping:
            return unit * shifts, np.ones(len(shifts))
        levels, (mean, skew) = np.arange(len(shifts))[:, None], self.typical
        amplitude, scale = (multiplier(x, levels) for x in (self.log_amplitude, self.log_scale))
        shifts = shifts + amplitude * (mean + self.narrowing * scale * skew)
        return unit * shifts, amplitude * scale

    def applied(
        self, within: QuantileFunction, rows: RowEffects, codes: Integers
    ) -> QuantileFunction:
        """Return the distributions of some rows, given the method's, their effects and factors.

        The quantiles of the sum follow from the Cornish–Fisher expansion. Each part's departure
        from the normal counts by the cube of its share of the standard deviation. That is exact
        for normal parts and right to first order in their skewness, and quantiles cannot cross.
        """
        quantiles = at_knots(within)
        (mean, spread), factor = moments(quantiles), self.narrowing * rows.amplitude * rows.scale
        whole = np.sqrt(np.square(factor * spread) + rows.centre.variance).clip(1e-150)
        noise = factor * spread / whole
        among = (rows.is_new * np.sqrt(self.centre.tables[0][-1, 1]) / whole).clip(max=1)
        values = (factor * noise**2)[:, None] * (quantiles - mean[:, None])
        values += np.outer(whole * among**3, self.shape)
        values += np.outer(whole * (1 - noise**3 - among**3).clip(0), KNOTS)
        values += (rows.centre.mean + rows.amplitude * mean)[:, None]
        if self.units:
            centres, spreads = self.units.of(codes)
            values = centres[:, None] + spreads[:, None] * values
        masses = within.masses and self._masses(within.masses, rows)
        return replace(within, knots=KNOTS, values=values, tails=None, masses=masses)

    def _masses(self, masses: Masses, rows: RowEffects) -> Masses:
        chances, left = [], np.ones(len(masses.chances))
        for odds, fitted, effect in zip(log_odds_of(masses).T, self.odds, rows.odds, strict=True):
            among = sum(table[-1, 1] for table in fitted.tables)
            odds = (odds * odds_factor(among) + effect.mean) / odds_factor(effect.variance)
            chances.append(left / (1 + np.exp(-odds.clip(-15, 15))))
            left = left - chances[-1]
        return Masses(masses.values, np.column_stack(chances))
