"""The left side of a formula: the response, and the increasing function that it is modelled on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.data.columns import Column, describe
from calibqr.data.frames import listing, which_rows
from calibqr.design.variables import missing_rows, refuse_undefined
from calibqr.errors import CalibqrError, check_choice, is_number
from calibqr.formula.compiler import Compiler
from calibqr.formula.expression import Expression, Functions, Step, per_row
from calibqr.formula.syntax import Node
from calibqr.plain import Floats, stored

_LINKS = ("log", "log2", "log10", "sqrt")
_LOG_BASES = {None: "log", np.e: "log", 2.0: "log2", 10.0: "log10"}


@stored("response")
@dataclass(frozen=True)
class Response:
    """A formula's left side, written `label`. The model fits ``link(expression + shift)``."""

    label: str
    expression: Expression
    link: str = "identity"
    shift: float = 0.0

    def __post_init__(self) -> None:
        check_choice("The link", self.link, ["identity", *_LINKS])

    @property
    def name(self) -> str:
        """The column, or the expression when that is itself the response."""
        return self.expression.columns[0] if self.expression.is_column else self.expression.label

    def evaluate(self, values: Values, rows: int, functions: Functions) -> Floats:
        """Return the response on its own scale, NaN where it is missing."""
        value = self.expression.evaluate(values, functions)
        if hasattr(value, "asi8"):
            raise CalibqrError(
                f"The response {self.name!r} holds dates or time spans. Convert it to a number, "
                f"or write as.numeric({self.expression.label}) for days."
            )
        if isinstance(value, pd.Categorical):
            raise _not_numeric(self.name, value.categories.tolist())
        y = per_row(value, rows)
        if y.shape[1] != 1:
            raise CalibqrError(f"{self.label} is several responses. Fit one at a time.")
        if self.expression.is_column:
            return np.array(y[:, 0])
        return np.where(missing_rows(self.expression, y, values), np.nan, y[:, 0])

    def checked(self, values: Values, index: pd.Index, functions: Functions) -> Floats:
        """Return the response, refusing rows where it or its link is undefined."""
        y = self.evaluate(values, len(index), functions)
        if not self.expression.is_column:
            missing = missing_rows(self.expression, y[:, None], values)
            refuse_undefined(self.expression, ~np.isfinite(y) & ~missing, index)
        if self.link != "identity":
            least = 0.0 - self.shift
            outside = y < least if self.link == "sqrt" else y <= least
            if outside.any():
                bound = f"below {least:g}" if self.link == "sqrt" else f"{least:g} or less"
                may_shift = self.link != "sqrt" and least == np.nanmin(y) == 0
                fix = f"use log1p({self.expression.label})" if may_shift else "model it as it is"
                raise CalibqrError(
                    f"{self.label} is undefined: column {self.name!r} is {bound} in "
                    f"{which_rows(outside, index)}. Drop those rows, or {fix}."
                )
        return y


def read_response(left: Node, compiler: Compiler) -> Response:
    """Compile the left side, and recognise a link around one column."""
    while left.kind == "group":
        left = left.args[0]
    added = [
        arg
        for arg in (left.args if left.kind == "sum" else ())
        if not arg.is_negated and any(map(compiler.column_name, arg.walk()))
    ]
    if len(added) > 1 or left.kind == "list":
        raise compiler.error(
            left, f"The formula has two responses. Fit one at a time; for a sum, write I({left})."
        )
    whole = compiler.expression(left)
    *inner, outer = whole.steps
    link, shift = outer.operation, _shift(inner)
    if link == "log":
        link = _LOG_BASES.get(outer.settings[0], "")
    elif link == "log1p" and shift is not None:
        link, shift = "log", shift + 1
    if link not in _LINKS or shift is None or left.text == "I":
        return Response(whole.label, whole)
    column = compiler.expression(Node("quoted", whole.columns[0], left.start))
    return Response(whole.label, column, link, shift)


def _shift(steps: list[Step]) -> float | None:
    """Return c if the steps compute one column plus the constant c."""
    operations = [step.operation for step in steps]
    if operations == ["column"]:
        return 0.0
    constants: list[Any] = [step.settings[0] for step in steps if step.operation == "constant"]
    if len(constants) == 1 and is_number(constants[0]) and np.isfinite(constants[0]):
        if operations in (["column", "constant", "+"], ["constant", "column", "+"]):
            return float(constants[0])
        if operations == ["column", "constant", "-", "+"]:
            return -float(constants[0])
    return None


def describe_response(name: str, series: pd.Series) -> Column:
    """Describe the response's column, to which the advice for predictors does not apply."""
    try:
        return describe(name, series)
    except CalibqrError:
        return Column(name, "number")  # Reading it then shows the values that are not numbers.


def _not_numeric(name: str, levels: list[str]) -> CalibqrError:
    if set(levels) <= {"False", "True"}:
        return CalibqrError(
            f"The response {name!r} is boolean, and quantiles need a numeric response. For the "
            "chance of True, use a classifier such as logistic regression."
        )
    return CalibqrError(
        f"The response {name!r} is text or a factor ({listing(levels, 3)}), and quantiles need a "
        "numeric response. If it holds numbers, convert it with pd.to_numeric."
    )
