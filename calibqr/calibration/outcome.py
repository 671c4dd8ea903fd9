"""From a model's scale to the response's: the inverse link, rounding, floors and caps."""

import math
from dataclasses import dataclass

import numpy as np

from calibqr.errors import check_choice
from calibqr.plain import Floats, stored

_LOG_BASES = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_LARGEST_EXPONENT = 300.0  # Squares and sums of exp(300) are still finite.


@stored("link")
@dataclass(frozen=True)
class Link:
    """The increasing function `name(y + shift)` on the left of the formula."""

    name: str = "identity"
    shift: float = 0.0

    def __post_init__(self) -> None:
        check_choice("The link", self.name, ["identity", "sqrt", *_LOG_BASES])

    @property
    def least(self) -> float:
        """The lower end of the responses that the link takes."""
        return -math.inf if self.name == "identity" else 0.0 - self.shift

    def forward(self, y: Floats) -> Floats:
        """Map responses to the model's scale; those below the link's domain go to −∞."""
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
        if self.name == "identity":
            return np.zeros(len(y))
        logs = np.log((y + self.shift).clip(1e-300))
        if self.name == "sqrt":
            return np.asarray(-logs / 2 - math.log(2))
        return np.asarray(-logs - math.log(_LOG_BASES[self.name]))

    def inverse(self, linked: Floats) -> Floats:
        """Map values on the model's scale to responses."""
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
    whose probability is fitted separately from the continuous part. If the training rows are
    censored, the `horizon` is the range of values that they can tell apart.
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

    def observe(self, linked: Floats) -> Floats:
        """Return the responses that values on the model's scale stand for."""
        y = self.link.inverse(linked)
        if self.discrete:
            y = np.floor(y + 0.5)
        if self.floor > -math.inf or self.cap < math.inf:
            y = np.clip(y, self.floor, self.cap)
        return y

    def preimage(self, low: Floats, high: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the range on the model's scale that `observe` maps into each range of responses.

        A response is known to lie from `low` to `high`, which by default are equal. Its range on
        the model's scale is a point if it is exact, spans ±½ if it is a whole number, and is open
        at one end if it is on a floor or cap, or is censored.
        """
        high = low if high is None else high
        start, end = (np.ceil(low) - 0.5, np.floor(high) + 0.5) if self.discrete else (low, high)
        start, end = self.link.forward(start), self.link.forward(end)
        start = np.where(low <= self.floor, -np.inf, np.where(low > self.cap, np.inf, start))
        end = np.where(high >= self.cap, np.inf, np.where(high < self.floor, -np.inf, end))
        return start, end

    def miss(self, y: Floats, centre: Floats) -> Floats:
        """Return how far, and to which side, an interval must reach from the centre to hold y."""
        return np.asarray(np.clip(centre, *self.preimage(y)) - centre)
