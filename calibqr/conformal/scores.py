"""The record of held-out scores, from which every interval is read."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import CensoredPits
from calibqr.calibration.metrics import weighted_quantile
from calibqr.calibration.normal import normal_level
from calibqr.calibration.recalibration import Recalibration, fit_recalibration
from calibqr.calibration.sampling import BOUNDS, Periods, Sampling, pit_variables
from calibqr.data.dataset import censored_rows
from calibqr.plain import Flags, Floats, Integers, stored

_PER_ROW = (
    "first",
    "last",
    "pit",
    "weights",
    "groups",
    "strata",
    "two_sided",
    "least",
    "pit_range",
    "times",
)


@stored("held-out scores")
@dataclass(frozen=True)
class HeldOutScores:
    """Where each held-out response lies in its predicted distribution.

    Attributes
    ----------
    label : str or None
        The rows' name, such as "holdout" or "out-of-fold"; None if there are no held-out rows.
    first, last : ndarray
        The least and the greatest threshold at which the row's value equals its response. They
        differ only with ties. An upper bound is sized by `first`, and a lower one by `last`.
    pit : ndarray
        The row's PIT as a normal score, drawn at random where there are ties.
    weights, groups, strata : ndarray or None
        Each row's weight (their mean is 1), and its codes.
    two_sided : ndarray or None
        The scores that size a symmetric interval, if not those of `first` and `last`.
    least : ndarray or None
        The `first`, `last` and `pit` that a refitted model gives the same rows, as columns. An
        interval is at least as wide as those would make it.
    pit_range : ndarray or None
        If the response is censored, the two ends of each PIT as columns. A censored row's `first`
        and `last` are those of its whole range, and its `pit` is not used.
    times : ndarray or None
        The rank of each row's time.
    training_periods : tuple or None
        The length of the periods that the training rows showed, and the correlation within one.
    at_limits : bool
        Whether a one-sided bound scores each censored row at its limit, which proves its coverage.
        If not, it is the Kaplan–Meier quantile of the scores. These scores have no say in that.
    dependence : tuple or None
        The length of a period, and the correlations within groups and within periods, once they
        are estimated. A subset of the scores keeps them.
    """

    label: str | None
    first: Floats
    last: Floats
    pit: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    strata: Integers | None = None
    two_sided: Floats | None = None
    least: Floats | None = None
    pit_range: Floats | None = None
    times: Integers | None = None
    training_periods: Periods | None = None
    at_limits: bool = True
    dependence: tuple[int, float, float] | None = None

    def __post_init__(self) -> None:
        if any(len(values) != len(self) for values in self._per_row().values()):
            raise ValueError("its held-out scores differ in number")

    def __len__(self) -> int:
        return len(self.first)

    def _per_row(self) -> dict[str, np.ndarray]:
        return {name: values for name in _PER_ROW if (values := getattr(self, name)) is not None}

    @classmethod
    def none(cls) -> Self:
        """Return the record of a fit that held no rows out."""
        return cls(None, np.zeros(0), np.zeros(0), np.zeros(0))

    @cached_property
    def sampling(self) -> Sampling:
        """The rows' weights, groups and periods, with correlations estimated from the PITs."""
        if self.groups is None and self.times is None:
            return Sampling(len(self), self.weights)
        sampling = Sampling.of(len(self), self.weights, self.groups, self.times)
        if self.dependence is not None:
            length, in_groups, in_periods = self.dependence
            return replace(sampling, group_correlation=in_groups).in_periods(length, in_periods)
        z = self.pit[:, None] if self.pit_range is None else self.pit_range
        pit = normal_level(z).mean(axis=1)
        # Tolerance intervals rest on the tails, which a few clusters may have to themselves.
        variables = [*pit_variables(pit), np.abs(pit - 0.5) > 0.45]
        return sampling.judged_from(variables, tail=BOUNDS).knowing(self.training_periods)

    def judged(self) -> Self:
        """Return the scores with their `dependence` estimated."""
        own = self.sampling
        found = int(own.length), float(own.group_correlation), float(own.period_correlation)
        return replace(self, dependence=found)

    def anonymous(self, order: Integers) -> Self:
        """Return the scores in another order, with codes that name no group and no time."""
        own = self.sampling
        dependence = 1, float(own.group_correlation), float(own.period_correlation)
        scores = replace(self, times=own.periods, dependence=dependence).take(order)
        groups, times = (
            x if x is None else pd.factorize(x)[0] for x in (scores.groups, scores.times)
        )
        return replace(scores, groups=groups, times=times)

    @property
    def effective_size(self) -> float:
        """The number of independent, equally weighted, uncensored rows with the same precision."""
        size = self.sampling.size
        return size if self.pit_range is None else self._pits.curve().effective_size(size)

    @property
    def is_censored(self) -> Flags:
        """Whether each row's response is known only to lie in a range."""
        return censored_rows(self.pit_range, len(self))

    @property
    def _pits(self) -> CensoredPits:
        assert self.pit_range is not None
        return CensoredPits.of(self.pit_range[:, 0], self.pit_range[:, 1], self.weights)

    @property
    def ranges(self) -> CensoredPits:
        """The scores as ranges, whose ends are equal unless the row is censored."""
        low, high = np.where(self.is_censored, [self.first, self.last], self.drawn)
        return CensoredPits.of(low, high, self.weights)

    def recalibration(self) -> Recalibration:
        """Return the map of levels under which the rows' PITs are evenly spread."""
        if self.pit_range is None:
            return fit_recalibration(self.pit, self.weights)
        return self._pits.recalibration()

    def take(self, which: Integers | Flags) -> Self:
        """Return the scores of some rows."""
        return replace(self, **{name: values[which] for name, values in self._per_row().items()})  # type: ignore[arg-type]

    @property
    def is_distinct(self) -> bool:
        """Whether the PIT values are finite and all different, as the exact bound assumes."""
        return bool(np.isfinite(self.pit).all()) and len(np.unique(self.pit)) == len(self)

    @property
    def has_ties(self) -> bool:
        """Whether some response is its row's quantile at a whole range of levels."""
        return bool(((self.first < self.last) & ~self.is_censored).any())

    @property
    def drawn(self) -> Floats:
        """The score from `first` to `last` that is nearest to the PIT."""
        return np.clip(self.pit, self.first, self.last)

    def middle(self, z: Floats) -> tuple[float, float]:
        """Return the median of some scores of these rows, and a robust standard deviation."""
        low, median, high = weighted_quantile(z, [0.16, 0.5, 0.84], self.weights).tolist()
        return median, (high - low) / 2

    def with_least(self) -> list[Self]:
        """Return these scores and any `least` ones. An interval is the widest that they give."""
        if self.least is None:
            return [self]
        first, last, pit = self.least.T
        return [self, replace(self, first=first, last=last, pit=pit, two_sided=None, least=None)]

    def recentred_on(self, other: Self, pools: Integers) -> Self:
        """Give each pool's scores the other scores' median, and at least their spread."""
        first, last, pit = (z.copy() for z in (self.first, self.last, self.pit))
        for inside in (pools == pool for pool in np.unique(pools)):
            own, target = self.take(inside), other.take(inside)
            for z, measure in ((first, "drawn"), (last, "drawn"), (pit, "pit")):
                old, spread = own.middle(getattr(own, measure))
                new, least = own.middle(getattr(target, measure))
                if 0 < spread < math.inf and math.isfinite(least):
                    z[inside] = new + (z[inside] - old) * max(1, least / spread)
        return replace(self, first=first, last=last, pit=pit)

    def central(self) -> Floats:
        """Return each row's least s ≥ 0 whose interval from −s to s holds its response."""
        if self.two_sided is not None:
            return self.two_sided
        return np.maximum(np.maximum(self.first, -self.last), 0)
