"""Whole fits to fresh samples: the three bounds, coverage, and cross-fitting on few rows."""

import pandas as pd

from calibqr import cgqr
from reports.guarantees.cells import mean_and_error
from reports.guarantees.truth import FORMULA, NOISES, Population, simulate

REPEATS = {200: 8, 2000: 3, 20_000: 1}
SLACKS = {"0.01": 0.01, "None": None}
BOUNDS = ["feasible", "uniform", "holdout"]
# At 95% no bound would come near failing, so a lower confidence is tried too.
CONFIDENCES = {"": 0.95, " at 50%": 0.5}
FOLD_REPEATS = {20: 6, 50: 6, 150: 4, 400: 3, 1199: 2}


def _seeds(noise: str, repeats: int) -> range:
    return range(first := 1000 * list(NOISES).index(noise), first + repeats)


def fit_trials(noise: str, rows: int, slack: str) -> list[dict[str, float]]:
    """Fit fresh samples, and set each fit's bounds beside its true scores."""
    population, results = Population(noise), []
    for seed in _seeds(noise, REPEATS[rows]):
        data = simulate(noise, rows, seed)
        fit = cgqr(FORMULA, data, folds=None, slack=SLACKS[slack], seed=seed)
        scores = population.score(fit) | {"recalibrated": fit.candidates.recalibrated.sum()}
        for suffix, confidence in CONFIDENCES.items():
            scores |= fit.bounds(confidence).bound.add_suffix(suffix).to_dict()
        results.append(scores | {"seed": seed})
    return results


def fold_trials(noise: str, rows: int) -> list[dict[str, float]]:
    """Return the true scores of default fits, which are cross-fitted, beside their bound."""
    population, results = Population(noise), []
    for seed in _seeds(noise, FOLD_REPEATS[rows]):
        fit = cgqr(FORMULA, simulate(noise, rows, seed), seed=seed)
        results.append(population.score(fit) | {"bound": fit.bounds().bound["feasible"]})
    return results


def _standing(runs: pd.DataFrame, bound: str) -> str:
    margins = (runs[bound] - runs["true ECE"]).dropna()
    return f"{(margins >= 0).sum()}/{len(margins)}, {margins.mean():.3f}" if len(margins) else ""


def summarised(runs: pd.DataFrame, by: list[str], suffix: str = "") -> pd.DataFrame:
    """For each group: the true ECE, how each bound stands to it, and true coverage."""
    table = {
        ", ".join(map(str, key)): {"true ECE": mean_and_error(group["true ECE"])}
        | {bound: _standing(group, bound + suffix) for bound in BOUNDS}
        | {name: mean_and_error(group[name]) for name in ("interval 90%", "raw 90%") if not suffix}
        for key, group in runs.groupby(by, sort=False)
    }
    return pd.DataFrame(table).T.rename_axis(", ".join(by))


def slack_effect(runs: pd.DataFrame) -> pd.DataFrame:
    """Compare the paper's rule with the default on the same samples."""
    wide = runs.pivot(index=["rows", "noise", "seed"], columns="slack")
    table = {"loss, None over 0.01": wide.pinball["None"] / wide.pinball["0.01"]}
    table |= {f"recalibrated, {slack}": wide.recalibrated[slack] for slack in SLACKS}
    return pd.DataFrame(table).groupby("rows").agg(mean_and_error)
