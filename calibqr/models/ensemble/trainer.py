"""Training the ensemble: a hand-written backward pass and AdamW on one flat tensor.

Networks this small spend their time starting operations, so a step makes few of them, and it
never reads a value back from the device.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from calibqr.calibration.normal import normal_level
from calibqr.models.devices import threads_at_most
from calibqr.models.encoder.encoder import Prepared
from calibqr.models.encoder.examples import Examples
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble import parameters
from calibqr.models.ensemble.batches import Batch, batches
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.layers import Layers, forward, knots_z, stairs
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.recipe import Recipe, default_recipe
from calibqr.models.training import Run, Task
from calibqr.plain import Floats

_WARM_UP = 20
_MOMENTUM, _SQUARES = 0.9, 0.95
_silu_backward = torch.ops.aten.silu_backward.default


def _sharing(knots: int) -> Floats:
    """Return the matrix by which neighbouring steps share weights, which keeps shapes smooth."""
    z, middle = knots_z(knots), knots // 2
    centres = np.insert((z[1:] + z[:-1]) / 2, middle, 0)
    kernel = np.exp(-np.abs(centres[:, None] - centres))
    kernel[middle] = kernel[:, middle] = 0
    kernel[middle, middle] = 1
    kernel *= 2 / kernel.sum(axis=1, keepdims=True)
    kernel[middle, middle] = 1
    return np.asarray(kernel)


class Trainer:
    """Some members of an ensemble, in training on one device."""

    def __init__(
        self,
        data: Prepared,
        recipe: Recipe,
        seed: int,
        members: Sequence[int],
        device: torch.device,
    ) -> None:
        def tensor(array: Floats) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        self.encoder, self.recipe, self.steps_taken = data.encoder, recipe, 0
        self.batches = batches(data, recipe, seed, members, device)
        bias = parameters.starting_bias(data, recipe.knots, np.random.default_rng([seed, 4]))
        starts = [
            parameters.starting_values(data, recipe, bias, np.random.default_rng([seed, 5, member]))
            for member in members
        ]
        stacked = [
            np.stack([start[name] for start in starts], axis=int(name == "hidden"))
            for name in Parameters._fields
        ]
        self.shapes = [array.shape for array in stacked]
        self.flat = tensor(np.concatenate([array.ravel() for array in stacked]))
        self.average = self.flat.clone()
        self.flat_gradient, self.mean, self.square, self.rate, self.decay = (
            torch.zeros_like(self.flat) for _ in range(5)
        )
        self.weights, self.gradient = (
            parameters.views(flat, self.shapes) for flat in (self.flat, self.flat_gradient)
        )
        self._set_rates()
        self.levels = tensor(normal_level(knots_z(recipe.knots)))[:, None]
        self.stairs, self.sharing = (
            tensor(matrix(recipe.knots)).repeat(len(members), 1, 1) for matrix in (stairs, _sharing)
        )

    def _set_rates(self) -> None:
        rate, decay = (parameters.views(flat, self.shapes) for flat in (self.rate, self.decay))
        self.rate.fill_(self.recipe.learning_rate)
        rate.gate.mul_(self.weights.gate).mul_(3)
        rate.frequency.mul_(self.weights.frequency)
        for matrix in (decay.first, decay.hidden, decay.head):
            matrix.fill_(self.recipe.learning_rate * self.recipe.weight_decay)

    def layers(self, w: Parameters) -> Layers:
        """Return the weights of a forward pass, with gates and shared steps multiplied in."""
        head = torch.bmm(self.sharing, w.head)
        return Layers(w.frequency, w.phase, w.first * w.gate, w.hidden.unbind(), head, w.bias)

    def backward(self, batch: Batch) -> None:
        """Fill `gradient` with that of the pinball loss, summed over knots and rows."""
        w, g, layers = self.weights, self.gradient, self.layers(self.weights)
        done = forward(layers, batch.x, self.stairs)
        slope = done.quantiles.gt_(batch.y).sub_(self.levels)
        if batch.weights is not None:
            slope.mul_(batch.weights)
        gain = done.raw.sigmoid_()
        gain[:, self.recipe.knots // 2] = 1
        by_raw = torch.bmm(self.stairs.mT, slope).mul_(gain)
        torch.sum(by_raw, 2, keepdim=True, out=g.bias)
        torch.bmm(self.sharing.mT, torch.bmm(by_raw, done.states[-1].mT), out=g.head)
        by_state = torch.bmm(layers.head.mT, by_raw)
        for i in reversed(range(len(layers.hidden))):
            by_sum = _silu_backward(by_state, done.sums[i + 1])
            torch.bmm(by_sum, done.states[i].mT, out=g.hidden[i])
            by_state.baddbmm_(layers.hidden[i].mT, by_sum)
        by_sum = _silu_backward(by_state, done.sums[0])
        by_first = torch.bmm(by_sum, done.inputs.mT)
        torch.mul(by_first, w.gate, out=g.first)
        torch.sum(by_first.mul_(w.first), 1, keepdim=True, out=g.gate)
        _, frequencies, continuous, _ = done.angles.shape
        by_feature = torch.bmm(layers.first[:, :, : frequencies * continuous].neg().mT, by_sum)
        by_angle = done.angles.sin_().mul_(by_feature.view_as(done.angles))
        torch.sum(by_angle, 3, keepdim=True, out=g.phase)
        torch.sum(by_angle.mul_(batch.x[:, None, :continuous]), 3, keepdim=True, out=g.frequency)

    def update(self) -> None:
        """Take one AdamW step, and move the running average of the weights."""
        step = self.steps_taken = self.steps_taken + 1
        schedule = min(1, step / _WARM_UP) * (1 - (step - 1) / self.recipe.steps)
        unbiased = (1 - _SQUARES**step) ** 0.5 / (1 - _MOMENTUM**step)
        gradient = self.flat_gradient
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        # The small constant keeps idle parameters clear of slow subnormal numbers.
        self.square.lerp_(gradient.mul_(gradient).add_(1e-16), 1 - _SQUARES)
        direction = torch.div(self.mean, torch.sqrt(self.square, out=gradient), out=gradient)
        self.flat.addcmul_(self.flat, self.decay, value=-schedule)
        self.flat.addcmul_(direction, self.rate, value=-schedule * unbiased)
        self.average.lerp_(self.flat, min(1, max(0.05, 7 / step)))

    def advance(self, steps: int) -> None:
        """Train for this many steps."""
        with threads_at_most(len(self.stairs)):
            for batch in islice(self.batches, steps):
                self.backward(batch)
                self.update()

    def freeze(self) -> Ensemble:
        """Return a copy of the averaged weights."""
        averaged = parameters.views(self.average, self.shapes)
        layers = self.layers(averaged)._asdict() | {"hidden": averaged.hidden.transpose(0, 1)}
        arrays = {name: value.cpu().numpy().copy() for name, value in layers.items()}
        return Ensemble(self.encoder, self.recipe.spread_factor, **arrays)

    def checkpoints(self) -> Iterator[tuple[int, Ensemble]]:
        """Train, and yield the ensemble at each planned step."""
        for step in self.recipe.checkpoint_steps:
            self.advance(step - self.steps_taken)
            yield step, self.freeze()


def start(task: Task, examples: Examples | None = None) -> Run:
    """Begin a run on the task's rows, or on other `examples`."""
    examples = Examples.of(task.rows) if examples is None else examples
    data = prepare(examples, np.random.default_rng([task.seed, 6]))
    recipe = default_recipe(len(examples), data.encoder.continuous, task.effort)
    recipe = recipe.overridden(task.control, len(examples))
    trainer = Trainer(data, recipe, task.seed, range(recipe.members), task.device)
    return Run(len(recipe.checkpoint_steps), recipe.patience, trainer.checkpoints())
