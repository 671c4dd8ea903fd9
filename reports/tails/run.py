"""How near far quantiles, means and point masses come to a known truth."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from calibqr import CalibqrWarning
from reports import harness
from reports.tails import danish
from reports.tails.peers import CONTENDERS, LEVELS
from reports.tails.truth import POPULATIONS

HERE = Path(__file__).parent
SIZES = (2000, 20_000)
REPEATS = {
    "calibqr": (20, 5),
    "slack=0": (20, 3),
    "linear": (10, 3),
    "CLEAR": (5, 1),
    "CatBoost": (4, 1),
    "quantile forest": (4, 1),
}
# The least and the most that each ratio may be. Two standard errors may widen the last two.
TOLERANCES = {
    "0.99": (1 / 1.5, 1.5),
    "0.999": (1 / 1.5, 1.5),
    "shortfall": (0.8, 1.2),
    "mean": (0.9, 1.1),
    "claim": (0.9, 1.1),
}


def trials(method: str, name: str, rows: int) -> list[dict[str, float]]:
    """Fit fresh samples, and divide each figure by the truth on 1,000 new rows."""
    population, results = POPULATIONS[name], []
    new = population.draw(1000, 0).drop(columns="y")
    mean, shortfall = (population.shortfall(new, level).mean() for level in (0, 0.99))
    truth = {"mean": mean, "shortfall": shortfall}
    if population.zeros:
        truth["claim"] = population.survival(new, 0).mean()
    # Where a row's true quantile is the point mass, even that is exceeded less often.
    most = population.survival(new, 0) if population.zeros else 1
    for seed in range(REPEATS[method][SIZES.index(rows)]):
        start = time.process_time()
        found = CONTENDERS[method](population.draw(rows, seed), new, seed)
        ratios = {key: np.mean(found[key]) / truth[key] for key in truth if key in found}
        for tau, quantiles in zip(LEVELS, found["quantiles"].T, strict=True):
            rate = np.minimum(1 - tau, most).mean()
            ratios[str(tau)] = population.survival(new, quantiles).mean() / rate
        results.append(ratios | {"seconds": time.process_time() - start})
    return results


def _is_met(ratios: pd.Series) -> bool:
    (low, high), mean = TOLERANCES[ratios.name], ratios.mean()
    by_chance = ratios.name in ("mean", "claim") and abs(mean - 1) <= 2 * ratios.sem()
    return bool(low <= mean <= high or by_chance)


def _cell(ratios: pd.Series) -> str:
    text = f"{ratios.mean():.2f}" + f" ± {ratios.sem():.2f}" * (len(ratios) > 1)
    return text if _is_met(ratios) else f"**{text}**"


def _by_case(runs: pd.DataFrame, figure: str, judge: Callable[[pd.Series], Any]) -> pd.DataFrame:
    table = {
        method: {case: judge(group[figure]) for case, group in own.groupby("case", sort=False)}
        for method, own in runs.dropna(subset=figure).groupby("method", sort=False)
    }
    return pd.DataFrame(table).rename_axis("noise, rows")


def cases_within(runs: pd.DataFrame) -> pd.DataFrame:
    """Count the cases in which each method is within each tolerance."""
    met = {figure: _by_case(runs, figure, _is_met) for figure in TOLERANCES}
    counts = {f: t.apply(lambda m: f"{m.sum():d} of {m.count()}") for f, t in met.items()}
    return pd.DataFrame(counts).reindex(list(REPEATS)).fillna("")


def danish_table(folder: Path) -> pd.DataFrame:
    """Give the median over the seeds, and the range."""
    losses = danish.load(folder)
    table = {
        name: [f"{v:.3g}" for v in row] for name, row in danish.references(losses.loss).items()
    }
    for method in danish.METHODS:
        figures = np.array(
            harness.resumable(HERE, f"danish-{method}", danish.fitted, losses, method)
        )
        table[method] = [f"{np.median(f):.3g} ({f.min():.3g} to {f.max():.3g})" for f in figures.T]
    return pd.DataFrame(table, index=danish.FIGURES).T


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    arguments = harness.parser(__doc__).parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", CalibqrWarning)
    runs = pd.DataFrame(
        {"method": method, "case": f"{name}, {rows:,}"} | ratios
        for method in REPEATS
        for rows in SIZES
        for number, name in enumerate(POPULATIONS)
        for ratios in harness.resumable(
            HERE, f"{method}-{number}-{rows}", trials, method, name, rows
        )
    )
    harness.publish(
        HERE,
        hardware=f"{harness.hardware()}; {runs.seconds.sum() / 60:.0f} minutes of one core.",
        within=cases_within(runs),
        danish=danish_table(arguments.data),
        **{figure: _by_case(runs, figure, _cell) for figure in TOLERANCES},
    )


if __name__ == "__main__":
    main()
