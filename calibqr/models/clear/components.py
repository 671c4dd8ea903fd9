"""The aleatoric and epistemic components of uncertainty, each as quantiles around the centre."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from calibqr.calibration.normal import normal_level
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.clear.search import Widths
from calibqr.models.devices import prediction_device
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.plain import Floats, Integers, stored


class Bag(Protocol):
    """Models of the centre, each fitted on its own bootstrap sample."""

    @property
    def name(self) -> str:
        """A description of the members, for the summary."""

    def predict(self, features: Features, exact: bool = True) -> Floats:
        """Return each member's prediction on the link's scale, as (members, rows)."""

    def check_storable(self) -> None:
        """Refuse to be saved, if the members are not plain data."""


class Bagged(NamedTuple):
    """A bag, and the training rows that each of its members drew."""

    bag: Bag
    drawn: list[Integers]


@dataclass(frozen=True)
class Components:
    """The centre f, and each component's quantiles minus its median, as (rows, knots)."""

    knots: Floats
    centre: Floats
    aleatoric: Floats
    epistemic: Floats

    def function(
        self, weight: float, gamma: float, outcome: Outcome, tails: Tails | None = None
    ) -> QuantileFunction:
        """Return Q = f + γ₁(a + λe)."""
        values = self.centre[:, None] + gamma * (self.aleatoric + weight * self.epistemic)
        return QuantileFunction(self.knots, values, outcome, tails=tails)

    def widths(self, score: float) -> Widths:
        """Return the widths between the centre and the normal scores ±score."""
        aleatoric, epistemic = (
            np.abs(QuantileFunction(self.knots, component).linked_at([-score, score])).T
            for component in (self.aleatoric, self.epistemic)
        )
        return Widths(self.centre, aleatoric, epistemic)


@stored("decomposition")
@dataclass(frozen=True)
class Decomposition:
    """A bag for the centre f and epistemic e, and a network of its residuals for aleatoric a.

    `least_slope` is added to a's slope in the normal score, so that no width is zero.
    """

    bag: Bag
    residuals: Ensemble
    knots: Floats
    least_slope: float
    device: str

    def components(self, features: Features) -> Components:
        """Return the centre and the two components for these rows."""
        members, middle = np.sort(self.bag.predict(features).T, axis=1), len(self.knots) // 2
        position = normal_level(self.knots) * (members.shape[1] - 1)
        left = np.minimum(position.astype(int), members.shape[1] - 2)
        spread = members[:, left] + (position - left) * (members[:, left + 1] - members[:, left])
        centre = spread[:, middle].copy()
        inputs, device = features.with_number(centre), prediction_device(self.device)
        noise = QuantileFunction(self.residuals.knots, self.residuals.quantiles(inputs, device))
        offsets = noise.linked_at(self.knots) - noise.linked_at([0.0])
        aleatoric, epistemic = offsets + self.least_slope * self.knots, spread - centre[:, None]
        return Components(self.knots, centre, aleatoric, epistemic)
