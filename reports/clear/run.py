"""CLEAR, PCS-UQ and CQR under the published protocol, beside the published figures."""

import time
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from calibqr import cgqr, clear
from reports import datasets, harness
from reports.clear import ames, published
from reports.clear.scores import interval_scores

HERE = Path(__file__).parent
LEVEL, SEEDS = 0.95, 3
KINDS = {"CLEAR": None, "PCS": "pcs", "CQR": "cqr", "CQR-R": "cqr_residual"}


def split(frame: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, ...]:
    """Return the authors' 60% for training, 20% for validation and 20% for testing."""
    rest, test = train_test_split(frame, test_size=0.2, random_state=777 + seed)
    return *train_test_split(rest, test_size=0.25, random_state=777 + seed), test


def as_published(frame: pd.DataFrame, seed: int) -> list[dict[str, object]]:
    """Choose and calibrate on the same validation rows, and score every kind of interval."""
    train, validation, test = split(frame, seed)
    fit = clear(datasets.formula_for(frame), train, validation=validation, holdout=0, seed=seed)
    return [
        {"method": name} | interval_scores(test.iloc[:, -1], fit.interval(test, kind=kind), LEVEL)
        for name, kind in KINDS.items()
    ]


def by_default(frame: pd.DataFrame, seed: int) -> dict[str, object]:
    """Hold out half the validation rows, and time CLEAR against the default network."""
    train, rest, test = split(frame, seed)
    parts = {"validation": rest[: len(rest) // 2], "holdout": rest[len(rest) // 2 :]}
    result: dict[str, object] = {"method": "default"}
    for method in ("network", "clear"):
        start = time.perf_counter()
        fit = cgqr(datasets.formula_for(frame), train, method=method, seed=seed, **parts)
        result[f"{method}_seconds"] = time.perf_counter() - start
    scores = interval_scores(test.iloc[:, -1], fit.interval(test), LEVEL)
    return result | scores | {"lambda": fit.lambda_}


def collect(directory: Path) -> pd.DataFrame:
    """Run whatever has not been run, and return a row per set, seed and method."""
    cgqr("y ~ .", datasets.friedman(200))  # Loading the libraries is not timed.
    rows = []
    for name in published.BENCHMARK.index:
        frame = datasets.load(name, directory)
        for seed in range(SEEDS):
            results = [
                harness.resumable(HERE, f"default-{name}-{seed}", by_default, frame, seed),
                *harness.resumable(HERE, f"published-{name}-{seed}", as_published, frame, seed),
            ]
            rows += [{"data": name, "seed": seed} | result for result in results]
    return pd.DataFrame(rows)


def beside_published(means: pd.DataFrame, score: str) -> pd.DataFrame:
    """Return our score by set and method, the authors', and each over their CLEAR's."""
    theirs = published.BENCHMARK[score]
    table = means[score].unstack()[["default", *KINDS]].join(theirs.add_prefix("published "))
    table.loc["over published CLEAR"] = table.div(theirs.CLEAR, axis=0).agg(harness.geometric_mean)
    return table


def main() -> None:
    """Run the benchmark and the case study, and rewrite their results."""
    directory = harness.parser(__doc__).parse_args().data
    runs = collect(directory)
    runs.to_csv(HERE / "results.csv", index=False, float_format="%.5g")
    means = runs.groupby(["data", "method"]).mean()
    losses, default = beside_published(means, "QL"), means.xs("default", level="method")
    times = default.clear_seconds / default.network_seconds
    studies = {
        name: harness.resumable(HERE, f"ames-{name}", ames.case_study, directory, name)
        for name in ames.PREDICTORS
    }
    harness.publish(
        HERE,
        hardware=harness.hardware(),
        time=f"A fit takes {harness.geometric_mean(times):.1f} times as long as the default one.",
        loss=losses,
        nciw=beside_published(means, "NCIW"),
        coverage=runs.groupby("method", sort=False)[["coverage"]].mean().T,
        ames=ames.table(studies),
    )


if __name__ == "__main__":
    main()
