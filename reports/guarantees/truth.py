"""Simulated responses, each given by its true quantile function, and a fit's true scores."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from calibqr import Fit
from calibqr.plain import Floats

PREDICTORS = ["a", "b", "idle"]
FORMULA = "y ~ a + b + idle"
REGIONS = ("small", "middle", "large")  # An eighth, three eighths and half of the rows.
GRID = np.arange(1, 100) / 100
_POINTS, _DRAWS = 512, 100
_FINE = (np.arange(1000) + 0.5) / 1000


def _two_modes(u: Floats) -> Floats:
    return np.where(u < 0.5, -2, 2) + 0.5 * stats.norm.ppf(2 * u % 1)


# Each maps a centre, a spread and a uniform draw to a response.
NOISES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "normal": lambda centre, spread, u: centre + spread * stats.norm.ppf(u),
    "skewed": lambda centre, spread, u: centre + spread * stats.expon.ppf(u),
    "heavy-tailed": lambda centre, spread, u: (
        centre + spread * np.sinh(stats.logistic.ppf(u) / 2.5)
    ),
    "two modes": lambda centre, spread, u: centre + spread * _two_modes(u),
    "counts": lambda centre, spread, u: stats.poisson.ppf(u, np.exp(centre + spread)),
    "half zeros": lambda centre, spread, u: np.maximum(centre + spread * stats.norm.ppf(u), 0),
    "ratings": lambda centre, spread, u: np.rint(3 + centre + spread * stats.norm.ppf(u)).clip(
        1, 5
    ),
}


def _responses(noise: str, x: Floats, u: Floats) -> Floats:
    return NOISES[noise](np.sin(2 * np.pi * x[:, :1]), 0.3 + x[:, 1:2], u)


def _frame(x: Floats) -> pd.DataFrame:
    """Name the predictors, and add a region, which is in no formula."""
    region = np.array(list(REGIONS))[np.digitize(x[:, 1], [0.125, 0.5])]
    return pd.DataFrame(x, columns=PREDICTORS).assign(region=region)


def simulate(noise: str, rows: int, seed: int) -> pd.DataFrame:
    """Draw independent rows."""
    x, u = np.split(np.random.default_rng([rows, seed]).random((rows, 4)), [3], axis=1)
    return _frame(x).assign(y=_responses(noise, x, u)[:, 0])


class Population:
    """An even spread of predictors, each with responses spread evenly over its distribution."""

    def __init__(self, noise: str) -> None:
        rng = np.random.default_rng(0)
        x = stats.qmc.Sobol(3, seed=rng).random(_POINTS)
        self.x = _frame(x)
        self.y = _responses(noise, x, (np.arange(_DRAWS) + rng.random((_POINTS, _DRAWS))) / _DRAWS)
        self.y.sort(axis=1)
        self.tie_draws = rng.random(self.y.shape)

    def covered(self, ends: pd.DataFrame) -> pd.Series:
        """Return, for each point, the chance of a response between `lower` and `upper`."""
        lower, upper = ends[["lower", "upper"]].to_numpy().T[:, :, None]
        return pd.Series(((lower <= self.y) & (self.y <= upper)).mean(axis=1))

    def miscalibration(self, fit: Fit) -> float:
        """Return the mean distance of a level from [P(Y < quantile), P(Y ≤ quantile)].

        Without ties it is the true ECE.
        """
        pairs = list(zip(self.y, fit.predict(self.x, GRID).to_numpy(), strict=True))
        under, within = (
            np.mean([y.searchsorted(quantiles, side) for y, quantiles in pairs], axis=0) / _DRAWS
            for side in ("left", "right")
        )
        return float(np.abs(GRID.clip(under, within) - GRID).mean())

    def score(self, fit: Fit) -> dict[str, float]:
        """Return a fit's true scores, from its predicted quantiles alone."""
        fine = fit.predict(self.x, _FINE).to_numpy()
        first, last = (
            np.stack([np.searchsorted(q, y, side) for q, y in zip(fine, self.y, strict=True)])
            for side in ("left", "right")
        )
        pit = np.sort((first + self.tie_draws * (last - first)).ravel()) / len(_FINE)
        # An untied rank is rounded to the fine grid, so half of those on a level lie below it.
        below = sum(np.searchsorted(pit, GRID + nudge) for nudge in (-1e-9, 1e-9)) / 2
        raw = fit.predict(self.x, [0.05, 0.95]).set_axis(["lower", "upper"], axis=1)
        residual = self.y[:, :, None] - fine[:, None, 25::50]
        return {
            "true ECE": float(np.abs(below / len(pit) - GRID).mean()),
            "pinball": float(np.mean(residual * (_FINE[25::50] - (residual < 0)))),
            "raw 90%": self.covered(raw).mean(),
            "interval 90%": self.covered(fit.interval(self.x, 0.9)).mean(),
        }
