"""What a fit to a censored response can say of results that reach past its horizon."""

import math
from dataclasses import replace

import numpy as np

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.outcome import Outcome
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.plain import Flags, Floats

NEGLIGIBLE = 0.01  # An average does not depend on so small a share of what it averages.


def horizon_phrase(outcome: Outcome) -> str:
    """Say where the censored training rows end, as in "the follow-up, which ends at 7043"."""
    low, high = outcome.reach
    if math.isinf(low):
        return f"the follow-up, which ends at {high:.6g}"
    if math.isinf(high):
        return f"the lowest recorded value, {low:.6g}"
    return f"the recorded values, which run from {low:.6g} to {high:.6g}"


def restricted_name(outcome: Outcome, response: str) -> str:
    """Name the response as it is cut off at the horizon, as in "min(time, 7043)"."""
    for function, end in zip(("max", "min"), outcome.reach, strict=True):
        response = f"{function}({response}, {end:.6g})" if math.isfinite(end) else response
    return response


def warn_of_restriction(state: FitState, results: str) -> None:
    """Say that some `results`, named in the plural, are those of the restricted response."""
    outcome = state.model.outcome
    warn(
        f"Some rows' predictions lie beyond {horizon_phrase(outcome)}, so these {results} are for "
        f"{restricted_name(outcome, state.design.response_name)}."
    )


def past_horizon(outcome: Outcome, values: Floats, name: str) -> Flags:
    """Mark the values at which no chance is known, and warn. `name` is what they are."""
    (low, high), (least, most) = outcome.reach, outcome.support
    is_past = ((least < values) & (values < low)) | ((high < values) & (values < most))
    if count := np.count_nonzero(is_past):
        warn(
            f"{count:,} of the {values.size:,} {name} {'lies' if count == 1 else 'lie'} beyond "
            f"{horizon_phrase(outcome)}. The rows say nothing there, so the result is NaN."
        )
    return is_past


def unseen_chances(function: Distributions) -> Floats:
    """Return each row's chances of lying below and above the horizon, as two columns."""
    chances = np.zeros((len(function), 2))
    for side, end in enumerate(function.outcome.reach):
        if math.isfinite(end) and end != function.outcome.support[side]:
            chances[:, side] = np.abs(side - function.cdf(np.full(len(function), end)))
    return chances


def with_horizon(state: FitState, horizon: tuple[float, float] | None) -> FitState:
    """Return the state whose final model has another horizon."""
    outcome = replace(state.model.outcome, horizon=horizon)
    return state.serving(model=replace(state.model, outcome=outcome))


def for_integrals(state: FitState) -> FitState:
    """Return the state with no horizon on a side where the support limits the error.

    A mean cannot be far off for what lies between 0 and a detection limit, and would be biased if
    all that were put at the limit.
    """
    outcome = state.model.outcome
    if not outcome.is_limited:
        return state
    (low, high), (least, most) = outcome.reach, outcome.support
    horizon = (-math.inf if least > -math.inf else low, math.inf if most < math.inf else high)
    return with_horizon(state, horizon)
