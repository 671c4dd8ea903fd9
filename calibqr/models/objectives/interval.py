"""The interval score as a loss (Chung et al. 2021)."""

import torch
from torch import Tensor

from calibqr.models.objectives.sampled_levels import LEAST_LEVEL, Quantiles, train_at_sampled_levels
from calibqr.models.training import Run, Task


def loss(quantiles: Quantiles, y: Tensor, taus: Tensor) -> Tensor:
    """Return the mean of (u − l) + [max(l − y, 0) + max(y − u, 0)] / t.

    Here t = min(τ, 1 − τ), l = Q(x, t) and u = Q(x, 1 − t). A draw can be 0, so t has a floor.
    """
    tail = torch.minimum(taus, 1 - taus).clamp(min=LEAST_LEVEL)
    lower, upper = quantiles(torch.cat([tail, 1 - tail])).chunk(2, dim=1)
    return (upper - lower + ((lower - y).relu() + (y - upper).relu()) / tail).mean()


def start(task: Task) -> Run:
    """Train the paper's network on the interval score."""
    return train_at_sampled_levels(task, loss)
