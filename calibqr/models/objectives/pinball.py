"""The pinball loss, which is CGQR's own objective."""

from torch import Tensor

from calibqr.models.objectives.sampled_levels import Quantiles, train_at_sampled_levels
from calibqr.models.training import Run, Task


def loss(quantiles: Quantiles, y: Tensor, taus: Tensor) -> Tensor:
    """Return the mean over rows and levels of max(τr, (τ−1)r), with r = y − Q(x, τ)."""
    residual = y - quantiles(taus)
    return (residual * (taus - (residual < 0).to(taus.dtype))).mean()


def start(task: Task) -> Run:
    """Train the paper's network on the pinball loss."""
    return train_at_sampled_levels(task, loss)
