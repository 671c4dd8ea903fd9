"""Calibration when some PIT values are known only to lie in a range.

A censored response has a censored PIT. Under a correct model the PIT is uniform, and independent of
the point at which it is censored. So its distribution can be estimated with no imputed value: by
Kaplan and Meier's method where all ranges are open on one side, and otherwise by likelihood.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration.metrics import GRID, effective_size, noise_floor, weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.recalibration import Recalibration
from calibqr.calibration.survival_curve import kaplan_meier, open_side
from calibqr.plain import Floats, Integers

_LEAST_FOLLOWED = 0.1  # A level is judged while censoring leaves this share of its information.
_COARSE_Z = np.linspace(-3.3, 3.3, 23)
_BISECTIONS = 22


class Curve(NamedTuple):
    """The estimated share of PITs at or below each level.

    `information` is the precision of each share, over what it would be with nothing censored.
    """

    levels: Floats
    shares: Floats
    information: Floats

    def reaches(self, *taus: float) -> bool:
        """Tell whether the rows reach all these levels, where 0 and 1 need no reaching."""
        inner = np.clip([tau for tau in taus if 0 < tau < 1], GRID[0], GRID[-1])
        return bool(((self.levels[0] - 0.006 <= inner) & (inner <= self.levels[-1] + 0.006)).all())

    def ece(self) -> float:
        """Return the mean gap between the levels and their shares."""
        return float(np.abs(self.shares - self.levels).mean())

    def noise_floor(self, n: float) -> float:
        """Return the mean ECE of a perfect model on n rows that are censored as these are."""
        variance = self.levels * (1 - self.levels) / (n * self.information)
        return float(np.sqrt(2 * variance / np.pi).mean())

    def effective_size(self, n: float) -> float:
        """Return the number of uncensored rows with the same noise floor."""
        return float(np.clip((noise_floor(1) / self.noise_floor(n)) ** 2, 1, n))


def chance_inside(low: Floats, high: Floats, start: Floats | float, end: Floats | float) -> Floats:
    """Return the chance that a PIT is in (`start`, `end`], if it is uniform on its own range."""
    is_inside = ((low > start) | (np.asarray(start) <= 0)) & (low <= end)
    overlap = (np.minimum(high, end) - np.maximum(low, start)).clip(0)
    return np.asarray(np.divide(overlap, high - low, out=is_inside * 1.0, where=high > low))


def likeliest_share(
    inside: Floats, chance: float, weights: Floats, cells: Integers
) -> tuple[Floats, Floats]:
    """Estimate an event's share in each cell, by maximum likelihood. Also return the information.

    The model gives the event this `chance`, and `inside` is its chance given what is known of each
    row. Only the share is free: within the event and outside it, the model is taken as right. The
    information makes a binomial's likelihood ratio equal this one's, so it is 1 for exact rows.
    """
    from scipy.special import rel_entr

    count, totals = int(cells.max()) + 1, np.bincount(cells, weights)
    # A row's likelihood is 1 + slope * (share - chance). Equal slopes are summed first.
    is_open, rest = (inside > 0) & (inside < 1), inside.round()
    hits, misses = (np.bincount(cells, weights * ~is_open * w, count) for w in (rest, 1 - rest))
    each = np.arange(count)
    inside = np.concatenate([inside[is_open], np.ones(count), np.zeros(count)])
    cells = np.concatenate([cells[is_open], each, each])
    weights = np.concatenate([weights[is_open], hits, misses])
    slopes, share = (inside - chance) / (chance * (1 - chance)), np.full(count, 0.5)
    for step in 0.5 ** np.arange(2, _BISECTIONS + 2):
        ratios = 1 + slopes * (share - chance)[cells]
        share += step * np.sign(np.bincount(cells, weights * slopes / ratios, count))
    gain = np.bincount(cells, weights * np.log1p(slopes * (share - chance)[cells]), count)
    divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
    at_null = np.bincount(cells, weights * slopes**2, count) * chance * (1 - chance)
    information = np.divide(gain, divergence, out=at_null, where=divergence > 1e-7) / totals
    return share.round(6), information.clip(1e-6, 1)


@dataclass(frozen=True)
class CensoredPits:
    """Each row's PIT as a range of normal scores, whose ends are equal where it is known."""

    low: Floats
    high: Floats
    weights: Floats

    @classmethod
    def of(cls, low: Floats, high: Floats, weights: Floats | None) -> Self:
        """Describe some rows, with weights that sum to their effective number."""
        if weights is None:
            return cls(low, high, np.ones(len(low)))
        return cls(low, high, weights * effective_size(len(low), weights) / weights.sum())

    @property
    def side(self) -> int:
        """1 if every range is open above, −1 if every one is open below, and otherwise 0."""
        return open_side(self.low, self.high)

    def mirrored(self) -> Self:
        """Return the PITs of the responses' negatives."""
        return replace(self, low=-self.high, high=-self.low)

    def curve(self, levels: Floats = GRID) -> Curve:
        """Return the calibration curve at those of the levels that enough rows reach."""
        shares, information, followed = self._estimate(normal_score(levels))
        is_reached = followed >= min(_LEAST_FOLLOWED, followed.max())
        return Curve(levels[is_reached], shares[is_reached], information[is_reached])

    def _estimate(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the share below each score, its information, and the share still followed."""
        if self.side < 0:
            shares, information, followed = self.mirrored()._estimate(-z)
            return 1 - shares, information, followed
        if self.side == 0:
            return self._by_likelihood(z)
        is_exact, levels = self.low == self.high, normal_level(z)
        # Greenwood's variance under a correct model, as an integral over u / (1 - u).
        edges = np.union1d(np.linspace(0, 0.995, 200), levels.clip(max=1 - 1e-12))
        middles = normal_score((edges[1:] + edges[:-1]) / 2)
        followed = kaplan_meier(self.low, ~is_exact, self.weights, middles).clip(1e-9)
        odds = edges / (1 - edges)
        variance = np.append(0, np.cumsum(np.diff(odds) / followed))
        at = np.searchsorted(edges, levels).clip(1, len(middles))
        shares = 1 - kaplan_meier(self.low, is_exact, self.weights, z)
        return shares, odds[at] / variance[at], followed[at - 1]

    def _likeliest(self, start: float, end: float) -> tuple[Floats, Floats]:
        inside = chance_inside(normal_level(self.low), normal_level(self.high), start, end)
        return likeliest_share(inside, end - start, self.weights, np.zeros(len(inside), dtype=int))

    def share_between(self, start: float, end: float) -> float:
        """Return the estimated share of PITs between two levels."""
        return float(self._likeliest(start, end)[0][0])

    def _by_likelihood(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.optimize import isotonic_regression

        shares, information = np.hstack([self._likeliest(0, t) for t in normal_level(_COARSE_Z)])
        shares = isotonic_regression(shares, weights=information).x
        gaps = np.interp(z, _COARSE_Z, shares - normal_level(_COARSE_Z))
        information = np.interp(z, _COARSE_Z, information)
        return (normal_level(z) + gaps).clip(0, 1), information, information

    def upper_quantile(self, tau: float, allows_for_new_row: bool = True) -> float:
        """Return the least score with a share τ at or below it; infinite if the rows reach none.

        As in conformal prediction, one more row is counted, which lies beyond all the others.
        """
        rows = self
        if allows_for_new_row:
            low, high = (np.append(end, np.inf) for end in (self.low, self.high))
            rows = replace(self, low=low, high=high, weights=np.append(self.weights, 1.0))
        z = np.linspace(-4, 4, 401) if rows.side == 0 else np.unique([self.low, self.high])
        z = z[np.isfinite(z)]
        if rows.side < 0:  # A mirrored curve steps just after each score.
            z = np.nextafter(z, np.inf)
        return float(z[rows._estimate(z)[0] >= tau - 1e-12].min(initial=np.inf))

    def misses_at_limits(self, tau: float) -> float:
        """Estimate how often a bound at level τ misses, if rows are scored at their limits."""
        if self.side < 0:
            return self.mirrored().misses_at_limits(tau)
        bound = weighted_quantile(self.low, [tau], self.weights)
        return float(1 - kaplan_meier(self.low, self.low == self.high, self.weights, bound)[0])

    def recalibration(self) -> Recalibration:
        """Return the map under which the PITs are evenly spread, as far as the rows reach."""
        (levels, shares, _), n = self.curve(), self.weights.sum()
        shares = (n * np.maximum.accumulate(shares) + levels) / (n + 1)
        return Recalibration(normal_score(shares), normal_score(levels))

    def evened_between(self, levels: Floats) -> Self:
        """Spread the PITs evenly between some levels, and leave the share below each as it is.

        Between given quantiles a PIT is only interpolated, and no check should rest on that.
        """
        recalibration, z = self.recalibration(), normal_score(levels)
        fixed = np.concatenate([[0], normal_level(recalibration.to_nominal(z)), [1]])

        def evened(scores: Floats) -> Floats:
            shares = normal_level(recalibration.to_nominal(scores))
            return normal_score(np.interp(shares, fixed, [0, *levels, 1]))

        return replace(self, low=evened(self.low), high=evened(self.high))
