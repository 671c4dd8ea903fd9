"""From held-out scores to the thresholds of an interval, which are their order statistics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from calibqr.calibration import order_statistics
from calibqr.calibration.censored_pits import CensoredPits
from calibqr.calibration.metrics import effective_size, weighted_quantile
from calibqr.calibration.normal import normal_level, normal_score, outer_z
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import CalibqrError, check_choice, check_share, counted
from calibqr.phrases import nominal
from calibqr.plain import Floats

SIDES = ("both", "upper", "lower")
# Rounding must not put the row that set a score outside its own interval.
_NUDGE = 1e-9
_FARTHEST = 37.0  # Beyond this normal score a level rounds to 0 or 1.
_FEWEST_MISSES = 10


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
        """Return the effective number of scores.

        With dependent rows, one fit's coverage varies more, but its expected coverage is about the
        same. So groups and periods count only for a tolerance interval.
        """
        if self.confidence is None:
            return effective_size(len(scores), scores.weights) + 1e-9
        return scores.sampling.size + 1e-9

    def is_met_by(self, scores: HeldOutScores) -> bool:
        """Tell whether there are scores enough to guarantee it."""
        return self.size(scores) >= self.rows_needed

    def rank(self, n: int) -> int:
        """Return k, the number of the n + 1 gaps between n scores that an interval must span.

        It is ⌈(n + 1)·coverage⌉. For a tolerance interval, it is the least k at which a
        Beta(k, n + 1 − k) variable reaches the coverage with the stated confidence.
        """
        if self.confidence is None:
            return order_statistics.conformal_rank(n, self.coverage)
        return order_statistics.tolerance_rank(n, self.coverage, self.confidence)

    def critical(self, conformity: Floats, scores: HeldOutScores) -> float:
        """Return the k-th smallest of some scores, or the largest if there are fewer than k."""
        if self.confidence is None:
            return float(
                order_statistics.conformal_quantile(conformity, self.coverage, scores.weights)
            )
        n = int(self.size(scores))
        return float(weighted_quantile(conformity, min(self.rank(n) / n, 1), scores.weights))


class Thresholds(NamedTuple):
    """The thresholds at which a family gives an interval's ends. An open end's is infinite."""

    lower: float
    upper: float


def thresholds(scores: HeldOutScores, request: Request, equal_tailed: bool = False) -> Thresholds:
    """Return an interval's thresholds. With too few scores, they are at least the nominal ones."""
    lowers, uppers = zip(
        *(_sized(each, request, equal_tailed) for each in scores.with_least()), strict=True
    )
    return Thresholds(min(lowers), max(uppers))


def widened(ends: Thresholds, others: Iterable[HeldOutScores], request: Request) -> Thresholds:
    """Widen an interval to hold the widest that each of some other sets of scores can give."""
    lower, upper = ends
    for each in filter(None, (each for scores in others for each in scores.with_least())):
        low, high = each.last.min(), each.first.max()
        if request.side == "both":
            high = max(each.central().max(), abs(each.middle(each.drawn)[0]))
            low = -high
        lower, upper = min(lower, low - _NUDGE * abs(low)), max(upper, high + _NUDGE * abs(high))
    return Thresholds(float(lower), float(upper))


def _sized(scores: HeldOutScores, request: Request, equal_tailed: bool) -> Thresholds:
    if scores.is_censored.any():
        return _censored(scores, request)
    one_sided, z = float(normal_score(request.coverage)), outer_z(request.coverage)
    if request.side == "upper":
        return Thresholds(-math.inf, _critical(scores.first, scores, request, one_sided))
    if request.side == "lower":
        return Thresholds(-_critical(-scores.last, scores, request, one_sided), math.inf)
    if equal_tailed:
        z *= not request.is_met_by(scores)
        return _equal_tailed(scores, request) or widened(Thresholds(-z, z), [scores], request)
    z = _critical(scores.central(), scores, request, z)
    return Thresholds(-z, z)


def _safe_side(scores: HeldOutScores) -> str | None:
    """Name the bound that censoring can only loosen: "lower" if it is all on the right."""
    return {1: "lower", -1: "upper"}.get(scores.ranges.side)


def proven_side(scores: HeldOutScores, request: Request) -> str | None:
    """Name the one-sided bound for which censored rows are scored at their limits, if any."""
    return _safe_side(scores) if scores.at_limits or request.confidence is not None else None


def _censored(scores: HeldOutScores, request: Request) -> Thresholds:
    """Return the thresholds for censored scores.

    A row that is censored on the right can be scored at its censoring time. Its true score can only
    be higher, so a lower bound stays proven. Censoring on the left mirrors that. Every other end
    is the Kaplan–Meier quantile of the scores, and is approximate.
    """
    if request.side == proven_side(scores, request):
        limits = scores.first if request.side == "lower" else scores.last
        first, last = np.where(scores.is_censored, limits, [scores.first, scores.last])
        return _sized(replace(scores, first=first, last=last, pit_range=None), request, False)
    if request.confidence is not None:
        raise CalibqrError(
            "With a censored response, only a lower bound under right-censoring or an upper bound "
            "under left-censoring can be proven, so only those take confidence=. Leave it out, or "
            "set side=."
        )
    tau = (1 + request.coverage) / 2 if request.side == "both" else request.coverage
    is_enough = order_statistics.is_enough(len(scores), round(tau, 12), scores.weights)

    own = float(normal_score(tau))

    def end(ranges: CensoredPits) -> float:
        z = ranges.upper_quantile(tau, allows_for_new_row=is_enough)
        if not is_enough:
            z = max(z, own)
        elif ranges.side < 0:
            z = _where_followed(ranges, z, own)
        return max(z + _NUDGE * abs(z), 0.0 if request.side == "both" else -_FARTHEST)

    return Thresholds(
        -math.inf if request.side == "upper" else -end(scores.ranges.mirrored()),
        math.inf if request.side == "lower" else end(scores.ranges),
    )


def _where_followed(ranges: CensoredPits, estimate: float, own: float) -> float:
    """Trust a quantile of scores that are censored from below only as far as enough rows reach.

    Where too few do, the threshold is at least the model's `own`, and so are those of wider
    intervals. An estimate that only ran out of rows is no reason to go beyond it.
    """
    order = np.argsort(ranges.high)
    z = np.append(ranges.high[order][ranges.high[order] < own], own)
    followed, taus = np.append(0, ranges.weights[order].cumsum())[: len(z)], normal_level(z)
    is_thin = (followed * (1 - taus) < _FEWEST_MISSES) & (
        followed < taus * ranges.weights.sum() / 2
    )
    if is_thin[-1] and estimate <= np.nextafter(ranges.high.min(), np.inf):
        return own
    return float(z[is_thin].max(initial=estimate))


def _critical(conformity: Floats, scores: HeldOutScores, request: Request, nominal: float) -> float:
    if not len(scores):
        return nominal
    critical = max(request.critical(conformity, scores), -_FARTHEST)
    critical += _NUDGE * abs(critical)
    return critical if request.is_met_by(scores) else max(critical, nominal)


def _equal_tailed(scores: HeldOutScores, request: Request) -> Thresholds | None:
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
    return Thresholds(lower - _NUDGE * abs(lower), upper + _NUDGE * abs(upper))


def caveats(scores: HeldOutScores, request: Request, ends: Thresholds) -> list[str]:
    """Return a sentence on each thing that weakens an interval."""
    source = scores.label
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
    asked = {"both": ends, "upper": ends[1:2], "lower": ends[:1]}[request.side]
    if not np.isfinite(asked).all() and scores.is_censored.any():
        found.append(
            f"Too many of the {source} rows are censored to place this {request.name}, so the end "
            "that they cannot reach is infinite, or the end of the support. Ask for a lower level"
            + (f', or for side="{side}".' if (side := _safe_side(scores)) else ".")
        )
    elif not np.isfinite(asked).all():
        reach = "is the whole" if np.isinf(ends).all() else "runs to the end of the"
        found.append(
            f"No finite interval covers {nominal(request.coverage)} of the {source} rows, since "
            "some lie where the model never predicts, such as beyond a floor or cap. The interval "
            f"{reach} support. Ask for a lower level, or add rows."
        )
    return found
