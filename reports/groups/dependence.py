"""Bounds, confidence intervals and false alarms where rows depend on each other over time."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from calibqr import Fit, cgqr, diagnose
from calibqr.calibration.metrics import GRID, STANDARD_LEVELS
from reports import harness

HERE = Path(__file__).parent
SLOPES = {"x": 1.0, "z": 0.0}
LEVELS = [0.25, 0.5, 0.75]
_TEST_ROWS, _BURN_IN, _SLOW_EVERY = 500, 100, 3


@dataclass(frozen=True)
class Process:
    """`series` rows at each of some `times`, with y = 10 + x + noise. `z` has no effect.

    The noise and both predictors are independent of each other, and standard normal. In each, a
    shock that a time's rows share has the share `of_time` of the variance, and a series' constant
    has `of_series`. The shocks and the rest are AR(1) series whose coefficient is `memory`.
    """

    times: int
    series: int = 1
    of_time: float = 0.0
    of_series: float = 0.0
    memory: float = 0.0

    @property
    def roles(self) -> dict[str, str]:
        """The arguments that tell a fit how the rows depend on each other."""
        return {"time": "t"} | ({"groups": "series"} if self.of_series else {})

    def _variable(self, rng: np.random.Generator) -> np.ndarray:
        fresh = rng.normal(size=(self.times + _BURN_IN, self.series + 1))
        paths = lfilter([np.sqrt(1 - self.memory**2)], [1, -self.memory], fresh, axis=0)[_BURN_IN:]
        shock, own, constant = paths[:, :1], paths[:, 1:], rng.normal(size=self.series)
        scales = np.sqrt([self.of_time, self.of_series, 1 - self.of_time - self.of_series])
        return (scales[0] * shock + scales[1] * constant + scales[2] * own).ravel()

    def draw(self, seed: int) -> pd.DataFrame:
        """Return the rows. `recorded` and `seen` are the response with about 25% censored."""
        rng = np.random.default_rng([seed, self.times, self.series])
        x, z, noise = (self._variable(rng) for _ in range(3))
        t, series = np.divmod(np.arange(len(x)), self.series)
        y, limit = 10 + x + noise, rng.normal(11.4, 1.4, len(x))
        censored = {"recorded": np.minimum(y, limit), "seen": y <= limit}
        return pd.DataFrame({"y": y, "x": x, "z": z, "t": t, "series": series} | censored)


PROCESSES = {
    "independent rows": Process(1000),
    "shared times": Process(60, 30, of_time=0.3),
    "serial correlation": Process(1000, memory=0.8),
    "panel": Process(100, 20, of_time=0.3, of_series=0.3, memory=0.8),
}


def true_ece(fit: Fit) -> float:
    """Return the ECE of a fit's quantiles over new rows, at new times and of new series."""
    x, z = np.random.default_rng(0).normal(size=(2, _TEST_ROWS))
    quantiles = fit.predict(pd.DataFrame({"x": x, "z": z}), GRID).to_numpy()
    return float(np.abs(ndtr(quantiles - 10 - x[:, None]).mean(axis=0) - GRID).mean())


def lines(process: Process, data: pd.DataFrame, left: str = "y", **arguments: Any) -> Fit:
    """Fit lines at the quartiles to all the rows."""
    settings = {"method": "linear", "quantiles": LEVELS, "holdout": 0, "progress": False}
    return cgqr(f"{left} ~ x + z", data, **settings | process.roles | arguments)


def share_held(table: pd.DataFrame) -> float:
    """Return the share of a table's intervals for the slopes that hold their true values."""
    slopes = table[table["term"].isin(list(SLOPES))]
    return float(slopes["term"].map(SLOPES).between(slopes["lower"], slopes["upper"]).mean())


def failing_checks(process: Process, data: pd.DataFrame) -> list[str]:
    """Name the checks that fail the true quantiles.

    `clustering` is left out where there is memory. Exceedances then do cluster, and a forecast
    that used the latest errors would be better.
    """
    quantiles = 10 + data[["x"]].to_numpy() + ndtri(STANDARD_LEVELS)
    table = pd.DataFrame(quantiles, data.index, STANDARD_LEVELS)
    roles = {role: data[name] for role, name in process.roles.items()}
    failed = diagnose(data["y"], table, data[["x", "z"]], **roles).findings.query(
        "verdict == 'fail'"
    )
    return [check for check in failed["check"] if check != "clustering" or not process.memory]


def bounds(process: Process, seed: int) -> dict[str, float]:
    """Tell whether a linear fit's bounds hold on a single split, and if a finding fails it."""
    data = process.draw(seed)
    default = cgqr("y ~ x + z", data, method="linear", progress=False, **process.roles)
    fit = default.update(folds=None)
    conformal, holdout = fit.conformalize(), fit.bounds().loc["holdout"]
    return {
        "holdout bound": true_ece(fit) <= holdout["bound"],
        "conformal bound": true_ece(conformal) <= conformal.bounds().loc["holdout", "bound"],
        "n over holdout rows": holdout["n"] / (fit.split == "holdout").sum(),
        "a finding fails the fit": (default.evaluate().findings["verdict"] == "fail").any(),
    }


def intervals(process: Process, seed: int) -> dict[str, float]:
    """Return how many 95% intervals hold, and whether 5% tests accept true hypotheses."""
    data = process.draw(seed)
    fit, censored = lines(process, data), lines(process, data, "Surv(recorded, seen)")
    return {
        "tidy": share_held(fit.tidy()),
        "tidy, nid": share_held(lines(process, data, se="nid").tidy()),
        "tidy, censored": share_held(censored.tidy().query("term == 'z'")),
        "anova, equal slopes": fit.anova()["p_value"].iloc[0] > 0.05,
        "anova, nested": fit.anova(fit.update("y ~ x"))["p_value"].iloc[0] > 0.05,
        "marginal effects, linear": share_held(fit.marginal_effects(quantiles=LEVELS)),
        "a finding fails the truth": bool(failing_checks(process, data)),
    }


def slow_intervals(process: Process, seed: int) -> dict[str, float]:
    """Return how many 95% intervals hold for the bootstrap and for a network."""
    data = process.draw(seed)
    network = cgqr("y ~ x + z", data, effort="quick", progress=False, **process.roles)
    return {
        "tidy, boot": share_held(lines(process, data, se="boot", quantiles=[0.25, 0.75]).tidy()),
        "marginal effects, network": share_held(network.marginal_effects(progress=False)),
    }


def _figures(name: str, seed: int) -> dict[str, float]:
    process = PROCESSES[name]
    with warnings.catch_warnings(action="ignore"):
        slow = {} if seed % _SLOW_EVERY else slow_intervals(process, seed)
        return bounds(process, seed) | intervals(process, seed) | slow


def dependence_table(seeds: range) -> pd.DataFrame:
    """Return each figure's mean over the seeds, with a column for each process.

    The bootstrap and the network run on every third seed. Forty seeds take about four minutes.
    """

    def mean(name: str) -> pd.Series:
        key = f"dependence-{name.replace(' ', '-')}"
        runs = [harness.resumable(HERE, f"{key}-{seed}", _figures, name, seed) for seed in seeds]
        return pd.DataFrame(runs).astype(float).mean()

    return pd.DataFrame({name: mean(name) for name in PROCESSES})
