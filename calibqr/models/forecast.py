"""A network's quantile function."""

from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration
from calibqr.design.features import Features
from calibqr.models.devices import prediction_device
from calibqr.models.training import Network


def network_forecast(
    network: Network,
    outcome: Outcome,
    device: str,
    features: Features,
    recalibration: Recalibration | None = None,
) -> QuantileFunction:
    """Return one checkpoint's quantile function."""
    values = network.quantiles(features, prediction_device(device))
    return QuantileFunction(network.knots, values, outcome, recalibration)
