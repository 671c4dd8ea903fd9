"""The summary of a fit."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from calibqr.diagnostics.evidence import Evidence
from calibqr.diagnostics.inspection import Inspection
from calibqr.diagnostics.overview import Overview
from calibqr.errors import CalibqrError
from calibqr.render import outline
from calibqr.render.blocks import Table
from calibqr.render.terms import as_latex, terms_table
from calibqr.results.display import Printable

# Each attribute's name, and how it is read from the evidence.
_ATTRIBUTES: dict[str, Any] = {
    **{field.name: attrgetter(f"overview.{field.name}") for field in fields(Overview)},
    "terms": attrgetter("terms.table"),
    "checked_on": attrgetter("checked.label"),
    "findings": attrgetter("checked.findings"),
    "metrics": lambda evidence: evidence.checked.metrics.astype(float).to_dict(),
    "skill": attrgetter("checked.skill"),
    "importance": attrgetter("tables.importance"),
    "effects": attrgetter("tables.ranges"),
}


class Summary(Printable):
    """What `Fit.summary` returns. It prints as in R, and shows as HTML in a notebook.

    Every printed number is an attribute, and is computed when it is first read.

    Attributes
    ----------
    terms : DataFrame
        The average effects of up to six leading predictors, as in `Fit.marginal_effects`, on at
        most 10,000 rows. With many zeros they are on the chance of a response `above` zero and,
        where that column is NaN, on the mean. With censoring they are on the chance `above` three
        values. Otherwise a linear fit has its coefficients here.
    caveats : tuple of str
        The notes that bear on whether the table or the intervals can be read as they stand.
    choice, is_proven, assumption, widths : str, bool, str, dict
        The selection in brief; whether coverage is proven, and what that assumes; and with
        `(1 | g)`, the mean width of the intervals for a known group and for a new one.
    title, call, scale : str
        The method, the call, and the scale of predictions and scores.
    rows : dict
        Counts under `train`, `validation`, `holdout`, `missing`, `weightless` and `unsampled`;
        and, where there are any, of `totals`, `copies`, `censored` and `folds`.
    eps, level : float
        The tolerance, and the level of the widths and coverages.
    selection, notes : tuple of str
        Which candidate was chosen and why; whether coverage is proven, and what to bear in mind.
    candidates, bounds : DataFrame
        As `Fit.candidates` and `Fit.bounds()`.
    choices : DataFrame
        The `candidate` that `select` gives from each `eps` upwards; −1 where none qualifies.
    sharpness, fallback : str
        The measure of sharpness, and what `select` does where no candidate qualifies.
    candidate_names, has_steps : tuple of str, bool
        What to call each candidate, and whether they are checkpoints along training.
    scores : DataFrame
        A column for each of `validation` (or `out-of-fold`) and `holdout` that has rows.
    widening : float
        The mean width of `interval()` over that of the raw quantiles.
    parameters, tables : dict
        The method's own numbers and tables, such as CLEAR's λ or the linear `coefficients`.
        With `(1 | g)`, the tables `groups` and `cases` have the spread of the effects, and the
        held-out scores for known and for new levels.
    checked_on : str
        The rows behind the next five: "holdout", "validation", "out-of-fold" or "training".
    findings, metrics, skill : DataFrame, dict, DataFrame
        As in `Fit.evaluate()`. The printout gives one line to all the checks with too few rows.
    importance : DataFrame
        As `Fit.importance()`. It is empty, with a note, if a function from `context` refuses
        shuffled columns.
    effects : DataFrame
        For each leading predictor, the `lowest` and `highest` median along it, and the values
        `lowest_at` and `highest_at` which they occur.
    """

    def __init__(self, evidence: Evidence | Inspection, details: bool = False) -> None:
        self._evidence, self._details = evidence, details

    def as_latex(self) -> str:
        """Return the table of terms for a paper, with standard errors in brackets."""
        return as_latex(self._for_paper())

    def as_html(self) -> str:
        """Return the table of terms as an HTML table, with standard errors in brackets."""
        from calibqr.render.html import filled

        return filled("paper.html", table=self._for_paper())

    def _for_paper(self) -> Table:
        if not (tables := terms_table(self._evidence.terms, self._evidence.checked.response)):
            raise CalibqrError(
                "There are no terms to tabulate: the formula has no predictors, or the fit was "
                "saved without them by an earlier release."
            )
        return tables[0]

    def __getattr__(self, name: str) -> Any:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"A summary has no attribute {name!r}.")
        value, evidence = _ATTRIBUTES[name](self._evidence), self._evidence
        # Only a function from `context` can keep a table from being computed.
        if name == "notes" and isinstance(evidence, Inspection):
            return value + (evidence.tables.notes if evidence.state.design.functions else ())
        return value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_ATTRIBUTES]

    def __getstate__(self) -> dict[str, Any]:
        evidence = self._evidence
        if isinstance(evidence, Inspection):  # It holds the rows, which a pickle must not.
            evidence = Evidence.of(evidence).without_rows()
        return {"_evidence": evidence, "_details": self._details}

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ATTRIBUTES}

    def _outline(self) -> outline.Outline:
        evidence = self._evidence
        parts = evidence.overview, evidence.checked, evidence.terms
        if self._details or not evidence.overview.choice:  # An older file has only the details.
            return outline.of_fit_in_detail(*parts, evidence.tables)
        return outline.of_fit(*parts)
