"""Reading predictions that were made elsewhere, and the responses that go with them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import central_levels
from calibqr.data.cleaning import clean_any
from calibqr.data.columns import describe, read_numbers
from calibqr.data.dataset import Dataset
from calibqr.data.frames import as_frame, as_values, column, listing
from calibqr.data.names import as_spelt
from calibqr.data.roles import read_groups, read_time, read_weights, values_by_row
from calibqr.design.censoring import Censoring
from calibqr.design.response import Observed, Response
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError, check_levels, check_share
from calibqr.formula.expression import Expression, Step
from calibqr.plain import Floats, Integers


class Predictions(NamedTuple):
    """Quantiles at increasing levels. `labels` is None if they came without labels."""

    values: Floats
    levels: Floats
    labels: pd.Index | None


def read_predictions(quantiles: Any, name: str = "quantiles") -> Predictions:
    """Read a table whose columns are named by their levels."""
    fix = "as in pd.DataFrame(predictions, columns=[0.05, 0.5, 0.95])"
    if isinstance(quantiles, pd.Series) and isinstance(quantiles.name, float):
        quantiles = quantiles.to_frame()
    if isinstance(quantiles, np.ndarray | pd.Series | list):
        raise CalibqrError(f"{name} must be a data frame with the levels as its columns, {fix}.")
    frame = as_frame(quantiles, name)
    try:
        # Parsing the text makes float32(0.9) equal 0.9, and rounding makes 0.1 + 0.2 equal 0.3.
        levels = [round(float(str(label)), 12) for label in frame.columns.to_numpy()]
    except ValueError:
        raise CalibqrError(
            f"The columns of {name} must be their levels, {fix}; got {listing(frame.columns)}."
        ) from None
    if not levels:
        raise CalibqrError(f"{name} needs a column for each level, {fix}; it has none.")
    order = np.argsort(check_levels(levels, "columns"))
    values = np.column_stack([read_numbers(f"{levels[i]:g}", frame.iloc[:, i]) for i in order])
    return Predictions(values, np.array(levels)[order], _labels(quantiles))


def _labels(given: Any) -> pd.Index | None:
    return given.index if isinstance(given, pd.Series | pd.DataFrame) else None


def interval_ends(levels: Floats, level: Any) -> tuple[float, float]:
    """Return the two levels of the central interval asked for, by default the outermost pair.

    Levels on one side of the median give a bound instead, whose open end is 0 or 1.
    """
    if levels[0] >= 0.5 or levels[-1] <= 0.5:
        return _bound_ends(levels, level)
    if level is None:
        return float(levels[0]), float(levels[-1])
    low, high = (round(end, 12) for end in central_levels(check_share("level", level, 0.9)))
    if low not in levels or high not in levels:
        raise CalibqrError(
            f"level={level} needs the quantiles {low:g} and {high:g}, but the levels are "
            f"{listing(levels.tolist(), 12)}. Predict those two, or leave level out to use the "
            "outermost pair."
        )
    return low, high


def _bound_ends(levels: Floats, level: Any) -> tuple[float, float]:
    is_upper = levels[0] >= 0.5
    coverages = {round(tau if is_upper else 1 - tau, 12): tau for tau in levels.tolist()}
    coverage = max(coverages) if level is None else check_share("level", level, 0.99)
    if coverage not in coverages:
        raise CalibqrError(
            f"The levels lie in one tail, so level is the coverage of one bound: "
            f"{listing(sorted(coverages), 12)}; got {level}. Leave it out to use the outermost."
        )
    return (0.0, coverages[coverage]) if is_upper else (coverages[coverage], 1.0)


def _shared_index(parts: dict[str, tuple[int, pd.Index | None]]) -> pd.Index:
    """Return the labels of inputs that must pair up by row, given their lengths and labels."""
    (first, (length, _)), *_ = parts.items()
    for name, (count, _) in parts.items():
        if count != length:
            raise CalibqrError(
                f"{first} and {name} differ in length: {length:,} rows against {count:,}. "
                "Give the same rows of each, in the same order."
            )
    labelled = [(name, index) for name, (_, index) in parts.items() if index is not None]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise CalibqrError(
                f"{labelled[0][0]} and {name} have a different index, so their rows may not match. "
                "Align them with .loc, or if the order is right give them one index with "
                ".set_axis() or .reset_index(drop=True)."
            )
    return labelled[0][1] if labelled else pd.RangeIndex(length)


def _read_response(y: Any, data: pd.DataFrame | None) -> tuple[str, Floats, pd.Index | None]:
    """Return the response's name ("" if it has none), values and labels."""
    if isinstance(y, str):
        if data is None:
            raise CalibqrError(f"y={y!r} names a column, but there is no data. Pass data too.")
        return y, read_numbers(y, column(data, y, "y")), None
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    name = str(getattr(y, "name", None) or "")
    values = as_values(y)
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values[:, 0]
    if not isinstance(values, list | tuple | range) and getattr(values, "ndim", 0) != 1:
        raise CalibqrError(
            f"y must be one value per row, or the name of a column of data; got {type(y).__name__}."
        )
    return name, read_numbers(name or "y", pd.Series(values)), _labels(y)


def _censored(y: Floats, name: str, events: pd.Series, index: pd.Index) -> Observed:
    """Read right-censored responses as a formula's Surv(y, event) would."""
    time, event = (Expression(n, (Step("column", 0, (n,)),)) for n in (f"time of {name}", name))
    values = {
        time.label: np.where(np.isinf(y), np.nan, y),
        name: describe(name, events).read(events),
    }
    response = Response("y", time, censoring=Censoring("right", event, None))
    return response.learn(values, len(y), {}).observe(values, index, {})


def read_observations(
    y: Any, data: Any, predictions: dict[str, Predictions], roles: dict[str, Any], event: Any = None
) -> tuple[Observations, dict[str, list[str]]]:
    """Return the rows that can be scored, and the columns that cannot be checked, by reason."""
    frame = None if data is None else as_frame(data)
    response, values, labels = _read_response(y, frame)
    parts = {"y": (len(values), labels)}
    parts |= {name: (len(each.values), each.labels) for name, each in predictions.items()}
    if frame is not None:
        parts["data"] = len(frame), _labels(data)
    index = _shared_index(parts)
    if frame is None:
        for role, given in (roles | {"event": event}).items():
            if isinstance(given, str):
                raise CalibqrError(f"{role}={given!r} names a column, but there is no data.")
        frame = pd.DataFrame(index=index)
    elif _labels(data) is None:
        frame = frame.set_axis(index)
    ends, named = None, {response, *(role for role in roles.values() if isinstance(role, str))}
    if event is not None:
        name, events = values_by_row(event, frame, "event")
        (values, ends), named = _censored(values, name, events, index), named | {name}
    named = {as_spelt(name, frame.columns) for name in named if name}
    table = Dataset(
        frame,
        index,
        values,
        read_weights(roles["weights"], frame),
        read_groups(roles["groups"], frame),
        read_time(roles["time"], frame),
        ends=ends,
    )
    clean, unusable = clean_any(frame.loc[:, [str(name) not in named for name in frame.columns]])
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    predictors = tuple(name for name in clean if not _restates(clean[name], values, order))
    rows = Observations.of("supplied", response or "y", replace(table, frame=clean), predictors)
    gaps = table.gaps() | {"an infinite response": np.isinf(values)}
    for name, each in predictions.items():
        reason = "a missing or infinite quantile" + f" in {name}" * (len(predictions) > 1)
        gaps[reason] = np.asarray(~np.isfinite(each.values).all(axis=1))
    for reason, gap in gaps.items():
        rows = rows.keeping(~gap[rows.positions], reason)
    # The response itself needs no mention.
    restating = [
        name
        for name in clean
        if name not in predictors
        and not np.array_equal(clean[name].to_numpy()[rows.positions], rows.y)
    ]
    return rows, {
        "being identifiers or of mixed kinds": unusable,
        "since they only rise or only fall with the response, and so seem to restate it": restating,
    }


def _restates(candidate: pd.Series, y: Floats, order: Integers) -> bool:
    """Tell whether a column is a strictly monotone function of the response.

    Such a column restates the response, and even a correct model is miscalibrated at its extremes.
    """
    if candidate.dtype.kind != "f":
        return False
    ordered = candidate.to_numpy()[order]
    known = ~np.isnan(ordered)
    steps, tied = np.diff(ordered[known]), np.diff(y[order][known].clip(-1e300, 1e300)) == 0
    return bool(((steps == 0) == tied).all() and ((steps >= 0).all() or (steps <= 0).all()))
