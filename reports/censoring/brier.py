"""The integrated Brier score on right-censored data, beside three peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calibqr import cgqr
from reports.censoring.truth import SHAPES, Simulation
from reports.datasets import load, standard_split

# Each set's time, its event, and the event's code.
REAL = {
    "rotterdam": ("dtime", "death", 1),
    "gbsg": ("rfstime", "status", 1),
    "flchain": ("futime", "death", 1),
    "lung": ("time", "status", 2),
}
SIMULATED = {
    str(each): each
    for shape in SHAPES
    for share in (0.2, 0.5, 0.8)
    for each in [Simulation(shape, "right", share)]
}
_ROWS, _TEST_ROWS, _TIMES = 2000, 4000, 15


def _split(name: str, seed: int, directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return training and test rows, with the columns `y` and `seen`."""
    if name in REAL:
        (time, event, code), frame = REAL[name], load(name, directory)
        frame = frame.drop(columns=[time, event]).assign(y=frame[time], seen=frame[event] == code)
        return standard_split(frame, seed)
    train, test = SIMULATED[name].draw(_ROWS, seed), SIMULATED[name].draw(_TEST_ROWS, seed + 10**6)
    return train.drop(columns="true"), test.assign(y=test.true, seen=True).drop(columns="true")


def _calibqr(
    train: pd.DataFrame, new: pd.DataFrame, times: np.ndarray, seed: int, **options: Any
) -> np.ndarray:
    fit = cgqr("Surv(y, seen) ~ .", train, seed=seed, progress=False, **options)
    return fit.survival(new, times).to_numpy()


def _dummies(train: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    both = pd.concat([train, new]).drop(columns=["y", "seen"])
    x = pd.get_dummies(both, drop_first=True).astype(float)
    x = x.set_axis([f"x{j}" for j in range(x.shape[1])], axis=1)
    return x[: len(train)], x[len(train) :]


def _lifelines(
    model: str, train: pd.DataFrame, new: pd.DataFrame, times: np.ndarray, seed: int
) -> np.ndarray:
    import lifelines

    x, x_new = _dummies(train, new)
    # A log-normal model cannot take a time of 0, so it is half of the least other one.
    table = x.assign(y=train.y.clip(train.y[train.y > 0].min() / 2), seen=train.seen)
    # With its usual step, Newton's method for Cox's model diverges on some splits.
    options = {"fit_options": {"step_size": 0.3}} if model == "CoxPHFitter" else {}
    fitted = getattr(lifelines, model)().fit(table, "y", "seen", **options)
    return fitted.predict_survival_function(x_new, times=times).to_numpy().T


def _forest(train: pd.DataFrame, new: pd.DataFrame, times: np.ndarray, seed: int) -> np.ndarray:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    x, x_new = _dummies(train, new)
    forest = RandomSurvivalForest(100, min_samples_leaf=15, n_jobs=2, random_state=seed)
    forest.fit(x, Surv.from_arrays(train.seen, train.y))
    curves = forest.predict_survival_function(x_new, return_array=True)
    return curves[:, np.searchsorted(forest.unique_times_, times, side="right") - 1]


PEERS: dict[str, Callable[..., np.ndarray]] = {
    "Cox": partial(_lifelines, "CoxPHFitter"),
    "log-normal AFT": partial(_lifelines, "LogNormalAFTFitter"),
    "survival forest": _forest,
}
METHODS = {"calibqr": _calibqr, "calibqr folds=5": partial(_calibqr, folds=5)} | PEERS


def integrated_brier(name: str, method: str, seed: int, directory: Path) -> float:
    """Return the mean Brier score over time, with inverse weights for the censoring."""
    from lifelines import KaplanMeierFitter

    train, test = _split(name, seed, directory)
    times = np.linspace(*train.y[train.seen].quantile([0.05, 0.9]), _TIMES)
    survival = METHODS[method](train, test, times, seed)
    followed = KaplanMeierFitter().fit(test.y, ~test.seen).survival_function_at_times
    y, seen = test.y.to_numpy()[:, None], test.seen.to_numpy()[:, None]
    before = followed(np.nextafter(y[:, 0].astype(float), -1))
    at_event = before.fillna(1).to_numpy()[:, None]  # lifelines has no estimate before time 0.
    ended = ((y <= times) & seen) * survival**2 / at_event
    going_on = (y > times) * (1 - survival) ** 2 / followed(times).to_numpy().clip(1e-9)
    return float(np.trapezoid((ended + going_on).mean(axis=0), times) / np.ptp(times))


def interval_censored_scores(seed: int, directory: Path) -> dict[str, float]:
    """Return the cross-validated negative log-likelihood of each row's range on `bcdeter`."""
    from lifelines import LogNormalAFTFitter

    data = load("bcdeter", directory).fillna(np.inf)
    # Two rows are exact. They are given the month before, so that every range has a chance.
    data["lower"] = data.lower - (data.lower == data.upper)
    fold, scores = np.random.default_rng(seed).permutation(len(data)) % 5, []
    for train, test in ((data[fold != k], data[fold == k]) for k in range(5)):
        fit = cgqr('Surv(lower, upper, type="interval2") ~ treat', train, seed=seed, progress=False)
        peer = LogNormalAFTFitter().fit_interval_censoring(
            train.assign(lower=train.lower.clip(1e-6)), "lower", "upper"
        )
        # calibqr gives no chance past its follow-up, so for both models a range is open from there.
        recorded = train[fit.split == "train"][["lower", "upper"]].to_numpy()
        last = recorded[np.isfinite(recorded)].max()
        ends = [test.lower.clip(1e-6, last), test.upper.where(test.upper <= last)]
        low, high = (
            np.diag(peer.predict_survival_function(test, times=end.fillna(1e9))) for end in ends
        )
        chances = {
            "calibqr": fit.cdf(test, ends[1].fillna(np.inf)) - fit.cdf(test, ends[0]),
            "log-normal AFT": low - high,
        }
        scores.append(-np.log(pd.DataFrame(chances)))
    return pd.concat(scores).mean().to_dict()
