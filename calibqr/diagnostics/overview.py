"""The overview of a fit, as plain data for the summary and the report."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import loss_name
from calibqr.plain import stored


@stored("overview")
@dataclass(frozen=True)
class Overview:
    """The facts of one fit. It holds none of the user's rows.

    `Summary` describes the attributes. These are the columns of their tables.

    Attributes
    ----------
    choices : DataFrame
        Columns `eps` and `candidate`: from that tolerance up to the next row's, `select` gives
        that position in `candidates`; −1 where none qualifies.
    scores : DataFrame
        A column for each of `validation` (or `out-of-fold`) and `holdout` that has rows. Rows
        `n`, `ece`, `noise_floor`, `sharpness`, `pinball`, and the raw quantiles' `width` and
        `coverage` at `level`. Where a part has a share of `censored` rows, its `pinball` is the
        censored loss.
    tables : dict
        The method's own tables. `coefficients` has `level`, `term`, `estimate`, `std_error`,
        `t`, `p`, `lower` and `upper`; `lambda` has `lambda`, `gamma1`, `loss` and `selected`.
        With group effects, `groups` has each term's `levels` and the `std` of their effects, and
        `cases` has the held-out scores for known and for new levels.
    """

    title: str
    call: str
    scale: str
    rows: dict[str, int]
    eps: float
    level: float
    selection: tuple[str, ...]
    sharpness: str
    candidates: pd.DataFrame
    candidate_names: tuple[str, ...]
    has_steps: bool
    choices: pd.DataFrame
    fallback: str
    scores: pd.DataFrame
    widening: float
    bounds: pd.DataFrame
    notes: tuple[str, ...] = ()
    parameters: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    choice: str = ""
    is_proven: bool = False
    assumption: str = ""
    caveats: tuple[str, ...] = ()
    widths: dict[str, float] = field(default_factory=dict)

    @property
    def loss_name(self) -> str:
        """The loss by which the candidates were scored."""
        return loss_name(
            "censored" in self.scores.index and self.scores.loc["censored"].notna().iloc[0]
        )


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
