"""How often the bounds hold and the intervals cover, where the truth is known and under drift."""

import itertools
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from reports import harness
from reports.guarantees import drift, fits, holdouts
from reports.guarantees.cells import means
from reports.guarantees.truth import NOISES, REGIONS

HERE = Path(__file__).parent


def gathered(job: Callable[..., Any], names: list[str], cases: Iterable[Any]) -> pd.DataFrame:
    """Run a job on each case that has not been run, and return a row for each of its trials."""
    return pd.DataFrame(
        dict(zip(names, case, strict=True)) | scores
        for case in cases
        for scores in harness.resumable(
            HERE, "-".join(map(str, (job.__name__, *case))).replace(" ", "_"), job, *case
        )
    )


def cross_fits() -> dict[str, pd.DataFrame | str]:
    """Return the tables on default fits to fewer than 1,200 rows."""
    cases = itertools.product(NOISES, fits.FOLD_REPEATS)
    runs = gathered(fits.fold_trials, ["noise", "rows"], cases)
    printed = runs.dropna(subset="bound")
    runs["has a bound"] = runs.bound.notna()
    columns, most = ["interval 90%", "raw 90%", "true ECE"], runs[runs.rows >= 50]
    coverage = most.groupby("noise")["interval 90%"].mean()
    held = (printed["true ECE"] <= printed.bound).sum()
    said = (
        f"From 50 rows up, the intervals cover {most['interval 90%'].mean():.1%} on average: "
        f"{coverage['counts']:.1%} for counts and {coverage['ratings']:.1%} for ratings. "
        f"At all sizes, the bound holds in {held} of the {len(printed)} fits that have one."
    )
    return {"folds": means(runs, ["rows"], [*columns, "has a bound"]), "small": said}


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
