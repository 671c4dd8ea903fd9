"""A fit's partial dependence on one predictor, with others held at given values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import with_column
from calibqr.data.frames import listing
from calibqr.design.design import Design
from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.diagnostics.explain import predictors
from calibqr.diagnostics.explain.effects import effect_table, levels_of, with_level
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast
from calibqr.errors import CalibqrError, warn
from calibqr.fitting.state import FitState
from calibqr.formula.expression import Expression
from calibqr.plain import Floats

_Known = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Dependence:
    """The quantiles along `term`, for each level of `by`, with the predictors `at` fixed.

    The grid of values comes from the `population`, and predictions are averaged over the
    `background`. Both have a column for each derived predictor named, which the `forecast` reads.
    """

    forecast: FrameForecast
    population: Observations
    background: Observations
    term: str
    by: str | None
    at: dict[str, pd.Series]

    @classmethod
    def of(
        cls,
        state: FitState,
        population: Observations,
        background: Observations,
        term: Any,
        by: Any = None,
        at: Any = None,
    ) -> Self:
        """Look up the names, and read the values of `at`."""
        if not isinstance(at := {} if at is None else at, Mapping):
            raise CalibqrError(f'at must be a dict such as {{"age": 40}}, got {type(at).__name__}.')
        known, derivable = _names(state.design)
        term = predictors.look_up(term, known)
        by = None if by is None else predictors.look_up(by, known, "by")
        fixed = [predictors.look_up(name, known, "at") for name in at]
        named = [term, *filter(None, [by]), *fixed]
        if repeated := [name for name in named if named.count(name) > 1]:
            raise CalibqrError(
                f"{repeated[0]!r} is named twice among term, by and at. Give it one role."
            )
        derived = [derivable[name] for name in named if name in derivable]
        view, population = _with_derived(state.design, derived, population)
        if hidden := [name for name in named if name not in view.design.predictors]:
            raise CalibqrError(
                f"{hidden[0]!r} has no part left in the formula once {listing(view.derived)} is "
                "set. Name one or the other."
            )
        values = {
            name: _value(view.design, population.column(name), at[given])
            for name, given in zip(fixed, at, strict=True)
        }
        background = _with_derived(state.design, derived, background)[1]
        return cls(
            replace(state.final, design=view.design).forecast,
            population,
            background,
            term,
            by,
            values,
        )

    def curve(
        self, taus: Sequence[float], level: pd.Series | None = None, grid: Floats | None = None
    ) -> pd.DataFrame:
        """Return the `effect_table` with `by` set to a level, given as a Series of one value."""
        rows, held = self.background, self.at | ({} if level is None else {str(self.by): level})
        if held:
            frame = rows.table()
            for name, value in held.items():
                frame = with_column(frame, name, value.array.repeat(len(frame)))
            rows = replace(rows, frame=frame, positions=np.arange(len(frame)))
        return effect_table(self.forecast, self.population.column(self.term), rows, taus, grid)

    def levels(self) -> list[pd.Series]:
        """Return each level of `by` as a Series of one value."""
        assert self.by is not None
        values = levels_of(self.population.column(self.by))
        return [values.iloc[[at]] for at in range(len(values))]

    def table(self, taus: Sequence[float]) -> pd.DataFrame:
        """Return the curves of all the levels of `by` in one long table."""
        if self.by is None:
            return self.curve(taus)
        curves = [(self.curve(taus, level), level.array) for level in self.levels()]
        labelled = [with_level(c, 2, self.by, level.repeat(len(c))) for c, level in curves]
        return pd.concat(labelled, ignore_index=True)


def _names(design: Design) -> tuple[_Known, dict[str, Expression]]:
    """Return the predictors that each name stands for, and the expressions of derived ones."""
    known = predictors.columns_by_term(design)
    derivable = {each.label: each for each in predictors.cycles(design)}
    for label, expression in predictors.single_variables(design).items():
        # A function of one predictor is drawn along that predictor, in its own units.
        if len(known.get(label, expression.columns)) > 1:
            derivable[label] = expression
    return known | {name: (name,) for name in (*derivable, *design.predictors)}, derivable


def _with_derived(
    design: Design, derived: list[Expression], rows: Observations
) -> tuple[predictors.Predictors, Observations]:
    if derived:
        rows = replace(rows, frame=rows.table(), positions=np.arange(len(rows)))
    view, frame = predictors.Predictors.of(design, derived, rows.frame)
    return view, replace(rows, frame=frame)


def _value(design: Design, fitted: pd.Series, given: Any) -> pd.Series:
    """Read one value of `at` as the predictor's column is read."""
    name = fitted.name
    if pd.api.types.is_list_like(given) or pd.isna(given):
        raise CalibqrError(
            f"at must give {name!r} one value, got {given!r}. For a curve at each of its levels, "
            f"use by={name!r}."
        )
    column = next(column for column in design.columns if column.name == name)
    value = pd.Series(column.read(pd.Series([given])))
    if is_factor(fitted):
        if value.cat.codes.iloc[0] not in range(len(column.levels)):
            raise CalibqrError(
                f"at gives {name!r} the level {given!r}, but its levels are "
                f"{listing(column.levels, 10)}."
            )
    elif not np.isfinite(as_numbers(value)).all():
        raise CalibqrError(f"at must give {name!r} a finite value, got {given!r}.")
    else:
        low, high = design.ranges.get(name, (fitted.min(), fitted.max()))
        if not low <= value.iloc[0] <= high:
            warn(
                f"at gives {name!r} the value {given!r}, outside the fitted range of {low} to "
                f"{high}, so the curves are extrapolated."
            )
    return value
