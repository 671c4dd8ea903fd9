"""Tracking: a year of electricity demand beside MAPIE, and simulated series that drift."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin

from calibqr import cgqr
from calibqr.plain import Floats
from reports import datasets

LEVEL = 0.9
FORMULA = "Demand ~ Temperature + WorkDay + hour(t) + lag24"
GAMMAS = (0.005, 0.02, 0.05)
SERIES_REPEATS = 5
_FITTED_ROWS, _TRACKED_ROWS = 1000, 2000

# Each has its rows per time, and a response from x, noise and the share of the tracked span gone.
SERIES: dict[str, tuple[int, Callable[[Floats, Floats, Floats], Floats]]] = {
    "no drift": (1, lambda x, e, gone: x + e),
    "level shift": (1, lambda x, e, gone: x + e + 3 * (gone > 0.5)),
    "spread trebles": (1, lambda x, e, gone: x + e * (1 + 2 * (gone > 0.5))),
    "trend": (1, lambda x, e, gone: x + e + 8 * gone.clip(0)),
    "panel, no drift": (25, lambda x, e, gone: x + e),
    "panel, level shift": (25, lambda x, e, gone: x + e + 3 * (gone > 0.5)),
    "counts, no drift": (1, lambda x, e, gone: _poisson(e, np.exp(1 + x / 2))),
    "counts double": (1, lambda x, e, gone: _poisson(e, np.exp(1 + x / 2) * (1 + (gone > 0.5)))),
}


def _poisson(noise: Floats, rate: Floats) -> Floats:
    return stats.poisson.ppf(stats.norm.cdf(noise), rate)


class _Given(RegressorMixin, BaseEstimator):
    """A fitted regressor whose prediction is its one feature."""

    fitted_ = True

    def fit(self, x: Floats, y: Floats) -> "_Given":
        return self

    def predict(self, x: Floats) -> Floats:
        return np.asarray(x)[:, 0]


def _scored(y: pd.Series, ends: pd.DataFrame) -> pd.DataFrame:
    miss = (y - y.clip(ends.lower, ends.upper)).abs()
    width = ends.upper - ends.lower
    return pd.DataFrame({"coverage": miss == 0, "score": width + 2 / (1 - LEVEL) * miss})


def _adaptive(past: pd.DataFrame, later: pd.DataFrame, gamma: float) -> pd.DataFrame:
    """Return MAPIE's adaptive conformal intervals, which learn each response an hour later."""
    from mapie.regression import TimeSeriesRegressor

    model = TimeSeriesRegressor(_Given().fit(None, None), method="aci", cv="prefit")
    model.fit(past[["centre"]].to_numpy(), past.Demand.to_numpy())
    ends = []
    for x, y in zip(later[["centre"]].to_numpy(), later[["Demand"]].to_numpy(), strict=True):
        found = model.predict(x[None], confidence_level=LEVEL, allow_infinite_bounds=True)[1]
        # An infinite end would make the score infinite, so it stops at the largest residual.
        reach = np.abs(model.conformity_scores_).max()
        ends.append(found[0, :, 0].clip(x[0] - reach, x[0] + reach))
        model.adapt_conformal_inference(x[None], y, gamma, LEVEL)
        model.update(x[None], y)
    return pd.DataFrame(ends, columns=["lower", "upper"], index=later.index)


def electricity(directory: Path) -> dict[str, dict[str, float]]:
    """Fit January to April, and score each kind of interval on the rest of the year."""
    data = datasets.load("elecdemand", directory).astype({"t": "datetime64[ns]"})
    is_past = data.t < "2014-05"
    fit = cgqr(FORMULA, data[is_past], time="t")
    data["centre"] = fit.predict(data, 0.5)
    holdout, later = data[is_past][fit.split == "holdout"], data[~is_past]
    intervals = {
        "track": fit.track(later, LEVEL),
        "track, a day's delay": fit.track(later, LEVEL, delay="1D"),
        "interval": fit.interval(later, LEVEL),
    } | {f"MAPIE's ACI, gamma {gamma}": _adaptive(holdout, later, gamma) for gamma in GAMMAS}
    table = {}
    for name, ends in intervals.items():
        rows = _scored(later.Demand, ends)
        months = rows.coverage.groupby(later.t.dt.month).mean()
        table[name] = {
            "coverage": rows.coverage.mean(),
            "lowest month": months.min(),
            "highest month": months.max(),
            "interval score": rows.score.mean(),
        }
    return table


def series(name: str) -> list[dict[str, float]]:
    """Fit the start of fresh series, and track the rest."""
    (per_time, response), results = SERIES[name], []
    row = np.arange(_FITTED_ROWS + _TRACKED_ROWS)
    for seed in range(SERIES_REPEATS):
        x, noise = np.random.default_rng(seed).normal(size=(2, len(row)))
        y = response(x, noise, (row - _FITTED_ROWS) / _TRACKED_ROWS)
        data = pd.DataFrame({"t": row // per_time, "x": x, "y": y})
        fit = cgqr("y ~ x", data[:_FITTED_ROWS], time="t", effort="quick", seed=seed)
        later = data[_FITTED_ROWS:]
        fixed, tracked = (
            _scored(later.y, ends).mean()
            for ends in (fit.interval(later, LEVEL), fit.track(later, LEVEL))
        )
        results.append(
            {
                "interval covers": fixed.coverage,
                "track covers": tracked.coverage,
                "score, track over interval": tracked.score / fixed.score,
            }
        )
    return results
