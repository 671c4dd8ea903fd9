"""Look for blunders on random processes and real frames, and check the properties of any fit."""

from typing import Any

import pandas as pd

from calibqr import CalibqrError
from reports import harness
from reports.robustness import properties, series
from reports.robustness.processes import Process
from reports.robustness.trials import FULL, HERE, QUICK, Key, in_parallel, run_case, standings

_PROPERTY_SEEDS = range(2000, 2060)


def _kept_trial(key: Key) -> dict[str, Any] | None:
    return harness.resumable(HERE, f"calibqr-{key[0]}-{key[1]}", run_case, key)


def _properties(seed: int) -> dict[str, bool] | None:
    try:
        return properties.check(Process(seed, most_rows=3000).case())
    except CalibqrError:  # The linear method refuses more columns than rows.
        return None


def _kept_properties(seed: int) -> dict[str, bool] | None:
    return harness.resumable(HERE, f"properties-{seed}", _properties, seed)


def tables(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the standings, and the coverage where rows are copies."""
    fits = runs[runs.blunders.notna()].astype({"silent": bool})
    kinds = {"process": "processes", "frame": "real frames", "censored": "censored processes"}
    kinds |= {"grouped": "in groups", "timed": "at shared times", "monotone": "constrained"}
    kinds |= {"copies": "uneven copies", "gaps": "missing predictors"}
    kinds |= {"plateau": "survival with a plateau", "panel": "tracked panels"}
    summed = pd.DataFrame({name: standings(fits[fits.kind == k]) for k, name in kinds.items()})
    summed.loc["refused"] = [(runs.kind == kind).sum() for kind in kinds]
    summed.loc["refused"] -= summed.loc["fits"]
    copied = fits[fits.kind == "copies"]
    by_kind = copied.groupby(copied.case.str.extract(r"([^,:]+)")[0].rename("")).coverage
    coverage = (100 * by_kind.agg(["mean", "min"])).map("{:.1f}".format)
    coverage = coverage.set_axis(["mean coverage, %", "least, %"], axis=1).assign(
        fits=by_kind.size()
    )
    return {"standings": summed.T.map("{:.3g}".format), "copies": coverage}


def main() -> None:
    """Print the quick mode's results, or run the whole study and rewrite its page."""
    parser = harness.parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="fit the tuning cases afresh")
    arguments = parser.parse_args()
    if arguments.quick:
        runs = pd.DataFrame(in_parallel(run_case, QUICK))
        columns = ["kind", "number", "blunders", "silent", "forest", "marginal", "segment", "case"]
        for table in [*tables(runs).values(), runs.loc[runs.blunders.str.len() > 0, columns]]:
            print(table.to_string(), end="\n\n")
        return
    runs = pd.DataFrame(in_parallel(_kept_trial, FULL))
    runs.to_csv(HERE / "results.csv", index=False, float_format="%.4g")
    held = pd.DataFrame(in_parallel(_kept_properties, _PROPERTY_SEEDS))
    counts = held.sum().map(f"{{}} of {len(held)}".format).to_frame("holds in").T
    forecasts = harness.resumable(HERE, "series", series.records, arguments.data)
    harness.publish(HERE, **tables(runs), properties=counts, series=series.table(forecasts))


if __name__ == "__main__":
    main()
