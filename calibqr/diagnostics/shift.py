"""Whether new rows are like the fitted ones, which can be checked before their responses are known.

Each column is summed up by some shares: of rows at or below each of its deciles and its outer
percentiles, at each level, and missing. Two shares are compared by Cohen's h, the difference of
2·arcsin √share, whose variance does not depend on the shares. A shift of half a standard deviation
gives an h of about 0.4.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import weighted_quantile
from calibqr.calibration.normal import normal_score
from calibqr.calibration.sampling import Sampling
from calibqr.data.dataset import PARTS
from calibqr.data.rows import Rows
from calibqr.diagnostics.columns import as_numbers, is_factor, like, written
from calibqr.diagnostics.findings import Finding
from calibqr.errors import counted
from calibqr.fitting.state import FitState
from calibqr.models.sample import Sample
from calibqr.phrases import listed, percent
from calibqr.plain import Floats, stored

MEDIAN, WIDTH = "(predicted median)", "(predicted width)"
COLUMNS = ["term", "measure", "fitted", "new", "size", "verdict"]
_MOST_ROWS, _MOST_LEVELS, _MOST_NAMED = 5000, 30, 3
_CUTS = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
_FALSE_ALARMS, _NOTABLE_SIZE = 0.05, 0.2


@stored("column profile")
@dataclass(frozen=True)
class ColumnProfile:
    """The `shares` of a column's rows in each of its cells, and their effective number.

    A number has `cuts`. A factor has its commonest `levels`, and also a cell for new ones.
    """

    cuts: Floats
    levels: tuple[str, ...]
    shares: Floats
    rows: int
    size: float

    @classmethod
    def of(cls, column: pd.Series, sampling: Sampling, known: int) -> Self:
        """Sum up a column of the fitted rows, which have `known` levels if it is a factor."""
        cuts: Floats = np.zeros(0)
        levels, seen = tuple[str, ...](), column.notna().to_numpy()
        if is_factor(column):
            levels = tuple(column.value_counts().index[:_MOST_LEVELS])
        elif seen.any():
            weights = None if sampling.weights is None else sampling.weights[seen]
            cuts = weighted_quantile(as_numbers(column)[seen], _CUTS, weights)
        shares, size = _shares(column, cuts, levels, sampling, known)
        return cls(cuts, levels, shares, len(column), size)


def _shares(
    column: pd.Series, cuts: Floats, levels: tuple[str, ...], sampling: Sampling, known: int
) -> tuple[Floats, float]:
    """Return the shares of missing values, of new levels and of each cell, and their precision."""
    numbers = as_numbers(column)
    cells = [np.isnan(numbers), is_factor(column) & (numbers >= known)]
    cells += [(column == level).to_numpy() for level in levels] + [numbers <= cut for cut in cuts]
    shares = np.array([sampling.mean(cell) for cell in cells])
    evenest = np.argsort(np.abs(shares - 0.5))[:3]
    return shares, sampling.judged_from([1.0 * cells[at] for at in evenest]).size


class _Table(NamedTuple):
    """A sample's predictors and predictions, its sampling, and each factor's count of levels."""

    columns: dict[str, pd.Series]
    sampling: Sampling
    known: dict[str, int]

    @classmethod
    def of(cls, state: FitState, rows: Rows) -> Self:
        rows, design = rows.at_most(_MOST_ROWS), state.design
        clean = rows.table()
        # Later rows are meant to have later times.
        names = [name for name in design.fixed_predictors if name != state.setup.roles.get("time")]
        features = design.encode(clean)
        function = state.model.for_new_groups().forecast(features).only(features.valid)
        low, median, high = function.outcome.link.inverse(function.linked_at([-2, 0, 2])).T
        columns = {name: clean[name] for name in names}
        if len(names) == len(design.fixed_predictors):
            columns |= {MEDIAN: pd.Series(median), WIDTH: pd.Series(high - low)}
        known = {column.name: len(column.levels) for column in design.columns}
        sampling = Sampling.of_rows(rows)
        return cls(columns, sampling, dict.fromkeys(columns, 0) | known)


def profile_of(state: FitState) -> dict[str, ColumnProfile]:
    """Sum up the fitted rows."""
    rows = state.kept_rows()
    every = np.concatenate([rows.positions[name] for name in PARTS if name not in rows.own])
    fitted = Sample.of(state.design, state.model.outcome, rows.data, np.sort(every))
    columns, sampling, known = _Table.of(state, fitted)
    return {name: ColumnProfile.of(each, sampling, known[name]) for name, each in columns.items()}


def _described(
    column: pd.Series, fitted: ColumnProfile, shares: Floats, sizes: Floats
) -> list[str]:
    """Return a measure of what moved most, with its fitted value and its new one."""
    cell, middle = int(sizes.argmax()), len(_CUTS) // 2
    if cell >= 2 and not fitted.levels and column.notna().any():
        ours = np.nanquantile(as_numbers(column), _CUTS, method="inverted_cdf")
        for at in [*[middle] * bool(sizes[middle + 2] >= sizes[cell] / 2), cell - 2]:
            if fitted.cuts[at] != ours[at]:
                measure = "median" if _CUTS[at] == 0.5 else f"{_CUTS[at]:.0%} quantile"
                return [measure, *written(like(column, np.array([fitted.cuts[at], ours[at]])))]
    cells = ["missing", "at a new level", *(f"at {level!r}" for level in fitted.levels)]
    cells += [
        f"up to {cut}" for cut in (written(like(column, fitted.cuts)) if len(fitted.cuts) else ())
    ]
    return [f"share {cells[cell]}", percent(fitted.shares[cell]), percent(shares[cell])]


def _records(profile: dict[str, ColumnProfile], table: _Table) -> Iterator[tuple[object, ...]]:
    tests = sum(len(each.shares) for each in profile.values())
    critical = -normal_score(_FALSE_ALARMS / 2 / max(tests, 1))
    for name, fitted in profile.items():
        column = table.columns[name]
        shares, size = _shares(
            column, fitted.cuts, fitted.levels, table.sampling, table.known[name]
        )
        # New rows that do not show their groups are taken to be as alike as the fitted ones.
        size = (
            size
            if table.sampling.groups is not None
            else min(size, len(column) * fitted.size / fitted.rows)
        )
        pairs = (fitted.shares, fitted.size), (shares, size)
        # Anscombe's constants keep the variance steady where a share is near 0.
        before, after = (2 * np.arcsin(np.sqrt((p * n + 3 / 8) / (n + 3 / 4))) for p, n in pairs)
        sizes = np.abs(after - before) * (shares != fitted.shares)
        least = max(critical * np.sqrt(1 / fitted.size + 1 / size), _NOTABLE_SIZE)
        verdict = "fail" if sizes.max() > least else "pass"
        yield name, *_described(column, fitted, shares, sizes), sizes.max(), verdict


def shift_table(state: FitState, profile: dict[str, ColumnProfile], rows: Rows) -> pd.DataFrame:
    """Return a row for each predictor and for the predictions, the largest shift first."""
    table = pd.DataFrame(_records(profile, _Table.of(state, rows)), columns=COLUMNS)
    return table.sort_values("size", ascending=False, ignore_index=True)


def shift_finding(table: pd.DataFrame, rows: int) -> Finding:
    """Name the columns that moved, and say how far the predictions follow."""
    moved, which = table[table["verdict"] == "fail"], counted(rows, "new row")
    if moved.empty:
        return Finding(
            "shift", None, "pass", f"No shift from the fitted rows is seen in the {which}."
        )
    own = moved[~moved["term"].isin([MEDIAN, WIDTH])]
    changes = [f"{x.term} ({x.measure} {x.new}, where it was {x.fitted})" for x in own.itertuples()]
    message = f"The {which} differ from the fitted ones in {listed(changes, _MOST_NAMED)}."
    if own.empty:
        message = f"The {which} differ from the fitted ones in how their predictors combine."
    followed = [
        f"the {x.term[1:-1]}s have a {x.measure} of {x.new}, where it was {x.fitted}"
        for x in moved.drop(own.index).itertuples()
        if "missing" not in x.measure
    ]
    if len(lost := moved.query("term == @MEDIAN and measure == 'share missing'")):
        message += f" There is no prediction for {lost['new'].iloc[0]} of the rows."
    elif followed:
        message += f" The predictions follow: {'; '.join(followed)}."
    elif MEDIAN in set(table["term"]):
        message += " The predictions hardly move."
    message += " Coverage is not assured on such rows. Check how they were recorded, or refit."
    return Finding("shift", None if own.empty else own["term"].iloc[0], "fail", message)
