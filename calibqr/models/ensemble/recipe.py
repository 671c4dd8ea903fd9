"""The network's settings, from the size of the data and the effort asked for."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.models.control import Control

# The multiple of the steps, by number of rows. A long run only overfits few rows.
_LENGTH: dict[str, dict[float, float]] = {
    "quick": {1000: 0.4},
    "default": {1000: 1},
    "best": {1000: 2, 5000: 3},
}
_MOST_FOURIER_FEATURES = 150  # Over all inputs: wide data would spend its time on cosines.
_MOST_ADDITIVE_CHECKPOINTS = 8  # With more, a long run would be overfitted when first scored.


@dataclass(frozen=True)
class Recipe:
    """A `Control` with nothing left open.

    Attributes
    ----------
    frequencies, top_frequency
        Fourier features per continuous input, with frequencies from 1 up to the top.
    knots
        Quantiles that the head predicts; odd, since the median is one.
    bootstrap
        Whether each member draws its rows with replacement.
    spread_factor
        The multiple of the members' disagreement that widens the quantiles. They train on the
        same rows, so their disagreement understates their error.
    """

    members: int
    width: int
    depth: int
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    checkpoints: int
    patience: int
    frequencies: int
    top_frequency: float
    knots: int = 17
    bootstrap: bool = False
    spread_factor: float = 1.25

    @property
    def checkpoint_steps(self) -> list[int]:
        """The steps to score, closest early on, where noisy data finds its best."""
        count = min(self.checkpoints, 2 * self.steps)  # So many already reach every step.
        shares = (np.arange(1, count + 1) / count) ** 2
        return sorted({math.ceil(self.steps * share) for share in shares})

    @property
    def additive_steps(self) -> list[int]:
        """The first checkpoints, which start from the additive model and not from the line."""
        return self.checkpoint_steps[: min(self.checkpoints // 3, _MOST_ADDITIVE_CHECKPOINTS)]

    @property
    def smooth(self) -> Self:
        """The recipe of those checkpoints, which need no sharp features."""
        return replace(self, frequencies=1, top_frequency=1.0, learning_rate=self.learning_rate / 2)

    def on_gpu(self, rows: int) -> Self:
        """Return the recipe for a device on which a step's time hardly grows with its size."""
        growth = round(_by_size(rows, {1e5: 1, 1e6: 4}))
        members = self.members * min(growth, 2)
        return replace(self, members=members, batch_size=self.batch_size * growth)

    def overridden(self, control: Control, rows: int) -> Self:
        """Return the recipe with whatever the user set."""
        given = {k: v for k, v in vars(control).items() if v is not None and hasattr(self, k)}
        recipe = replace(self, **given)
        if control.epochs is None:
            return recipe
        return replace(recipe, steps=math.ceil(control.epochs * rows / recipe.batch_size))


def _by_size(rows: int, values: dict[float, float]) -> float:
    """Interpolate between values given at some numbers of rows, on logarithmic scales."""
    return math.exp(np.interp(math.log(rows), np.log(list(values)), np.log(list(values.values()))))


def _steps(rows: int, effort: str, values: dict[float, float]) -> int:
    return int(round(_by_size(rows, values) * _by_size(rows, _LENGTH[effort]), -1))


def _multiple(value: float, unit: int) -> int:
    """Round to a size that fills the processor's vectors."""
    return unit * round(value / unit)


def default_recipe(rows: int, inputs: int, effort: str, folds: int = 1) -> Recipe:
    """Return the settings for this many training rows, and inputs with over two values.

    High frequencies find sharp local structure in many rows, and fit the noise in few. The models
    of several folds are averaged, so each needs fewer members.
    """
    frequencies = round(_by_size(rows, {1000: 4, 5000: 6}))
    return Recipe(
        members={"quick": 4, "default": 8, "best": 16}[effort] // min(folds, 2),
        width=_multiple(_by_size(rows, {3e4: 32, 1e6: 64}) * (1.5 if effort == "best" else 1), 8),
        depth=3,
        steps=_steps(rows, effort, {1000: 900, 5000: 1600, 3e4: 2400, 1e6: 6000, 1e7: 16_000}),
        batch_size=_multiple(_by_size(rows, {1000: 64, 5000: 256, 3e4: 256, 1e6: 512}), 16),
        learning_rate=_by_size(rows, {1000: 0.025, 5000: 0.05, 3e4: 0.04, 1e6: 0.01}),
        weight_decay=0.02,
        checkpoints={"quick": 12, "default": 24, "best": 48}[effort],
        patience={"quick": 4, "default": 7, "best": 24}[effort],
        frequencies=max(1, min(frequencies, _MOST_FOURIER_FEATURES // max(inputs, 1))),
        top_frequency=_by_size(rows, {1000: 8, 5000: 32}),
    )


def smooth_members(members: int, rows: int) -> int:
    """Return how many members the early checkpoints need. On many rows, they all but agree."""
    return min(members, max(2, _multiple(members * _by_size(rows, {5000: 1, 15_000: 0.25}), 2)))


def bootstrap_recipe(rows: int, inputs: int, effort: str) -> Recipe:
    """Return the settings of one of CLEAR's many members, which need only a median."""
    base = default_recipe(rows, inputs, effort)
    return replace(
        base,
        members=1,
        width=_multiple(0.75 * base.width, 8),
        steps=base.steps * 2 // 3,
        batch_size=_multiple(max(32, 0.375 * base.batch_size), 16),
        checkpoints=4,
        patience=2,
        frequencies=max(1, base.frequencies - 1),
        knots=3,
        bootstrap=True,
    )


def helper_recipe(rows: int, inputs: int, effort: str) -> Recipe:
    """Return the settings of CLEAR's two quantile networks, which model the noise alone."""
    base = default_recipe(rows, inputs, effort)
    return replace(
        base,
        members=base.members // 2,
        depth=2,
        steps=base.steps // 3,
        checkpoints=10,
        patience=4,
        spread_factor=0.0,
    )


def classifier_recipe(rows: int, inputs: int, effort: str) -> Recipe:
    """Return the settings of a network for the chance of a point mass."""
    base = default_recipe(rows, inputs, effort)
    return replace(
        base,
        members=base.members // 2,
        steps=base.steps // 2,
        checkpoints=8,
        patience=3,
        knots=1,
        spread_factor=0.0,
    )
