"""What a fit's summary and report show, kept so that a saved fit needs none of its rows."""

import math
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from calibqr.diagnostics.assessment import SHOWN_ROWS, Assessment
from calibqr.diagnostics.explain.effects import BACKGROUND_ROWS
from calibqr.diagnostics.influence import without_labels
from calibqr.diagnostics.inspection import Inspection
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.survival import PREDICTED
from calibqr.plain import stored


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """A fit's overview, its checks on some rows, and its tables of what drives it.

    Attributes
    ----------
    effects : tuple of DataFrame
        The partial dependence on each leading predictor, averaged over the `effect_rows`.
    widths : DataFrame
        The two parts of the width of `interval()` for the `width_rows`; empty if it has one part.
    survival : dict
        For a censored response, the table of survival for each value of `by`.
    notes : tuple of str
        Sentences on any table that could not be computed.
    """

    overview: Overview
    checked: Assessment
    importance: pd.DataFrame
    effects: tuple[pd.DataFrame, ...]
    effect_rows: str
    widths: pd.DataFrame
    width_rows: str
    survival: dict[str | None, pd.DataFrame]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, looking: Inspection) -> Self:
        """Run every check, and compute every table."""
        state, rows, widths = looking.state, looking.rows, looking.widths
        importance, effects, notes = looking.predictor_tables()
        has_two_parts = state.choice.splits_width or (widths["epistemic"] > 0).any()
        has_two_parts &= widths["epistemic"].lt(math.inf).any()
        widths = widths.loc[:, ["aleatoric", "epistemic"]].iloc[: None if has_two_parts else 0]
        groupings = [None, PREDICTED] if state.design.predictors else [None]
        return cls(
            looking.overview,
            looking.full_assessment(),
            importance,
            tuple(effects),
            looking.population.sample_phrase(BACKGROUND_ROWS),
            widths.sort_values("aleatoric", ignore_index=True),
            rows.sample_phrase(SHOWN_ROWS),
            {by: looking.survival(by) for by in groupings if rows.ends is not None},
            notes,
        )

    def without_rows(self) -> Self:
        """Return the evidence with no label or values of a single row."""
        checked = self.checked.without_rows()
        return replace(self, checked=replace(checked, findings=without_labels(checked.findings)))
