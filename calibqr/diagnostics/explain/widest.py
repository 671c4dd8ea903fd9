"""The checked rows with the widest intervals, and why they are so wide."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import Request
from calibqr.diagnostics.explain.background import balanced_sample, players_of, training_background
from calibqr.diagnostics.explain.shapley import Explainer, Waterfall
from calibqr.diagnostics.explain.targets import Target
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.fitting.interval_table import reported_intervals
from calibqr.fitting.state import FitState

SEARCHED_ROWS = 4_000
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
    rows = rows.at_most(SEARCHED_ROWS)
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
    intervals = reported_intervals(intervals, state.model.outcome)
    if state.has_rows:
        background = training_background(state)
    else:
        predictors = (clean[name] for name in state.design.predictors)
        background = clean.iloc[balanced_sample(predictors, rows.y, rows.weights, state.seed)]
    try:
        explainer = Explainer.of(state, Target("width", state.level), background)
    except CalibqrError as error:
        return Widest(intervals, [], [str(error)])
    if not (count := min(_EXPLAINED, _MOST_MIXES // max(explainer.plan.size, 1))):
        too_many = (
            f"With {len(players):,} predictors an explanation takes a while, so the report draws "
            'none. Use fit.plot("explain", data=row, of="width").'
        )
        return Widest(intervals, [], [too_many])
    waterfalls, problems = [], []
    for at in chosen[:count]:
        try:
            waterfalls.append(explainer.waterfall(clean.iloc[[at]], rows.index[[at]]))
        except CalibqrError as error:
            problems.append(str(error))
    return Widest(intervals, waterfalls, problems)
