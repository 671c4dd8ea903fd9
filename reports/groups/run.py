"""Measure fits to grouped rows and panels: accuracy beside peers, coverage, dependence and cost."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from reports import harness
from reports.groups import accuracy, panels
from reports.groups.dependence import dependence_table
from reports.groups.truth import SHAPES, Simulation

HERE = Path(__file__).parent
FIRST_SEED = 100  # Estimates are tuned on lower seeds.
# The number of groups, their size, and the seeds. Few groups vary most from seed to seed.
_DESIGNS = [(10, 20, 16), (30, 5, 24), (30, 200, 8), (100, 20, 8), (1000, 2, 6), (1000, 20, 4)]
_BOOSTER_SEEDS = 2


def _kept(key: str, job: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return harness.resumable(HERE, key.replace(" ", ""), job, *arguments)


def accuracy_table(sources: Sequence[tuple[Any, int]], directory: Path) -> pd.DataFrame:
    """Return our coverage, and our loss over each peer's on the seeds that both were fitted to."""
    cases = [
        (source, method, seed)
        for source, seeds in sources
        for method in ("calibqr", "MixedLM", "CatBoost")
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
        if method != "CatBoost" or seed < FIRST_SEED + _BOOSTER_SEEDS
    ]
    names = [(str(source), method, str(seed)) for source, method, seed in cases]
    found = joblib.Parallel(n_jobs=-1)(
        joblib.delayed(_kept)("-".join(name), accuracy.scores, *case, directory)
        for name, case in zip(names, cases, strict=True)
    )
    runs = pd.DataFrame(found, pd.MultiIndex.from_tuples(names, names=["data", "method", "seed"]))
    ours, table = runs.xs("calibqr", level="method"), {}
    for case in ("known", "new"):
        table[f"{case}: coverage"] = ours[f"coverage {case}"].groupby("data").mean()
        for peer in ("MixedLM", "CatBoost"):
            ratios = (ours / runs.xs(peer, level="method"))[f"loss {case}"].dropna()
            table[f"over {peer}" + " " * (case == "new")] = ratios.groupby("data").apply(
                harness.geometric_mean
            )
    return pd.DataFrame(table).loc[[str(each) for each, _ in sources]].rename_axis(None)


def main() -> None:
    """Run the study, and rewrite its page."""
    directory = harness.parser(__doc__).parse_args().data
    simulations = [(Simulation(x, *design), seeds) for x in SHAPES for *design, seeds in _DESIGNS]
    tables = {
        "simulations": accuracy_table(simulations, directory),
        "real": accuracy_table([(name, 4) for name in accuracy.REAL], directory),
        "dependence": dependence_table(range(100, 150)),
    }
    tracked = {
        f"by={by!r}": _kept(f"tracked-{by}", panels.tracked_coverage, directory, by)
        for by in (None, "city")
    }
    costs = pd.DataFrame(
        {
            name: _kept(f"cost-{name}", harness.in_own_process, panels.cost, term)
            for name, term in (("without", "- g"), ("with", "+ (1 | g)"))
        }
    )
    harness.publish(
        HERE,
        **{name: table.map("{:.3f}".format) for name, table in tables.items()},
        tracked=pd.DataFrame(tracked).T,
        cost=costs.assign(ratio=costs["with"] / costs["without"]),
    )


if __name__ == "__main__":
    main()
