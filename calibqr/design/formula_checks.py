"""Formulas that can be computed, but are unlikely to be what the analyst meant."""

from collections.abc import Sequence

import numpy as np

from calibqr.data.columns import Column
from calibqr.data.frames import listing
from calibqr.data.levels import to_factor
from calibqr.design.response import Response
from calibqr.errors import CalibqrError, suggestion, warn
from calibqr.formula.compiler import Compiler
from calibqr.formula.expression import Expression, columns_of
from calibqr.formula.groupings import Grouping
from calibqr.formula.terms import Expansion


def refuse_response_as_predictor(
    left: Response, atoms: Sequence[Expression], expansion: Expansion, compiler: Compiler
) -> None:
    """Refuse a right side that uses all the response's columns. ``I(b - a) ~ a`` is allowed."""
    for part in left.expressions:
        if (sources := set(part.columns)) <= set(columns_of(atoms)):
            atom = next(atom for atom in reversed(atoms) if sources & set(atom.columns))
            name = part.label if left.censoring else left.name
            raise compiler.error(
                expansion.atoms[atom.label],
                f"The response {name!r} is on both sides of the formula. Keep it on the left.",
            )


def refuse_groups_as_factor(
    groupings: Sequence[Grouping], atoms: Sequence[Expression], columns: Sequence[Column]
) -> None:
    """Refuse ``g + (1 | g)``, in which the factor would leave the groups no effect."""
    factors = {column.name for column in columns if column.kind == "factor"}
    for atom in atoms:
        is_factor = atom.is_column and atom.columns[0] in factors
        if atom.columns in groupings and (is_factor or atom.steps[-1].operation == "factor"):
            raise CalibqrError(
                f"{atom.label} is both a factor and the groups of a term (1 | ...). Keep the term, "
                "which predicts new groups too, or the factor, whose slopes can differ by level."
            )


def warn_of_ratios(expansion: Expansion, compiler: Compiler, columns: Sequence[Column]) -> None:
    """Warn of ``a/b`` between numbers, which nests them and does not divide."""
    numbers = {column.name for column in columns if column.kind == "number"}
    for node in expansion.nestings:
        if all(compiler.column_name(arg) in numbers for arg in node.args):
            outer, inner = node.args
            warn(
                f"In a formula, {node} is {outer} + {outer}:{inner}. For the ratio, use I({node})."
            )


def refuse_unknown_levels(expressions: Sequence[Expression], columns: Sequence[Column]) -> None:
    """Refuse a misspelt level in a comparison, which would be false in every row."""
    factors = {column.name: column for column in columns if column.kind == "factor"}
    for expression in expressions:
        steps = expression.steps
        for *operands, test in zip(steps, steps[1:], steps[2:], strict=False):
            given = {step.operation: step.settings[0] for step in operands if not step.inputs}
            column, wanted = factors.get(given.get("column", "")), given.get("constant")
            if test.operation not in ("==", "!=", "%in%") or column is None or wanted is None:
                continue
            if set(column.levels) <= {"False", "True"} and not isinstance(wanted, str):
                continue
            found = to_factor(np.array(wanted, object).ravel(), column.dtype)
            for level in found.categories[len(column.levels) :]:
                fix = suggestion(level, column.levels) or f" It has {listing(column.levels)}."
                raise CalibqrError(
                    f"{expression.label} names {level!r}, which is not a level of column "
                    f"{column.name!r}.{fix}"
                )
