"""The table of marginal effects, computed on request and cached."""

import math
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.normal import t_margin
from calibqr.diagnostics.explain.effects import with_level
from calibqr.diagnostics.marginal.averages import COLUMNS, Averages
from calibqr.diagnostics.marginal.checked import is_linear, require_rows
from calibqr.diagnostics.marginal.residuals import Functional
from calibqr.errors import (
    CalibqrError,
    check_choice,
    check_levels,
    checked_confidence,
    is_number,
)
from calibqr.fitting.follow_up import for_integrals, horizon_phrase
from calibqr.fitting.state import FitState
from calibqr.models.jobs import with_progress

# The cache of tables, keyed by the term, the column `by` and the functional.
Kept = dict[tuple[str, str | None, Functional], pd.DataFrame]
USUAL_QUANTILES = (0.1, 0.5, 0.9)


def functional_of(quantiles: Any, of: Any, above: Any) -> Functional:
    """Return what the arguments of `marginal_effects` ask for."""
    if sum(each is not None for each in (quantiles, of, above)) > 1:
        raise CalibqrError('Give only one of quantiles=, of="mean" and above=.')
    if above is not None:
        values = list(above) if pd.api.types.is_list_like(above) else [above]
        if not values or not all(is_number(each) and math.isfinite(each) for each in values):
            raise CalibqrError(f"above must be numbers in the response's units; got {above!r}.")
        return Functional("above", tuple(map(float, values)))
    if of is not None:
        check_choice("of", of, ["mean"])
        return Functional("mean")
    return Functional(
        "quantile", tuple(check_levels(USUAL_QUANTILES if quantiles is None else quantiles))
    )


def with_limits(table: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """Replace the column `df` by the ends of a confidence interval."""
    margin = t_margin(table["std_error"].astype(float), table["df"].astype(float), confidence)
    limits = {"lower": table["estimate"] - margin, "upper": table["estimate"] + margin}
    return table.drop(columns="df").assign(**limits)


def _check_is_seen(state: FitState, functional: Functional) -> None:
    """Refuse what a fit's censored rows cannot tell."""
    outcome = state.model.outcome
    if outcome.horizon is not None and functional.kind == "quantile" and not is_linear(state):
        raise CalibqrError(
            "A network's effects on quantiles are corrected by its residuals, which censored rows "
            'do not have. Ask for above= or of="mean", or fit with method="linear".'
        )
    if functional.kind == "above" and outcome.is_past(np.array(functional.levels)).any():
        raise CalibqrError(f"above must not lie beyond {horizon_phrase(outcome)}.")


def marginal_table(
    state: FitState,
    kept: Kept,
    term: Any,
    functional: Functional,
    by: Any,
    level: float,
    progress: str | bool = "auto",
) -> pd.DataFrame:
    """Return the effects of one term, of a list of terms, or with None of every predictor."""
    confidence = checked_confidence(level)
    check_choice("progress", progress, ["auto", True, False])
    require_rows(state, "Marginal effects")
    _check_is_seen(state, functional)
    plain = Averages.of(for_integrals(state) if functional.kind == "mean" else state, functional)
    if term is None:
        asked = [(plain, name) for name in plain.every_term()]
    else:
        terms = term if isinstance(term, list | tuple) else [term]
        asked = [(own, own.predictor(each)) for each in terms for own in [plain.following(each)]]
    by = None if by is None else plain.predictor(by, "by")
    if functional.kind == "quantile":
        plain.warn_of_far_levels()
        plain.warn_of_jumps()
    if functional.kind == "above":
        plain.warn_of_rare_events()
    else:
        plain.warn_of_horizon()
    pending = [(own, name) for own, name in asked if (name, by, functional) not in kept]
    plain.warn_of_long_wait([name for _, name in pending], by)
    for own, name in with_progress(pending, len(pending), "marginal effects", progress):
        kept[name, by, functional] = own.table(name, by)
    tables = [kept[name, by, functional] for _, name in asked] or [pd.DataFrame(columns=COLUMNS)]
    table = with_limits(pd.concat(tables, ignore_index=True), confidence)
    table = table.rename(columns={"quantile": functional.kind}).drop(
        columns="mean", errors="ignore"
    )
    levels = table.pop("by")
    return table if by is None else with_level(table, 2, by, levels)
