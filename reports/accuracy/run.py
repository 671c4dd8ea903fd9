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


def relative(runs: pd.DataFrame) -> pd.DataFrame:
    """Average over seeds, and divide losses by the best peer's and times by CatBoost's."""
    means = runs.groupby(["suite", "data", "method"], sort=False).mean().reset_index()
    best = means[~means.method.str.startswith("calibqr")].groupby("data").min(numeric_only=True)
    catboost = means[means.method == "CatBoost"].set_index("data")
    return means.assign(
        loss=means.pinball / means.data.map(best.pinball),
        interval=means.interval_score / means.data.map(best.interval_score),
        time=means.seconds / means.data.map(catboost.seconds),
    )


def standings(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row per method, over the sets of one suite."""
    mean, methods = harness.geometric_mean, scores.groupby("method", sort=False)
    table = {
        "pinball loss": methods.loss.agg(mean),
        "interval score": methods.interval.agg(mean),
        "coverage": methods.coverage.mean(),
        "time": methods.time.agg(mean),
        "time, large sets": scores[scores.rows > LARGE].groupby("method").time.agg(mean),
    }
    text = pd.DataFrame(table).loc[list(CONTENDERS)].dropna(axis=1).map("{:.3f}".format)
    return text.assign(**{"peak MB": methods.peak_mb.max().map("{:.0f}".format)})


def by_set(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each method's relative pinball loss on each set, and two methods' seconds."""
    wide = scores.pivot(index="data", columns="method").loc[scores.data.unique()]
    table = wide.loss[list(CONTENDERS)].map("{:.2f}".format)
    table.insert(0, "rows", wide.rows.calibqr.map("{:,.0f}".format))
    for method in ("calibqr", "CatBoost"):
        table[f"{method}, seconds"] = wide.seconds[method].map("{:.2f}".format)
    return table


def targets(scores: pd.DataFrame) -> pd.DataFrame:
    """Set the defaults' figures beside the project's targets."""
    mean = harness.geometric_mean
    main = scores.query("suite == 'main' and method == 'calibqr'").set_index("data")
    linear = scores.query("suite == 'linear'").pivot(index="data", columns="method").pinball
    worst = main.loss.drop("wine")
    return harness.targets(
        ("Pinball loss, twelve sets", mean(main.loss), 0, 0.86),
        (f"The worst set but wine ({worst.idxmax()})", worst.max(), 0, 1.05),
        ("wine", main.loss["wine"], 0, 1.25),
        ("Small linear data, over QuantReg's", mean(linear.calibqr / linear.QuantReg), 0, 1.03),
        ("95% interval score", mean(main.interval), 0, 0.85),
        ("Mean coverage", main.coverage.mean(), 0.94, 0.97),
        ("Time", mean(main.time), 0, 0.7),
        ("Time, large sets", mean(main.time[main.rows > LARGE]), 0, 0.4),
    )


def main() -> None:
    """Run the benchmark and rewrite its results."""
    runs = collect(harness.parser(__doc__).parse_args().data, list(CONTENDERS))
    runs.to_csv(HERE / "results.csv", index=False, float_format="%.5g")
    scores = relative(runs)
    harness.publish(
        HERE,
        hardware=harness.hardware(),
        targets=targets(scores),
        sets=by_set(scores),
        **{suite: standings(scores[scores.suite == suite]) for suite in SUITES},
    )


if __name__ == "__main__":
    main()
