"""The rows that an explained row is compared with."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import with_column
from calibqr.data.frames import as_frame
from calibqr.data.levels import to_factor
from calibqr.diagnostics.columns import as_numbers
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

BACKGROUND_ROWS = 100
_DRAWS = 200


def players_of(state: FitState) -> list[str]:
    """Return the columns that a prediction reads: the formula's, and that of `conformalize`."""
    by = state.conformalization and state.conformalization.by
    return list(dict.fromkeys([*state.design.predictors, *([by] if by else [])]))


def balanced_sample(
    columns: Iterable[pd.Series], y: Floats, weights: Floats | None, seed: int
) -> Integers:
    """Return the positions of rows that count equally and stand for all, by their weights.

    A draw takes one row from each slice of the sorted responses. Of many draws, the one whose
    columns are the most typical is kept. A row of great weight is drawn several times.
    """
    if weights is None and len(y) <= BACKGROUND_ROWS:
        return np.arange(len(y))
    rng = np.random.default_rng([seed, 40])
    order = np.lexsort((rng.random(len(y)), y))
    totals = np.cumsum(np.ones(len(y)) if weights is None else weights[order])
    marks = (np.arange(BACKGROUND_ROWS) + rng.random((_DRAWS, BACKGROUND_ROWS))) / BACKGROUND_ROWS
    draws = order[np.searchsorted(totals[:-1], marks * totals[-1], side="right")]
    imbalance = sum((_imbalance(column, draws) for column in columns), np.zeros(_DRAWS))
    return np.sort(draws[imbalance.argmin()])


def _imbalance(column: pd.Series, draws: Integers) -> Floats:
    """Return the squared standard score of each draw's mean rank, which no outlier can sway."""
    drawn = as_numbers(column.take(draws.ravel()))
    ranks = pd.Series(drawn).rank(na_option="top").to_numpy().reshape(draws.shape)
    return np.asarray((ranks.mean(axis=1) - ranks.mean()) ** 2 / (ranks.var() or 1.0))


def training_background(state: FitState) -> pd.DataFrame:
    """Return a seeded sample of the training rows' players, under the user's labels."""
    if not state.has_rows:
        raise CalibqrError(
            "An explanation compares a row with training rows, and the fit was saved without "
            f"them. Pass about {BACKGROUND_ROWS} typical rows to explain() as background=, or save "
            "the fit with rows=True."
        )
    data, positions = state.kept_rows().part("train")
    weights = None if data.weights is None else data.weights[positions]
    # One column at a time, since the training rows may fill much of the memory.
    predictors = (data.frame[name].take(positions) for name in state.design.predictors)
    chosen = positions[balanced_sample(predictors, data.y[positions], weights, state.seed)]
    frame, players = data.frame.take(chosen), players_of(state)
    if players and players[-1] not in frame:
        # The fit did not keep these rows' strata. A missing stratum puts them in the pool.
        frame = with_column(frame, players[-1], to_factor(np.full(len(frame), np.nan)))
    return frame[players].set_axis(data.index[chosen])


def given_background(state: FitState, background: Any) -> pd.DataFrame:
    """Return the user's background as a clean frame, without the rows that cannot be predicted."""
    frame = as_frame(background, "background", players_of(state))
    try:
        clean = state.with_strata(state.design.clean(frame), frame)
    except CalibqrError as error:
        raise type(error)(f"In background: {error}") from None
    valid = state.design.encode(clean).valid
    if not valid.any():
        raise CalibqrError(
            f"background has {counted(len(clean))}, and none that can be predicted. Give rows "
            "with a value for every predictor, and only levels that the fit has seen."
        )
    if lost := int((~valid).sum()):
        warn(
            f"The background leaves out {counted(lost)} of {len(clean):,}, for a missing or "
            "unseen predictor. Drop or mend them to silence this."
        )
    return clean[valid]
