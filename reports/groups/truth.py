"""Grouped rows whose distribution is known, and the peers that are fitted to them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SHAPES = ("Gaussian", "skewed effects", "uneven noise")
FIXED = "y ~ x1 + x2 + w"
_TEST_ROWS = 4000


@dataclass(frozen=True)
class Simulation:
    """Groups of about `size` rows, whose effects and noise each have a variance of about 1.

    `w` is constant within a group. A Gaussian mixed model is true of the first shape. The second
    has exponential effects, and in the third the noise's spread and skew depend on the predictors.
    """

    shape: str
    groups: int
    size: int

    def __str__(self) -> str:
        return f"{self.shape}, {self.groups:,} groups of {self.size}"

    def draw(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return rows to fit, further rows of the same groups, and rows of new groups."""
        rng = np.random.default_rng([seed, self.groups, self.size])
        count = self.groups + _TEST_ROWS
        w, effects = rng.normal(size=(2, count))
        if self.shape == "skewed effects":
            effects = rng.exponential(size=count) - 1

        def rows(g: np.ndarray) -> pd.DataFrame:
            x1, x2, noise = rng.normal(size=(3, len(g)))
            if self.shape == "uneven noise":
                skewed = np.sign(x2) * (rng.exponential(size=len(g)) - 1)
                noise = np.exp(0.5 * x1 - 0.25) * skewed
            y = 10 + x1 - 0.5 * x2 + 0.5 * w[g] + effects[g] + noise
            return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "w": w[g], "g": g})

        sizes = rng.integers((self.size + 1) // 2, self.size * 3 // 2, self.groups, endpoint=True)
        fitted = np.repeat(np.arange(self.groups), sizes)
        return (
            rows(fitted),
            rows(rng.choice(fitted, _TEST_ROWS)),
            rows(np.arange(self.groups, count)),
        )
