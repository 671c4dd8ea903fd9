"""The network of the mean or median that MAQR and CaliPSo start from."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from calibqr.data.chunks import chunks
from calibqr.models.mlp.context import TrainingContext
from calibqr.models.mlp.descent import descend
from calibqr.models.mlp.perceptron import Weights, forward, initial_weights
from calibqr.models.mlp.rows import TrainingRows
from calibqr.models.mlp.schedule import plan
from calibqr.models.stopping import EarlyStopping
from calibqr.plain import Floats

_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS = 0.2, 10_000
_PATIENCE_SHARE = 0.2  # The paper's 200 of 1,000 epochs.


def fit_centre(context: TrainingContext, error: Callable[[Tensor], Tensor]) -> Weights:
    """Minimise the mean `error` of the residuals, and return the best weights on held-out rows.

    Those are split off the training rows. With validation rows, the candidates would depend
    on the rows that score them, and the `uniform` bound would not hold.
    """
    task, rng = context.task, context.rng
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS / len(context.rows))
    fitting, held_out = context.rows.carve(share, rng)
    schedule = plan(replace(task.control, checkpoints=None), len(fitting), task.effort)
    patience = schedule.patience or math.ceil(_PATIENCE_SHARE * schedule.checkpoints)
    batches = fitting.batches(schedule, rng)
    targets = held_out.targets(slice(None), rng)

    def next_loss(weights: Weights) -> Tensor:
        inputs, y = next(batches)
        return error(forward(weights, inputs).view(-1) - y).mean()

    best: Weights = []
    stopping = EarlyStopping(patience)
    initial = initial_weights(context.shape, rng)
    for _, weights in descend(initial, next_loss, schedule, task.device):
        errors = error(torch.from_numpy(predict_centre(weights, held_out) - targets)).numpy()
        if stopping.improves(float(np.average(errors, weights=held_out.weights))) or not best:
            best = [weight.clone() for weight in weights]
        if stopping.should_stop:
            break
    return best


def predict_centre(weights: Weights, rows: TrainingRows) -> Floats:
    """Return the network's output for each row."""
    parts = (forward(weights, rows.inputs(part)) for part in chunks(len(rows)))
    return np.concatenate([part.view(-1).cpu().numpy() for part in parts])
