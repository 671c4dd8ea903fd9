"""The six objectives with the paper's own networks and schedule, on its smallest sets."""

import pandas as pd
import torch

from calibqr.calibration.pareto import front_metrics
from calibqr.models.control import Control
from calibqr.models.objectives import OBJECTIVES
from reports import datasets, harness
from reports.pareto import published
from reports.pareto.run import HERE, run_key
from reports.pareto.tables import front_points
from reports.pareto.trial import trial

SETS, SEED = ["yacht", "boston"], 0


def beside_published(hv: pd.DataFrame) -> pd.DataFrame:
    """Set the HV of each set beside the published one."""
    sources = {"ours": hv, "published": published.HV.loc[hv.index, hv.columns]}
    rows = {f"{name}, {source}": sources[source].loc[name] for name in SETS for source in sources}
    rows |= {f"mean, {source}": table.mean() for source, table in sources.items()}
    return pd.DataFrame(rows).T.map("{:.2f}".format)


def main() -> None:
    """Run whatever has not been run, and rewrite this part of the results."""
    directory = harness.parser(__doc__).parse_args().data
    torch.set_num_threads(1)
    control = Control.paper()
    hv, seconds = {}, 0.0
    for name in SETS:
        frame, fronts = datasets.load(name, directory), {}
        for objective in OBJECTIVES:
            key = run_key(control, name, SEED, objective)
            run = harness.resumable(HERE, key, trial, frame, objective, control, SEED)
            fronts[objective] = front_points(run)
            seconds += run["seconds"]
        hv[name] = {entry: scores["hv"] for entry, scores in front_metrics(fronts).items()}
    cost = f"These runs took {seconds / 60:.0f} minutes of processor time on {harness.hardware()}."
    tables = {"full size": beside_published(pd.DataFrame(hv).T), "full size cost": cost}
    harness.publish(HERE, **tables)


if __name__ == "__main__":
    main()
