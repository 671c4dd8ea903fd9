"""From a model's scale to the response's: the inverse link, rounding, floors and caps."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.errors import check_choice
from calibqr.plain import Flags, Floats, stored

_LOG_BASES = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_LARGEST_EXPONENT = 300.0  # Squares and sums of exp(300) are still finite.


def _through(points: Floats, source: Floats, target: Floats) -> Floats:
    """Interpolate, and go on beyond both ends at the first slope."""
    inside, slope = np.clip(points, source[0], source[-1]), np.diff(target) / np.diff(source)
    return np.asarray(np.interp(inside, source, target) + slope[0] * (points - inside))


@stored("link")
@dataclass(frozen=True)
class Link:
    """The increasing function `name(y + shift)` on the left of the formula.

    A `warp` follows it, as the increasing points of a piecewise linear map. It closes up a plateau
    of a survival curve, across which a quantile function would have to jump.
    """

    name: str = "identity"
    shift: float = 0.0
    warp: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        check_choice("The link", self.name, ["identity", "sqrt", *_LOG_BASES])

    @property
    def least(self) -> float:
        """The lower end of the responses that the link takes."""
        return -math.inf if self.name == "identity" else 0.0 - self.shift

    def applied_to(self, response: str) -> str:
        """Write the link around a response's name."""
        shift = f" {'+' if self.shift > 0 else '-'} {abs(self.shift):g}" if self.shift else ""
        return response if self.name == "identity" else f"{self.name}({response}{shift})"

    @property
    def unwarped(self) -> Self:
        """The link without its warp."""
        return replace(self, warp=())

    def forward(self, y: Floats) -> Floats:
        """Map responses to the model's scale; those below the link's domain go to −∞."""
        if self.warp:
            return _through(self.unwarped.forward(y), *np.array(self.warp).T)
        if self.name == "identity":
            return y
        shifted = y + self.shift
        with np.errstate(divide="ignore", invalid="ignore"):
            linked = (
                np.sqrt(shifted) if self.name == "sqrt" else np.log(shifted) / _LOG_BASES[self.name]
            )
        return np.where(shifted < 0, -np.inf, linked)

    def log_slope(self, y: Floats) -> Floats:
        """Return the logarithm of the derivative of `forward`."""
        if self.warp:
            (source, target), plain = np.array(self.warp).T, self.unwarped
            slopes = np.diff(target) / np.diff(source)
            segment = np.searchsorted(source[1:-1], plain.forward(y))
            return np.asarray(plain.log_slope(y) + np.log(slopes[segment]))
        if self.name == "identity":
            return np.zeros(len(y))
        logs = np.log((y + self.shift).clip(1e-300))
        if self.name == "sqrt":
            return np.asarray(-logs / 2 - math.log(2))
        return np.asarray(-logs - math.log(_LOG_BASES[self.name]))

    def inverse(self, linked: Floats) -> Floats:
        """Map values on the model's scale to responses."""
        if self.warp:
            linked = _through(linked, *np.array(self.warp).T[::-1])
        if self.name == "identity":
            return linked
        if self.name == "sqrt":
            return np.square(np.maximum(linked, 0)) - self.shift
        exponent = np.minimum(linked * _LOG_BASES[self.name], _LARGEST_EXPONENT)
        return np.asarray(np.exp(exponent) - self.shift)


@stored("outcome")
@dataclass(frozen=True)
class Outcome:
    """A non-decreasing map from the model's scale to possible responses.

    `floor` and `cap` clip predictions. `support` is what is known for certain, from the user and
    the link; a floor seen in the training rows may lie inside it. `masses` are values
    whose probability is fitted separately from the continuous part.

    If the training rows are censored, the `horizon` is the range of values that they can tell
    apart. All that lies past it is one value, the next float. So every width, mean and score is
    that of min(Y, follow-up), and `reported` turns that value into infinity for the user.
    """

    link: Link = Link()
    discrete: bool = False
    floor: float = -math.inf
    cap: float = math.inf
    support: tuple[float, float] = (-math.inf, math.inf)
    masses: tuple[float, ...] = ()
    horizon: tuple[float, float] | None = None

    @property
    def has_ties(self) -> bool:
        """Whether a range of levels can share one quantile."""
        return bool(self.discrete or self.masses or self.floor > -math.inf or self.cap < math.inf)

    @property
    def reach(self) -> tuple[float, float]:
        """The horizon, which is infinite on a side where nothing is censored."""
        return self.horizon or (-math.inf, math.inf)

    @property
    def is_limited(self) -> bool:
        """Whether the horizon ends on some side."""
        return any(map(math.isfinite, self.reach))

    def within(self, others: Iterable["Outcome"]) -> Self:
        """Return the outcome with the horizon that it shares with some others."""
        lows, highs = zip(self.reach, *(each.reach for each in others), strict=True)
        return replace(self, horizon=(max(lows), min(highs)))

    def restricted(self, y: Floats) -> Floats:
        """Move the values that are past the horizon to the float next to it."""
        return np.clip(y, *np.nextafter(self.reach, [-np.inf, np.inf])) if self.is_limited else y

    def is_past(self, y: Floats) -> Flags:
        """Flag the values that lie past the horizon."""
        return np.asarray((y < self.reach[0]) | (y > self.reach[1]))

    def reported(self, y: Floats) -> Floats:
        """Return quantiles as they are given to the user: past the horizon, the support's end."""
        low, high = self.reach
        return np.select([y < low, y > high], self.support, y) if self.is_limited else y

    def reported_ends(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Return intervals for the user. An end past the horizon opens up, or stops at it."""
        (low, high), (least, most) = self.reach, self.support
        return (
            np.where(lower < low, least, np.minimum(lower, high)),
            np.where(upper > high, most, np.maximum(upper, low)),
        )

    def censored(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return the ends of some responses, as they would be if recorded up to the horizon."""
        if not self.is_limited:
            return low, high
        first, last = self.reach
        return (
            np.where(low < first, -np.inf, self.restricted(low)),
            np.where(high > last, np.inf, np.maximum(high, first)),
        )

    def observe(self, linked: Floats) -> Floats:
        """Return the responses that values on the model's scale stand for."""
        y = self.link.inverse(linked)
        if self.discrete:
            y = np.floor(y + 0.5)
        if self.floor > -math.inf or self.cap < math.inf:
            y = np.clip(y, self.floor, self.cap)
        return self.restricted(y)

    def preimage(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the range on the model's scale that `observe` maps into each range of responses.

        A response is known to lie from `low` to `high`, which by default are equal. Its range on
        the model's scale is a point if it is exact, spans ±½ if it is a whole number, and is open
        at one end if it is on a floor or cap, or is censored.
        """
        high = low if high is None else high
        if self.is_limited:
            is_possible = high > self.support[0]
            low, high = np.where(is_possible, self.censored(low, high), [low, high])
        start, end = (np.ceil(low) - 0.5, np.floor(high) + 0.5) if self.discrete else (low, high)
        start, end = self.link.forward(start), self.link.forward(end)
        start = np.where(low <= self.floor, -np.inf, np.where(low > self.cap, np.inf, start))
        end = np.where(high >= self.cap, np.inf, np.where(high < self.floor, -np.inf, end))
        return start, end

    def miss(self, y: Floats, centre: Floats) -> Floats:
        """Return how far, and to which side, an interval must reach from the centre to hold y."""
        return np.asarray(np.clip(centre, *self.preimage(y)) - centre)
