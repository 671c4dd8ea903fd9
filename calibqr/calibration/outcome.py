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
    the link; a floor seen in the training rows may lie inside it.
    """

    link: Link = Link()
    discrete: bool = False
    floor: float = -math.inf
    cap: float = math.inf
    support: tuple[float, float] = (-math.inf, math.inf)

    @property
    def has_ties(self) -> bool:
        """Whether a range of levels can share one quantile."""
        return self.discrete or self.floor > -math.inf or self.cap < math.inf

    def observe(self, linked: Floats) -> Floats:
        """Return the responses that values on the model's scale stand for."""
        y = self.link.inverse(linked)
        if self.discrete:
            y = np.floor(y + 0.5)
        if self.floor > -math.inf or self.cap < math.inf:
            y = np.clip(y, self.floor, self.cap)
        return y

    def preimage(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the ends of the range, on the model's scale, that `observe` maps to each y."""
        low, high = (np.ceil(y) - 0.5, np.floor(y) + 0.5) if self.discrete else (y, y)
        low, high = self.link.forward(low), self.link.forward(high)
        low = np.where(y <= self.floor, -np.inf, np.where(y > self.cap, np.inf, low))
        high = np.where(y >= self.cap, np.inf, np.where(y < self.floor, -np.inf, high))
        return low, high

    def miss(self, y: Floats, centre: Floats) -> Floats:
        """Return how far, and to which side, an interval must reach from the centre to hold y."""
        return np.asarray(np.clip(centre, *self.preimage(y)) - centre)


def detect_outcome(
    y: Floats,
    link: Link,
    support: tuple[float, float],
    discrete: bool,
    point_masses: tuple[bool, bool],
) -> Outcome:
    """Describe the training responses.

    Where `point_masses` allows it, the lowest and the highest value become a floor and a cap if
    2% of the rows share them, and at least five.
    """
    low, high = support
    floor, cap = support
    if link.name == "sqrt":
        floor = max(floor, link.least)
    elif link.name != "identity" and discrete:
        floor = max(floor, math.floor(link.least) + 1)
    if discrete:
        floor, cap = float(np.ceil(floor)), float(np.floor(cap))
    fewest = max(5, 0.02 * len(y))
    if point_masses[0] and np.count_nonzero(y == y.min()) >= fewest:
        floor = float(y.min())
    if point_masses[1] and np.count_nonzero(y == y.max()) >= fewest:
        cap = float(y.max())
    return Outcome(link, discrete, floor, cap, (max(low, link.least), high))
