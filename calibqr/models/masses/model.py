"""Fitted chances of point masses."""

from dataclasses import dataclass

import numpy as np

from calibqr.calibration.masses import Masses
from calibqr.design.features import Features
from calibqr.models.devices import prediction_device
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.plain import Floats, stored

_LARGEST_LOG_ODDS = 15


@stored("classifier")
@dataclass(frozen=True)
class Classifier:
    """An additive logistic model in `encoder`, with a `network` that corrects it if that helped."""

    encoder: Encoder
    network: Ensemble | None

    def log_odds(self, features: Features) -> Floats:
        """Return the log odds of the event in each row."""
        if self.network is None:
            odds = self.encoder.line(self.encoder.encode(features))
        else:
            odds = self.network.member_medians(features, prediction_device("cpu")).mean(axis=0)
        return np.asarray(odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))


@stored("mass model")
@dataclass(frozen=True)
class MassModel:
    """Each classifier gives the chance of its value, given that the response is no earlier one.

    `shares` are the values' shares of the training rows.
    """

    values: tuple[float, ...]
    shares: tuple[float, ...]
    classifiers: tuple[Classifier, ...]

    def predict(self, features: Features) -> Masses:
        """Return each row's chance of each value."""
        chances, left = [], np.ones(len(features))
        for classifier in self.classifiers:
            chances.append(left / (1 + np.exp(-classifier.log_odds(features))))
            left = left - chances[-1]
        return Masses(np.array(self.values), np.column_stack(chances))
