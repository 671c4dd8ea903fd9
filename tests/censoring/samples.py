"""Censored samples whose true log times are `1 + 0.8 x - 0.5 g` plus normal noise."""

import numpy as np
import pandas as pd
from scipy import stats


def true_quantiles(data, taus):
    centre = (1 + 0.8 * data.x - 0.5 * data.g).to_numpy()[:, None]
    return pd.DataFrame(np.exp(centre + 0.6 * stats.norm.ppf(taus)), data.index, taus)


def times(rows, seed=0, follow_up=1.0):
    """About 45% are censored, at times that depend on x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.integers(2, size=rows)})
    data["true"] = np.exp(1 + 0.8 * data.x - 0.5 * data.g + 0.6 * rng.normal(size=rows))
    limit = follow_up * np.exp(0.9 + 0.3 * data.x + rng.normal(size=rows))
    data["time"], data["event"] = np.minimum(data.true, limit), 1 * (data.true <= limit)
    data["floored"], data["seen"] = np.maximum(data.true, limit / 2), data.true >= limit / 2
    visits = rng.exponential(1.2, (rows, 6)).cumsum(axis=1)
    true = data.true.to_numpy()[:, None]
    data["low"] = np.where(visits < true, visits, 0).max(axis=1)
    data["high"] = pd.Series(np.where(visits >= true, visits, np.inf).min(axis=1)).replace(
        np.inf, np.nan
    )
    return data


RIGHT = "Surv(log(time), event) ~ x + g"
LEFT = 'Surv(log(floored), seen, type="left") ~ x + g'
INTERVAL = 'Surv(log(low), log(high), type="interval2") ~ x + g'
