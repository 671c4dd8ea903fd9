"""What a method is given: rows to train on, and rows to score its candidates on."""

from dataclasses import dataclass
from functools import cached_property

from calibqr.calibration.outcome import Outcome
from calibqr.models.masses.model import MassModel
from calibqr.models.sample import Sample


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
