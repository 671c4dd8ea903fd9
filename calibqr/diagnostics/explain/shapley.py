"""Interventional Shapley values: each column's share of a row's distance from the baseline.

The worth of a coalition of columns is the mean result over the background rows, with those columns
set to the row's values. A column's value is the mean gain in worth when it joins, over all the
orders in which the columns can join.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from calibqr.conformal.predictor import Predictor
from calibqr.data.chunks import chunks, per_row
from calibqr.data.cleaning import read_values
from calibqr.data.frames import which_rows
from calibqr.design.design import Design
from calibqr.design.variables import UNSEEN_LEVEL, Factor, is_undefined, missing_rows
from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.explain.background import players_of
from calibqr.diagnostics.explain.coalitions import MOST_UNSCREENED, Plan, plan_for, screened_plan
from calibqr.diagnostics.explain.targets import Target
from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState
from calibqr.plain import Floats, Integers

_IF_UNDEFINED = (
    "Put that term in a column of its own and fit on it, or give a background= that avoids this."
)


class Explained(NamedTuple):
    """The Shapley values of some rows, with a column for each player, and their own results.

    A row without values is NaN. `problems` say why, unless it cannot be predicted at all.
    """

    values: Floats
    results: Floats
    problems: list[str]


class Waterfall(NamedTuple):
    """One explained row: its label, its players as a frame of one row, and their `values`."""

    label: object
    row: pd.DataFrame
    values: Floats
    baseline: float
    result: float
    target: Target
    background_rows: int


@dataclass(frozen=True)
class Explainer:
    """Explains one result of any rows against a `background`, a clean frame of the players."""

    predictor: Predictor
    target: Target
    background: pd.DataFrame
    of_background: Floats
    plan: Plan

    @classmethod
    def of(cls, state: FitState, target: Target, background: pd.DataFrame) -> Self:
        """Predict the background, and choose the mixes."""
        background = background[players_of(state)].reset_index(drop=True)
        results = _results(state.final, target, background)
        if count := np.count_nonzero(~np.isfinite(results)):
            raise CalibqrError(
                f"The {target.name} is unbounded in {count:,} of the {len(results):,} background "
                f"rows, so there is no baseline to start from. {_if_unbounded(target)}"
            )
        plan = plan_for(background.shape[1], len(background), state.seed)
        explainer = cls(state.final, target, background, results, plan)
        if background.shape[1] <= MOST_UNSCREENED:
            return explainer
        numbers = np.column_stack([as_numbers(column) for _, column in background.items()])
        typical = np.argsort(numbers, axis=0, kind="stable")[len(background) // 2]
        return replace(
            explainer, plan=screened_plan(explainer._effects(typical), typical, state.seed)
        )

    def _effects(self, typical: Integers) -> Floats:
        """Return what each column adds to each background row, over its `typical` row's value."""
        (rows, players), pool = self.background.shape, self._pool(self.background[:1])
        swapped = np.empty(rows * players)
        for some in chunks(len(swapped), self.predictor.design.width + players):
            row, column = np.divmod(np.arange(some.start, some.stop), players)
            sources = np.where(np.arange(players)[:, None] == column, typical[column], row)
            swapped[some] = self._of_mixes(_taken(pool, sources))
        effects = self.of_background[:, None] - swapped.reshape(rows, players)
        return np.where(np.isfinite(effects), effects, np.nan)

    @property
    def players(self) -> list[str]:
        """The columns that share the result."""
        return list(self.background.columns)

    @property
    def baseline(self) -> float:
        """The mean result of the background rows."""
        return float(self.of_background.mean())

    def explain(self, clean: pd.DataFrame, labels: pd.Index) -> Explained:
        """Return the values of the rows of a clean frame. `labels` name them in messages."""
        results = _results(self.predictor, self.target, clean)
        values = np.full((len(clean), len(self.players)), np.nan)
        is_unbounded, is_mixed_badly = np.isinf(results), np.zeros(len(clean), dtype=bool)
        usable, example = np.flatnonzero(np.isfinite(results)), None
        for some in chunks(len(usable), self.plan.size) if len(usable) else ():
            rows = usable[some]
            pool = self._pool(clean.iloc[rows])
            for place, (row, mixed) in enumerate(
                zip(rows, self._mixed(pool, len(rows)), strict=True)
            ):
                if np.isfinite(mixed).all():
                    values[row] = self.plan.values(self.of_background, mixed, results[row])
                elif not (undefined := np.isnan(mixed)).any():
                    is_unbounded[row] = True
                else:
                    is_mixed_badly[row] = True
                    if example is None:
                        example = self._mixes(pool, place * len(mixed) + undefined.argmax()[None])
        problems = []
        if is_unbounded.any():
            problems.append(
                f"There is no explanation for {which_rows(is_unbounded, labels)}: the "
                f"{self.target.name} is unbounded there, or once some of the values are swapped "
                f"for the background's. {_if_unbounded(self.target)}"
            )
        if example is not None:
            problems.append(
                f"There is no explanation for {which_rows(is_mixed_badly, labels)}: "
                f"{_undefined_term(self.predictor.design, example)} is undefined or has an unseen "
                f"level once some of the values are swapped for the background's. {_IF_UNDEFINED}"
            )
        return Explained(values, results, problems)

    def waterfall(self, clean: pd.DataFrame, labels: pd.Index) -> Waterfall:
        """Explain a clean frame of one row, or say why that cannot be done."""
        values, results, problems = self.explain(clean, labels)
        if problems:
            raise CalibqrError(problems[0])
        if np.isnan(results[0]):
            raise CalibqrError(
                "The row cannot be predicted, so there is nothing to explain. Give it a value for "
                "every predictor, and only levels that the fit has seen."
            )
        label, row, count = labels.tolist()[0], clean[self.players], len(self.background)
        return Waterfall(label, row, values[0], self.baseline, results[0], self.target, count)

    def _pool(self, clean: pd.DataFrame) -> dict[str, Any]:
        """Return each player's values in the background rows, followed by those in these rows."""
        pool = {}
        for name in self.players:
            both = [self.background[name], clean[name]]
            if all(map(is_factor, both)):  # New rows may have levels that the background lacks.
                pool[name] = union_categoricals(
                    [x.cat.rename_categories(x.cat.categories.astype(object)) for x in both]
                )
            else:
                joined = pd.concat(both)
                pool[name] = joined.to_numpy() if joined.dtype == float else joined.array
        return pool

    def _mixes(self, pool: dict[str, Any], at: Integers) -> pd.DataFrame:
        """Return some of the mixes, which are numbered through the pool's explained rows."""
        row, mix = np.divmod(at, self.plan.size)
        others, is_own = self.plan.mixes(mix)
        return _taken(pool, np.where(is_own.T, row + len(self.background), others))

    def _of_mixes(self, mixes: pd.DataFrame) -> Floats:
        try:
            return _results(self.predictor, self.target, mixes)
        except CalibqrError as error:
            raise CalibqrError(
                "The formula fails once some of a row's values are swapped for the "
                f"background's. {error} {_IF_UNDEFINED}"
            ) from error

    def _mixed(self, pool: dict[str, Any], rows: int) -> Floats:
        """Return the results of all the mixes, with a row for each explained row."""
        results = np.empty(rows * self.plan.size)
        width = self.predictor.design.width + len(pool)
        for some in chunks(len(results), width) if len(results) else ():
            results[some] = self._of_mixes(self._mixes(pool, np.arange(some.start, some.stop)))
        return results.reshape(rows, self.plan.size)


def _taken(pool: dict[str, Any], sources: Integers) -> pd.DataFrame:
    """Return the rows in which each column has the pool's values at its own `sources`."""
    columns = {name: pool[name].take(own) for name, own in zip(pool, sources, strict=True)}
    return pd.DataFrame(columns, copy=False)


def _results(predictor: Predictor, target: Target, clean: pd.DataFrame) -> Floats:
    # A mix may be undefined or overflow, which the caller reports in its own words.
    with np.errstate(all="ignore"):
        read = per_row(
            clean, predictor.design.width, 1, lambda chunk, _: target.read(predictor, chunk)
        )
    return read[:, 0]


def _if_unbounded(target: Target) -> str:
    if target.kind == "width":
        return "Ask for a lower level, or explain a quantile, as in of=0.9."
    return "Explain a quantile nearer the median, and check the rows for extreme values."


def _undefined_term(design: Design, mix: pd.DataFrame) -> str:
    """Name the first variable that has no value in one mix."""
    values = read_values([each for each in design.columns if each.name in mix], mix)
    for variable in design.variables:
        with np.errstate(all="ignore"):
            value = variable.evaluate(values, 1, design.functions)
        missing = missing_rows(variable.expression, value, values)
        if isinstance(variable, Factor):
            is_bad = variable.code(value, missing) == UNSEEN_LEVEL
        else:
            is_bad = is_undefined(value) & ~missing
        if (is_bad | (missing & (not design.keeps_missing))).any():
            return variable.expression.label
    return "a term of the formula"
