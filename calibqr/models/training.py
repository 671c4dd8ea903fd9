"""What a training run is given and what it yields. It never sees a validation row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration
from calibqr.calibration.tails import Tails
from calibqr.design.features import Features
from calibqr.models.control import Control
from calibqr.models.devices import Device, prediction_device
from calibqr.models.sample import Sample
from calibqr.plain import Floats


@dataclass(frozen=True)
class Task:
    """The inputs of one training run. A fit makes one run for each of its `folds`.

    Its schedule is that of `planned_rows`, so that runs on somewhat different rows share one.
    """

    rows: Sample
    control: Control
    effort: str
    seed: int
    device: Device
    planned_rows: int | None = None
    folds: int = 1


class Network(Protocol):
    """Frozen weights: a stored record of numpy arrays that predicts on any device."""

    @property
    def knots(self) -> Floats:
        """The increasing normal scores at which it predicts."""

    def quantiles(self, features: Features, device: Device, exact: bool = True) -> Floats:
        """Return float64 quantiles on the link's scale, of shape (rows, knots), never crossing.

        With `exact`, a row's result does not depend on the rows beside it, beyond the rounding
        of float64. Checkpoints are scored with `exact=False`.
        """


@dataclass(frozen=True)
class Run:
    """A lazy run, which trains as its checkpoints are iterated over.

    Attributes
    ----------
    planned : int
        The checkpoints it would yield if never stopped, known before training.
    patience : int or None
        Stop after this many checkpoints without a lower validation loss.
    checkpoints : iterator of (step, network)
    prelude : iterator of (step, network), optional
        The checkpoints of a shorter and smoother run, which comes first and uses up no patience.
    probes : int
        The first `checkpoints`, which only show how fast the loss falls. They use up no patience.
    stops_when_level : bool
        Whether each of the `legs` also stops once `has_levelled_off` says so.
    """

    planned: int
    patience: int | None
    checkpoints: Iterator[tuple[int, Network]]
    prelude: Iterator[tuple[int, Network]] | None = None
    probes: int = 0
    stops_when_level: bool = False

    @property
    def legs(self) -> list[Iterator[tuple[int, Network]]]:
        """The prelude, if there is one, and the checkpoints. Each starts from step 0."""
        return [self.checkpoints] if self.prelude is None else [self.prelude, self.checkpoints]


def network_forecast(
    network: Network,
    outcome: Outcome,
    device: str,
    features: Features,
    recalibration: Recalibration | None = None,
    tails: Tails | None = None,
) -> QuantileFunction:
    """Return one checkpoint's quantile function."""
    values = network.quantiles(features, prediction_device(device))
    return QuantileFunction(network.knots, values, outcome, recalibration, tails)
