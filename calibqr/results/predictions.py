"""Per-row results, all read from the one quantile function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions
from calibqr.calibration.normal import normal_level, normal_score
from calibqr.data.chunks import per_row
from calibqr.data.cleaning import sliced
from calibqr.data.columns import read_numbers
from calibqr.data.draws import row_draws, row_keys
from calibqr.data.frames import as_frame, as_values, which_rows
from calibqr.data.roles import values_by_row
from calibqr.design.reading import require_response
from calibqr.errors import (
    CalibqrError,
    check_choice,
    check_count,
    check_levels,
    check_share,
    counted,
    is_number,
    warn,
)
from calibqr.fitting.far_tails import warn_of_far_integrals, warn_of_far_levels
from calibqr.fitting.follow_up import (
    NEGLIGIBLE,
    for_integrals,
    horizon_phrase,
    past_horizon,
    unseen_chances,
)
from calibqr.fitting.interval_table import interval_table
from calibqr.fitting.state import FitState, NewRows
from calibqr.plain import Floats

ONLY_CLEAR = 'Only method="clear" can split the width into noise and model uncertainty.'
_MISS_RATE = 0.1  # A level this low is more likely to be an alpha.
_USUAL_QUANTILES = (0.05, 0.5, 0.95)
_MOST_DRAWS = 500_000_000
_LEAST_CONDITION = 1e-9
_NODES = np.linspace(-5, 6, 441)
_CHANCES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def _read(
    state: FitState,
    given: NewRows,
    columns: int,
    read: Callable[[Distributions, slice], Floats],
) -> Floats:
    def of_chunk(chunk: pd.DataFrame, rows: slice) -> Floats:
        return read(state.final.forecast(chunk, sliced(given.values, rows)), rows)

    return per_row(given.clean, state.design.width, columns, of_chunk)


def predict(state: FitState, quantiles: Any, new: Any) -> pd.DataFrame | pd.Series:
    """Return quantiles, a column per level; a Series for one number."""
    if quantiles is None:
        quantiles = state.setup.arguments.get("quantiles", _USUAL_QUANTILES)
    taus = check_levels(quantiles)
    given = state.read(new)
    warn_of_far_levels(state, taus)
    values = _read(state, given, len(taus), lambda function, _: function.at(taus))
    values = state.model.outcome.reported(values)
    if not pd.api.types.is_list_like(quantiles):
        return pd.Series(values[:, 0], index=given.labels, name=taus[0])
    return pd.DataFrame(values, index=given.labels, columns=taus, copy=False)


def checked_coverage(level: float) -> float:
    """Return the coverage of a two-sided interval, and question one that looks like a miss rate."""
    if (coverage := check_share("level", level, 0.95)) <= _MISS_RATE:
        warn(
            f"level={coverage:g} asks for an interval that covers {100 * coverage:g}% of the "
            f"responses. Did you mean level={1 - coverage:g}?"
        )
    return coverage


def interval(
    state: FitState, level: float | None, options: dict[str, Any], new: Any
) -> pd.DataFrame:
    """Return intervals; `options` are those of `interval_table`."""
    coverage = state.level if level is None else check_share("level", level, 0.95)
    if options["side"] == "both":
        checked_coverage(coverage)
    check_choice("components", options["components"], [True, False])
    if options["components"] and options["kind"] is not None:
        raise CalibqrError("A comparator's interval has no components. Leave out one of the two.")
    if options["components"] and not state.choice.splits_width:
        warn(f"{ONLY_CLEAR} Here its two parts are NaN.")
    return interval_table(state, state.read(new), coverage, **options)


def _unseen(state: FitState, given: NewRows) -> Floats:
    """Return each row's chances of lying below and above the horizon."""
    if not state.model.outcome.is_limited:
        return np.zeros((len(given.labels), 2))
    return _read(state, given, 2, lambda function, _: unseen_chances(function))


def check_mean_is_seen(
    state: FitState, given: NewRows, upto: float = np.inf, left: Floats | float = 1.0
) -> None:
    """Refuse a mean that depends on what lies past the horizon, given a chance that is `left`."""
    outcome, (below, above) = state.model.outcome, np.nan_to_num(_unseen(state, given)).T
    below, above = (below - (1 - left)).clip(0) / left, above / left
    end = outcome.reach[1]
    # What lies between the horizon and `upto` can move a mean by no more than that distance.
    above *= np.clip((upto - end) / (abs(end) or 1), 0, 1) if np.isfinite(end) else 0
    fixes = (
        "Use quantiles or, if the response has a least value, fit with support=(0, None).",
        f"Ask for a restricted mean, such as mean(upto={end:.6g}).",
    )
    for chances, fix in zip((below, above), fixes, strict=True):
        if count := np.count_nonzero(chances > NEGLIGIBLE):
            raise CalibqrError(
                f"For {counted(int(count))}, the mean depends on what lies beyond "
                f"{horizon_phrase(outcome)}, of which the fitted rows say nothing. {fix}"
            )


def _conditions(state: FitState, condition: Any, new: Any, given: NewRows) -> tuple[Floats, Floats]:
    """Return the value that each row's response is known to be above, and the chance of that."""
    if is_number(condition):
        least = np.full(len(given.labels), float(condition))
    else:
        names = [condition] if isinstance(condition, str) else []
        frame = (
            state.kept_rows().data.frame.set_axis(given.labels)
            if new is None
            else as_frame(new, "new", names)
        )
        least = read_numbers(*values_by_row(condition, frame, "given"))
    if (is_missing := np.isnan(least)).any():
        raise CalibqrError(
            f"given is missing in {which_rows(is_missing, given.labels)}. Fill it in, with -inf "
            "where nothing is known."
        )
    chances = _read(state, given, 1, lambda f, rows: normal_level(-f.pit_bounds(least[rows])[1]))[
        :, 0
    ]
    chances[past_horizon(state.model.outcome, least, "values of given")] = np.nan
    if (is_impossible := chances < _LEAST_CONDITION).any():
        warn(
            f"In {which_rows(is_impossible, given.labels)}, the model gives next to no chance of a "
            "response above the given value, so the result is NaN."
        )
    return least, np.where(is_impossible, np.nan, chances)


def mean(state: FitState, upto: float | None, condition: Any, new: Any) -> pd.Series:
    """Return each row's mean, restricted to `upto` and given a response above the `condition`."""
    if upto is not None and not (is_number(upto) and upto > -np.inf):
        raise CalibqrError(f"upto must be one number, in the response's units; got {upto!r}.")
    given, cap = state.read(new), np.inf if upto is None else float(upto)
    left: Floats = np.ones(len(given.labels))
    if condition is not None:
        left = _conditions(state, condition, new, given)[1]
    check_mean_is_seen(state := for_integrals(state), given, cap, left)
    if upto is None:
        warn_of_far_integrals(
            state, given.clean, "mean", lambda function, rarest: function.mean(rarest)
        )

    def read(function: Distributions, rows: slice) -> Floats:
        if condition is None:
            return function.mean(upto=cap)
        tails, shares = state.model.tails, np.nan_to_num(left[rows], nan=1)[:, None]
        rarest = np.minimum(shares, 1 / (tails.rows if tails else 1e6)) / 100
        z = -normal_score((shares * normal_level(-_NODES)).clip(rarest, 1 - 1e-12))
        return np.where(np.isnan(left[rows]), np.nan, function.at_z(z).clip(max=cap) @ _CHANCES)

    return pd.Series(_read(state, given, 1, read)[:, 0], index=given.labels, name="mean")


def expected_shortfall(state: FitState, level: float, side: str, new: Any) -> pd.Series:
    """Return the mean of each row's worst 1 − `level` of outcomes on one side."""
    level = check_share("level", level, 0.975)
    check_choice("side", side, ["upper", "lower"])
    if side == "upper" and level <= _MISS_RATE:
        warn(
            f"level={level:g} asks for the mean of the highest {100 * (1 - level):g}% of the "
            f"responses. Did you mean level={1 - level:g} for the highest {100 * level:g}%, or "
            'side="lower" for the lowest?'
        )
    tau, sign = (level, 1) if side == "upper" else (min(level, 1 - level), -1)
    given = state.read(new)

    def read(function: Distributions, rarest: float | None = None) -> Floats:
        return function.expected_shortfall(tau, sign, rarest)

    below, above = _unseen(state := for_integrals(state), given).T
    # The share of the averaged tail that lies past the horizon, on either side.
    near, far, tail = (above, below, 1 - tau) if sign > 0 else (below, above, tau)
    is_unknown = near + (far - (1 - tail)).clip(0) > NEGLIGIBLE * tail
    if is_unknown.any():
        warn(
            f"For {counted(int(is_unknown.sum()))}, the expected shortfall depends on what lies "
            f"beyond {horizon_phrase(state.model.outcome)}, so it is NaN. Use quantiles."
        )
    if not warn_of_far_levels(state, [tau]):
        warn_of_far_integrals(state, given.clean, "expected shortfall", read)
    values = _read(state, given, 1, lambda function, _: read(function))
    values[is_unknown] = np.nan
    return pd.Series(values[:, 0], index=given.labels, name="expected_shortfall")


def cdf(state: FitState, y: Any, new: Any) -> pd.Series:
    """Return P(Y ≤ y) for each row."""
    given = state.read(new)
    if is_number(y):
        targets = np.full(len(given.labels), float(y))
    elif pd.api.types.is_list_like(as_values(y)):
        targets = read_numbers(*values_by_row(y, pd.DataFrame(index=given.labels), "y"))
    else:
        raise CalibqrError(f"y must be one number, or one for each row; got {y!r}.")
    values = _read(state, given, 1, lambda function, rows: function.cdf(targets[rows]))
    values[past_horizon(state.model.outcome, targets, "values of y")] = np.nan
    return pd.Series(values[:, 0], index=given.labels, name="cdf")


def survival(state: FitState, times: Any, condition: Any, new: Any) -> pd.DataFrame:
    """Return P(Y > t) for each row, with a column for each time, given the `condition`."""
    listed = list(times) if pd.api.types.is_list_like(times) else [times]
    if not listed or not all(is_number(time) and not np.isnan(time) for time in listed):
        raise CalibqrError(
            f"times must be numbers in the response's units, such as [365, 730]; got {times!r}."
        )
    given, points = state.read(new), np.array(listed, dtype=float)
    values = _read(state, given, len(points), lambda function, _: function.survival(points))
    if condition is not None:
        values = (values / _conditions(state, condition, new, given)[1][:, None]).clip(max=1)
    values[:, past_horizon(state.model.outcome, points, "values of times")] = np.nan
    return pd.DataFrame(values, index=given.labels, columns=listed, copy=False)


def sample(state: FitState, size: int, seed: int, new: Any) -> pd.DataFrame:
    """Return `size` draws from each row's distribution."""
    size, seed = check_count("size", size), check_count("seed", seed, 0)
    given = state.read(new)
    if size * len(given.labels) > _MOST_DRAWS:
        raise CalibqrError(
            f"size={size:,} for {counted(len(given.labels))} is more than the limit of "
            f"{_MOST_DRAWS:,} draws in one call. Ask for fewer, or loop over seeds."
        )
    predictors = given.clean[list(state.design.predictors)]
    keys = row_keys([seed, state.setup.fingerprint], given.labels, predictors)
    values = _read(
        state, given, size, lambda function, rows: function.at(row_draws(keys[rows], size))
    )
    return pd.DataFrame(state.model.outcome.reported(values), index=given.labels, copy=False)


def residuals(state: FitState, kind: str, new: Any) -> pd.Series:
    """Return a residual of some `kind` for each row that has a response."""
    if new is None:
        y, ends = state.kept_rows().data.y, state.kept_rows().data.ends
    else:
        new = state.frame_with_response(new, "new")
        require_response(state.design, new)
        y, ends = state.design.response(new)
    given = state.read(new)
    keys = row_keys(
        state.seed, given.labels, given.clean[list(state.design.predictors)], pd.Series(y)
    )
    draws = np.full(len(y), 0.5) if kind == "midpoint" else row_draws(keys, 1)[:, 0]
    low, high = (y, y) if ends is None else ends.T

    def read(function: Distributions, rows: slice) -> Floats:
        if kind == "response":
            return function.at([0.5])[:, 0]
        return function.pit_z(low[rows], draws[rows], high[rows])

    values = _read(state, given, 1, read)[:, 0]
    if kind == "response":
        is_past = past_horizon(state.model.outcome, values, "medians")
        values = np.where((low < high) | is_past, np.nan, y - values)
    return pd.Series(np.where(np.isnan(y), np.nan, values), index=given.labels, name="residual")
