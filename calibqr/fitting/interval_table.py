"""The table that `interval` returns."""

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import interval_rule
from calibqr.design.features import Features
from calibqr.design.per_row import per_row
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.plain import Floats


def interval_table(
    state: FitState,
    tidy: pd.DataFrame,
    coverage: float,
    *,
    components: bool = False,
    kind: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return `fit`, `lower` and `upper`, and with `components` the two parts of the width."""
    model, (rule, caveats) = state.model, interval_rule(state.audit.scores, coverage)
    other = None
    if kind is not None:
        from calibqr.conformal.comparators import comparator

        other = comparator(model, kind, coverage, lambda: state.part(state.audit.source or "train"))
    for caveat in () if quiet else caveats:
        warn(caveat)

    def columns(features: Features, _: slice) -> Floats:
        lower, median, upper = (other(features) if other else rule(model.forecast(features))).T
        parts = []
        if components:
            epistemic = model.epistemic_share(features, coverage)
            shares = np.stack([1 - epistemic, epistemic])
            parts = list(np.multiply(shares, upper - lower, out=shares, where=shares > 0))
        return np.column_stack([median, lower, upper, *parts])

    names = ["fit", "lower", "upper", *["aleatoric", "epistemic"] * components]
    return pd.DataFrame(per_row(state.design, tidy, len(names), columns), columns=names, copy=False)
