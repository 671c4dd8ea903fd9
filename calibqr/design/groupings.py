"""The levels of a formula's terms such as ``(1 | g)``, and the groupings that cannot be fitted."""

from collections.abc import Sequence

import numpy as np

from calibqr.data.cleaning import Values
from calibqr.data.limits import FEWEST_GROUPS
from calibqr.data.names import spell
from calibqr.design.learning import learn_factor
from calibqr.design.response import Response
from calibqr.design.variables import Factor, any_missing
from calibqr.errors import CalibqrError, counted
from calibqr.formula.expression import Expression, Step
from calibqr.formula.groupings import Grouping
from calibqr.plain import Flags

_MOST_TERMS = 2


def grouping_expressions(groupings: Sequence[Grouping], left: Response) -> list[Expression]:
    """Return the expression for each grouping's levels."""
    expressions = [_expression(columns) for columns in groupings]
    if len(groupings) > _MOST_TERMS:
        terms = ", ".join(f"(1 | {each.label})" for each in expressions)
        raise CalibqrError(
            f"A formula takes at most {_MOST_TERMS} terms for groups, and this has {terms}. Keep "
            "the two that matter most, and add any other as a plain predictor."
        )
    for columns, each in zip(groupings, expressions, strict=True):
        if set(columns) & set(left.columns):
            raise CalibqrError(f"(1 | {each.label}) groups the rows by the response. Leave it out.")
    if groupings and left.censoring:
        raise CalibqrError(
            f"(1 | {expressions[0].label}) cannot be fitted to a censored response, since a "
            "group's effect is estimated from exact residuals. Pass "
            f"groups={groupings[0][0]!r} to predict new groups, or add the column as a plain "
            "predictor to predict known ones."
        )
    return expressions


def _expression(columns: Grouping) -> Expression:
    as_factor = Step("factor", 1, (None, None, None, False))
    steps = [step for name in columns for step in (Step("column", 0, (name,)), as_factor)]
    steps += [Step("interaction", len(columns), (":",))] * (len(columns) > 1)
    return Expression(":".join(map(spell, columns)), tuple(steps), needs_every_column=True)


def learn_groupings(
    expressions: Sequence[Expression], values: Values, usable: Flags
) -> tuple[Factor, ...]:
    """Return each grouping with the levels of the usable rows, the outermost first."""
    factors = []
    for each in expressions:
        rows = np.flatnonzero(usable & ~any_missing(each.columns, values, len(usable)))
        factor = learn_factor(each, [values], rows, {}) if len(rows) else None
        count = len(factor.levels) if factor else 0
        if factor is None or count < FEWEST_GROUPS:
            raise CalibqrError(
                f"(1 | {each.label}) has {counted(count, 'level')}, and it takes at least "
                f"{FEWEST_GROUPS} to see how groups vary. "
                + ("Add it as a plain factor instead." if count > 1 else "Leave the term out.")
            )
        if count == len(rows):
            raise CalibqrError(
                f"(1 | {each.label}) has a level for every row, so a group's effect cannot be told "
                "from the noise. Leave the term out, or name a column that several rows share."
            )
        factors.append(factor)
    factors.sort(key=lambda factor: (len(factor.expression.columns), len(factor.levels)))
    return tuple(factors)
