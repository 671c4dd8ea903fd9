"""The table of marginal effects, computed on request and cached."""

from typing import Any

import pandas as pd

from calibqr.calibration.normal import t_margin
from calibqr.diagnostics.explain.effects import with_level
from calibqr.diagnostics.marginal.averages import COLUMNS, Averages
from calibqr.errors import CalibqrError, check_choice, check_levels, check_share
from calibqr.fitting.state import FitState
from calibqr.models.jobs import with_progress

# The cache of tables, keyed by the term, the column `by` and the levels.
Kept = dict[tuple[str, str | None, tuple[float, ...]], pd.DataFrame]


def marginal_table(
    state: FitState,
    kept: Kept,
    term: Any,
    quantiles: Any,
    by: Any,
    level: float,
    progress: str | bool = "auto",
) -> pd.DataFrame:
    """Return the effects of one term, of a list of terms, or with None of every predictor."""
    taus, confidence = tuple(check_levels(quantiles)), check_share("level", level, 0.95)
    check_choice("progress", progress, ["auto", True, False])
    if confidence < 0.5:
        raise CalibqrError(f"level={level} is the confidence. Did you mean level={1 - level:g}?")
    if not state.has_rows:
        raise CalibqrError(
            "Marginal effects are estimated from the fitted rows, and the fit was saved without "
            "them. Compute them before saving, or save the fit with rows=True."
        )
    if state.model.outcome.horizon is not None and state.choice.fitted_levels is None:
        raise CalibqrError(
            "A network's marginal effects are corrected by its residuals, which censored rows do "
            'not have. Use effects(), or fit with method="linear".'
        )
    plain = Averages.of(state, taus)
    if term is None:
        asked = [(plain, name) for name in plain.every_term()]
    else:
        terms = term if isinstance(term, list | tuple) else [term]
        asked = [(own, own.predictor(each)) for each in terms for own in [plain.following(each)]]
    by = None if by is None else plain.predictor(by, "by")
    plain.warn_of_far_levels()
    pending = [(own, name) for own, name in asked if (name, by, taus) not in kept]
    plain.warn_of_jumps()
    plain.warn_of_horizon()
    plain.warn_of_long_wait([name for _, name in pending], by)
    for own, name in with_progress(pending, len(pending), "marginal effects", progress):
        kept[name, by, taus] = own.table(name, by)
    tables = [kept[name, by, taus] for _, name in asked] or [pd.DataFrame(columns=COLUMNS)]
    table = pd.concat(tables, ignore_index=True)
    margin = t_margin(table["std_error"].astype(float), table.pop("df").astype(float), confidence)
    table = table.assign(lower=table["estimate"] - margin, upper=table["estimate"] + margin)
    levels = table.pop("by")
    return table if by is None else with_level(table, 2, by, levels)
