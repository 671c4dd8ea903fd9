"""The predictors that an effect can follow: raw columns, and values derived from them.

To move ``hour(t)`` while ``weekday(t)`` stays, the design is rewritten to read the hour from a
column of its own. Its features are the same as before, so every fitted model can take them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import read_values
from calibqr.data.columns import Column
from calibqr.data.names import as_spelt, spell
from calibqr.design.design import Design
from calibqr.design.variables import Factor, Numbers, missing_rows
from calibqr.errors import CalibqrError, suggestion
from calibqr.formula.expression import Expression, Step, columns_of, per_row
from calibqr.formula.syntax import COMPARISONS, parse

_DATE_PARTS = {"year", "quarter", "month", "day", "weekday", "yday", "hour", "minute"}
_JUMPS = {
    *_DATE_PARTS,
    *COMPARISONS,
    *("floor", "ceil", "trunc", "round", "sign", "as.integer", "%%", "%/%", "%in%", "is.na"),
    *("!", "&", "|", "xor", "as.logical", "cut", "learned cut", "factor", "as.character"),
    *("interaction", "level positions"),
}
UNNAMED = "<part of a term>"
Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Predictors:
    """A design that reads each of the `derived` expressions from a column named by its label."""

    design: Design
    derived: dict[str, Expression]

    @classmethod
    def of(
        cls, design: Design, derived: Iterable[Expression], clean: pd.DataFrame
    ) -> tuple[Self, pd.DataFrame]:
        """Rewrite a design, and add the columns that it then reads to a clean frame."""
        by_name = {expression.label: expression for expression in derived}
        if not by_name:
            return cls(design, {}), clean
        columns, frame = {column.name: column for column in design.columns}, clean.copy(deep=False)
        for name, expression in by_name.items():
            frame[name] = values = _evaluated(design, expression, clean)
            levels = tuple(values.categories) if isinstance(values, pd.Categorical) else None
            columns[name] = Column(name, "number" if levels is None else "factor", levels or ())
        variables = tuple(
            replace(variable, expression=_reading(variable.expression, by_name))
            for variable in design.variables
        )
        read = columns_of(variable.expression for variable in variables)
        grouped = columns_of(grouping.expression for grouping in design.groupings)
        heirs = {raw: name for name in read if name in by_name for raw in by_name[name].columns}
        rewritten = replace(
            design,
            columns=tuple(columns[n] for n in {*read, *grouped, *design.left.columns}),
            variables=variables,
            flagged=tuple(name if name in read else heirs[name] for name in design.flagged),
            extremes={},
            training_ranges=(),
            monotone=tuple(axis for axis in design.monotone if axis.name in read),
        )
        return cls(rewritten, by_name), frame

    @property
    def names(self) -> list[str]:
        """The predictors that can be asked for."""
        return [name for name in self.design.fixed_predictors if not name.startswith(UNNAMED)]


def cycles(design: Design) -> list[Expression]:
    """Return the formula's cyclic parts: date parts such as ``hour(t)``, and ``%%`` terms."""
    found = {}
    for variable in design.variables:
        steps = variable.expression.steps
        if steps[-1].operation == "%%":
            found[variable.expression.label] = variable.expression
        for first, second in pairwise(steps):
            if first.operation == "column" and second.operation in _DATE_PARTS:
                label = f"{second.operation}({spell(first.settings[0])})"
                found[label] = Expression(label, (first, second))
    return list(found.values())


def jumps(design: Design) -> list[Expression]:
    """Return the outermost parts of the formula that are step functions of a number or a date."""
    factors = {column.name for column in design.factor_columns}
    named = {each.steps: each for each in cycles(design)}
    named |= {variable.expression.steps: variable.expression for variable in design.variables}
    found: dict[Steps, Expression] = {}
    for variable in design.variables:
        whole = variable.expression.steps
        for steps in [whole] if isinstance(variable, Factor) else _outermost_jumps(whole):
            part = named.get(steps) or Expression(f"{UNNAMED}{len(found)}", steps)
            if part.varies and not factors.issuperset(part.columns):
                found.setdefault(steps, part)
    return list(found.values())


def single_variables(design: Design) -> dict[str, Expression]:
    """Return, by label, the computed variables that have a single number or level in each row."""
    return {
        variable.expression.label: variable.expression
        for variable in design.variables
        if not variable.expression.is_column
        and (not isinstance(variable, Numbers) or variable.width == 1)
    }


def columns_by_term(design: Design) -> dict[str, tuple[str, ...]]:
    """Return the predictors that each term reads, with a cycle in place of its raw column."""
    derived = {each.label: each for each in cycles(design)}
    read = [_reading(variable.expression, derived) for variable in design.variables]
    return {
        label: columns_of(read[at] for at in term)
        for label, term in zip(design.terms, design.crossings, strict=True)
    }


def look_up(name: Any, known: Mapping[str, tuple[str, ...]], argument: str = "term") -> str:
    """Return the one predictor that a name stands for, however its spaces are typed."""
    if isinstance(name, str) and name not in known:
        name = spelled if (spelled := standard_spelling(name)) in known else as_spelt(name, known)
    if not isinstance(name, str) or name not in known:
        subject = repr(name) if argument == "term" else f"{argument} names {name!r}, which"
        raise CalibqrError(f"{subject} is not a predictor of the formula.{suggestion(name, known)}")
    if len(known[name]) != 1:
        raise CalibqrError(f"{name!r} is not one predictor. Ask for one of {known[name]}.")
    return known[name][0]


def standard_spelling(term: str) -> str:
    """Spell a term as the design does. Text that is no term stays as it is."""
    try:
        return str(parse(f"y ~ {term}")[1])
    except CalibqrError:
        return term


def _evaluated(design: Design, expression: Expression, clean: pd.DataFrame) -> Any:
    values = read_values([c for c in design.columns if c.name in expression.columns], clean)
    value = per_row(expression.evaluate(values, design.functions), len(clean))
    missing = missing_rows(expression, value, values)
    if isinstance(value, pd.Categorical):
        return pd.Categorical.from_codes(np.where(missing, -1, value.codes), value.categories)
    return np.where(missing, np.nan, value[:, 0])


def _operands(steps: Steps) -> list[Steps]:
    """Split an expression's postfix steps into those of each operand of its last operation."""
    starts: list[int] = []
    for at, step in enumerate(steps[:-1]):
        first = starts[-step.inputs] if step.inputs else at
        starts[len(starts) - step.inputs :] = [first]
    ends = [*starts[1:], len(steps) - 1]
    return [steps[start:end] for start, end in zip(starts, ends, strict=False)]


def _outermost_jumps(steps: Steps) -> Iterator[Steps]:
    if steps[-1].operation in _JUMPS:
        yield steps
        return
    for operand in _operands(steps):
        yield from _outermost_jumps(operand)


def _reading(expression: Expression, derived: Mapping[str, Expression]) -> Expression:
    """Return the expression with each derived part replaced by its column."""

    def rewritten(steps: Steps) -> Steps:
        for name, part in derived.items():
            if part.steps == steps:
                return (Step("column", settings=(name,)),)
        return (*(step for operand in _operands(steps) for step in rewritten(operand)), steps[-1])

    return replace(expression, steps=rewritten(expression.steps))
