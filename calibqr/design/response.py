"""The left side of a formula: the response, and the increasing function that it is modelled on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.data.columns import Column, describe
from calibqr.data.frames import listing, which_rows
from calibqr.data.names import spell
from calibqr.design.censoring import Censoring, is_surv, surv_arguments
from calibqr.design.variables import any_missing, missing_rows, refuse_undefined
from calibqr.errors import CalibqrError, check_choice, is_number
from calibqr.formula.compiler import Compiler
from calibqr.formula.expression import Expression, Functions, Step, columns_of, per_row
from calibqr.formula.syntax import Node
from calibqr.plain import Flags, Floats, stored

_LINKS = ("log", "log2", "log10", "sqrt")
_LOG_BASES = {None: "log", np.e: "log", 2.0: "log2", 10.0: "log10"}


class Observed(NamedTuple):
    """Each row's recorded response, NaN where it is missing. See `Dataset` for the `ends`."""

    y: Floats
    ends: Floats | None = None


@stored("response")
@dataclass(frozen=True)
class Response:
    """A formula's left side, written `label`. The model fits ``link(expression + shift)``.

    With `censoring`, the `expression` is the first argument of `Surv`, and a model predicts on
    the scale of any `warp` of that link, which `calibration.plateau` explains. A link that the
    formula does not have was chosen for the model's sake, and says nothing of the support.
    """

    label: str
    expression: Expression
    link: str = "identity"
    shift: float = 0.0
    censoring: Censoring | None = None
    warp: tuple[tuple[float, float], ...] = ()
    link_is_written: bool = True

    def __post_init__(self) -> None:
        check_choice("The link", self.link, ["identity", *_LINKS])

    @property
    def name(self) -> str:
        """The column, or the expression when that is itself the response."""
        names = [_name(each) for each in self.measured]
        return names[0] if len(names) == 1 else f"the value from {names[0]} to {names[1]}"

    @property
    def measured(self) -> tuple[Expression, ...]:
        """The expressions in the response's units: itself, and any upper end."""
        upper = self.censoring.upper if self.censoring else None
        return (self.expression,) if upper is None else (self.expression, upper)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """Every expression of the left side."""
        return (self.expression, *(self.censoring.expressions if self.censoring else ()))

    @property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that the left side reads."""
        return columns_of(self.expressions)

    def learn(self, values: Values, rows: int, functions: Functions) -> Self:
        """Fix any centre or scale, and the coding of events. They are needed before the split."""
        censoring = self.censoring and self.censoring.learn(values, rows, functions)
        expression = self.expression.learn(values, functions)
        return replace(self, expression=expression, censoring=censoring)

    def observe(self, values: Values, index: pd.Index, functions: Functions) -> Observed:
        """Return the response on its own scale, refusing rows where it is undefined."""
        first, *rest = (self._evaluate(each, values, index, functions) for each in self.measured)
        if self.censoring is None:
            return Observed(first)
        low, high = self.censoring.ends(first, rest[0] if rest else first, values, index, functions)
        if rest and self.link != "identity":
            # A range from the start of the link's domain, such as from time 0, is open below.
            low[(low == -self.shift) & (low < high)] = -np.inf
            low[np.isinf(low) & np.isinf(high)] = np.nan
        y = np.where(np.isinf(high) | np.isnan(low), low, high)
        if not (is_censored := low < high).any():
            return Observed(y)
        low = np.where(is_censored & np.isfinite(low), np.nextafter(low, np.inf), low)
        return Observed(y, np.column_stack([low, high]))

    def missing_parts(self, values: Values, y: Floats) -> list[tuple[Expression, Flags]]:
        """Return each expression with the rows that lack a response because of it."""
        is_lost = np.isnan(y)
        own = [is_lost & any_missing(x.columns, values, len(y)) for x in self.expressions]
        # Where no column is missing, the formula itself made the value missing.
        unexplained = is_lost & ~np.any(own, axis=0)
        causes = [x for x in self.expressions if x.writes_na] or self.measured
        pairs = zip(self.expressions, own, strict=True)
        return [(x, rows | (unexplained & (x in causes))) for x, rows in pairs]

    def _evaluate(
        self, expression: Expression, values: Values, index: pd.Index, functions: Functions
    ) -> Floats:
        value = expression.evaluate(values, functions)
        if hasattr(value, "asi8"):
            raise CalibqrError(
                f"The response {_name(expression)!r} holds dates or time spans. Convert it to a "
                f"number, or write as.numeric({expression.label}) for days."
            )
        if isinstance(value, pd.Categorical):
            raise _not_numeric(_name(expression), value.categories.tolist())
        y = per_row(value, len(index))
        if y.shape[1] != 1:
            raise CalibqrError(f"{self.label} is several responses. Fit one at a time.")
        if expression.is_column:
            return np.array(y[:, 0])
        missing = missing_rows(expression, y, values)
        undefined = np.isnan(y[:, 0]) if len(self.measured) > 1 else ~np.isfinite(y[:, 0])
        refuse_undefined(expression, undefined & ~missing, index)
        return np.where(missing, np.nan, y[:, 0])

    def checked(self, values: Values, index: pd.Index, functions: Functions) -> Observed:
        """Return the response, refusing rows where its link is undefined too."""
        observed = self.observe(values, index, functions)
        # Under a root that was not written, a negative value is one more below the lowest limit.
        if self.link == "identity" or (self.link == "sqrt" and not self.link_is_written):
            return observed
        y, least = observed.y, 0.0 - self.shift
        if observed.ends is not None:
            y = np.where(np.isfinite(observed.ends).all(axis=1), observed.ends[:, 0], y)
        if (outside := y < least if self.link == "sqrt" else y <= least).any():
            bound = f"below {least:g}" if self.link == "sqrt" else f"{least:g} or less"
            may_shift = self.link != "sqrt" and least == np.nanmin(y) == 0
            fix = f"use log1p({self.expression.label})" if may_shift else "model it as it is"
            raise CalibqrError(
                f"{self.label} is undefined: column {_name(self.expression)!r} is {bound} in "
                f"{which_rows(outside, index)}. Drop those rows, or {fix}."
            )
        return observed


def _name(expression: Expression) -> str:
    return expression.columns[0] if expression.is_column else expression.label


def read_response(left: Node, compiler: Compiler) -> Response:
    """Compile the left side, and recognise a link around one column."""
    while left.kind == "group":
        left = left.args[0]
    if is_surv(left):
        return _read_surv(left, compiler)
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


def _read_surv(call: Node, compiler: Compiler) -> Response:
    kind, time, upper, event = surv_arguments(call, compiler)
    response = read_response(time, compiler)
    other = read_response(upper, compiler) if upper else None
    if response.censoring or (other and other.censoring):
        raise compiler.error(call, "Surv() cannot hold another Surv().")
    if other and (other.link, other.shift) != (response.link, response.shift):
        raise compiler.error(
            call, "Both ends must be on one scale, as in Surv(log(low), log(high), ...)."
        )
    if other is None and event is None:
        return response
    indicator = compiler.expression(event) if event else None
    censoring = Censoring(kind, indicator, other.expression if other else None)
    return replace(response, label=str(call), censoring=censoring)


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


def describe_response(name: str, series: pd.Series, is_bound: bool = False) -> Column:
    """Describe the response's column, to which the advice for predictors does not apply.

    A column that `is_bound` is one end of a range, and may be infinite.
    """
    try:
        column = describe(name, series)
    except CalibqrError:
        column = Column(name, "number")  # Reading it then shows the values that are not numbers.
    if column.kind == "factor" and not column.levels:  # Every value is missing.
        column = Column(name, "number")
    if series.dtype.kind not in "iufbmM":
        _refuse_limits_as_text(name, series)
    return replace(column, kind="bound") if is_bound and column.kind == "number" else column


def _refuse_limits_as_text(name: str, series: pd.Series) -> None:
    """Refuse values such as "<1.02", and show how to fit them as censored."""
    text = series.astype(str)
    for signs, kind in (("<≤", ', type="left"'), (">≥", "")):
        if (is_limit := text.str.match(rf"\s*[{signs}]=?\s*[-+]?\.?\d", na=False)).any():
            raise CalibqrError(
                f"The response {name!r} has {listing(text[is_limit].unique(), 3)} in "
                f"{which_rows(is_limit.to_numpy(bool), series.index)}. These values are censored, "
                "and to drop them or take them as exact would bias the fit. Mark them with "
                f'data["seen"] = ~data[{name!r}].astype(str).str.contains("[{signs}]"), strip '
                f"the sign, and fit Surv({spell(name)}, seen{kind}). With limits on both sides, "
                'use Surv(low, high, type="interval2").'
            )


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
