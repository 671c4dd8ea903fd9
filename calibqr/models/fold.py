"""What a method is given: rows to train on, and rows to score its candidates on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.masses.model import MassModel
from calibqr.models.sample import Sample

_TAIL_ROWS = 20_000
_STEPS_PER_ROW = 0.25


@dataclass(frozen=True)
class Fold:
    """One split of the rows. A single split is one fold, and cross-fitting has several.

    The `masses` are fitted already, so a method learns the `rest` of the distribution.
    """

    train: Sample
    validation: Sample
    masses: MassModel | None
    seed: int

    @property
    def outcome(self) -> Outcome:
        """The response, as this fold's training rows show it."""
        return self.train.outcome

    @cached_property
    def rest(self) -> Sample:
        """The training rows whose response is no point mass."""
        return self.train.without_masses()

    @property
    def most_steps(self) -> float:
        """How long a network may train on the `rest`; without point masses, there is no limit.

        The masses drown a rare rest in the validation scores, which then cannot tell when a
        network has begun to learn its noise.
        """
        in_masses = len(self.train) - len(self.rest)
        return (
            _STEPS_PER_ROW * len(self.rest) * len(self.train) / in_masses if in_masses else np.inf
        )

    def fit_tails(
        self,
        forecast: Callable[[Features], QuantileFunction],
        reach: tuple[float, float] = (-np.inf, np.inf),
    ) -> Tails:
        """Fit tails to a forecast of the `rest`, whose own levels `reach` these normal scores."""
        rows, tails = self.rest.at_most(_TAIL_ROWS, self.seed), Tails.beyond(*reach)
        probed = [forecast(part.features()).linked_at(tails.probes) for part in rows.parts()]
        y = rows.drawn_targets(np.random.default_rng([self.seed, 11]))
        # An exponential tail of log(y) is already a Pareto tail of y.
        heaviest = 0.0 if self.outcome.link.name.startswith("log") else np.inf
        return tails.fitted(np.concatenate(probed), y, rows.weights, rows.effective_size, heaviest)
