"""Warnings for results that lie beyond the horizon of a censored response."""

import math

import numpy as np

from calibqr.calibration.outcome import Outcome
from calibqr.errors import warn
from calibqr.fitting.state import FitState, NewRows
from calibqr.plain import Floats

_PROBED_ROWS = 1000
_NOTABLE_CHANCE = 0.05


def horizon_phrase(outcome: Outcome) -> str:
    """Say where the censored training rows end, as in "the follow-up, which ends at 7043"."""
    low, high = outcome.horizon or (-math.inf, math.inf)
    if math.isinf(low):
        return f"the follow-up, which ends at {high:.6g}"
    if math.isinf(high):
        return f"the lowest recorded value, {low:.6g}"
    return f"the recorded values, which run from {low:.6g} to {high:.6g}"


def warn_beyond_horizon(state: FitState, values: Floats, name: str) -> None:
    """Warn if some finite values lie beyond the horizon. `name` is what they are, in the plural."""
    outcome = state.model.outcome
    if outcome.horizon is None:
        return
    (low, high), (least, most) = outcome.horizon, outcome.support
    if count := np.count_nonzero(
        ((least < values) & (values < low)) | ((high < values) & (values < most))
    ):
        warn(
            f"{count:,} of the {values.size:,} {name} {'lies' if count == 1 else 'lie'} beyond "
            f"{horizon_phrase(outcome)}. The rows say nothing there, so results are the model's "
            "extrapolation, and may be far off."
        )


def warn_of_unseen_mass(state: FitState, rows: NewRows, name: str, sides: tuple[int, ...]) -> None:
    """Warn if an integral takes in much of a distribution from beyond the horizon.

    `sides` has 0 if it takes in the lowest values, and 1 if it takes in the highest.
    """
    outcome = state.model.outcome
    if outcome.horizon is None or not len(rows.clean):
        return
    function = state.final.forecast(rows.clean.iloc[:: -(-len(rows.clean) // _PROBED_ROWS)])
    ends = [np.full(len(function), end) for end in outcome.horizon]
    chances = [np.abs(side - function.cdf(ends[side])) * np.isfinite(ends[side]) for side in sides]
    if (most := np.nan_to_num(sum(chances)).max()) > _NOTABLE_CHANCE:
        fix = "Quantiles within that range are safer."
        if name == "mean" and 1 in sides and math.isfinite(end := outcome.horizon[1]):
            fix = f"Use a restricted mean, such as mean(upto={end:.6g})."
        warn(
            f"The {name} is an extrapolation, and may be far off: up to {most:.0%} of a row's "
            f"distribution lies beyond {horizon_phrase(outcome)}. {fix}"
        )
