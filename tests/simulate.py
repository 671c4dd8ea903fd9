"""Data whose quantiles are known, and small fits of each method."""

import numpy as np
import pandas as pd
from scipy import stats

from calibqr import Control, cgqr

TINY = Control(width=8, depth=2, steps=60, checkpoints=4)
SMALL_SETTINGS = {
    "network": {"control": TINY, "models": []},
    "clear": {"control": TINY, "bootstraps": 8, "effort": "quick"},
    "linear": {"quantiles": [0.05, 0.25, 0.5, 0.75, 0.95]},
}
METHODS = list(SMALL_SETTINGS)
_NOISE = stats.gamma(3, loc=-(3**0.5), scale=3**-0.5)


def skewed(rows, seed=0):
    """Heteroscedastic, skewed rows; `z` is idle."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(0, 4, rows), rng.normal(size=rows), rng.choice(list("abc"), rows)
    frame = pd.DataFrame({"x": x, "z": z, "g": g})
    centre, spread = _centre_and_spread(frame)
    return frame.assign(y=centre + spread * _NOISE.rvs(rows, random_state=rng))


def _centre_and_spread(frame):
    x = frame.x.to_numpy()
    return 2 * np.sin(1.5 * x) + np.asarray(frame.g == "b", dtype=float), 0.3 + 0.3 * x


def true_quantiles(frame, levels):
    centre, spread = _centre_and_spread(frame)
    return centre[:, None] + spread[:, None] * _NOISE.ppf(levels)


def true_shares_below(frame, quantiles):
    """For each column of quantiles, the probability that a new response lies at or below it."""
    centre, spread = _centre_and_spread(frame)
    return _NOISE.cdf((np.asarray(quantiles) - centre[:, None]) / spread[:, None]).mean(axis=0)


def pinball(y, quantiles):
    levels = quantiles.columns.to_numpy(float)
    residual = np.asarray(y, dtype=float)[:, None] - quantiles.to_numpy()
    return np.maximum(levels * residual, (levels - 1) * residual).mean()


def coverage(y, interval):
    return np.mean((interval.lower <= y) & (y <= interval.upper))


def small_fit(method, data, formula="y ~ x + z + g", **arguments):
    """A fit that is too brief to be accurate, for tests of everything else.

    Given rows enough for a holdout it has a single split, which takes a fifth of the work.
    """
    if (
        127 <= len(data) < 1200
        and "|" not in formula
        and {"validation", "holdout"}.isdisjoint(arguments)
    ):
        arguments.setdefault("folds", None)
    return cgqr(formula, data, method=method, **SMALL_SETTINGS[method] | arguments)
