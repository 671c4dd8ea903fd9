"""The checked rows with the widest intervals, and why they are so wide."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import Request
from calibqr.diagnostics.explain.background import players_of, spread_sample, training_background
from calibqr.diagnostics.explain.shapley import Explainer, Waterfall
from calibqr.diagnostics.explain.targets import Target
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState

_LISTED, _EXPLAINED = 10, 3
# With many predictors fewer rows are explained, so that the report stays quick.
_MOST_MIXES = 20_000


class Widest(NamedTuple):
    """The widest `intervals` by row label, the first few explained, and why any of those is not."""

    intervals: pd.DataFrame
    waterfalls: list[Waterfall]
    problems: list[str]


def widest_rows(state: FitState, rows: Observations) -> Widest | None:
    """Return the rows' widest intervals, as `interval` gives them; None if all are alike."""
    clean, players = rows.table(), players_of(state)
    table = state.final.interval(clean, Request(state.level))[0]
    table["width"] = table["upper"] - table["lower"]
    widths = table["width"].dropna()
    if not players or widths.empty or np.isclose(widths.min(), widths.max(), rtol=1e-6, atol=0):
        return None
    # Rows with the same predictors would have the same explanation.
    ranked = widths.sort_values(ascending=False, kind="stable").index
    chosen = ranked[~clean.loc[ranked, players].duplicated()][:_LISTED].to_numpy()
    intervals = table.iloc[chosen].set_axis(rows.index[chosen])
    if state.has_rows:
        background = training_background(state)
    else:
        background = clean.iloc[spread_sample(rows.y, rows.weights, state.seed)]
    waterfalls, problems = [], []
    try:
        explainer = Explainer.of(state, Target("width", state.level), background)
        count = min(_EXPLAINED, _MOST_MIXES // max(explainer.plan.size, 1))
        if not count:
            problems.append(
                f"With {len(players):,} predictors an explanation takes a while, so the report "
                'draws none. Use fit.plot("explain", data=row, of="width").'
            )
        for at in chosen[:count]:
            waterfalls.append(explainer.waterfall(clean.iloc[[at]], rows.index[[at]]))
    except CalibqrError as error:
        problems.append(str(error))
    return Widest(intervals, waterfalls, problems)
