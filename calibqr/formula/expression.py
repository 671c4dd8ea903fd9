"""Expressions as flat lists of steps, which a small stack machine runs. Nothing calls eval."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.errors import CalibqrError
from calibqr.formula.context import call_function
from calibqr.formula.operations import OPERATIONS
from calibqr.formula.values import as_numbers
from calibqr.formula.vectors import plain
from calibqr.plain import Integers, stored

Functions = Mapping[str, Callable[..., Any]]


@stored("step")
@dataclass(frozen=True)
class Step:
    """One instruction, which replaces the last `inputs` values on the stack by its result.

    `operation` names one of `OPERATIONS`, or is "column", "constant" or "context", with the
    column's name, the value, or the function's name and keywords as its `settings`. Until
    the step has learned, a setting may be an expression, as in ``knots=median(x)``.
    """

    operation: str
    inputs: int = 0
    settings: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if self.operation in OPERATIONS:
            allowed = self.inputs > 0 and OPERATIONS[self.operation].inputs in (None, self.inputs)
        elif self.operation in ("column", "constant"):
            allowed = self.inputs == 0 and len(self.settings) == 1
        else:
            allowed = self.operation == "context" and self.inputs >= 0 and bool(self.settings)
        if not allowed:
            raise CalibqrError(f"A formula cannot use {self.operation!r} in this way.")

    @property
    def learns(self) -> bool:
        """Whether the settings come from training rows."""
        if any(isinstance(setting, Expression) for setting in self.settings):
            return True
        return self.operation in OPERATIONS and OPERATIONS[self.operation].learn is not None


@stored("expression")
@dataclass(frozen=True)
class Expression:
    """A function of a row's columns; `label` is its spelling.

    With `needs_every_column`, a row that lacks one of them is missing whatever the steps give.
    """

    label: str
    steps: tuple[Step, ...]
    needs_every_column: bool = False

    def __post_init__(self) -> None:
        depths = np.cumsum([1 - step.inputs for step in self.steps])
        if not len(depths) or depths.min() < 1 or depths[-1] != 1:
            raise CalibqrError(f"The steps of {self.label!r} are not an expression.")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that it reads."""
        return self._named("column")

    @property
    def functions(self) -> tuple[str, ...]:
        """The functions from `context` that it calls."""
        return self._named("context")

    def _named(self, operation: str) -> tuple[str, ...]:
        return tuple({s.settings[0]: None for s in self.steps if s.operation == operation})

    @cached_property
    def writes_na(self) -> bool:
        """Whether it creates missing values, as ``ifelse(x < 0, NA, x)`` does."""
        constants = (step.settings[0] for step in self.steps if step.operation == "constant")
        return any(isinstance(value, float) and np.isnan(value) for value in constants)

    @property
    def varies(self) -> bool:
        """Whether it can differ between rows. ``2 * mean(x)`` cannot."""
        stack: list[bool] = []
        for step in self.steps:
            inputs = [stack.pop() for _ in range(step.inputs)]
            is_statistic = step.operation in OPERATIONS and OPERATIONS[step.operation].is_statistic
            stack.append(step.operation == "column" or (any(inputs) and not is_statistic))
        return stack[0]

    @cached_property
    def is_column(self) -> bool:
        """Whether it is one raw column as it stands."""
        return len(self.steps) == 1 and self.steps[0].operation == "column"

    def evaluate(self, values: Values, functions: Functions) -> Any:
        """Return the value for some rows of the columns."""
        if self.is_column:
            return values[self.columns[0]]
        stack: list[Any] = []
        for step in self.steps:
            self._advance(stack, step, values, functions)
        return stack[0]

    def learn(
        self, values: Values, functions: Functions, train: Integers | slice = slice(None)
    ) -> Self:
        """Return the expression with its centres, knots and breaks fixed by the `train` rows."""
        steps = list(self.steps)
        last = max((at for at, step in enumerate(steps) if step.learns), default=-1)
        stack: list[Any] = []
        for at, step in enumerate(steps[: last + 1]):
            if step.learns:
                settings = tuple(
                    plain(x.learn(values, functions, train).evaluate(values, functions))
                    if isinstance(x, Expression)
                    else x
                    for x in step.settings
                )
                if learn := OPERATIONS[step.operation].learn:
                    settings = self._guarded(learn, stack[-1], train, *settings)
                steps[at] = replace(step, settings=settings)
            if at < last:  # The last may be a wide basis, which nothing here needs.
                self._advance(stack, steps[at], values, functions)
        return self if last < 0 else replace(self, steps=tuple(steps))

    def _advance(self, stack: list[Any], step: Step, values: Values, functions: Functions) -> None:
        args = [stack.pop() for _ in range(step.inputs)][::-1]
        if step.operation == "column":
            value = values[step.settings[0]]
        elif step.operation == "constant":
            value = step.settings[0]
        elif step.operation == "context":
            name, *keywords = step.settings
            value = self._guarded(call_function, functions[name], args, keywords)
        else:
            value = self._guarded(OPERATIONS[step.operation].apply, *args, *step.settings)
        stack.append(value)

    def _guarded(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            with np.errstate(all="ignore"):  # Results that are not finite are reported by row.
                return function(*args)
        except (ValueError, TypeError, ArithmeticError, IndexError) as error:
            # Besides our own refusals, the settings in a damaged file can raise any of these.
            raise CalibqrError(f"{self.label} cannot be computed. {error}") from error


def columns_of(expressions: Iterable[Expression]) -> tuple[str, ...]:
    """Return the raw columns that some expressions read, each once."""
    return tuple({name: None for expression in expressions for name in expression.columns})


def per_row(value: Any, rows: int) -> Any:
    """Return an expression's value as a factor, or as float64 of shape (rows, width)."""
    if isinstance(value, pd.Categorical):
        return value if len(value) == rows else value.take(np.zeros(rows, int))
    if not (isinstance(value, np.ndarray) and value.ndim == 2):
        value = as_numbers(value).reshape(-1, 1)
    return value if len(value) == rows else np.broadcast_to(value, (rows, value.shape[1]))
