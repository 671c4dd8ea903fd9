"""Simulated times whose true quantiles are known, and three ways to censor them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtri

SHAPES = ("log-normal", "Weibull", "non-linear")
KINDS = ("right", "left", "interval")
PREDICTORS = "x0 + x1 + x2 + x3 + x4"
SLOPES = np.array([0.6, -0.4, 0.3, 0.0, 0.5])


def quantiles(shape: str, x: pd.DataFrame, u: np.ndarray) -> np.ndarray:
    """Return the true quantiles at levels `u`, which broadcast to (rows, levels).

    A log-normal AFT model is right for the first shape, and Cox's model for the second.
    """
    values = x[PREDICTORS.split(" + ")].to_numpy()
    line = (values @ SLOPES)[:, None]
    if shape == "log-normal":
        return np.exp(line + 0.7 * ndtri(u))
    if shape == "Weibull":
        return np.exp(line + 0.7 * np.log(-np.log1p(-u)))
    x0, x1, x2, _, x4 = values.T[:, :, None]
    centre = np.sin(2 * x0) + 0.6 * np.abs(x1) + 0.7 * x4 * x2
    return np.exp(centre + (0.3 + 0.5 * x4) * ndtri(u))


@dataclass(frozen=True)
class Simulation:
    """Times of some `shape`, a `share` of which are censored in a way that depends on x0 and x4."""

    shape: str
    kind: str
    share: float

    def __str__(self) -> str:
        return f"{self.shape}, {self.share:.0%} {self.kind}"

    def left_side(self, link: str = "") -> str:
        """Return the formula's left side, with a link or without."""
        y, low, high = (f"{link}({name})" if link else name for name in ("y", "low", "high"))
        return {
            "right": f"Surv({y}, seen)",
            "left": f'Surv({y}, seen, type="left")',
            "interval": f'Surv({low}, {high}, type="interval2")',
        }[self.kind]

    def _uncensored(self, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        x = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x")
        x["x4"] = rng.integers(2, size=rows)
        x["true"] = quantiles(self.shape, x, rng.random((rows, 1)))[:, 0]
        return x, 0.4 * x.x0.to_numpy() - 0.3 * x.x4.to_numpy() + rng.normal(size=rows)

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        """Return rows with their `true` time, and with what is recorded of it."""
        rng = np.random.default_rng([seed, SHAPES.index(self.shape)])
        data, log_limits = self._uncensored(rows, rng)
        if self.kind == "interval":
            # Visits come at a pace that depends on the row, and the last is the twelfth.
            visits = np.exp(log_limits / 2)[:, None] * rng.exponential(0.6, (rows, 12)).cumsum(1)
            true, seen = data.true.to_numpy()[:, None], rng.random(rows) > self.share
            low = np.where(visits < true, visits, 0).max(axis=1)
            high = np.where(visits >= true, visits, np.inf).min(axis=1)
            return data.assign(low=data.true.where(seen, low), high=data.true.where(seen, high))
        pilot, pilot_limits = self._uncensored(20_000, np.random.default_rng(0))
        sign = 1 if self.kind == "right" else -1
        gaps = sign * (np.log(pilot.true) - pilot_limits)
        shift = sign * brentq(lambda shift: np.mean(gaps > shift) - self.share, -20, 20)
        limits = np.exp(log_limits + shift)
        seen = sign * data.true <= sign * limits
        return data.assign(y=data.true.where(seen, limits), seen=seen)
