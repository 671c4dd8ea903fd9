"""Generalised Pareto tails, with one shape ξ for each side and a scale for each row.

Beyond level u, Q(x, τ) = Q(x, u) + σ(x)·(((1 − τ) / (1 − u))^(−ξ) − 1) / ξ. The scale σ(x) makes
that curve pass through the row's own quantile at a level further in, the anchor. The tail is
thus the row's outer slope times a function of the normal score that all rows share.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from calibqr.calibration.normal import normal_level
from calibqr.calibration.recalibration import Recalibration
from calibqr.plain import Floats, stored

HEAVY = 0.2  # Student's t on five degrees of freedom. From 0.25 the kurtosis is infinite.
# Tails start from the 95th to the 99th percentile, as far out as the model's own levels go.
_EARLIEST, _LATEST, _ANCHOR_GAP = 1.645, 2.3264, 1.045
# No tail is flatter than this share of the row's mean slope, or one response beyond it would
# get a huge conformal score, and every other row a huge interval.
_LEAST_SLOPE = 0.5
_SHAPES = np.linspace(-0.5, 1.5, 51) + 1e-6
# A normal tail looks like ξ = −0.15 at these levels.
_PRIOR_MEAN, _PRIOR_SD = -0.05, 0.25
_MISTYPED = 0.02  # The share of exceedances that may be data errors of any size.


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
    rows : float
        The effective number of rows that they were fitted to.
    """

    starts: tuple[float, float]
    shapes: tuple[float, float] = (0.0, 0.0)
    rows: float = 1.0

    @classmethod
    def beyond(cls, lowest: float, highest: float) -> Self:
        """Return tails for a model whose own quantiles reach these normal scores."""
        low, high = np.clip([-lowest, highest], _EARLIEST, _LATEST).tolist()
        return cls((low, high))

    @classmethod
    def averaged(cls, each: list[Self]) -> Self:
        """Return tails of the mean shapes."""
        low, high = np.mean([tails.shapes for tails in each], axis=0).tolist()
        return cls(each[0].starts, (low, high), max(tails.rows for tails in each))

    @property
    def probes(self) -> Floats:
        """The normal scores of the lower start and anchor, then of the upper anchor and start."""
        low, high = self.starts
        return np.array([-low, _ANCHOR_GAP - low, high - _ANCHOR_GAP, high])

    def slopes(self, probed: Floats) -> tuple[Floats, Floats]:
        """Return each row's lower and upper slope, given its quantiles at the `probes`."""
        least = _LEAST_SLOPE * (probed[:, 3] - probed[:, 0]) / sum(self.starts)
        low, high = (
            np.maximum((probed[:, j + 1] - probed[:, j]) / _ANCHOR_GAP, least) for j in (0, 2)
        )
        return low, high

    @cached_property
    def warp(self) -> Recalibration:
        """The map from a normal score to the one at which the straight outer slope is read."""
        low, high = (
            _warp(start, shape) for start, shape in zip(self.starts, self.shapes, strict=True)
        )
        return Recalibration(*np.hstack([-low[:, ::-1], high]))

    def fitted(
        self, probed: Floats, y: Floats, weights: Floats | None, rows: float, heaviest: float
    ) -> Self:
        """Fit the shapes to the rows' exceedances of their anchors, in units of their slopes."""
        weights = np.ones(len(y)) if weights is None else weights
        weights = weights * rows / weights.sum()
        shapes = []
        for excess, slope in zip(
            (probed[:, 1] - y, y - probed[:, 2]), self.slopes(probed), strict=True
        ):
            beyond = (excess > 0) & (slope > 0)
            shapes.append(fit_shape(excess[beyond] / slope[beyond], weights[beyond]))
        return replace(self, shapes=(shapes[0], min(shapes[1], heaviest)), rows=rows)


def _warp(start: float, shape: float) -> Floats:
    from scipy.special import exprel

    z = np.linspace(start, 8, 60)
    rarity = np.log(normal_level(_ANCHOR_GAP - start) / normal_level(-z))
    rise = rarity * exprel(shape * rarity)
    # A negative shape has an end point, which no finite sample can show to be real.
    steps = np.maximum(_ANCHOR_GAP * np.diff(rise) / rise[0], _LEAST_SLOPE * np.diff(z))
    return np.stack([z, start + np.append(0, np.cumsum(steps))])


def fit_shape(exceedances: Floats, weights: Floats) -> float:
    """Return the posterior mean of ξ, which is that of a light tail where exceedances are few.

    The likelihood is a mixture with a law that is flat in the logarithm, so that a few mistyped
    responses do not set the shape.
    """
    if len(exceedances) < 3:
        return _PRIOR_MEAN
    logs = np.log(exceedances / np.median(exceedances)).clip(-8, 40)
    bins, place = np.unique(np.round(logs * 12), return_inverse=True)
    x, counts = np.exp(bins / 12), np.bincount(place, weights)
    shapes = _SHAPES[:, None, None]
    # Scales are listed by the median that they give, which hardly depends on the shape.
    medians = np.exp(np.linspace(-3.5, 3.5, 11) * min(1.5 / np.sqrt(weights.sum()), 0.4))[:, None]
    scales = medians * shapes / (2**shapes - 1)
    base = 1 + shapes * x / scales
    density = np.exp(-(1 / shapes + 1) * np.log(base.clip(1e-12))) * (base > 0) / scales
    mixed = (1 - _MISTYPED) * density + _MISTYPED / (30 * np.maximum(x, 1))
    posterior = np.log(mixed) @ counts - ((_SHAPES[:, None] - _PRIOR_MEAN) / _PRIOR_SD) ** 2 / 2
    chances = np.exp(posterior - posterior.max()).sum(axis=1)
    return float(_SHAPES @ chances / chances.sum())
