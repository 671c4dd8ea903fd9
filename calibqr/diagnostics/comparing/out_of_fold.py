"""Scoring models that were fitted fold by fold, on the rows that each fit left out."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import likeliest_share
from calibqr.calibration.metrics import STANDARD_LEVELS, central_levels
from calibqr.data.folds import NO_FOLD
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.comparing.shortfall import Intervals, sized_on
from calibqr.diagnostics.comparing.tables import ComparisonTables, compare_scores
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.fitted_rows import checks_of
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Band, Scores, quantiles_of, score_forecast
from calibqr.fitting.state import FitState
from calibqr.models.sample import within_horizon
from calibqr.plain import Floats, Integers


class FoldResult(NamedTuple):
    """One model's results on the rows of one fold that it could predict.

    `band` is `interval()`, which was `sized_on` this many effective rows. With a censored
    response, `band_levels` has the levels of its ends in each row's distribution.
    """

    positions: Integers
    scores: Scores
    band: Band
    band_levels: Floats | None
    sized_on: float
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
    rows = within_horizon(rows, outcome := state.model.outcome)
    draws = np.random.default_rng([state.seed, positions[0]]).random(len(rows))
    scores = score_forecast(
        [state.final.forecast], rows, draws, (low, high), state.choice.fitted_levels
    )
    checks = checks_of([state.final], rows, replace(scores, exact=False), coverage)
    taus = sorted({*STANDARD_LEVELS, low, high})
    quantiles = quantiles_of([state.final.forecast], rows, np.array(taus))
    at, levels = positions[usable], checks.conformal_levels
    table = pd.DataFrame(outcome.reported(quantiles), at, taus)
    return FoldResult(at, scores, checks.band, levels, sized_on(state), table)


def _gathered(results: Sequence[FoldResult], rows: Observations) -> tuple[Scores, Intervals]:
    """Gather the scores and the intervals of some rows from their folds."""
    order = pd.Index(np.concatenate([r.positions for r in results])).get_indexer(rows.positions)

    def joined(parts: Iterable[Any]) -> Any:
        return np.concatenate(list(parts))[order]

    first = results[0].scores
    per_row = {
        f.name: joined(getattr(r.scores, f.name) for r in results)
        for f in fields(first)
        if f.name != "levels" and isinstance(getattr(first, f.name), np.ndarray)
    }
    scores = replace(replace(first, **per_row), exact=all(r.scores.exact for r in results))
    band = Band(*map(joined, zip(*(r.band for r in results), strict=True)))
    levels = None if rows.ends is None else joined(r.band_levels for r in results)
    checks = Checks(rows, replace(scores, exact=False), band, levels)
    return scores, Intervals(checks, sum(r.sized_on for r in results))


def compare_folds(
    results: dict[str, list[list[FoldResult]]],
    rows: Observations,
    folds: Sequence[Integers],
    remarks: Sequence[Finding] = (),
) -> tuple[ComparisonTables, pd.DataFrame]:
    """Compare the models on the rows that all predict, and tabulate their scores by fold.

    Each model has its results by repeat and then by fold. `folds` has each repeat's deal.
    """
    rows = rows.take(folds[0][rows.positions] != NO_FOLD)
    for name, repeats in results.items():
        for each in repeats:
            is_predicted = np.isin(rows.positions, np.concatenate([r.positions for r in each]))
            rows = rows.keeping(is_predicted, f"a missing predictor for {name}")
    rows.refuse_none()
    scored = {name: [_gathered(r, rows) for r in repeats] for name, repeats in results.items()}
    tables = compare_scores(
        {name: (rows, each[0][0]) for name, each in scored.items()},
        remarks,
        {name: each[0][1] for name, each in scored.items()},
        {name: [scores for scores, _ in each[1:]] for name, each in scored.items()},
    )
    whole, shares, parts = np.zeros(len(rows), dtype=int), dict.fromkeys(scored, 0.0), []
    for name, gathered in scored.items():
        for repeat, (scores, intervals) in enumerate(gathered):
            event = intervals.checks.covered
            covered = event.possibly * 1.0 if event.inside is None else event.inside
            shares[name] += _shares(rows, scores, covered, whole)[0] / len(folds)
            parts.append(_by_fold(name, rows, folds[repeat][rows.positions], scores, covered))
            if len(folds) > 1:
                parts[-1].insert(1, "repeat", repeat)
    table = tables.table.assign(interval_coverage=pd.Series(shares))
    return replace(tables, table=table), pd.concat(parts, ignore_index=True)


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
