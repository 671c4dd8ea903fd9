"""Partial dependence: the predicted quantiles along one predictor, averaged over the others."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import weighted_quantile
from calibqr.data.chunks import chunks
from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast, quantiles_of
from calibqr.errors import CalibqrError
from calibqr.plain import Floats

FAN_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
BACKGROUND_ROWS, _RANKED_ROWS = 100, 2_000
_POINTS, _MOST_LEVELS, _MOST_CURVES = 40, 200, 30


def background_rows(forecast: FrameForecast, rows: Observations) -> Observations:
    """Return rows to average over: a weighted systematic sample, ordered by predicted median.

    Their mean is much nearer that of all the rows than a random sample's would be.
    """
    if len(rows) <= BACKGROUND_ROWS:
        return rows
    rows = rows.at_most(_RANKED_ROWS)
    order = np.argsort(quantiles_of([forecast], rows, np.array([0.5]))[:, 0], kind="stable")
    rows, steps = rows.take(order), (np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS
    picks = weighted_quantile(np.arange(len(rows), dtype=float), steps, rows.weights)
    return replace(rows.take(picks.astype(int)), weights=None)


def effect_table(
    forecast: FrameForecast,
    column: pd.Series,
    background: Observations,
    levels: Sequence[float],
    grid: Floats | None = None,
) -> pd.DataFrame:
    """Set a column to each of a grid of its values in every background row, and average.

    By default the grid holds a factor's commonest levels, a predictor's few distinct values, or
    even steps over the central 99% of the column. For a fit with a horizon the average is the
    median, since a mean would depend on the rows whose quantiles lie past it.
    """
    points = like(column, _grid(column) if grid is None else grid)
    name, source = column.name, background.frame
    weights = np.ones(len(background)) if background.weights is None else background.weights
    means = []
    for part in chunks(len(points), len(background) * max(source.shape[1], len(levels))):
        values = points.iloc[part]
        frame = source.take(np.tile(background.positions, len(values))).reset_index(drop=True)
        frame[name] = values.array.repeat(len(background))
        function = forecast(frame)
        quantiles = function.at(levels).reshape(len(values), len(background), len(levels))
        # A value that some rows cannot take has no average over them all, and stays NaN.
        mean, outcome = np.average(quantiles, axis=1, weights=weights), function.outcome
        if outcome.is_limited:
            medians = np.apply_along_axis(weighted_quantile, 1, quantiles, 0.5, weights)
            mean = np.where(np.isnan(mean), np.nan, outcome.reported(medians))
        means.append(mean)
    return pd.DataFrame(
        {
            "term": name,
            "value": points.array.repeat(len(levels)),
            "quantile": np.tile(levels, len(points)),
            "estimate": np.concatenate(means).ravel(),
        }
    )


def _grid(column: pd.Series) -> Floats:
    numbers = as_numbers(column)
    numbers = numbers[np.isfinite(numbers)]
    values, counts = np.unique(numbers, return_counts=True)
    if is_factor(column):
        return np.asarray(values[np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])])
    if len(values) <= _POINTS:
        return values
    low, high = np.quantile(numbers, [0.005, 0.995])
    if low == high:
        low, high = values[0], values[-1]
    grid = np.linspace(low, high, _POINTS)
    # Whole numbers stay whole, since the formula may treat them as levels.
    return np.unique(grid.round()) if (values == values.round()).all() else np.asarray(grid)


def levels_of(column: pd.Series) -> pd.Series:
    """Return the distinct values of a column that is given as `by`."""
    numbers = as_numbers(column)
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if not 0 < len(distinct) <= _MOST_CURVES:
        raise CalibqrError(
            f"by={column.name!r} has {len(distinct):,} values, and by takes 1 to {_MOST_CURVES}. "
            "Join its values into a few levels, and fit with those."
        )
    return like(column, distinct)


def with_level(table: pd.DataFrame, place: int, by: str, values: Any) -> pd.DataFrame:
    """Insert the levels of `by` as a column, whose name gets the prefix `by_` if it is taken."""
    table = table.copy()
    table.insert(place, f"by_{by}" if by in table else by, values)
    return table


def leading_predictors(
    by_importance: Iterable[str], terms: Mapping[str, Sequence[str]], most: int
) -> list[str]:
    """Return the columns of the most important terms, single columns before interactions."""
    ranked = sorted(by_importance, key=lambda term: len(terms[term]) > 1)
    return list(dict.fromkeys(name for term in ranked for name in terms[term]))[:most]


def effect_ranges(effects: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return each effect's lowest and highest median, and the values at which they occur."""
    records = []
    for table in effects:
        medians = table[table["quantile"] == 0.5].dropna()
        if len(medians) > 1:
            # Medians that are not reached are ranked by the quantiles that are.
            fans = table["estimate"].to_numpy().reshape(-1, table["quantile"].nunique())
            reached = fans[:, np.isfinite(fans).all(axis=0)].sum(axis=1)
            heights = medians["estimate"].to_numpy()
            ties = np.where(np.isinf(heights), reached[medians.index // fans.shape[1]], 0)
            ends = medians.iloc[[np.lexsort((s * ties, s * heights))[0] for s in (1, -1)]]
            records.append([ends["term"].iloc[0], *ends["estimate"], *written(ends["value"])])
    return pd.DataFrame(records, columns=["term", "lowest", "highest", "lowest_at", "highest_at"])
