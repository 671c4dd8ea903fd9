"""Training the ensemble: by the compiled kernel on a CPU, and by torch on any other device."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from calibqr.errors import warn
from calibqr.models.devices import Device, is_cpu, require_torch
from calibqr.models.encoder.encoder import TrainingArrays
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.kernel.step import KernelStep
from calibqr.models.ensemble.layers import sharing
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.plan import Plan, check_size, make_plan
from calibqr.models.ensemble.recipe import Recipe, default_recipe, smooth_members
from calibqr.models.kernel.library import MISSING_KERNEL, library
from calibqr.models.training import Run, Task
from calibqr.plain import Floats

_FEWEST_EARLY_ROWS = 200_000
_NARROW_JITTER = 0.3
_FED_SHARES = (0.01, 0.04, 0.11)
FED_CHECKPOINTS = len(_FED_SHARES)
_LONG_SERIES = 800  # From these many rows, the long run alone does as well as both.


class Step(Protocol):
    """AdamW on the loss summed over knots and rows. Later steps may overwrite what it returns."""

    def advance(self, steps: int) -> None:
        """Take the next steps of the plan."""

    def averaged(self) -> Parameters[Floats]:
        """Return the running average of the weights."""

    def gradient(self) -> Parameters[Floats]:
        """Return the gradient of the last step."""


@cache
def _say_once_that_the_kernel_is_missing() -> None:
    warn(f"{MISSING_KERNEL} Until then, networks train through torch, several times more slowly.")


def _step(plan: Plan, device: Device) -> Step:
    if is_cpu(device):
        if library() is not None:
            return KernelStep(plan)
        require_torch(f"{MISSING_KERNEL} Training without it")
        _say_once_that_the_kernel_is_missing()
    from calibqr.models.ensemble.torch_step import TorchStep

    return TorchStep(plan, device)


class Trainer:
    """Some members of an ensemble, in training on one device.

    The loss is the pinball loss at the knots. If the data have `log_odds`, it is the logistic
    loss of the one output plus those.

    A censored row has the mean gradient over the values that it may have, under the member's own
    present quantiles. That is the E-step of EM, taken exactly at every step, with no draws.
    """

    def __init__(
        self,
        data: TrainingArrays,
        recipe: Recipe,
        seed: int,
        members: Sequence[int],
        device: Device,
    ) -> None:
        self.encoder, self.recipe, self.steps_taken = data.encoder, recipe, 0
        self.step = _step(make_plan(data, recipe, seed, members), device)

    def advance(self, steps: int) -> None:
        """Train for this many steps, or to the end of the recipe."""
        steps = max(0, min(steps, self.recipe.steps - self.steps_taken))
        self.step.advance(steps)
        self.steps_taken += steps

    def freeze(self) -> Ensemble:
        """Return a copy of the averaged weights, with gates and shared steps multiplied in."""
        arrays = {name: array.copy() for name, array in self.step.averaged()._asdict().items()}
        with np.errstate(over="ignore", invalid="ignore"):  # The caller reports a divergence.
            arrays["first"] *= arrays.pop("gate")
            arrays["head"] = (sharing(self.recipe.knots) @ arrays["head"]).astype(np.float32)
        return Ensemble(self.encoder, self.recipe.spread_factor, **arrays, single_precision=True)

    def checkpoints(self, steps: Sequence[int] | None = None) -> Iterator[tuple[int, Ensemble]]:
        """Train, and yield the ensemble at each of these steps, or at each planned one."""
        for step in self.recipe.checkpoint_steps if steps is None else steps:
            self.advance(step - self.steps_taken)
            yield step, self.freeze()


def _recipe(task: Task, data: TrainingArrays) -> Recipe:
    size = task.planned_rows or len(task.rows)
    recipe = default_recipe(size, data.encoder.continuous, task.effort, task.folds)
    recipe = recipe if is_cpu(task.device) else recipe.on_gpu(size)
    return recipe.overridden(task.control, size)


def fed(task: Task) -> Iterator[tuple[int, Ensemble]]:
    """Train on rows whose `extra` has other learners' predictions, which leave little to find."""
    data = prepare(task.rows, np.random.default_rng([task.seed, 6]), is_additive=True)
    recipe = _recipe(task, data).smooth
    steps = sorted({math.ceil(share * recipe.steps) for share in _FED_SHARES})
    return Trainer(data, recipe, task.seed, range(recipe.members), task.device).checkpoints(steps)


def start(task: Task) -> Run:
    """Begin a run on the task's rows.

    Its early checkpoints correct a penalised additive model a little, which is what few or noisy
    rows can support. The later ones correct a straight line, since a network that trains for
    long finds better curves by itself than it does by mending others.

    The later ones also spread a whole number over less than ±½. Where the predictors nearly fix
    it, an outer quantile would otherwise lie so near the next number that any error rounds to it.
    """
    rows = narrow = task.rows.with_targets(*task.rows.target_range())
    if rows.outcome.discrete:
        y = rows.outcome.link.forward(rows.y)
        narrow = rows.with_targets(*(y + _NARROW_JITTER * (end - y) for end in rows.target_range()))
    plain = prepare(narrow, np.random.default_rng([task.seed, 6]))
    size, recipe = task.planned_rows or len(rows), _recipe(task, plain)
    check_size(plain, recipe, recipe.members * task.folds)
    members, early = range(recipe.members), recipe.additive_steps
    control = task.control
    sets_schedule = any((control.steps, control.epochs, control.checkpoints, control.patience))
    # The latest rows share their errors, so their loss is too noisy to show a run levelling off.
    stops_when_level = task.effort != "best" and not sets_schedule and rows.time is None
    # A run that has levelled off shows it only if it is scored at two early steps.
    probes = early[-4::2] if stops_when_level else []
    later = [*probes, *recipe.checkpoint_steps[len(early) :]]
    # The two runs carry a trend on differently. The latest rows would choose the one that was
    # lucky with their level, which says nothing of the rows to come.
    is_long_series = rows.time is not None and rows.ends is None and size >= _LONG_SERIES
    if is_long_series and not sets_schedule:
        early = []

    def smooth() -> Iterator[tuple[int, Ensemble]]:
        # The early steps reach no more rows than these.
        some = rows.at_most(max(early[-1] * recipe.batch_size, _FEWEST_EARLY_ROWS), task.seed)
        data = prepare(some, np.random.default_rng([task.seed, 6]), is_additive=True)
        own = members if control.members else members[: smooth_members(recipe.members, size)]
        yield from Trainer(data, recipe.smooth, task.seed, own, task.device).checkpoints(early)

    def flexible() -> Iterator[tuple[int, Ensemble]]:
        yield from Trainer(plain, recipe, task.seed, members, task.device).checkpoints(later)

    return Run(
        len(early) + len(later),
        recipe.patience,
        flexible(),
        prelude=smooth() if early else None,
        probes=len(probes),
        stops_when_level=stops_when_level,
    )
