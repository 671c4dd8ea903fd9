"""Scoring models that were fitted fold by fold, on the rows that each fit left out."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import likeliest_share
from calibqr.calibration.metrics import STANDARD_LEVELS, central_levels
from calibqr.data.folds import NO_FOLD
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.comparing.tables import ComparisonTables, compare_scores
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.fitted_rows import checks_of
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores, quantiles_of, score_forecast
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

_BACKTEST = Finding(
    "backtest",
    None,
    "note",
    "This is a rolling-origin backtest: each fold is predicted from the rows before it. Errors "
    "close in time are alike, so standard errors treat each stretch of time as one group.",
)


class FoldResult(NamedTuple):
    """One model's results on the rows of one fold that it could predict.

    `covered` is 1 where `interval()` covers a row, and for a censored row the chance that it does.
    """

    positions: Integers
    scores: Scores
    covered: Floats
    quantiles: pd.DataFrame


def score_fold(
    state: FitState, frame: pd.DataFrame, positions: Integers, coverage: float, is_censored: bool
) -> FoldResult:
    """Score a fit on a fold's rows, which have these positions in the whole data.

    If any row of that data `is_censored`, every fold is scored by the censored loss.
    """
    data = read_dataset(state.design, frame, {})
    if is_censored and data.ends is None:
        data = replace(data, ends=np.column_stack([data.y, data.y]))
    usable = usable_positions(state.design, data, "out-of-fold")[0]
    rows, (low, high) = Observations.of("", "", data, ()).take(usable), central_levels(coverage)
    draws = np.random.default_rng([state.seed, positions[0]]).random(len(rows))
    scores = score_forecast(
        [state.final.forecast], rows, draws, (low, high), state.model.fitted_levels
    )
    event = checks_of([state.final], rows, replace(scores, exact=False), coverage).covered
    covered = event.possibly * 1.0 if event.inside is None else event.inside
    taus = sorted({*STANDARD_LEVELS, low, high})
    quantiles = quantiles_of([state.final.forecast], rows, np.array(taus))
    return FoldResult(
        positions[usable], scores, covered, pd.DataFrame(quantiles, positions[usable], taus)
    )


def _gathered(results: Sequence[FoldResult], positions: Integers) -> tuple[Scores, Floats]:
    """Gather the scores of some rows from their folds, and whether `interval()` covers each."""
    order = pd.Index(np.concatenate([result.positions for result in results])).get_indexer(
        positions
    )
    first = results[0].scores
    per_row = [
        f.name
        for f in fields(first)
        if f.name != "levels" and isinstance(getattr(first, f.name), np.ndarray)
    ]
    joined = {n: np.concatenate([getattr(r.scores, n) for r in results])[order] for n in per_row}
    scores = replace(replace(first, **joined), exact=all(result.scores.exact for result in results))
    return scores, np.concatenate([result.covered for result in results])[order]


def compare_folds(
    results: dict[str, list[FoldResult]], rows: Observations, folds: Integers
) -> tuple[ComparisonTables, pd.DataFrame]:
    """Compare the models on the rows that all predict, and tabulate their scores by fold."""
    rows = rows.take(folds[rows.positions] != NO_FOLD)
    for name, each in results.items():
        is_predicted = np.isin(rows.positions, np.concatenate([r.positions for r in each]))
        rows = rows.keeping(is_predicted, f"a missing predictor for {name}")
    rows.refuse_none()
    remarks = []
    if rows.time is not None and rows.groups is None:
        order = pd.factorize(rows.time, sort=True)[0]
        rows, remarks = replace(rows, groups=order // round((order.max() + 1) ** 0.5)), [_BACKTEST]
    scored = {name: _gathered(each, rows.positions) for name, each in results.items()}
    tables = compare_scores({name: (rows, scores) for name, (scores, _) in scored.items()}, remarks)
    whole = np.zeros(len(rows), dtype=int)
    covered = pd.Series({name: _shares(rows, *each, whole)[0] for name, each in scored.items()})
    by_fold = pd.concat(
        [_by_fold(name, rows, folds[rows.positions], *each) for name, each in scored.items()],
        ignore_index=True,
    )
    return replace(tables, table=tables.table.assign(interval_coverage=covered)), by_fold


def _shares(rows: Observations, scores: Scores, covered: Floats, cells: Integers) -> Floats:
    """Return the share of each cell's rows that are covered, which censoring makes an estimate."""
    if rows.ends is None:
        return rows.sampling.cell_means(covered, cells)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if not scores.censored_pits(rows.weights).curve().reaches(*scores.ends):
        return np.full(cells.max() + 1, np.nan)
    return likeliest_share(covered, scores.level, weights, cells)[0]


def _by_fold(
    name: str, rows: Observations, folds: Integers, scores: Scores, covered: Floats
) -> pd.DataFrame:
    cells, present = pd.factorize(folds, sort=True)
    raw, means = scores.between(*scores.ends).inside, rows.sampling.cell_means
    if raw is None:
        raw = 1.0 * ((scores.lower <= rows.y) & (rows.y <= scores.upper))
    columns = {
        "pinball": means(scores.pinball, cells),
        "crps": means(scores.crps, cells),
        "coverage": _shares(rows, scores, raw, cells),
        "width": means(scores.width, cells),
        "interval_score": means(scores.interval_score(rows.y), cells),
        "interval_coverage": _shares(rows, scores, covered, cells),
    }
    table = pd.DataFrame({"model": name, "fold": present, "n": np.bincount(cells)})
    if rows.time is not None:
        times = rows.time.groupby(cells)
        table = table.assign(start=times.min(), end=times.max())
    return table.assign(**columns)
