"""The record of held-out scores, from which every interval is read."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.normal import normal_level
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.margin import Margin, Stretch
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Floats, Integers, stored

_CERTAIN = 0.95
_PER_ROW = (
    "first",
    "last",
    "pit",
    "weights",
    "groups",
    "strata",
    "time",
    "fold",
    "distances",
    "refitted",
)


@stored("held-out scores")
@dataclass(frozen=True)
class HeldOutScores:
    """Where each held-out response lies in its predicted distribution.

    Attributes
    ----------
    source : str or None
        The part that the rows come from; None if there are no held-out rows.
    first, last : ndarray
        The least and the greatest normal score at which the row's quantile equals its response.
        They differ only with ties.
    pit : ndarray
        The row's PIT as a normal score, drawn at random where there are ties.
    weights, groups, strata, fold : ndarray or None
        Each row's weight (their mean is 1), and its codes.
    time : ndarray or None
        The order of each row's time. The times themselves stay with the rows.
    distances, knots : ndarray or None
        For a model whose intervals are scaled: each row's distance from its median to its
        response, and then to its quantile at each of the `knots` on that side.
    margin : Margin or None
        The family of intervals in which `first` and `last` are measured, beyond its start.
    refitted : ndarray or None
        After a refit on these rows as the latest: the final model's `first`, `last` and `pit`.
    signed : bool
        False if the scores tell only how far out a response lies, and not on which side.
    """

    source: str | None
    first: Floats
    last: Floats
    pit: Floats
    weights: Floats | None = None
    groups: Integers | None = None
    strata: Integers | None = None
    time: Integers | None = None
    fold: Integers | None = None
    distances: Floats | None = None
    knots: Floats | None = None
    margin: Margin | Stretch | None = None
    refitted: Floats | None = None
    signed: bool = True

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

    @property
    def effective_size(self) -> float:
        """The number of independent, equally weighted rows with the same precision."""
        return effective_size(len(self), self.weights, self.groups)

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
        return bool((self.first < self.last).any())

    @property
    def drawn(self) -> Floats:
        """The score from `first` to `last` that is nearest to the PIT."""
        return np.clip(self.pit, self.first, self.last)

    def middle(self, z: Floats) -> tuple[float, float]:
        """Return the median of some scores of these rows, and a robust standard deviation."""
        low, median, high = weighted_quantile(z, [0.16, 0.5, 0.84], self.weights).tolist()
        return median, (high - low) / 2

    def in_sample(self) -> Self | None:
        """Return the rows' scores under the final model, if it was refitted on them."""
        if self.refitted is None:
            return None
        first, last, pit = self.refitted.T
        return replace(self, first=first, last=last, pit=pit, distances=None, refitted=None)

    def of_final_model(self) -> Self:
        """Return the scores without the part of their bias that a refit has removed.

        Under drift the earlier model is biased on the latest rows. The final model has learned
        from them, so correcting it by that bias would put it wrong the other way. Its own scores
        on them are optimistic, but they show where the middle now lies, and the least spread.
        """
        final = self.in_sample()
        if final is None or not len(self):
            return self

        def moved(z: Floats, before: Floats, after: Floats) -> Floats:
            (old, spread), (new, least) = self.middle(before), self.middle(after)
            if not (0 < spread < math.inf and math.isfinite(least)):
                return z
            return new + (z - old) * max(1, least / spread)

        first, last = (moved(z, self.drawn, final.drawn) for z in (self.first, self.last))
        return replace(self, first=first, last=last, pit=moved(self.pit, self.pit, final.pit))

    def require_signs(self, purpose: str) -> None:
        """Refuse a use that needs to know on which side each response lies."""
        if len(self) and not self.signed:
            raise CalibqrError(
                f"{purpose} needs signed scores. This fit was saved without its rows by an older "
                "calibqr, whose scores serve two-sided intervals only. Call calibrate(data) on "
                "fresh rows first, or fit again."
            )

    def central(self) -> Floats:
        """Score each row: the least s ≥ 0 with y in [Q(Φ(−s)), Q(Φ(s))], or ∞ if there is none."""
        return np.maximum(np.maximum(self.first, -self.last), 0)

    def stretches(self, z: float) -> Floats:
        """Score each row: the factor by which its interval from −z to z must grow to reach y."""
        assert self.distances is not None
        assert self.knots is not None
        side = QuantileFunction(self.knots, self.distances[:, 1:]).linked_at([z])[:, 0]
        misses = self.distances[:, 0]
        return np.divide(misses, side, out=np.where(misses > 0, np.inf, 0), where=side > 0)


def locate(
    function: Distributions, y: Floats, draws: Floats, margin: Margin | Stretch | None
) -> tuple[Floats, Floats, Floats]:
    """Return `HeldOutScores.first`, `last` and `pit` for some responses.

    A row whose median is all but certain lies in every interval. If it scored 0, the intervals of
    the other rows would shrink until they took all the misses. So it scores its drawn PIT, which
    is never less.
    """
    first, last = margin.scores(function, y) if margin else function.pit_bounds(y)
    pit = function.pit_z(y, draws)
    if (first < last).any():
        start, end = map(normal_level, function.pit_bounds(function.at_z(np.zeros(1))[:, 0]))
        is_certain = end - start > _CERTAIN
        first, last = (np.where(is_certain, np.clip(pit, first, last), z) for z in (first, last))
    return first, last, pit
