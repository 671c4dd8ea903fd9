"""What a fit's summary and report show, kept so that a saved fit needs none of its rows."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from calibqr.diagnostics.assessment import SHOWN_ROWS, Assessment
from calibqr.diagnostics.explain.effects import BACKGROUND_ROWS
from calibqr.diagnostics.findings import Finding, as_table, records
from calibqr.diagnostics.influence import without_labels
from calibqr.diagnostics.inspection import Inspection, PredictorTables, TermTable
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.shift import ColumnProfile
from calibqr.diagnostics.survival import PREDICTED
from calibqr.plain import stored


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """A fit's overview, its checks on some rows, and its tables of what drives it.

    Attributes
    ----------
    effect_rows : str
        The rows over which the partial dependence in the `tables` is averaged.
    widths : DataFrame
        The two parts of the width of `interval()` for the `width_rows`; empty if it has one part.
    survival : dict
        For a censored response, the table of survival for each value of `by`.
    profile : dict or None
        What each predictor is like in the fitted rows, for the check for shift.
    curves : tuple
        What is drawn along each leading predictor, and its table with confidence bands for each.
    """

    overview: Overview
    checked: Assessment
    tables: PredictorTables
    effect_rows: str
    widths: pd.DataFrame
    width_rows: str
    survival: dict[str | None, pd.DataFrame]
    profile: dict[str, ColumnProfile] | None
    terms: TermTable
    curves: tuple[str, list[pd.DataFrame]]

    @classmethod
    def of(cls, looking: Inspection) -> Self:
        """Run every check, and compute every table."""
        rows, groupings = looking.rows, [None, PREDICTED][: 1 + bool(looking.rows.predictors)]
        return cls(
            looking.overview,
            looking.checked,
            looking.tables,
            looking.population.sample_phrase(BACKGROUND_ROWS),
            looking.widths,
            rows.sample_phrase(SHOWN_ROWS),
            {by: looking.survival(by) for by in groupings if rows.ends is not None},
            looking.profile,
            looking.terms,
            looking.curves,
        )

    def with_shift(self, table: pd.DataFrame, finding: Finding) -> Self:
        """Return the evidence with the check for shift of some new rows."""
        findings = as_table([finding, *records(self.checked.findings)])
        return replace(self, checked=replace(self.checked, shift=table, findings=findings))

    def without_rows(self) -> Self:
        """Return the evidence with no label or values of a single row."""
        checked = self.checked.without_rows()
        return replace(self, checked=replace(checked, findings=without_labels(checked.findings)))
