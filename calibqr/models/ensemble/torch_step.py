"""The training step in torch: the path for GPUs, and the reference for the kernel.

Networks this small spend their time launching operations, so the backward pass is written by hand,
and AdamW works on one flat tensor. All that changes from step to step, the step's number too, is
kept in fixed tensors on the device. A block of steps can then be captured once and replayed.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calibqr.models.devices import Device, full_precision
from calibqr.models.encoder.encoder import INDICATOR_SIZE
from calibqr.models.ensemble.capture import CAPTURES, checked_replay
from calibqr.models.ensemble.layers import Layers, knots_tau, sharing, stairs
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.plan import MOMENTUM, SQUARES, Plan
from calibqr.models.ensemble.torch_layers import forward
from calibqr.models.threads import threads_at_most
from calibqr.plain import Floats

_BLOCK_STEPS, _BLOCK_CELLS = 8, 2**24  # The most steps in a block, and numbers in its inputs.
_silu_backward = torch.ops.aten.silu_backward.default


class Batch(NamedTuple):
    """Inputs of shape (members, inputs, rows); `ends` have 2 in place of inputs, and the rest 1."""

    x: Tensor
    y: Tensor
    weights: Tensor | None
    log_odds: Tensor | None
    ends: Tensor | None


class TorchStep:
    """All members train as one batched product; see `Step`."""

    @torch.inference_mode(False)
    def __init__(self, plan: Plan, device: Device) -> None:
        def tensor(array: Floats) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        def flat(values: Parameters[Floats]) -> Tensor:
            return tensor(np.concatenate([array.ravel() for array in values]))

        members, knots, _ = plan.start.head.shape
        self.shapes, self.batch_size = [array.shape for array in plan.start], plan.batch_size
        self.data = {name: torch.as_tensor(a, device=device) for name, a in plan.arrays.items()}
        self.flat, self.rate, self.decay = map(flat, (plan.start, plan.rate, plan.decay))
        self.average = self.flat.clone()
        self.flat_gradient, self.mean, self.square = (torch.zeros_like(self.flat) for _ in range(3))
        self.position = torch.zeros(1, dtype=torch.int64, device=device)
        self.weights, self.gradients = self.views(self.flat), self.views(self.flat_gradient)
        self.taus = tensor(knots_tau(knots))[:, None]
        self.stairs, self.sharing = (
            tensor(m(knots)).repeat(members, 1, 1) for m in (stairs, sharing)
        )
        cells = members * plan.batch_size * plan.start.first.shape[2]
        self.block_steps = max(1, min(_BLOCK_STEPS, _BLOCK_CELLS // cells))
        self._replay: Callable[[], None] | None = None

    def views(self, flat: Tensor) -> Parameters[Tensor]:
        """Cut a flat tensor into parameters."""
        parts = torch.split(flat, [math.prod(shape) for shape in self.shapes])
        return Parameters(*(p.view(shape) for p, shape in zip(parts, self.shapes, strict=True)))

    def layers(self, w: Parameters[Tensor]) -> Layers[Tensor]:
        """Return the weights of a forward pass, with gates and shared steps multiplied in."""
        head = torch.bmm(self.sharing, w.head)
        return Layers(w.frequency, w.phase, w.first * w.gate, w.hidden, head, w.bias)

    def batches(self, steps: Tensor) -> list[Batch]:
        """Gather the batches of the steps with these numbers."""
        data, members, size = self.data, len(self.stairs), self.batch_size
        positions, draws = (
            data[name].view(-1, size).index_select(0, steps).flatten()
            for name in ("order", "draws")
        )
        rows = data["pools"].index_select(1, positions).flatten()

        def take(name: str) -> Tensor:
            return data[name].index_select(0, rows)

        def by_step(values: Tensor) -> tuple[Tensor, ...]:
            shaped = values.view(members, len(steps), size, -1)
            return shaped.permute(1, 0, 3, 2).contiguous().unbind()

        x = take("dense")
        if len(data["level"]):
            own = take("codes").index_select(1, data["factor"])
            centred = ((own == data["level"]).float() - data["frequency"]) * (own >= 0)
            x = torch.cat([x, centred * INDICATOR_SIZE], dim=1)
        y = torch.lerp(take("low"), take("high"), draws.repeat(members))
        weights, log_odds, ends = (
            by_step(take(name)) if name in data else [None] * len(steps)
            for name in ("weights", "log_odds", "ends")
        )
        return list(map(Batch, by_step(x), by_step(y), weights, log_odds, ends))

    def _level_of(self, value: Tensor, quantiles: Tensor) -> Tensor:
        """Return the level at which each row reaches a value: 0 below its quantiles, 1 above."""
        taus, gaps = self.taus, quantiles.diff(dim=1).clamp_(min=1e-30)
        passed = ((value - quantiles[:, :-1]) / gaps).clamp_(0, 1)
        level = taus[0] + (passed * taus.diff(dim=0)).sum(1, keepdim=True)
        level.masked_fill_(value < quantiles[:, :1], 0)
        return level.masked_fill_(value >= quantiles[:, -1:], 1)

    def _chance_above(self, quantiles: Tensor, batch: Batch) -> Tensor:
        """Return the chance that each quantile is above its response: 0 or 1 unless censored."""
        if batch.ends is None:
            return quantiles.gt_(batch.y)
        low, high = batch.ends[:, :1], batch.ends[:, 1:]
        start, end = self._level_of(low, quantiles), self._level_of(high, quantiles)
        chance = ((self.taus - start) / (end - start).clamp_(min=1e-6)).clamp_(0, 1)
        return torch.where(low < high, chance, quantiles.gt_(batch.y))

    def _backward(self, batch: Batch) -> None:
        w, g, layers = self.weights, self.gradients, self.layers(self.weights)
        done = forward(layers, batch.x, self.stairs)
        if batch.log_odds is None:
            slope = self._chance_above(done.quantiles, batch).sub_(self.taus)
        else:
            slope = done.quantiles.add_(batch.log_odds).sigmoid_().sub_(batch.y)
        if batch.weights is not None:
            slope.mul_(batch.weights)
        gain = done.raw.sigmoid_()
        gain[:, len(self.taus) // 2].fill_(1)
        grad_raw = torch.bmm(self.stairs.mT, slope).mul_(gain)
        torch.sum(grad_raw, 2, keepdim=True, out=g.bias)
        torch.bmm(self.sharing.mT, torch.bmm(grad_raw, done.states[-1].mT), out=g.head)
        grad_state = torch.bmm(layers.head.mT, grad_raw)
        for i in reversed(range(layers.hidden.shape[1])):
            grad_sum = _silu_backward(grad_state, done.sums[i + 1])
            g.hidden[:, i].copy_(torch.bmm(grad_sum, done.states[i].mT))
            grad_state.baddbmm_(layers.hidden[:, i].mT, grad_sum)
        grad_sum = _silu_backward(grad_state, done.sums[0])
        grad_first = torch.bmm(grad_sum, done.inputs.mT)
        torch.mul(grad_first, w.gate, out=g.first)
        torch.sum(grad_first.mul_(w.first), 1, keepdim=True, out=g.gate)
        _, frequencies, continuous, _ = done.angles.shape
        grad_feature = torch.bmm(layers.first[:, :, : frequencies * continuous].neg().mT, grad_sum)
        grad_angle = done.angles.sin_().mul_(grad_feature.view_as(done.angles))
        torch.sum(grad_angle, 3, keepdim=True, out=g.phase)
        torch.sum(grad_angle.mul_(batch.x[:, None, :continuous]), 3, keepdim=True, out=g.frequency)

    def _update(self, decay: Tensor, rate: Tensor, share: Tensor) -> None:
        self.mean.lerp_(self.flat_gradient, 1 - MOMENTUM)
        # The small constant keeps idle parameters clear of slow subnormal numbers.
        self.square.lerp_(self.flat_gradient.square().add_(1e-16), 1 - SQUARES)
        self.flat.addcmul_(self.flat * self.decay, decay, value=-1)
        self.flat.addcmul_(self.square.rsqrt().mul_(self.mean).mul_(self.rate), rate, value=-1)
        self.average.lerp_(self.flat, share)

    def _block(self, count: int) -> None:
        steps = self.position + torch.arange(count, device=self.position.device)
        schedule = self.data["schedule"].index_select(0, steps)
        for batch, scales in zip(self.batches(steps), schedule.unbind(), strict=True):
            self._backward(batch)
            self._update(*scales.unbind())
        self.position.add_(count)

    def _whole_block(self) -> None:
        if self._replay is None:
            self._replay = partial(self._block, self.block_steps)
            if capture := CAPTURES.get(self.flat.device.type):
                state = [self.flat, self.average, self.mean, self.square, self.position]
                self._replay = checked_replay(self._replay, state, capture)
        self._replay()

    def advance(self, steps: int) -> None:
        """Take the next steps of the plan."""
        blocks, remainder = divmod(steps, self.block_steps)
        with threads_at_most(len(self.stairs)), full_precision(self.flat.device):
            for _ in range(blocks):
                self._whole_block()
            if remainder:
                self._block(remainder)

    def _on_host(self, flat: Tensor) -> Parameters[Floats]:
        return Parameters(*(view.numpy() for view in self.views(flat.cpu())))

    def averaged(self) -> Parameters[Floats]:
        """Return the running average of the weights."""
        return self._on_host(self.average)

    def gradient(self) -> Parameters[Floats]:
        """Return the gradient of the last step."""
        return self._on_host(self.flat_gradient)
