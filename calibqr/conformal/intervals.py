"""The kinds of interval. Each reads the held-out scores, and says where to read any row's ends."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibqr.calibration import order_statistics
from calibqr.calibration.distributions import Distributions
from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.normal import normal_score, outer_z
from calibqr.conformal.margin import Margin, Stretch
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import check_choice, check_share, counted
from calibqr.phrases import nominal
from calibqr.plain import Floats

SIDES = ("both", "upper", "lower")
# Rounding must not put the row that set a score outside its own interval.
_NUDGE = 1e-9
_FARTHEST = 37.0  # Beyond this normal score a level rounds to 0 or 1.


@dataclass(frozen=True)
class Request:
    """An interval's coverage and sides. With `confidence` it is a tolerance interval."""

    coverage: float
    side: str = "both"
    confidence: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "coverage", check_share("level", self.coverage, 0.95))
        check_choice("side", self.side, SIDES)
        if self.confidence is not None:
            object.__setattr__(self, "confidence", check_share("confidence", self.confidence, 0.95))

    @property
    def rows_needed(self) -> int:
        """The fewest scores that can guarantee it."""
        return order_statistics.rows_needed(self.coverage, self.confidence)

    @property
    def name(self) -> str:
        """The interval in words."""
        kind = "interval" if self.side == "both" else f"{self.side} bound"
        sure = "" if self.confidence is None else f" at {nominal(self.confidence)} confidence"
        return f"{nominal(self.coverage)} {kind}{sure}"

    def size(self, scores: HeldOutScores) -> float:
        """Return how many rows the scores count as. Groups blur one interval, but not the mean."""
        groups = None if self.confidence is None else scores.groups
        return effective_size(len(scores), scores.weights, groups) + 1e-9

    def is_met_by(self, scores: HeldOutScores) -> bool:
        """Tell whether there are scores enough to guarantee it."""
        return self.size(scores) >= self.rows_needed

    def rank(self, n: int) -> int:
        """Return how many of the n + 1 gaps between n scores an interval must span."""
        if self.confidence is None:
            return order_statistics.conformal_rank(n, self.coverage)
        return order_statistics.tolerance_rank(n, self.coverage, self.confidence)

    def critical(self, conformity: Floats, scores: HeldOutScores) -> float:
        """Return the order statistic that new conformity scores stay under, or else the largest."""
        if self.confidence is None:
            return float(
                order_statistics.conformal_quantile(conformity, self.coverage, scores.weights)
            )
        n = int(self.size(scores))
        return float(weighted_quantile(conformity, min(self.rank(n) / n, 1), scores.weights))


class Ends(NamedTuple):
    """The normal scores at which to read the ends, after stretching by `stretch` if there is one.

    An end at its own side's infinity is that of the support.
    """

    lower: float
    upper: float
    stretch: float | None = None


def interval_ends(scores: HeldOutScores, request: Request, equal_tailed: bool = False) -> Ends:
    """Return the ends of an interval."""
    ends, final = _sized(scores, request, equal_tailed), scores.in_sample()
    if final is None:
        return ends
    # The model before a refit may have been the wider one. The final one's own rows set a floor.
    least = _sized(final, request, equal_tailed)
    if ends.stretch is not None and math.isfinite(least.upper):
        return ends._replace(stretch=max(ends.stretch, least.upper / ends.upper))
    return Ends(min(ends.lower, least.lower), max(ends.upper, least.upper))


def widened(ends: Ends, others: Iterable[HeldOutScores], request: Request) -> Ends:
    """Widen ends to hold the widest interval that each of some other sets of scores gives."""
    lower, upper = ends[:2]
    for scores in others:
        for each in filter(None, (scores, scores.in_sample())):
            low, high = each.last.min(), each.first.max()
            if request.side == "both":
                high = max(each.central().max(), abs(each.middle(each.drawn)[0]))
                low = -high
            lower, upper = (
                min(lower, low - _NUDGE * abs(low)),
                max(upper, high + _NUDGE * abs(high)),
            )
    return Ends(float(lower), float(upper))


def _sized(scores: HeldOutScores, request: Request, equal_tailed: bool) -> Ends:
    """Size an interval by order statistics. With too few, its scores are at least the nominal."""
    if request.side == "upper":
        return Ends(
            -math.inf, _widest(scores.first, scores, request, float(normal_score(request.coverage)))
        )
    if request.side == "lower":
        return Ends(
            -_widest(-scores.last, scores, request, float(normal_score(request.coverage))), math.inf
        )
    z = outer_z(request.coverage)
    if equal_tailed:
        least = 0.0 if request.is_met_by(scores) else z
        return _equal_tailed(scores, request) or widened(Ends(-least, least), [scores], request)
    if scores.distances is not None:
        stretch = _widest(scores.stretches(z), scores, request, 1.0)
        return Ends(-z, z, stretch) if math.isfinite(stretch) else Ends(-math.inf, math.inf)
    z = _widest(scores.central(), scores, request, z)
    return Ends(-z, z)


def _widest(conformity: Floats, scores: HeldOutScores, request: Request, own: float) -> float:
    if not len(scores):
        return own
    critical = max(request.critical(conformity, scores), -_FARTHEST)
    critical += _NUDGE * abs(critical)
    return critical if request.is_met_by(scores) else max(critical, own)


def _equal_tailed(scores: HeldOutScores, request: Request) -> Ends | None:
    """Return an order statistic for each end, which recentres a biased model; None if too few.

    The interval holds `inside` of Tukey's statistically equivalent blocks, with ties too.
    """
    n = int(request.size(scores))
    inside = request.rank(n)
    if (below := (n + 1 - inside) // 2) < 1:
        return None
    lower = min(float(weighted_quantile(scores.last, below / n, scores.weights)), _FARTHEST)
    upper = max(
        float(weighted_quantile(scores.first, (below + inside) / n, scores.weights)), -_FARTHEST
    )
    # With many ties the two can pass each other, so every interval holds the middle score.
    middle = float(np.clip(scores.middle(scores.drawn)[0], -_FARTHEST, _FARTHEST))
    lower, upper = min(lower, middle), max(upper, middle)
    return Ends(lower - _NUDGE * abs(lower), upper + _NUDGE * abs(upper))


def read_ends(
    function: Distributions,
    z: Floats,
    stretch: float | None = None,
    margin: Margin | Stretch | None = None,
) -> Floats:
    """Return the lower end, median and upper end, at three normal scores or three for each row."""
    finite = np.where(np.isinf(z), 0, z)
    if stretch is not None:
        ends = function.stretched(stretch).at_z(finite)
    else:
        ends = function.at_z(finite) if margin is None else margin.at_z(function, finite)
    if np.isfinite(z).all():
        return ends
    low, high = function.outcome.support
    return np.where(np.isfinite(z) | np.isnan(ends), ends, np.where(z < 0, low, high))


def caveats(scores: HeldOutScores, request: Request, ends: Ends, source: str | None) -> list[str]:
    """Return a sentence on each thing that weakens an interval. `source` names the scores' rows."""
    found = []
    if not request.is_met_by(scores):
        need = (
            f"This {request.name} carries no guarantee: that needs at least "
            f"{counted(request.rows_needed, 'holdout row')}"
        )
        size = round(request.size(scores))
        has = f"{len(scores):,} {source} rows" + f" (effective sample size {size:,})" * (
            size != len(scores)
        )
        found.append(
            f"{need}, and this fit has {has}. Add rows, or ask for a lower level."
            if len(scores)
            else f"{need}, and this fit has none. Fit with a holdout, or use calibrate()."
        )
    asked = {"both": ends[:2], "upper": ends[1:2], "lower": ends[:1]}[request.side]
    if not np.isfinite(asked).all():
        reach = "is the whole" if np.isinf(ends[:2]).all() else "runs to the end of the"
        found.append(
            f"No finite interval covers {nominal(request.coverage)} of the {source} rows, since "
            "some lie where the model never predicts, such as beyond a floor or cap. The interval "
            f"{reach} support. Ask for a lower level, or add rows."
        )
    return found
