"""Simulated data whose average effects are known.

The response is centre(x, z, d) + spread(x) * noise, so every conditional quantile has a formula.
`x` is uniform on (0, 4), `d` is a treatment, and `z` may confound both, in part through its square.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

QUANTILES = (0.1, 0.5, 0.9)
_GROUP_SHARE = 0.4  # Of the noise's variance.


class Case(NamedTuple):
    """One design. With groups, `d` and `z` belong to the group, as does part of the noise."""

    rows: int
    is_curved: bool
    is_confounded: bool
    group_size: int = 1

    @property
    def name(self) -> str:
        """The design in words."""
        words = ["curved" if self.is_curved else "linear"]
        words += ["confounded"] * self.is_confounded
        words += [f"groups of {self.group_size}"] * (self.group_size > 1)
        return ", ".join([*words, f"{self.rows:,} rows"])


CASES = [
    *(
        Case(n, curved, mixed)
        for n in (500, 5000)
        for curved in (False, True)
        for mixed in (False, True)
    ),
    Case(1000, True, True, group_size=10),
]


def _quantile(case: Case, x: np.ndarray, z: np.ndarray, d: np.ndarray, score: np.ndarray):
    if not case.is_curved:
        return 0.5 * x + z + 0.5 * d + (0.8 + 0.1 * x) * score
    centre = np.sin(1.5 * x) + 0.3 * x + z + 0.5 * z**2 + d * (0.2 + 0.15 * x)
    # The noise is skewed to the right, and wider under treatment.
    return centre + (0.6 + 0.15 * x + 0.2 * d) * np.expm1(0.3 * score) / 0.3


def simulate(case: Case, seed: int) -> pd.DataFrame:
    """Draw one sample."""
    rng, n = np.random.default_rng([seed, case.rows]), case.rows
    group = np.arange(n) // case.group_size
    z, score = rng.normal(size=n)[group], rng.normal(size=n)
    if case.group_size > 1:
        score = (1 - _GROUP_SHARE) ** 0.5 * score + _GROUP_SHARE**0.5 * rng.normal(size=n)[group]
    pull = case.is_confounded * (0.6 * z + 0.25 * (z**2 - 1) * case.is_curved)
    x = 4 * stats.norm.cdf(pull + (0.75 if case.is_confounded else 1) * rng.normal(size=n))
    d = (pull + rng.normal(size=n)[group] > 0).astype(float)
    return pd.DataFrame({"y": _quantile(case, x, z, d, score), "x": x, "z": z, "d": d, "g": group})


@cache
def truth(case: Case) -> pd.Series:
    """Return the population's average effects by term and quantile, from 400,000 rows."""
    x, z, d = simulate(case._replace(rows=400_000, group_size=1), 0)[["x", "z", "d"]].to_numpy().T
    effects = {}
    for tau in QUANTILES:
        score, step = stats.norm.ppf(tau), 1e-4
        rise = _quantile(case, x + step, z, d, score) - _quantile(case, x - step, z, d, score)
        effects["x", tau] = rise.mean() / (2 * step)
        effects["d", tau] = np.mean(
            _quantile(case, x, z, 1, score) - _quantile(case, x, z, 0, score)
        )
    return pd.Series(effects)
