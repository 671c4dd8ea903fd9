"""calibqr beside its peers: same splits, same threads, each in its own process."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from calibqr import cgqr
from reports import datasets, harness
from reports.accuracy import linear_speed, prefit, pretrained, three_levels
from reports.contenders import has_qgam, measure

HERE = Path(__file__).parent
LARGE = 5000
PEERS = ["CatBoost", "LightGBM", "quantile forest", "NGBoost", "QuantReg", "MAPIE"]
SMALL_PEERS = ["qgam", "QuantReg", "quantile forest", "CatBoost"]


class Suite(NamedTuple):
    """Data sets, the methods that meet on them, and how they are scored."""

    sets: list[str]
    methods: list[str]
    levels: list[float] = datasets.LEVELS
    seeds: int = 3


SUITES = {
    "main": Suite(datasets.MAIN, ["calibqr", "calibqr quick", "calibqr best", *PEERS]),
    "small": Suite(
        datasets.SMALL, ["calibqr", "calibqr folds=None", *SMALL_PEERS], datasets.SMALL_LEVELS, 4
    ),
    "noisy": Suite(list(datasets.NOISY), ["calibqr", *PEERS]),
    "linear": Suite(list(datasets.LINEAR), ["calibqr", *PEERS]),
}


def run_seeds(
    suite: Suite, name: str, method: str, directory: Path
) -> list[dict[str, float | str]]:
    """Score one method on one set: several splits, or one where the set is large."""
    frame = datasets.load(name, directory)
    return [
        {"rows": len(frame), "seed": seed}
        | measure(method, *datasets.standard_split(frame, seed), seed, suite.levels)
        for seed in range(1 if len(frame) > LARGE else suite.seeds)
    ]


def collect(directory: Path, skipped: set[str]) -> pd.DataFrame:
    """Run whatever has not been run, and return a row per set, method and seed."""
    return pd.DataFrame(
        {"suite": title, "data": name, "method": method, **scores}
        for title, suite in SUITES.items()
        for name in suite.sets
        for method in suite.methods
        if method not in skipped
        for scores in harness.resumable(
            HERE,
            f"{method}-{name}",
            harness.in_own_process,
            run_seeds,
            suite,
            name,
            method,
            directory,
        )
    )


def relative(runs: pd.DataFrame) -> pd.DataFrame:
    """Average over seeds, and divide losses by the best peer's."""
    means = runs.groupby(["suite", "data", "method"], sort=False).mean().reset_index()
    best = means[~means.method.str.startswith("calibqr")].groupby("data").min(numeric_only=True)
    return means.assign(
        loss=means.pinball / means.data.map(best.pinball),
        interval=means.interval_score / means.data.map(best.interval_score),
    )


def standings(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row per method, over the sets of one suite."""
    mean, methods = harness.geometric_mean, scores.groupby("method", sort=False)
    table = {
        "pinball loss": methods.loss.agg(mean),
        "interval score": methods.interval.agg(mean),
        "coverage": methods.coverage.mean(),
    }
    text = pd.DataFrame(table).map("{:.3f}".format)
    return text.assign(**{"peak MB": methods.peak_mb.max().map("{:.0f}".format)})


def by_set(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the default's relative pinball loss on each benchmark set."""
    own = scores.query("suite == 'main' and method == 'calibqr'").set_index("data")
    return own[["loss"]].rename_axis(None).T.map("{:.2f}".format)


def cost_of_folds(scores: pd.DataFrame) -> str:
    """Say how many single fits a cross-fit costs."""
    seconds = scores.query("suite == 'small'").pivot(index="data", columns="method").seconds
    ratio = harness.geometric_mean(seconds.calibqr / seconds["calibqr folds=None"])
    return f"On these sets the default takes {ratio:.1f} times as long as `folds=None`."


def seed_spreads(directory: Path) -> dict[str, dict[str, float]]:
    """Return, for each small set, the largest over the least mean 95% width in six seeds."""

    def spread(frame: pd.DataFrame, folds: str | None) -> float:
        formula = datasets.formula_for(frame)
        fits = (cgqr(formula, frame, folds=folds, seed=seed) for seed in range(6))
        widths = [fit.interval(frame).eval("upper - lower").mean() for fit in fits]
        return float(max(widths) / min(widths))

    frames = {name: datasets.load(name, directory) for name in datasets.SMALL}
    return {
        label: {name: spread(frame, folds) for name, frame in frames.items()}
        for label, folds in (("default", "auto"), ("folds=None", None))
    }


def main() -> None:
    """Run the benchmark and rewrite its results."""
    directory = harness.parser(__doc__).parse_args().data
    skipped = set() if has_qgam() else {"qgam"}
    runs = collect(directory, skipped)
    runs.to_csv(HERE / "results.csv", index=False, float_format="%.5g")
    scores = relative(runs)
    tables = {suite: standings(scores[scores.suite == suite]) for suite in SUITES}
    # qgam runs in a process of R's, so the small sets compare accuracy alone.
    tables["small"] = tables["small"].filter(["pinball loss", "interval score", "coverage"])
    folds = cost_of_folds(scores)
    if skipped:
        print(missing := "qgam was skipped, since R or its package qgam is not installed.")
        folds = f"{folds} {missing}"
    harness.publish(HERE, hardware=harness.hardware(), folds=folds, **tables)
    harness.publish(HERE, sets=by_set(scores), prefit=prefit.table(HERE, directory))
    harness.publish(HERE, pretrained=pretrained.table(HERE, directory))
    spreads = harness.resumable(HERE, "spreads", seed_spreads, directory)
    harness.publish(HERE, spreads=pd.DataFrame(spreads).T.map("{:.2f}".format))
    harness.publish(HERE, **three_levels.tables(HERE, directory))
    rq = harness.resumable(HERE, "rq", linear_speed.records, directory)
    harness.publish(HERE, rq=pd.DataFrame.from_dict(rq, orient="index"))


if __name__ == "__main__":
    main()
