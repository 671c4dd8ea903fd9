"""The summary of a fit."""

from dataclasses import dataclass, replace

import pandas as pd

from calibqr.diagnostics.evidence import Evidence
from calibqr.diagnostics.explain.effects import effect_ranges
from calibqr.diagnostics.overview import Overview
from calibqr.plain import stored
from calibqr.render import outline
from calibqr.results.display import Printable, field_values


@stored("summary")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Summary(Printable, Overview):
    """What `Fit.summary` returns. It prints as in R, and shows as HTML in a notebook.

    Every printed number is an attribute, and none of the user's rows is.

    Attributes
    ----------
    title, call, scale : str
        The method, the call, and the scale of predictions and scores.
    rows : dict
        Counts under `train`, `validation`, `holdout`, `missing`, `weightless` and `unsampled`;
        and, where there are any, of `totals`, `copies`, `censored` and `folds`.
    eps, level : float
        The tolerance, and the level of the widths and coverages.
    selection, notes : tuple of str
        Which candidate was chosen and why; what weakens the guarantees.
    advice : str
        A sentence on cross-fitting, where that would do much better.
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
        As in `Fit.evaluate()`; the findings also say when the bounds are too loose. The
        printout gives one line for all the checks that have too few rows.
    importance : DataFrame
        As `Fit.importance()`. It is empty, with a note, if a function from `context` refuses
        shuffled columns.
    effects : DataFrame
        For each leading predictor, the `lowest` and `highest` median along it, and the values
        `lowest_at` and `highest_at` which they occur.
    """

    checked_on: str
    findings: pd.DataFrame
    metrics: dict[str, float]
    skill: pd.DataFrame
    importance: pd.DataFrame
    effects: pd.DataFrame

    def _outline(self) -> outline.Outline:
        rows = self.checked_on, self.metrics
        return outline.of_fit(self, self.findings, self.importance, self.effects, *rows)


def summarise(evidence: Evidence) -> Summary:
    """Return the summary of a fit's evidence on its own rows."""
    overview, checked = evidence.overview, evidence.checked
    return Summary(
        **field_values(replace(overview, notes=overview.notes + evidence.notes)),
        checked_on=checked.label,
        findings=checked.findings,
        metrics={name: float(value) for name, value in checked.metrics.items()},
        skill=checked.skill,
        importance=evidence.importance,
        effects=effect_ranges(evidence.effects),
    )
