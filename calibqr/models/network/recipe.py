"""The network's settings, from the size of the data and the effort asked for."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibqr.models.control import Control


@dataclass(frozen=True)
class Recipe:
    """A `Control` with nothing left open.

    Attributes
    ----------
    waves, top_frequency
        Periodic features per numeric input, with frequencies from 1 up to the top.
    knots
        Quantiles that the head predicts; odd, since the median is one.
    bootstrap
        Whether each member draws its rows with replacement.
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
    waves: int
    top_frequency: float
    knots: int = 17
    bootstrap: bool = False

    @property
    def checkpoint_steps(self) -> list[int]:
        """The steps to score, closest early on, where noisy data finds its best."""
        shares = (np.arange(1, self.checkpoints + 1) / self.checkpoints) ** 2
        return sorted({math.ceil(self.steps * share) for share in shares})

    def overridden(self, control: Control, rows: int) -> Self:
        """Return the recipe with whatever the user set."""
        given = {k: v for k, v in vars(control).items() if v is not None and hasattr(self, k)}
        recipe = replace(self, **given)
        if control.epochs is None:
            return recipe
        return replace(recipe, steps=math.ceil(control.epochs * rows / recipe.batch_size))


def default_recipe(rows: int, inputs: int, effort: str) -> Recipe:
    """Return the settings for this many training rows and inputs."""
    big = rows > 3000
    return Recipe(8, 32, 3, 1500 if big else 600, 256 if big else 64, 0.025, 0.02, 24, 12, 4, 8)


def bootstrap_recipe(rows: int, effort: str) -> Recipe:
    """Return the settings of one of CLEAR's many members, which need only a median."""
    big = rows > 3000
    return Recipe(1, 24, 3, 800 if big else 400, 96 if big else 32, 0.025, 0.02, 4, 2, 3, 8, 3, True)


def helper_recipe(rows: int, effort: str) -> Recipe:
    """Return the settings of CLEAR's two quantile networks."""
    big = rows > 3000
    return Recipe(4, 32, 2, 500 if big else 250, 256 if big else 64, 0.025, 0.02, 10, 4, 4, 8)
