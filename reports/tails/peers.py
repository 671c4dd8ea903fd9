"""Each contender's far quantiles, mean, expected shortfall and chance of a claim, for new rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from calibqr import cgqr

LEVELS = [0.99, 0.999]
# The peers' expected shortfall is the mean of their quantiles at midpoints above 0.99.
_FEW, _MANY = (0.99 + 0.01 * (np.arange(count) + 0.5) / count for count in (5, 50))
Estimates = dict[str, Any]


def _calibqr(train: pd.DataFrame, new: pd.DataFrame, seed: int, **options: Any) -> Estimates:
    fit = cgqr("y ~ .", train, seed=seed, device="cpu", progress=False, **options)
    return {
        "quantiles": fit.predict(new, LEVELS).to_numpy(),
        "mean": fit.mean(new),
        "shortfall": fit.expected_shortfall(new, 0.99),
        "claim": 1 - fit.cdf(new, 0),
    }


def _catboost(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Estimates:
    from catboost import CatBoostRegressor

    x, y, cut = train[new.columns], train.y, int(0.85 * len(train))
    model = CatBoostRegressor(
        loss_function="MultiQuantile:alpha=" + ",".join(f"{tau:g}" for tau in (0.99, *_FEW)),
        iterations=1000,
        learning_rate=0.1,
        early_stopping_rounds=30,
        thread_count=1,
        random_seed=seed,
        allow_writing_files=False,
        verbose=False,
    )
    model.fit(x[:cut], y[:cut], eval_set=(x[cut:], y[cut:]))
    # A quantile just below a floor would count as exceeded by every row on it.
    quantiles = np.sort(model.predict(new), axis=1).clip(y.min())
    return {"quantiles": quantiles[:, [0, -1]], "shortfall": quantiles[:, 1:].mean(axis=1)}


def _forest(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Estimates:
    from quantile_forest import RandomForestQuantileRegressor

    # The default keeps one row in each leaf, which cannot show a level beyond 1 − 1 / trees.
    model = RandomForestQuantileRegressor(
        100, min_samples_leaf=50, max_samples_leaf=None, random_state=seed
    ).fit(train[new.columns], train.y)
    even = (np.arange(1000) + 0.5) / 1000
    quantiles = model.predict(new, quantiles=[*LEVELS, *_MANY, *even], weighted_leaves=True)
    far, beyond, whole = np.split(quantiles, np.cumsum([len(LEVELS), len(_MANY)]), axis=1)
    return {
        "quantiles": far,
        "mean": whole.mean(axis=1),
        "shortfall": beyond.mean(axis=1),
        "claim": (whole > 0).mean(axis=1),
    }


CONTENDERS: dict[str, Callable[[pd.DataFrame, pd.DataFrame, int], Estimates]] = {
    "CatBoost": _catboost,
    "quantile forest": _forest,
    "calibqr": _calibqr,
    "slack=0": partial(_calibqr, slack=0),
    "linear": partial(_calibqr, method="linear"),
    "CLEAR": partial(_calibqr, method="clear"),
}
