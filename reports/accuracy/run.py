"""calibqr beside its peers: same splits, same threads, each in its own process."""

from pathlib import Path

import pandas as pd

from reports import datasets, harness
from reports.contenders import CONTENDERS, measure

HERE = Path(__file__).parent
SUITES = {"main": datasets.MAIN, "noisy": list(datasets.NOISY), "linear": list(datasets.LINEAR)}
LARGE = 5000


def run_seeds(name: str, method: str, directory: Path) -> list[dict[str, float]]:
    """Score one method on one set: three splits, or one where the set is large."""
    frame = datasets.load(name, directory)
    return [
        {"rows": len(frame), "seed": seed}
        | measure(method, *datasets.standard_split(frame, seed), seed)
        for seed in range(1 if len(frame) > LARGE else 3)
    ]


def collect(directory: Path, methods: list[str]) -> pd.DataFrame:
    """Run whatever has not been run, and return a row per set, method and seed."""
    return pd.DataFrame(
        {"suite": suite, "data": name, "method": method, **scores}
        for suite, names in SUITES.items()
        for name in names
        for method in methods
        for scores in harness.resumable(
            HERE, f"{method}-{name}", harness.in_own_process, run_seeds, name, method, directory
        )
    )
