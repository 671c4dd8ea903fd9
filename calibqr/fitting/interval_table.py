"""The table that `interval` returns, from the final predictor or from a comparator."""

import numpy as np
import pandas as pd

from calibqr.calibration.outcome import Outcome
from calibqr.conformal.intervals import Request
from calibqr.data.chunks import per_row
from calibqr.errors import CalibqrError, warn
from calibqr.fitting.state import FitState, NewRows
from calibqr.plain import Floats


def _comparator_table(
    state: FitState, clean: pd.DataFrame, request: Request, kind: str
) -> pd.DataFrame:
    from calibqr.conformal.comparators import comparator

    if request != Request(request.coverage) or state.conformalization:
        raise CalibqrError(
            "A comparator's interval is two-sided and sized as published. Leave out kind, or use "
            "it without side, confidence and conformalize."
        )
    source = state.audit.source or "train"
    ends = comparator(state.model, kind, request.coverage, lambda: state.held_out(source))

    def columns(chunk: pd.DataFrame, _: slice) -> Floats:
        features = state.design.encode(chunk)
        return np.where(features.valid[:, None], ends(features)[:, [1, 0, 2]], np.nan)

    values = per_row(clean, state.design.width, 3, columns)
    return pd.DataFrame(values, columns=["fit", "lower", "upper"], copy=False)


def reported_intervals(table: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return a table of `fit`, `lower` and `upper` with no finite value past the horizon."""
    if not outcome.is_limited or table.empty:
        return table
    lower, upper = outcome.reported_ends(table["lower"].to_numpy(), table["upper"].to_numpy())
    return table.assign(fit=outcome.reported(table["fit"].to_numpy()), lower=lower, upper=upper)


def interval_table(
    state: FitState,
    rows: NewRows,
    coverage: float,
    *,
    side: str = "both",
    confidence: float | None = None,
    components: bool = False,
    kind: str | None = None,
) -> pd.DataFrame:
    """Return `fit`, `lower` and `upper`, and with `components` the two parts of the width."""
    request = Request(coverage, side, confidence)
    if side != "both" and components:
        raise CalibqrError("A one-sided bound has no width to split. Leave out components.")
    if kind is None:
        table, caveats = state.final.interval(rows.clean, request, components, rows.values)
    else:
        table = _comparator_table(state, rows.clean, request, kind)
        caveats = state.final.interval(rows.clean[:0], request)[1]
    for caveat in caveats:
        warn(caveat)
    table.index = rows.labels
    return reported_intervals(table, state.model.outcome)
