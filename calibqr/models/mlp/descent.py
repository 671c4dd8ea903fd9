"""Adam on a list of weights, pausing at each checkpoint."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from calibqr.models.devices import Device
from calibqr.models.mlp.perceptron import Weights
from calibqr.models.mlp.schedule import Schedule
from calibqr.plain import Floats

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


def descend(
    initial: Sequence[Floats],
    next_loss: Callable[[Weights], Tensor],
    schedule: Schedule,
    device: Device,
) -> Iterator[tuple[int, Weights]]:
    """Minimise `next_loss`, which draws a new batch each time, and yield (step, weights).

    The weights yielded are overwritten by the steps that follow. All of them are views of one
    vector, so an update is a few operations; `torch.optim` would cost more than a small network.
    """
    joined = np.concatenate([array.ravel() for array in initial])
    flat = torch.tensor(joined, dtype=torch.float32, device=device)
    average, mean, square = flat.clone(), torch.zeros_like(flat), torch.zeros_like(flat)
    weights = [view.detach().requires_grad_() for view in _views(flat, initial)]
    pauses = set(schedule.checkpoint_steps())
    for step in range(1, schedule.steps + 1):
        parts = torch.autograd.grad(next_loss(weights), weights, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts]).detach()
        mean.lerp_(gradient, 1 - _BETA1)
        square.lerp_(gradient.square_(), 1 - _BETA2)
        rate, unbias = schedule.rate(step), math.sqrt(1 - _BETA2**step)
        if schedule.weight_decay:
            flat.mul_(1 - rate * schedule.weight_decay)
        size = square.sqrt().add_(_EPSILON * unbias)
        flat.addcdiv_(mean, size, value=-rate * unbias / (1 - _BETA1**step))
        average.lerp_(flat, schedule.averaging(step))
        if step in pauses:
            yield step, _views(average, initial)


def _views(flat: Tensor, like: Sequence[Floats]) -> list[Tensor]:
    parts = torch.split(flat, [array.size for array in like])
    return [part.view(array.shape) for part, array in zip(parts, like, strict=True)]
