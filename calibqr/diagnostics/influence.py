"""Findings on one row that moves a whole fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.fitted_rows import intervals_of, predictors_for
from calibqr.diagnostics.observations import Observations
from calibqr.fitting.state import FitState
from calibqr.phrases import nominal, number

_NOTABLE_WIDENING = 1.5
_MOST_SCORES = 200  # With more conformal scores, one barely moves their quantile.
_LABEL = " It is row "


def _finding(message: str, label: object) -> list[Finding]:
    message += f" If that row is a mistake, drop it and fit again.{_LABEL}{label}."
    return [Finding("influence", None, "note", message)]


def without_labels(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings without the sentences that name a row."""
    messages = findings["message"]
    unnamed = messages.map(lambda message: message.partition(_LABEL)[0])
    return findings.assign(message=messages.where(findings["check"] != "influence", unnamed))


def training_influence(state: FitState) -> list[Finding]:
    """Report a training row that alone moves the predictions."""
    if not state.has_rows or not (found := state.choice.influential_row(state.trained_on())):
        return []
    (data, positions), (place, shift) = state.final_rows(), found
    message = (
        "One training row moves the fit: without it, the other rows' medians would change by about "
        f"{number(shift)}."
    )
    return _finding(message, data.index[positions[place]])


def width_influence(state: FitState, rows: Observations) -> list[Finding]:
    """Report a held-out row that alone makes `interval()` much wider."""
    predictor, *others = predictors_for(state, rows)
    if others or predictor.maps or not 1 < len(scores := predictor.scores) <= _MOST_SCORES:
        return []
    worst = int(scores.central().argmax())
    without = replace(predictor, scores=scores.take(np.arange(len(scores)) != worst))
    width, narrower = (
        intervals_of([each], rows, state.level).eval("upper - lower").median()
        for each in (predictor, without)
    )
    if not (np.isfinite(width) and width > _NOTABLE_WIDENING * narrower > 0):
        return []
    message = (
        f"One {rows.label} row sets the width: it makes {nominal(state.level)} intervals "
        f"{width / narrower:.1f} times as wide as they would be without it."
    )
    return _finding(message, rows.index[worst])
