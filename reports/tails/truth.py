"""Populations whose tails, means and point masses are known exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit

_GRID = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)


@dataclass(frozen=True)
class Population:
    """y = location(x) + scale(x)·noise, or else zero. `zeros` is their share of all rows."""

    noise: Any
    zeros: float = 0.0

    def _parts(self, x: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's chance of a response that is not zero, its location and its scale."""
        scale = np.exp(0.3 * x.x2.to_numpy())
        if not self.zeros:
            return np.ones(len(x)), 5 + x.x1.to_numpy() + np.sin(2 * x.x2.to_numpy()), scale
        base = brentq(lambda b: expit(b + _GRID / 2).mean() - (1 - self.zeros), -20, 20)
        return expit(base + x.x1.to_numpy() / 2), np.zeros(len(x)), scale

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        """Return a sample. The predictors are standard normal, and x3 has no effect."""
        rng = np.random.default_rng([rows, seed])
        x = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])
        chance, location, scale = self._parts(x)
        y = location + scale * self.noise.rvs(rows, random_state=rng)
        return x.assign(y=np.where(rng.random(rows) < chance, y, 0.0))

    def survival(self, x: pd.DataFrame, y: Any) -> np.ndarray:
        """Return each row's chance of a response above y."""
        chance, location, scale = self._parts(x)
        return chance * self.noise.sf((y - location) / scale) + (1 - chance) * (y < 0)

    def shortfall(self, x: pd.DataFrame, level: float) -> np.ndarray:
        """Return each row's mean quantile above the level. Level 0 gives the mean."""
        chance, location, scale = self._parts(x)
        shares, place = np.unique(np.minimum((1 - level) / chance, 1), return_inverse=True)
        # The midpoint rule in the logarithm of the chance, where a heavy tail is smooth.
        depth = (np.arange(1000) + 0.5) / 25
        weights = np.exp(-depth) / np.exp(-depth).sum()
        grid = np.geomspace(shares[0], shares[-1], 30)
        beyond = np.interp(shares, grid, self.noise.isf(np.outer(grid, np.exp(-depth))) @ weights)
        return chance * shares[place] * (location + scale * beyond[place]) / (1 - level)


_CLAIM = stats.gamma(2, scale=500)
POPULATIONS = {
    "normal": Population(stats.norm()),
    "log-normal": Population(stats.lognorm(1)),
    "Student t": Population(stats.t(3)),
    "Pareto": Population(stats.pareto(2.5)),
    "50% zeros": Population(_CLAIM, 0.5),
    "90% zeros": Population(_CLAIM, 0.9),
    "99.5% zeros": Population(_CLAIM, 0.995),
}
