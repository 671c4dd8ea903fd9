"""Generalised Pareto tails, with one shape ξ for each side and a scale for each row.

Beyond level u, Q(x, τ) = Q(x, u) + σ(x)·(((1 − τ) / (1 − u))^(−ξ) − 1) / ξ. The scale σ(x) makes
that curve pass through the row's own quantile at a level further in, the anchor. A row's outer
quantiles are noisy, so σ(x) is kept within limits that all the rows together set for a far level.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.peaks_over_threshold import LIGHT_SHAPE, fit_far_tail
from calibqr.calibration.recalibration import Recalibration
from calibqr.plain import Floats, stored

HEAVY = 0.2  # Student's t on five degrees of freedom. From 0.25 the kurtosis is infinite.
# Tails start from the 95th to the 99th percentile, as far out as the model's own levels go.
_EARLIEST, _LATEST, _ANCHOR_GAP = 1.645, 2.3264, 1.045
# No tail is flatter than this share of the row's mean slope, or one response beyond it would
# get a huge conformal score, and every other row a huge interval.
_LEAST_SLOPE = 0.5
_FARTHEST_START = 7
_FAR = 0.1  # The far level leaves this share of a tail beyond it.
# The ceiling protects the widest rows of this share, which may exceed it 1 / share times as often.
_WIDEST_SHARE = 0.01
_BEYOND_LARGEST = 2


@stored("tails")
@dataclass(frozen=True)
class Tails:
    """The lower and the upper tail.

    Attributes
    ----------
    starts : tuple of float
        The size of the normal score at which each starts.
    shapes : tuple of float
        Each one's ξ. It is heavy above 0, with an infinite mean from 1.
    reaches : tuple of float
        The least distance from the anchor to the far level, in distances between the two anchors.
    ceilings : tuple of float
        The most that this distance can be, on the model's scale.
    rows : float
        The effective number of rows that they were fitted to.
    most_raise : float
        The largest multiple of its own slope that a row can be given. Only older files limit it.
    saw_validation : bool
        Whether the validation rows had a part in them.
    narrowest : float
        The least distance between the two anchors by which a reach is multiplied.
    """

    starts: tuple[float, float]
    shapes: tuple[float, float] = (LIGHT_SHAPE, LIGHT_SHAPE)
    reaches: tuple[float, float] = (0.0, 0.0)
    ceilings: tuple[float, float] = (np.inf, np.inf)
    rows: float = 1.0
    most_raise: float = 1e9
    saw_validation: bool = False
    narrowest: float = 0.0

    @classmethod
    def beyond(cls, lowest: float = -np.inf, highest: float = np.inf) -> Self:
        """Return tails for a model whose own quantiles reach these normal scores."""
        low, high = np.clip([-lowest, highest], _EARLIEST, _LATEST).tolist()
        return cls((low, high))

    @classmethod
    def averaged(cls, each: list[Self]) -> Self:
        """Return tails of the mean shapes and limits."""
        means = np.mean([(t.shapes, t.reaches, t.ceilings) for t in each], axis=0)
        shapes, reaches, ceilings = map(tuple, means.tolist())
        rows = max(t.rows for t in each)
        return replace(each[0], shapes=shapes, reaches=reaches, ceilings=ceilings, rows=rows)

    def widened_to(self, other: Self) -> Self:
        """Return the tails with limits that reach at least as far as the other's."""
        reaches = np.maximum(self.reaches, other.reaches)
        limits = np.array([self.ceilings, other.ceilings])
        # A ceiling is infinite only where its rows were too few to give one.
        ceilings = np.where(np.isinf(limits).any(axis=0), limits.min(axis=0), limits.max(axis=0))
        wider = replace(self, reaches=tuple(reaches.tolist()), ceilings=tuple(ceilings.tolist()))
        return replace(wider, narrowest=max(self.narrowest, other.narrowest))

    def beyond_map(self, recalibration: Recalibration) -> Self | None:
        """Return tails that start past every level that a recalibration reads for the ECE.

        The `uniform` bound needs that. Where those levels are absurdly far out, there are none.
        """
        low, high = recalibration.to_raw(np.array([-_LATEST, _LATEST])).tolist()
        starts = max(self.starts[0], -low), max(self.starts[1], high)
        return replace(self, starts=starts) if max(starts) < _FARTHEST_START else None

    @property
    def probes(self) -> Floats:
        """The normal scores of the lower start and anchor, then of the upper anchor and start."""
        low, high = self.starts
        return np.array([-low, _ANCHOR_GAP - low, high - _ANCHOR_GAP, high])

    @property
    def _far_chances(self) -> Floats:
        return _FAR * normal_level(np.negative(self.starts))

    def slopes(self, probed: Floats) -> tuple[Floats, Floats]:
        """Return each row's lower and upper slope, given its quantiles at the `probes`."""
        gaps = np.diff(probed, axis=1).T
        outer, middle = gaps[[0, 2]], gaps[1].clip(self.narrowest)
        least = _LEAST_SLOPE * gaps.sum(axis=0) / sum(self.starts)
        own = np.maximum(outer / _ANCHOR_GAP, least)
        far = np.abs(self.warp.to_raw(normal_score(self._far_chances) * [1, -1])) - self.starts
        pooled = (np.outer(self.reaches, middle) - outer) / far[:, None]
        most = (np.array(self.ceilings)[:, None] - outer) / far[:, None]
        low, high = np.clip(pooled, own, self.most_raise * own).clip(max=np.maximum(most, least))
        return low, high

    @cached_property
    def warp(self) -> Recalibration:
        """The map from a normal score to the one at which the straight outer slope is read."""
        low, high = (
            _warp(start, shape) for start, shape in zip(self.starts, self.shapes, strict=True)
        )
        return Recalibration(*np.hstack([-low[:, ::-1], high]))

    def fitted(
        self,
        probed: Floats,
        y: Floats,
        weights: Floats | None,
        rows: float,
        heaviest: tuple[float, float] = (np.inf, np.inf),
        extrapolates: bool = True,
    ) -> Self:
        """Fit the shapes and limits. `rows` is the effective size; `heaviest` caps each ξ.

        Unless it `extrapolates`, no reach is beyond the farthest of these rows.
        """
        middle = probed[:, 2] - probed[:, 1]
        if not (usable := middle > 0).any():
            return replace(self, rows=rows)
        weights = np.ones(usable.sum()) if weights is None else weights[usable]
        weights = weights * rows * usable.mean() / weights.sum()
        sides = []
        excesses = (probed[:, 1] - y)[usable], (y - probed[:, 2])[usable]
        for excess, chance, cap in zip(excesses, self._far_chances, heaviest, strict=True):
            plain = fit_far_tail(excess, weights, chance * _WIDEST_SHARE, cap)
            # The unscaled residuals mix the rows' scales, so their ξ is an upper limit.
            scaled = fit_far_tail(excess / middle[usable], weights, chance, cap)
            # Few rows allow almost any far quantile, so the largest excess sets a limit too. It
            # does not use their ξ, which a few far values can make absurd.
            rarity = max(1, 1 / (chance * rows)) ** HEAVY
            ceiling = min(plain.quantile or np.inf, _BEYOND_LARGEST * rarity * max(excess.max(), 0))
            reach = min(
                scaled.quantile, np.inf if extrapolates else (excess / middle[usable]).max()
            )
            sides.append((min(scaled.shape, plain.shape), reach, ceiling or np.inf))
        shapes, reaches, ceilings = zip(*sides, strict=True)
        return type(self)(self.starts, shapes, reaches, ceilings, rows)


def _warp(start: float, shape: float) -> Floats:
    from scipy.special import exprel

    z = np.linspace(start, 8, 120)
    rarity = np.log(normal_level(_ANCHOR_GAP - start) / normal_level(-z))
    rise = rarity * exprel(shape * rarity)
    # A negative shape has an end point, which no finite sample can show to be real.
    steps = np.maximum(_ANCHOR_GAP * np.diff(rise) / rise[0], _LEAST_SLOPE * np.diff(z))
    return np.stack([z, start + np.append(0, np.cumsum(steps))])
