"""Fitting and predicting beside the boosters, for a user who wants only three quantiles."""

import importlib
import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reports import datasets, harness
from reports.contenders import OUR_MODULES, PATIENCE, THREADS

LEVELS = [0.05, 0.5, 0.95]
SETS = ["concrete", "airfoil", "power", "sulfur", "ca_housing", "protein", "diamonds", "Friedman"]
SETS += [*datasets.PRICES, *datasets.SURVEYS]
BOOSTERS = ["CatBoost", "LightGBM", "XGBoost"]
# The others are seldom the fastest, and take most of the study's time, so they run once.
ROUNDS = dict.fromkeys(["calibqr", "calibqr quick", "CatBoost", "LightGBM"], 3)
GRID = [
    {"num_leaves": leaves, "min_child_samples": least}
    for leaves, least in itertools.product((15, 63), (10, 50))
]

Predictor = Callable[[pd.DataFrame], np.ndarray]


def _parts(train: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    x, y, cut = train.iloc[:, :-1], train.iloc[:, -1], int(0.85 * len(train))
    return x.iloc[:cut], y.iloc[:cut], x.iloc[cut:], y.iloc[cut:]


def _calibqr(train: pd.DataFrame, **options: Any) -> Predictor:
    from calibqr import cgqr

    fit = cgqr(datasets.formula_for(train), train, device="cpu", progress=False, **options)
    return lambda new: fit.predict(new, LEVELS).to_numpy()


def _catboost(train: pd.DataFrame) -> Predictor:
    from catboost import CatBoostRegressor

    x, y, *validation = _parts(train)
    model = CatBoostRegressor(
        loss_function="MultiQuantile:alpha=" + ",".join(map(str, LEVELS)),
        iterations=1000,
        learning_rate=0.1,
        early_stopping_rounds=PATIENCE,
        thread_count=THREADS,
        allow_writing_files=False,
        verbose=False,
    )
    return model.fit(x, y, eval_set=tuple(validation)).predict


def _xgboost(train: pd.DataFrame) -> Predictor:
    from xgboost import XGBRegressor

    x, y, *validation = _parts(train)
    model = XGBRegressor(
        objective="reg:quantileerror",
        quantile_alpha=np.array(LEVELS),
        n_estimators=1000,
        learning_rate=0.1,
        early_stopping_rounds=PATIENCE,
        n_jobs=THREADS,
    )
    return model.fit(x, y, eval_set=[tuple(validation)], verbose=False).predict


def _lightgbm(train: pd.DataFrame, grid: list[dict[str, int]]) -> Predictor:
    import lightgbm

    x, y, x_held, y_held = (part.to_numpy(float) for part in _parts(train))

    def fitted(level: float, settings: dict[str, int]) -> Any:
        model = lightgbm.LGBMRegressor(
            objective="quantile", alpha=level, n_estimators=1000, n_jobs=THREADS, verbose=-1
        )
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        return model.set_params(**settings).fit(x, y, eval_set=[(x_held, y_held)], callbacks=[stop])

    def validation_loss(model: Any) -> float:
        return model.best_score_["valid_0"]["quantile"]

    models = [min(map(partial(fitted, level), grid), key=validation_loss) for level in LEVELS]
    return lambda new: np.column_stack([model.predict(new.to_numpy(float)) for model in models])


# Each with the modules to import before the clock starts.
FITTERS: dict[str, tuple[str, Callable[[pd.DataFrame], Predictor]]] = {
    "calibqr": (OUR_MODULES, _calibqr),
    "calibqr quick": (OUR_MODULES, partial(_calibqr, effort="quick")),
    "CatBoost": ("catboost", _catboost),
    "LightGBM": ("lightgbm", partial(_lightgbm, grid=[{}])),
    "XGBoost": ("xgboost", _xgboost),
    "LightGBM, tuned": ("lightgbm", partial(_lightgbm, grid=GRID)),
}


def measure(method: str, name: str, directory: Path) -> dict[str, float]:
    """Return the seconds of a fit, the microseconds to predict a row, and the pinball loss."""
    frame = datasets.friedman(250_000, 35) if name == "Friedman" else datasets.load(name, directory)
    modules, fitter = FITTERS[method]
    if modules != OUR_MODULES:  # The boosters get dummies before the clock starts, and we get text.
        dummies = pd.get_dummies(frame.iloc[:, :-1], drop_first=True, dtype=float)
        frame = (
            dummies.set_axis(range(dummies.shape[1]), axis=1)
            .add_prefix("x")
            .assign(y=frame.iloc[:, -1])
        )
    train, test = datasets.standard_split(frame, 0)
    for module in modules.split():
        importlib.import_module(module)
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        predict = fitter(train)
        fitted = time.perf_counter()
        quantiles = predict(test.iloc[:, :-1])
        # Enough rows that the cost of a call does not hide the cost of a row.
        many = test.iloc[:, :-1].sample(20_000, replace=True, random_state=0)
        before = time.perf_counter()
        predict(many)
        microseconds = (time.perf_counter() - before) / len(many) * 1e6
    residual = test.iloc[:, -1].to_numpy(float)[:, None] - np.sort(quantiles, axis=1)
    tau = np.array(LEVELS)
    pinball = np.maximum(tau * residual, (tau - 1) * residual).mean()
    return {"fit": fitted - start, "predict": microseconds, "pinball": pinball}


def tables(folder: Path, directory: Path) -> dict[str, pd.DataFrame]:
    """Run what has not been run, and return the standings and our ratios on each set."""
    runs = pd.DataFrame(
        {"data": name, "method": method}
        | harness.resumable(
            folder,
            f"three-{method}-{name}-{turn}",
            harness.in_own_process,
            measure,
            method,
            name,
            directory,
        )
        for name in SETS
        for turn in range(max(ROUNDS.values()))
        for method in FITTERS
        if turn < ROUNDS.get(method, 1)
    )
    runs.to_csv(folder / "three-levels.csv", index=False, float_format="%.5g")
    wide = runs.pivot_table(index="data", columns="method", aggfunc="median").loc[SETS]
    ratios = {
        "pinball loss, over calibqr's": wide.pinball.div(wide.pinball.calibqr, axis=0),
        "fit, over the fastest booster's": wide.fit.div(wide.fit[BOOSTERS].min(axis=1), axis=0),
        "predict, over CatBoost's": wide.predict.div(wide.predict.CatBoost, axis=0),
    }
    standings = {title: ratio.apply(harness.geometric_mean) for title, ratio in ratios.items()}
    _, fit, predict = (ratio.calibqr for ratio in ratios.values())
    loss = wide.pinball.calibqr / wide.pinball[BOOSTERS].min(axis=1)
    ours = pd.DataFrame({"seconds": wide.fit.calibqr, "fit": fit, "predict": predict, "loss": loss})
    return {
        "three": pd.DataFrame(standings).loc[list(FITTERS)].map("{:.2f}".format),
        "three sets": ours.map("{:.2f}".format),
    }
