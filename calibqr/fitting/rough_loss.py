"""A quick loss for comparing two forecasts of the same rows, whatever their kind of response."""

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.models.average import Average
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_LEVELS = np.linspace(0.05, 0.95, 10)


def linked_losses(quantiles: Floats, rows: Sample) -> Floats:
    """Return each row's pinball loss on the model's scale. A range counts at its nearest point."""
    errors = quantiles.clip(*(end[:, None] for end in rows.linked_span())) - quantiles
    return np.asarray(np.maximum(_LEVELS * errors, (_LEVELS - 1) * errors).mean(axis=1))


def linked_quantiles(model: Average, rows: Sample) -> Floats:
    """Return the quantiles that `linked_losses` scores, from 5% to 95%."""
    return model.free_forecast(rows.features()).linked_at(normal_score(_LEVELS))
