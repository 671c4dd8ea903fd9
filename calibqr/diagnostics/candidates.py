"""Tables that sum up a fit's candidates."""

import numpy as np
import pandas as pd

from calibqr.diagnostics.overview import Overview


def by_tolerance(overview: Overview) -> pd.DataFrame:
    """Return what each `eps` selects, and the `change` in sharpness from the present choice."""
    candidates, choices = overview.candidates, overview.choices.query("candidate >= 0")
    present = candidates.loc[candidates["selected"], "sharpness"].iloc[0]
    table = candidates.iloc[choices["candidate"]][["ece", "sharpness"]]
    return table.assign(
        eps=choices["eps"].to_numpy(),
        name=[overview.candidate_names[position] for position in choices["candidate"]],
        change=table["sharpness"] / (present or np.nan) - 1,
    )


def by_objective(overview: Overview) -> pd.DataFrame:
    """Return, for each objective, the counts of its candidates and their best scores."""
    candidates = overview.candidates
    chosen = candidates.loc[candidates["selected"], "objective"].iloc[0]
    table = (
        candidates[~candidates["recalibrated"]]
        .groupby("objective", sort=False)
        .agg(
            candidates=("ece", "size"),
            feasible=("feasible", "sum"),
            pareto=("pareto", "sum"),
            ece=("ece", "min"),
            pinball=("pinball", "min"),
        )
    )
    return table.assign(selected=table.index == chosen)
