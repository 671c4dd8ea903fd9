"""Measure fits to censored responses: accuracy beside peers, coverage, false alarms and time."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from reports import harness
from reports.censoring import brier, guarantees
from reports.censoring.truth import KINDS, SHAPES, Simulation

HERE = Path(__file__).parent
SHARES = (0.2, 0.5, 0.8)
FIRST_SEED = 100  # Estimates are tuned on lower seeds.


def _kept(key: str, job: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return harness.resumable(HERE, key.replace("%", "").replace(" ", ""), job, *arguments)


def _each(job: Callable[..., Any], cases: Iterable[tuple[Any, ...]], *shared: Any) -> list[Any]:
    """Run a job on each case, and keep its result under a name made of the case."""
    calls = (
        joblib.delayed(_kept)("-".join(map(str, [job.__name__, *case])), job, *case, *shared)
        for case in cases
    )
    return joblib.Parallel(n_jobs=-1)(calls)


def brier_table(directory: Path, first: int) -> pd.DataFrame:
    """Return each method's integrated Brier score over the best peer's, on each set."""
    cases = [
        (name, method, seed)
        for name in [*brier.REAL, *brier.SIMULATED]
        for method in brier.METHODS
        for seed in range(first, first + {"lung": 20, "gbsg": 10}.get(name, 4))
    ]
    runs = pd.DataFrame(cases, columns=["data", "method", "seed"])
    runs["score"] = _each(brier.integrated_brier, cases, directory)
    table = runs.pivot_table("score", "data", "method", sort=False)
    table = table.div(table[list(brier.PEERS)].min(axis=1), axis=0)
    table.loc["geometric mean"] = table.apply(harness.geometric_mean)
    return table


def coverage_table(first: int) -> pd.DataFrame:
    """Return the mean coverage for each kind and share of censoring, over shapes and seeds."""
    cases = [
        (Simulation(shape, kind, share), seed)
        for kind in KINDS
        for share in SHARES
        for shape in SHAPES
        for seed in range(first, first + 15)
    ]
    names = [f"{each.share:.0%} {each.kind}" for each, _ in cases]
    table = pd.DataFrame(_each(guarantees.coverage, cases)).groupby(names, sort=False).mean()
    return table.assign(interval=table.pop("covered inside") / table["inside the horizon"])


def alarm_table(first: int) -> pd.DataFrame:
    """Return the share of samples in which some finding fails."""
    cases = [
        (Simulation(shape, kind, share), rows, seed)
        for kind in KINDS
        for share in SHARES
        for shape in SHAPES
        for rows in (200, 2000)
        for seed in range(first, first + 40)
    ]
    names = [f"{each.share:.0%} {each.kind}" for each, *_ in cases]
    return pd.DataFrame(_each(guarantees.alarms, cases)).groupby(names, sort=False).mean()


def coefficient_table(first: int) -> pd.DataFrame:
    """Return the coverage of the lines' 95% confidence intervals, and the size of their errors."""
    table = {}
    for simulation in (Simulation("log-normal", kind, share) for kind in KINDS for share in SHARES):
        for rows in (300, 2000):
            cases = [(simulation, rows, seed) for seed in range(first, first + 30)]
            found = pd.concat(map(pd.DataFrame, _each(guarantees.coefficients, cases)))
            table[f"{simulation.share:.0%} {simulation.kind}, {rows:,} rows"] = {
                "identified": found.error.notna().mean(),
                "coverage": found.covered.mean(),
                "median standard error": found.std_error.median(),
                "median error / 0.674": found.error.abs().median() / 0.674,
            }
    return pd.DataFrame(table).T


def time_table() -> pd.DataFrame:
    """Return the time of a half-censored fit over that of a plain one."""
    table: dict[str, dict[str, float]] = {}
    for method in ("network", "linear"):
        for kind in KINDS:
            for rows in (500, 5000, 50_000):
                case = Simulation("non-linear", kind, 0.5), rows, method
                ratio = _kept(f"time-{method}-{kind}-{rows}", guarantees.time_ratio, *case)
                table.setdefault(f"{method}, {kind}", {})[f"{rows:,} rows"] = ratio
    return pd.DataFrame(table).T


def main() -> None:
    """Run the study, and rewrite its page."""
    directory = harness.parser(__doc__).parse_args().data
    seeds = [(seed,) for seed in range(FIRST_SEED, FIRST_SEED + 4)]
    ranges = pd.DataFrame(_each(brier.interval_censored_scores, seeds, directory))
    tables = {
        "brier": brier_table(directory, FIRST_SEED),
        "bcdeter": ranges.mean().to_frame("negative log-likelihood per row"),
        "coverage": coverage_table(FIRST_SEED),
        "alarms": alarm_table(FIRST_SEED),
        "coefficients": coefficient_table(FIRST_SEED),
    }
    shown = {name: table.map("{:.3f}".format) for name, table in tables.items()}
    harness.publish(HERE, **shown, time=time_table().map("{:.1f}".format))


if __name__ == "__main__":
    main()
