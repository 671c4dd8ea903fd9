"""Random panels that drift and break down, and the blunders of `track(by=)` on them."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr import CalibqrError, Fit, cgqr
from reports.robustness.blunders import COVERAGE, is_absurd

_MOST_FITTED_ROWS, _WEEK = 3000, 7


class Panel(NamedTuple):
    """Rows to fit and the rows after them, with the response `y`, the time `t` and `series`."""

    description: str
    formula: str
    method: str
    delay: int
    past: pd.DataFrame
    later: pd.DataFrame


def _responses(rng: np.random.Generator, times: int, count: int) -> tuple[np.ndarray, list[str]]:
    """Return positive responses as (times, series), and the names of what disturbs them."""
    season = rng.choice([0, 0.2, 0.6]) * rng.normal(size=_WEEK)
    logs = rng.normal(rng.uniform(0, 4), rng.uniform(0.2, 1.2), count)
    logs = logs + np.outer(np.resize(season, times), rng.uniform(0.5, 1.5, count))
    logs += rng.normal(0, rng.choice([0.03, 0.1, 0.3]), logs.shape)
    logs += rng.normal(0, rng.choice([0, 0.01]), logs.shape).cumsum(axis=0)
    shifts, outages = rng.integers(3), rng.integers(6)
    for _ in range(shifts):
        logs[rng.integers(times) :, rng.random(count) < rng.choice([0.3, 1])] += rng.normal(0, 0.5)
    for start in rng.integers(times, size=outages):
        is_out = rng.random(count) < rng.choice([0.3, 1])
        logs[start : start + rng.integers(1, 10), is_out] -= rng.uniform(2, 6)
    return np.exp(logs), ["seasons"] * season.any().item() + [f"{shifts} shifts, {outages} outages"]


def random_panel(seed: int) -> Panel:
    """Return a panel whose only lag is as old as the delay, or a whole number of weeks."""
    rng = np.random.default_rng([seed, 6])
    count, delay = int(rng.choice([2, 5, 12, 30])), int(rng.choice([1, 2, 7, 14]))
    link, method = rng.choice(["log", "log1p", ""]), rng.choice(["network", "clear", "linear"])
    fitted = min(rng.integers(100, 500), _MOST_FITTED_ROWS // count)
    lag = rng.choice([delay, -(-delay // _WEEK) * _WEEK])
    y, traits = _responses(rng, lag + fitted + rng.integers(300, 600), count)
    rows = pd.MultiIndex.from_product([range(len(y) - lag), range(count)], names=["t", "series"])
    data = rows.to_frame(index=False).assign(y=y[lag:].ravel(), lag=y[:-lag].ravel())
    data["weekday"] = data.t % _WEEK
    formula = f"{link}(y) ~ {link}(lag) + factor(weekday)"
    description = ", ".join([f"{count} series", *traits, f"delay {delay}", link or "no link"])
    is_past = data.t < fitted
    return Panel(description, formula, str(method), delay, data[is_past], data[~is_past])


def fitted_panel(panel: Panel) -> Fit:
    """Fit a panel as a user would."""
    arguments = {"method": panel.method, "time": "t", "device": "cpu", "progress": False}
    return cgqr(panel.formula, panel.past, **arguments)


def panel_trial(seed: int) -> dict[str, Any]:
    """Fit and track a random panel. Return its coverage, and its blunders.

    A blunder is silent unless `track` warned, since the summary says nothing of later rows.
    """
    panel = random_panel(seed)
    facts = {"case": panel.description, "rows": len(panel.past), "tested": len(panel.later)}
    facts["method"] = panel.method
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = fitted_panel(panel)
    except CalibqrError as error:
        return facts | {"refused": str(error)}
    with warnings.catch_warnings(record=True, action="always") as said:
        ends = fit.track(panel.later, COVERAGE, delay=panel.delay, by="series")
    y, values = panel.later.y, ends[["fit", "lower", "upper"]].to_numpy()
    coverage = y.between(ends.lower, ends.upper).mean()
    # The rows that are awaited at the end may all have missed, with no time left to make up for it.
    allowed = max(0.03, panel.delay / panel.later.t.nunique())
    found = {
        "coverage": COVERAGE - coverage > allowed,
        "absurd": is_absurd(values, np.concatenate([panel.past.y, y])),
    }
    blunders = " ".join(name for name, is_found in found.items() if is_found)
    is_silent = bool(blunders) and not said
    return facts | {"coverage": coverage, "blunders": blunders, "silent": is_silent}
