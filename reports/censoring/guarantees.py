"""Coverage, false alarms, standard errors and time, where the truth is known."""

import time

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from calibqr import cgqr, diagnose
from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.dataset import Dataset
from calibqr.design.draft import read_formula
from calibqr.diagnostics.assessment import assess
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import score_forecast
from reports.censoring.truth import PREDICTORS, SLOPES, Simulation, quantiles

_ROWS, _TEST_ROWS = 2000, 4000
_LINE_LEVELS = [0.25, 0.5, 0.75]


def coverage(simulation: Simulation, seed: int) -> dict[str, float]:
    """Return how many true times a default fit's 90% bounds and intervals cover."""
    train, test = simulation.draw(_ROWS, seed), simulation.draw(_TEST_ROWS, seed + 10**6)
    fit = cgqr(f"{simulation.left_side()} ~ {PREDICTORS}", train, seed=seed, progress=False)
    lower, upper = (fit.interval(test, 0.9, side=side)[side] for side in ("lower", "upper"))
    both = fit.interval(test, 0.9)
    inside = (both.lower > 0) & np.isfinite(both.upper)  # An end past the horizon is open.
    covered = (both.lower <= test.true) & (test.true <= both.upper)
    return {
        "lower bound": np.mean(lower <= test.true),
        "upper bound": np.mean(test.true <= upper),
        "inside the horizon": inside.mean(),
        "covered inside": (covered & inside).mean(),
    }


def alarms(simulation: Simulation, rows: int, seed: int) -> dict[str, float]:
    """Tell whether a check fails the true distributions, and the same 35% too large."""
    data, z = simulation.draw(rows, seed), np.linspace(-4, 4, 81)
    draft = read_formula(f"{simulation.left_side()} ~ {PREDICTORS}", data)
    table = Dataset.of(data, draft.clean, draft.y, draft.ends, {})
    checked = Observations.of("new", "y", table, PREDICTORS.split(" + "))

    def fails(factor: float) -> bool:
        def forecast(clean: pd.DataFrame) -> QuantileFunction:

            values = np.log(factor * quantiles(simulation.shape, clean, ndtr(z)))
            return QuantileFunction(z, values, Outcome(Link("log")))

        scores = score_forecast([forecast], checked, np.zeros(rows), (0.025, 0.975))
        return bool((assess(Checks(checked, scores)).findings.verdict == "fail").any())

    found = {"true model": fails(1), "35% too long": fails(1.35)}
    if simulation.kind == "right":
        for name, levels in (("21 levels", STANDARD_LEVELS), ("3 levels", (0.1, 0.5, 0.9))):
            given = pd.DataFrame(quantiles(simulation.shape, data, np.array(levels)), None, levels)
            findings = diagnose("y", given, data.drop(columns="true"), event="seen").findings
            found[f"diagnose, {name}"] = bool((findings.verdict == "fail").any())
    return {name: float(value) for name, value in found.items()}


def coefficients(simulation: Simulation, rows: int, seed: int) -> list[dict[str, float]]:
    """Return the error and the standard error of each coefficient of the log-normal shape."""
    formula = f"{simulation.left_side('log')} ~ {PREDICTORS}"
    options = {"quantiles": _LINE_LEVELS, "holdout": 0, "seed": seed, "progress": False}
    table = cgqr(formula, simulation.draw(rows, seed), method="linear", **options).tidy()
    true = np.concatenate([[0.7 * ndtri(tau), *SLOPES] for tau in _LINE_LEVELS])
    covered = ((table.lower <= true) & (true <= table.upper)).where(table.estimate.notna())
    found = table.assign(error=table.estimate - true, covered=covered.astype(float))
    return found[["quantile", "error", "std_error", "covered"]].to_dict("records")


def time_ratio(simulation: Simulation, rows: int, method: str) -> float:
    """Return the time of a censored fit over that of a fit to the true times, each at its best."""
    data, seconds = simulation.draw(rows, 0), []
    for left in [simulation.left_side("log"), "log(true)"] * 3:
        start = time.perf_counter()
        cgqr(f"{left} ~ {PREDICTORS}", data, method=method, progress=False)
        seconds.append(time.perf_counter() - start)
    return min(seconds[::2]) / min(seconds[1::2])
