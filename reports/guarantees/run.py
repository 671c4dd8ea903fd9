"""How often the bounds hold and the intervals cover, where the truth is known."""

import warnings
from pathlib import Path

import pandas as pd
import torch

from calibqr import CalibqrWarning, cgqr
from reports import harness
from reports.guarantees.truth import NOISES, Population, simulate

HERE = Path(__file__).parent
REPEATS = {200: 50, 2000: 30, 20_000: 10}
SLACKS = {"0.01": 0.01, "None": None}
BOUNDS = ["feasible", "uniform", "holdout"]
# At 95% no bound would come near failing, so a lower confidence is tried too.
CONFIDENCES = {"": 0.95, " at 50%": 0.5}


def trials(noise: str, rows: int, slack: str) -> list[dict[str, float]]:
    """Fit fresh samples, and set each fit's bounds beside its true scores."""
    population, results = Population(noise), []
    for repeat in range(REPEATS[rows]):
        seed = 1000 * list(NOISES).index(noise) + repeat
        fit = cgqr("y ~ .", simulate(noise, rows, seed), slack=SLACKS[slack], seed=seed)
        scores = population.score(fit) | {"recalibrated": fit.candidates.recalibrated.sum()}
        for suffix, confidence in CONFIDENCES.items():
            scores |= fit.bounds(confidence).bound.add_suffix(suffix).to_dict()
        results.append(scores | {"repeat": repeat})
    return results


def _mean(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def _standing(runs: pd.DataFrame, bound: str) -> str:
    margins = (runs[bound] - runs["true ECE"]).dropna()
    return f"{(margins >= 0).sum()}/{len(margins)}, {_mean(margins)}"


def summarised(runs: pd.DataFrame, by: list[str], suffix: str = "") -> pd.DataFrame:
    """For each group: the true ECE, how each bound stands to it, and true coverage."""
    table = {
        ", ".join(map(str, key)): {"true ECE": _mean(group["true ECE"])}
        | {bound: _standing(group, bound + suffix) for bound in BOUNDS}
        | {name: _mean(group[name]) for name in ("interval 90%", "raw 90%") if not suffix}
        for key, group in runs.groupby(by, sort=False)
    }
    return pd.DataFrame(table).T.rename_axis(", ".join(by))


def slack_effect(runs: pd.DataFrame) -> pd.DataFrame:
    """Compare the paper's rule with the default on the same samples."""
    wide = runs.pivot(index=["rows", "noise", "repeat"], columns="slack")
    table = {"loss, None over 0.01": wide.pinball["None"] / wide.pinball["0.01"]}
    table |= {f"recalibrated, {slack}": wide.recalibrated[slack] for slack in SLACKS}
    return pd.DataFrame(table).groupby("rows").agg(_mean)


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    harness.parser(__doc__).parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", CalibqrWarning)
    runs = pd.DataFrame(
        {"noise": noise, "rows": rows, "slack": slack} | scores
        for slack in SLACKS
        for rows in REPEATS
        for noise in NOISES
        for scores in harness.resumable(HERE, f"{noise}-{rows}-{slack}", trials, noise, rows, slack)
    )
    harness.publish(
        HERE,
        hardware=harness.hardware(),
        overall=summarised(runs, ["slack", "rows"]),
        halves=summarised(runs, ["slack", "rows"], " at 50%"),
        noises=summarised(runs[runs.slack == "0.01"], ["noise", "rows"]),
        slack=slack_effect(runs),
    )


if __name__ == "__main__":
    main()
