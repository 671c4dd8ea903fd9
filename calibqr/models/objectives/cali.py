"""The calibration loss of Chung et al. (2021), without their optional weight and width penalty."""

import torch
from torch import Tensor

from calibqr.models.mlp.schedule import ScheduleChanges
from calibqr.models.objectives.sampled_levels import Quantiles, train_at_sampled_levels
from calibqr.models.training import Run, Task

# A quantile converges to where its true coverage equals P(c < τ). With batches of B rows, that is
# biased towards the median by order 1/√B: the paper's 64 rows put the 2.5% quantile near 6%.
_SCHEDULE = ScheduleChanges(batch_size=512)


def loss(quantiles: Quantiles, y: Tensor, taus: Tensor) -> Tensor:
    """Raise a level's quantiles if they cover too few of the batch's rows, else lower them.

    With c the share of y ≤ Q(x, τ), a level costs the mean over all rows of max(y − Q, 0) if
    c < τ, and of max(Q − y, 0) otherwise.
    """
    residual = y - quantiles(taus)
    covered = (residual <= 0).to(taus.dtype).mean(dim=0)
    return torch.where(covered < taus, residual, -residual).relu().mean()


def start(task: Task) -> Run:
    """Train the paper's network on the calibration loss."""
    return train_at_sampled_levels(task, loss, _SCHEDULE)
