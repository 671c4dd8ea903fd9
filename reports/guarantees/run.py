"""How often the bounds hold and the intervals cover, where the truth is known and under drift."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from reports import harness
from reports.guarantees import drift, fits, holdouts
from reports.guarantees.cells import means
from reports.guarantees.truth import NOISES, REGIONS

HERE = Path(__file__).parent
Target = tuple[str, float, float, float]


def gathered(job: Callable[..., Any], names: list[str], cases: Iterable[Any]) -> pd.DataFrame:
    """Run a job on each case that has not been run, and return a row for each of its trials."""
    return pd.DataFrame(
        dict(zip(names, case, strict=True)) | scores
        for case in cases
        for scores in harness.resumable(
            HERE, "-".join(map(str, (job.__name__, *case))).replace(" ", "_"), job, *case
        )
    )


def _holdout_targets(runs: pd.DataFrame) -> Iterator[Target]:
    """Judge the exact bound without ties, and coverage by its worst cell in the tables."""
    untied = runs[~runs.tied]
    yield (
        "Exact bound at 95%: share of holdouts where it fails",
        untied["fails at 95%"].mean(),
        0,
        0.05,
    )
    for rows, share in untied[untied.rows >= 100].groupby("rows")["fails at 50%"].mean().items():
        yield f"Exact bound at 50%, {rows:,} rows: share where it fails", share, 0.25, 0.5
    kinds = {
        "One-sided and two-sided": holdouts.MEAN_COVERAGE,
        "Tolerance": holdouts.TOLERANCE,
        "Each region": {f"{region}, with by": 0.9 for region in REGIONS},
    }
    cells = runs.groupby(["tied", "model", "rows"])
    for kind, stated in kinds.items():
        names, levels = list(stated), pd.Series(stated)
        errors = cells[names].sem()
        if kind == "Tolerance":  # A share of holdouts has a binomial error.
            errors = cells[names].count().rdiv(levels * (1 - levels)) ** 0.5
        worst = ((levels - cells[names].mean()) / errors).max().max()
        yield f"{kind}: largest shortfall, in standard errors", max(worst, 0), 0, 3


def _drift_targets(year: pd.DataFrame) -> Iterator[Target]:
    tracked, scores = year.loc["track"], year["interval score"]
    yield "track on elecdemand: coverage", tracked["coverage"], 0.89, 0.91
    yield "track: lowest month", tracked["lowest month"], 0.85, 0.95
    yield "track: highest month", tracked["highest month"], 0.85, 0.95
    yield "track with a day's delay: coverage", year.coverage["track, a day's delay"], 0.88, 0.92
    yield "track's interval score over interval's", scores["track"] / scores["interval"], 0, 1
    best = scores.filter(like="MAPIE").min()
    yield "track's interval score over MAPIE's best", scores["track"] / best, 0, 1


def cross_fits() -> dict[str, pd.DataFrame]:
    """Return the tables on default fits to fewer than 1,200 rows."""
    cases = itertools.product(NOISES, fits.FOLD_REPEATS)
    runs = gathered(fits.fold_trials, ["noise", "rows"], cases)
    printed = runs.dropna(subset="bound")
    runs["has a bound"] = runs.bound.notna()
    columns, most = ["interval 90%", "raw 90%", "true ECE"], runs[runs.rows >= 50]
    coverage = most.groupby("noise")["interval 90%"].mean()
    targets = harness.targets(
        ("90% coverage on 50 to 1,199 rows", most["interval 90%"].mean(), 0.89, 0.93),
        *((f"The same, for {name}", coverage[name], 0.89, 1) for name in ("counts", "ratings")),
        (
            "Printed bounds that hold",
            (printed["true ECE"] <= printed.bound).mean(),
            0.95,
            1,
        ),
    )
    return {"folds": means(runs, ["rows"], [*columns, "has a bound"]), "small": targets}


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    directory = harness.parser(__doc__).parse_args().data
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    crossed = cross_fits()
    year = pd.DataFrame(harness.resumable(HERE, "elecdemand", drift.electricity, directory)).T
    series = gathered(drift.series, ["series"], zip(drift.SERIES))
    cases = itertools.product(holdouts.REPEATS, holdouts.MODELS, holdouts.SIZES)
    fresh = gathered(holdouts.holdout_trials, ["noise", "model", "rows"], cases)
    fresh["tied"] = fresh.noise.isin(holdouts.TIED)
    fresh["response"] = fresh.tied.map({False: "continuous", True: "tied"})
    cases = itertools.product(NOISES, fits.REPEATS, fits.SLACKS)
    runs = gathered(fits.fit_trials, ["noise", "rows", "slack"], cases)

    cell, regional = ["response", "model", "rows"], fresh[fresh.rows >= holdouts.ROWS_BY_REGION]
    regions = [f"{region}, {how} by" for how in ("without", "with") for region in REGIONS]
    harness.publish(
        HERE,
        hardware=harness.hardware(),
        targets=harness.targets(*_holdout_targets(fresh), *_drift_targets(year)),
        exact=means(
            fresh, cell, ["ECE before", "ECE after", "bound", "fails at 95%", "fails at 50%"]
        ),
        sides=means(fresh, cell, [*holdouts.MEAN_COVERAGE, *holdouts.TOLERANCE]),
        regions=means(regional, cell, regions),
        year=year.map("{:.3f}".format),
        series=means(series, ["series"], list(series.columns[1:])),
        **crossed,
        overall=fits.summarised(runs, ["slack", "rows"]),
        halves=fits.summarised(runs, ["slack", "rows"], " at 50%"),
        noises=fits.summarised(runs[runs.slack == "0.01"], ["noise"]),
        slack=fits.slack_effect(runs),
    )


if __name__ == "__main__":
    main()
