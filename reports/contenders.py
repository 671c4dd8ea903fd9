"""calibqr and its peers behind one call: (training frame, test predictors, seed) -> forecast."""

import importlib
import logging
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reports.datasets import LEVELS, SMALL_LEVELS, formula_for
from reports.harness import peak_megabytes

THREADS = 2
PATIENCE = 30


class Forecast(NamedTuple):
    """Quantiles at `levels`, and the 95% interval where it is not their outermost pair."""

    quantiles: np.ndarray
    interval: np.ndarray | None = None
    levels: Sequence[float] = LEVELS


def _arrays(train: pd.DataFrame, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = pd.get_dummies(pd.concat([train.iloc[:, :-1], new]), drop_first=True).to_numpy(float)
    return x[: len(train)], train.iloc[:, -1].to_numpy(float), x[len(train) :]


def _calibqr(train: pd.DataFrame, new: pd.DataFrame, seed: int, **options: Any) -> Forecast:
    from calibqr import cgqr

    fit = cgqr(formula_for(train), train, seed=seed, device="cpu", progress=False, **options)
    interval = fit.interval(new)[["lower", "upper"]]
    return Forecast(fit.predict(new, LEVELS).to_numpy(), interval.to_numpy())


def _catboost(train: pd.DataFrame, new: pd.DataFrame, seed: int, **files: Any) -> Forecast:
    from catboost import CatBoostRegressor

    factors = list(new.select_dtypes(exclude="number"))
    x, y, cut = train.iloc[:, :-1], train.iloc[:, -1], int(0.85 * len(train))
    if factors:
        x, new = (part.astype(dict.fromkeys(factors, str)) for part in (x, new))
    model = CatBoostRegressor(
        loss_function="MultiQuantile:alpha=" + ",".join(map(str, LEVELS)),
        iterations=1000,
        learning_rate=0.1,
        early_stopping_rounds=PATIENCE,
        cat_features=factors,
        thread_count=THREADS,
        random_seed=seed,
        allow_writing_files=bool(files),
        verbose=False,
        **files,
    )
    model.fit(x.iloc[:cut], y.iloc[:cut], eval_set=(x.iloc[cut:], y.iloc[cut:]))
    return Forecast(model.predict(new))


def _boosters(x: np.ndarray, y: np.ndarray, seed: int) -> list[Any]:
    import lightgbm

    cut = int(0.85 * len(y))
    settings = {"n_estimators": 1000, "n_jobs": THREADS, "random_state": seed, "verbose": -1}
    return [
        lightgbm.LGBMRegressor(objective="quantile", alpha=level, **settings).fit(
            x[:cut],
            y[:cut],
            eval_set=[(x[cut:], y[cut:])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        for level in LEVELS
    ]


def _lightgbm(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    x, y, x_new = _arrays(train, new)
    return Forecast(np.column_stack([model.predict(x_new) for model in _boosters(x, y, seed)]))


def _mapie(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    from mapie.regression import ConformalizedQuantileRegressor

    x, y, x_new = _arrays(train, new)
    # MAPIE refuses a 95% interval on fewer than about 40 rows.
    cut = len(y) - max(int(0.15 * len(y)), 42)
    models, middle = _boosters(x[:cut], y[:cut], seed), len(LEVELS) // 2
    quantiles = np.empty((len(x_new), len(LEVELS)))
    for j in range(middle):
        conformal = ConformalizedQuantileRegressor(
            [models[j], models[-1 - j], models[middle]],
            confidence_level=round(1 - 2 * LEVELS[j], 2),
            prefit=True,
        ).conformalize(x[cut:], y[cut:])
        quantiles[:, middle], ends = conformal.predict_interval(x_new)
        quantiles[:, [j, -1 - j]] = ends[:, :, 0]
    return Forecast(quantiles, np.sort(quantiles[:, [0, -1]], axis=1))


def _forest(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    from quantile_forest import RandomForestQuantileRegressor

    x, y, x_new = _arrays(train, new)
    model = RandomForestQuantileRegressor(100, n_jobs=THREADS, random_state=seed).fit(x, y)
    return Forecast(model.predict(x_new, quantiles=LEVELS))


def _ngboost(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    from ngboost import NGBRegressor

    x, y, x_new = _arrays(train, new)
    cut = int(0.85 * len(y))
    model = NGBRegressor(n_estimators=500, learning_rate=0.03, random_state=seed, verbose=False)
    model.fit(x[:cut], y[:cut], x[cut:], y[cut:], early_stopping_rounds=PATIENCE)
    normal = model.pred_dist(x_new, max_iter=model.best_val_loss_itr + 1)
    return Forecast(np.column_stack([normal.ppf(level) for level in LEVELS]))


def _quantreg(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    from statsmodels.regression.quantile_regression import QuantReg

    x, y, x_new = _arrays(train, new)
    x, x_new = (np.column_stack([np.ones(len(part)), part]) for part in (x, x_new))
    return Forecast(np.column_stack([x_new @ QuantReg(y, x).fit(q).params for q in LEVELS]))


def _qgam(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> Forecast:
    script = Path(__file__).parent / "accuracy" / "qgam.R"
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in {"train": train, "new": new}.items():
            frame.to_csv(f"{folder}/{name}.csv", index=False)
        subprocess.run(["Rscript", script, folder, *map(str, SMALL_LEVELS)], check=True)
        return Forecast(pd.read_csv(f"{folder}/quantiles.csv").to_numpy(), levels=SMALL_LEVELS)


def has_qgam() -> bool:
    """Tell whether R and its package qgam are installed."""
    command = ["Rscript", "-e", "library(qgam)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


# Each with the modules to import before the clock starts.
OUR_MODULES = "calibqr.api calibqr.models.network.method scipy.special"
CONTENDERS: dict[str, tuple[str, Callable[..., Forecast]]] = {
    "calibqr": (OUR_MODULES, _calibqr),
    "calibqr quick": (OUR_MODULES, partial(_calibqr, effort="quick")),
    "calibqr best": (OUR_MODULES, partial(_calibqr, effort="best")),
    "calibqr folds=None": (OUR_MODULES, partial(_calibqr, folds=None)),
    "calibqr folds=5": (OUR_MODULES, partial(_calibqr, folds=5)),
    "qgam": ("", _qgam),
    "CatBoost": ("catboost", _catboost),
    "LightGBM": ("lightgbm", _lightgbm),
    "quantile forest": ("quantile_forest", _forest),
    "NGBoost": ("ngboost", _ngboost),
    "QuantReg": ("statsmodels.regression.quantile_regression", _quantreg),
    "MAPIE": ("mapie.regression", _mapie),
}


def measure(
    name: str,
    train: pd.DataFrame,
    test: pd.DataFrame,
    seed: int,
    levels: Sequence[float] = LEVELS,
) -> dict[str, float]:
    """Fit, predict and score one contender. The scores share no code with calibqr's."""
    modules, run = CONTENDERS[name]
    for module in modules.split():
        importlib.import_module(module)
    logging.disable(logging.INFO)
    start, processor_start = time.perf_counter(), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        forecast = run(train, test.iloc[:, :-1], seed)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor_start
    y, tau = test.iloc[:, -1].to_numpy(float), np.array(levels)
    quantiles = np.sort(forecast.quantiles, axis=1)[:, np.isin(forecast.levels, levels)]
    lower, upper = (quantiles[:, [0, -1]] if forecast.interval is None else forecast.interval).T
    residual = y[:, None] - quantiles
    return {
        "pinball": np.maximum(tau * residual, (tau - 1) * residual).mean(),
        "interval_score": np.mean(upper - lower + 40 * np.abs(y - np.clip(y, lower, upper))),
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "seconds": seconds,
        "processor_seconds": processor,
        "peak_mb": peak_megabytes(),
    }
