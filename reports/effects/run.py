"""The coverage, width and cost of the network's intervals for marginal effects."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from calibqr import CalibqrWarning, Fit, cgqr
from reports import harness
from reports.effects.equal_slopes import null_rejection_rates
from reports.effects.scenarios import CASES, QUANTILES, Case, simulate, truth

HERE = Path(__file__).parent
FORMULA, TERMS = "y ~ x + z + d", ["x", "d"]
SAMPLES = {500: 150, 1000: 120, 5000: 50}


def uncorrected(fit: Fit, data: pd.DataFrame) -> np.ndarray:
    """Return the plain averages of the model's own slope in x and difference in d."""
    low, high = (data.x - 0.08).clip(data.x.min()), (data.x + 0.08).clip(upper=data.x.max())
    below, above, untreated, treated = (
        fit.predict(data.assign(**change), QUANTILES)
        for change in ({"x": low}, {"x": high}, {"d": 0}, {"d": 1})
    )
    return np.r_[(above - below).div(high - low, axis=0).mean(), (treated - untreated).mean()]


def trial(case: Case, seed: int) -> pd.DataFrame:
    """Return a row per term and quantile for one sample."""
    data, groups = simulate(case, seed), "g" if case.group_size > 1 else None
    started = time.process_time()
    fit = cgqr(FORMULA, data, groups=groups, seed=seed)
    fitted = time.process_time()
    fit.marginal_effects(quantiles=QUANTILES)
    seconds = {"fit_seconds": fitted - started, "seconds": time.process_time() - fitted}
    table = fit.marginal_effects(TERMS, QUANTILES)
    table["truth"] = truth(case)[
        list(zip(table["term"], table["quantile"], strict=True))
    ].to_numpy()
    table["linear_width"] = np.nan
    if not case.is_curved:
        lines = cgqr(FORMULA, data, method="linear", holdout=0, quantiles=QUANTILES, groups=groups)
        ends = lines.marginal_effects(TERMS, QUANTILES)
        table["linear_width"] = ends["upper"] - ends["lower"]
    return table.assign(seed=seed, uncorrected=uncorrected(fit, data), **seconds)


def trials(case: Case) -> list[dict[str, Any]]:
    """Return the records of all of a case's samples."""
    return pd.concat(trial(case, seed) for seed in range(SAMPLES[case.rows])).to_dict("records")


def slope_tests() -> dict[str, Any]:
    """Return the null rejection rates as plain values."""
    return null_rejection_rates().to_dict()


def by_case(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each case's coverage, width and cost."""
    rows = {}
    for name, case in runs.groupby("case", sort=False):
        samples, terms = case.groupby("seed")["covered"].mean(), case.groupby("term")
        widths = terms["width"].mean() / terms["linear_width"].mean()
        rows[name] = {
            "samples": len(samples),
            "coverage": samples.mean(),
            "std. error": samples.sem(),
            **{f"of {term}": terms["covered"].mean()[term] for term in TERMS},
            **{f"width, {term}": widths[term] for term in TERMS},
            "cost in fits": case["seconds"].sum() / case["fit_seconds"].sum(),
        }
    return pd.DataFrame(rows).T


def biases(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the bias before and after the correction, and the mean standard error."""
    errors = runs[["uncorrected", "estimate"]].sub(runs["truth"], axis=0)
    errors = errors.set_axis(["bias before", "bias after"], axis=1)
    errors["std. error"] = runs["std_error"]
    means = errors.groupby([runs["case"], runs["term"]], sort=False).mean().unstack(sort=False)
    return pd.DataFrame({f"{term}: {name}": means[name, term] for term in TERMS for name in errors})


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    harness.parser(__doc__).parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", CalibqrWarning)
    trial(CASES[0], 0)  # So that no timing includes an import.
    runs = pd.DataFrame(
        {"case": case.name} | record
        for case in CASES
        for record in harness.resumable(HERE, "-".join(map(str, case)), trials, case)
    )
    runs["covered"] = runs["truth"].between(runs["lower"], runs["upper"])
    runs["width"] = runs["upper"] - runs["lower"]
    cases, tests = by_case(runs), pd.DataFrame(harness.resumable(HERE, "slopes", slope_tests))
    levels = runs.pivot_table("covered", "case", ["term", "quantile"], sort=False)
    levels.columns = [f"{term} at {tau}" for term, tau in levels.columns]
    harness.publish(
        HERE,
        hardware=harness.hardware(),
        cases=cases.round(3),
        levels=levels.round(2),
        biases=biases(runs).round(3) + 0.0,  # The sum drops the sign of a zero.
        slopes=tests.round(3),
    )


if __name__ == "__main__":
    main()
