"""Quantile recalibration training (Dheur and Ben Taieb 2024).

A network gives a normal distribution, and its likelihood is taken after a smooth recalibration
on the batch. Predictions are the normal's own quantiles, with no recalibration.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from calibqr.models.mlp.context import Checkpoints, TrainingContext, lazy_run
from calibqr.models.mlp.frozen import Checkpoint, constant, freeze
from calibqr.models.mlp.perceptron import Inputs, Weights, forward, initial_weights
from calibqr.models.mlp.schedule import ScheduleChanges
from calibqr.models.training import Run, Task
from calibqr.plain import stored

_LEAST_SCALE, _LEAST_PIT = 1e-3, 1e-6
# Recalibration makes up for a shifted μ or a scaled σ, so only the kernel's smoothing identifies
# them. Small batches have a wider bandwidth, so μ and σ drift less.
_SCHEDULE = ScheduleChanges(batch_size=32)


def loss(mean: Tensor, scale: Tensor, y: Tensor) -> Tensor:
    """Return −mean of [log N(y; μ, σ²) + log φ(z)], with z = Φ((y − μ) / σ).

    φ is the density of the batch's z, estimated with a logistic kernel reflected at 0 and 1.
    """
    standard = (y - mean) / scale
    pit = torch.special.ndtr(standard).clamp(_LEAST_PIT, 1 - _LEAST_PIT)
    bandwidth = 0.1 * len(y) ** -0.2
    gaps = (torch.cat([pit, -pit, 2 - pit]) / bandwidth) - (pit / bandwidth)[:, None]
    # The logistic density is sigmoid(u)² exp(−u), which overflows unless kept in logs.
    log_kernels = 2 * logsigmoid(gaps) - gaps
    log_density = log_kernels.logsumexp(dim=1) - math.log(bandwidth * len(y))
    log_normal = -standard.square() / 2 - scale.log() - math.log(2 * math.pi) / 2
    return -torch.mean(log_normal + log_density)


def _mean_and_scale(weights: Weights, inputs: Inputs) -> tuple[Tensor, Tensor]:
    mean, raw_scale = forward(weights, inputs).squeeze(0).unbind(dim=1)
    return mean, softplus(raw_scale) + _LEAST_SCALE


@stored("qrt_network")
@dataclass(frozen=True)
class NormalNetwork(Checkpoint):
    """One network that gives a normal distribution."""

    def standard_quantiles(self, networks: Sequence[Weights], inputs: Inputs) -> Tensor:
        """Return μ + σΦ⁻¹(τ)."""
        mean, scale = _mean_and_scale(networks[0], inputs)
        return mean[:, None] + scale[:, None] * constant(self.knots, mean)


def start(task: Task) -> Run:
    """Train the paper's network by QRT."""
    return lazy_run(task, _train, _SCHEDULE)


def _train(context: TrainingContext) -> Checkpoints:
    batches = context.rows.batches(context.schedule, context.rng)

    def next_loss(weights: Weights) -> Tensor:
        inputs, y = next(batches)
        return loss(*_mean_and_scale(weights, inputs), y)

    initial = initial_weights(context.shape, context.rng, outputs=2)
    for step, weights in context.descend(initial, next_loss):
        yield step, NormalNetwork(context.encoding, (freeze(weights, context.encoding),))
