"""The design: what a formula learned from the training rows, to turn any rows into features."""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data import limits
from calibqr.data.cleaning import Values, clean_frame, is_missing, read_values
from calibqr.data.columns import Column
from calibqr.data.frames import listing
from calibqr.data.names import spell
from calibqr.design.axes import Axis
from calibqr.design.column_checks import warn_of_missing_codes, warn_of_misspelt_groups
from calibqr.design.features import Features, Offsets, Source
from calibqr.design.imputation import Copula, Gaps
from calibqr.design.linear import LinearLayout, plan_blocks
from calibqr.design.notes import design_notes
from calibqr.design.offsets import is_offset
from calibqr.design.ranges import TrainingRange
from calibqr.design.response import Observed, Response
from calibqr.design.variables import (
    UNSEEN_LEVEL,
    Factor,
    Numbers,
    Variable,
    in_chunks,
    is_undefined,
    missing_by_column,
    missing_rows,
    product,
    refuse_undefined,
)
from calibqr.errors import CalibqrError, counted, warn
from calibqr.formula.expression import Expression, columns_of
from calibqr.plain import Flags, Floats, Integers, stored


@stored("design")
@dataclass(frozen=True)
class Design:
    """Everything that the formula learned from the training rows.

    Attributes
    ----------
    formula : str
        As typed.
    left : Response
    columns : tuple of Column
        The raw columns of both sides.
    variables : tuple of Numbers or Factor
        Each distinct variable of the right side, such as ``x``, ``log(x)`` or ``C(g)``.
    crossings : tuple of tuple of int
        For each term, the positions of the variables that it multiplies.
    intercept, keeps_missing : bool
    flagged : tuple of str
        Numeric columns with a flag for missing values, since some training rows lacked them.
    extremes : dict
        The training minimum and maximum of each column that is not a factor: floats, or for dates
        and spans their ticks and unit.
    training_ranges : tuple of TrainingRange
        The range of each numeric variable, or of its argument, for detecting extrapolation.
    functions : dict
        The functions from `context` that the formula calls.
    groupings : tuple of Factor
        The levels of each term such as ``(1 | g)``, the outermost first.
    monotone : tuple of Axis
        The columns along which every quantile must rise or fall.
    imputed : tuple of str
        The columns whose missing values are drawn from the `copulas`, since few training rows
        lacked them.
    exposure : float or None
        If the offset is an exposure, the median of its logarithm.
    """

    formula: str
    left: Response
    columns: tuple[Column, ...]
    variables: tuple[Variable, ...]
    crossings: tuple[tuple[int, ...], ...]
    intercept: bool
    keeps_missing: bool
    flagged: tuple[str, ...]
    extremes: dict[str, tuple[Any, ...]]
    training_ranges: tuple[TrainingRange, ...]
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict, compare=False)
    groupings: tuple[Factor, ...] = ()
    monotone: tuple[Axis, ...] = ()
    imputed: tuple[str, ...] = ()
    copulas: tuple[Copula, ...] = field(default=(), compare=False)
    exposure: float | None = None

    def __post_init__(self) -> None:
        expressions = [
            *self.left.expressions,
            *(variable.expression for variable in (*self.variables, *self.groupings)),
        ]
        called = {name for expression in expressions for name in expression.functions}
        consistent = (
            set(columns_of(expressions)) == {column.name for column in self.columns}
            and {
                *self.flagged,
                *self.extremes,
                *(axis.name for axis in self.monotone),
                *columns_of(x.expression for x in self.training_ranges),
            }
            <= set(self.predictors)
            and all(callable(self.functions.get(name)) for name in called)
            and all(0 < len(term) <= limits.INTERACTION_ORDER for term in self.crossings)
            and {at for term in self.crossings for at in term} == set(range(len(self.variables)))
        )
        if not consistent:
            raise CalibqrError(f"The stored design of {self.formula!r} is damaged. Fit it again.")
        check_feature_size(self.variables, self.crossings, None)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {item.name: getattr(self, item.name) for item in fields(self)}
        if not self.functions:
            return type(self), tuple(state.values())
        import cloudpickle  # It pickles by value, which lambdas and local functions need.

        del state["functions"]
        return _with_functions, (state, cloudpickle.dumps(self.functions))

    @property
    def response_name(self) -> str:
        """The response's column, or its expression when that is itself the response."""
        return self.left.name

    @property
    def link(self) -> tuple[str, float]:
        """The name and shift of the function of the response that is modelled."""
        return self.left.link, self.left.shift

    @property
    def context_functions(self) -> tuple[str, ...]:
        """The names of the functions from `context` that the formula calls."""
        return tuple(self.functions)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The raw columns that the right side uses."""
        return columns_of(variable.expression for variable in (*self.variables, *self.groupings))

    @cached_property
    def fixed_predictors(self) -> tuple[str, ...]:
        """The raw columns that the right side uses outside its terms for groups."""
        return columns_of(variable.expression for variable in self.variables)

    @cached_property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The raw columns that each term reads."""
        terms = {}
        for term in self.crossings:
            label = ":".join(self._labels[at] for at in term)
            terms[label] = columns_of(self.variables[at].expression for at in term)
        return terms

    @cached_property
    def offset_terms(self) -> dict[int, Expression]:
        """The offsets, by their positions among the variables."""
        return {at: x.expression for at, x in enumerate(self.variables) if is_offset(x.expression)}

    @property
    def columns_besides_offsets(self) -> set[str]:
        """The columns that the variables other than offsets read."""
        others = (x for at, x in enumerate(self.variables) if at not in self.offset_terms)
        return {name for each in others for name in each.expression.columns}

    @cached_property
    def offsets(self) -> Offsets:
        """Where the features have the offsets."""
        return Offsets(tuple(self._spans[at,].start for at in self.offset_terms), self.exposure)

    @cached_property
    def numeric_width(self) -> int:
        """The number of columns of `Features.numeric`."""
        return sum(_numeric_widths(self.variables, self.crossings).values()) + len(self.flagged)

    @property
    def level_counts(self) -> tuple[int, ...]:
        """For each column of `Features.codes`, the number of levels that training rows had."""
        return tuple(len(factor.levels) for factor in self._factors.values())

    @property
    def width(self) -> int:
        """The number of numeric and factor columns of the features."""
        return self.numeric_width + len(self._factors)

    @cached_property
    def ranges(self) -> dict[str, tuple[Any, ...]]:
        """The training minimum and maximum of each predictor that is not a factor."""
        ranges = dict(self.extremes)
        for column in self._predictor_columns:
            if column.kind != "number" and column.name in ranges:
                *ticks, unit = ranges[column.name]
                ends = pd.array(
                    np.array(ticks, f"{'M' if column.kind == 'date' else 'm'}8[{unit}]")
                )
                ranges[column.name] = tuple(
                    ends.tz_localize("UTC").tz_convert(column.zone) if column.zone else ends
                )
        return ranges

    def notes(self) -> tuple[str, ...]:
        """Return sentences on levels that no training row had, and on constant predictors."""
        factors = {self._labels[at]: factor for at, factor in self._factors.items()}
        return design_notes(factors, self.training_ranges)

    def clean(self, frame: pd.DataFrame, *, response: bool = False) -> pd.DataFrame:
        """Return a validated copy of the columns that the formula uses, with a RangeIndex.

        Rows with a level that the fitted data never had are kept, with one warning.
        """
        return self.read(frame, response=response)[0]

    def read(self, frame: pd.DataFrame, *, response: bool = False) -> tuple[pd.DataFrame, Values]:
        """Return the validated copy that `clean` returns, and also its values by column name."""
        clean, values = clean_frame(self.columns if response else self._predictor_columns, frame)
        expressions = (*self.left.expressions, *(each.expression for each in self.variables))
        warn_of_missing_codes(expressions, values, self.extremes)
        grouped = (each for each in self.factor_columns if each.name not in self.fixed_predictors)
        warn_of_misspelt_groups(grouped, values)
        if response:
            self.left.checked(values, frame.index, self.functions)
        if unseen := self.check_rows(values, frame.index):
            described = "; ".join(
                f"{name!r} has {listing(counts)} in {counted(counts.total())}"
                for name, counts in unseen.items()
            )
            warn(
                f"Rows with a level that the fit never saw cannot be predicted: {described}. "
                "Recode them as a known level or, to predict new groups, fit with "
                f"(1 | {spell(next(iter(unseen)))}) in place of the factor."
            )
        return clean, values

    def check_rows(self, values: Values, index: pd.Index) -> dict[str, Counter[str]]:
        """Refuse rows where a variable is undefined, and count the rows of each unseen level."""
        unseen: dict[str, Counter[str]] = {}
        for column in self._fixed_factors:
            factor = values[column.name]
            if (strange := factor.codes >= len(column.levels)).any():
                unseen[column.name] = Counter(factor[strange])
        for label, variable in zip(self._labels, self.variables, strict=True):
            if variable.expression.is_column or not len(index):
                continue
            names, undefined = variable.expression.columns, []
            new_levels: Counter[str] = Counter()
            for chunk, rows in in_chunks(values, names, len(index)):
                value = variable.evaluate(chunk, rows, self.functions)
                skipped = missing_rows(variable.expression, value, chunk)
                skipped |= self._has_unseen(chunk, rows)
                undefined.append(is_undefined(value) & ~skipped)
                if isinstance(variable, Factor):
                    is_new = variable.code(value, skipped) == UNSEEN_LEVEL
                    new_levels.update(value[is_new] if is_new.any() else ())
            refuse_undefined(variable.expression, np.concatenate(undefined), index)
            if new_levels:
                unseen[label] = new_levels
        return unseen

    def encode(self, clean: pd.DataFrame, values: Values | None = None) -> Features:
        """Return the features of the rows of a clean frame, each from that row alone.

        With the `values` that `read` gave, the frame is not read again.
        """
        return self.encode_values(values or read_values(self._predictor_columns, clean), len(clean))

    def encode_values(self, values: Values, rows: int) -> Features:
        """Return the features of rows that are already read."""
        valid = ~self._has_unseen(values, rows)
        numeric = np.empty((rows, self.numeric_width), order="F")
        codes = np.empty((rows, len(self._factors)), np.int64)
        unknown, filled = [], []
        for position, factor in enumerate(self._factors.values()):
            value = factor.evaluate(values, rows, self.functions)
            missing = missing_rows(factor.expression, value, values)
            codes[:, position] = coded = factor.code(value, missing)
            valid &= coded != UNSEEN_LEVEL
            if not self.keeps_missing:
                valid &= ~missing
            unknown.append((factor.expression, missing))
        for term, span in self._spans.items():
            variable = self.variables[term[0]]
            if len(term) > 1:
                numeric[:, span] = product([numeric[:, self._spans[at,]] for at in term])
            elif isinstance(variable, Numbers):
                expression = variable.expression
                numeric[:, span] = numbers = variable.evaluate(values, rows, self.functions)
                # Otherwise a missing value stays NaN, which marks its row below.
                is_filled = self.keeps_missing and term[0] not in self.offset_terms
                if is_filled or expression.needs_every_column:
                    missing = missing_rows(expression, numbers, values)
                    if missing.any():
                        numeric[missing, span] = variable.fills if is_filled else np.nan
                        filled.append((expression, missing))
        gaps = missing_by_column(filled, values)
        for position, name in enumerate(self.flagged, self.numeric_width - len(self.flagged)):
            numeric[:, position] = gaps.get(name, False)
        valid &= np.isfinite(numeric).all(axis=1)
        if not valid.all():
            numeric[~valid], codes[~valid] = 0.0, 0
        raw = {name: values[name] for name in self.predictors}
        source = Source(self.monotone, raw, self.encode_values) if self.monotone else None
        imputed = {
            name: flags & is_missing(values[name])
            for name, flags in missing_by_column(unknown + filled, values).items()
            if name in self.imputed
        }
        to_average = Gaps(raw, imputed, self.copulas, self.encode_values) if imputed else None
        levels = self.levels(values, rows)
        return Features(numeric, codes, valid, levels, source, to_average, self.offsets)

    def levels(self, values: Values, rows: int) -> Integers:
        """Return each row's level of each grouping; −1 where it is new or missing."""
        levels = np.empty((rows, len(self.groupings)), np.int64)
        for position, grouping in enumerate(self.groupings):
            factor = grouping.evaluate(values, rows, self.functions)
            levels[:, position] = grouping.code(factor, factor.codes < 0).clip(-1)
        return levels

    def read_levels(self, clean: pd.DataFrame, values: Values | None = None) -> Integers:
        """Return the `levels` of a clean frame, whose `values` may be read already."""
        names = columns_of(grouping.expression for grouping in self.groupings)
        columns = [column for column in self.columns if column.name in names]
        return self.levels(values or read_values(columns, clean), len(clean))

    def case_name(self, case: Sequence[bool]) -> str:
        """Name rows by whether each grouping's level is known, as in "known school, new class"."""
        pairs = zip(case, self.groupings, strict=True)
        return ", ".join(f"{'known' if x else 'new'} {each.expression.label}" for x, each in pairs)

    def response(self, clean: pd.DataFrame) -> Observed:
        """Return the response of a clean frame on its own scale."""
        columns = [column for column in self.columns if column.name in self.left.columns]
        return self.left.observe(read_values(columns, clean), clean.index, self.functions)

    def check_linear_size(self, rows: int | None) -> None:
        """Refuse a linear design that is too large, before any of it is allocated."""
        limits.check_size(self._linear.widths, rows, linear=True)

    def linear_names(self) -> list[str]:
        """Name the columns of `linear_matrix`."""
        self.check_linear_size(None)
        return self._linear.names()

    def linear_matrix(self, features: Features) -> Floats:
        """Return the dense design: the intercept, the terms in R's order, then missing flags."""
        self.check_linear_size(None)
        return self._linear.matrix(features)

    def _has_unseen(self, values: Values, rows: int) -> Flags:
        unseen = np.zeros(rows, bool)
        for column in self._fixed_factors:
            if column.name in values and len(values[column.name].categories) > len(column.levels):
                unseen |= values[column.name].codes >= len(column.levels)
        return unseen

    @cached_property
    def _labels(self) -> list[str]:
        """Each variable's name: a column's own, unless that could be taken for another term's."""
        spellings = [variable.expression.label for variable in self.variables]
        taken = {"Intercept", *spellings}
        crossed = any(len(term) > 1 for term in self.crossings)
        labels = []
        for spelling, variable in zip(spellings, self.variables, strict=True):
            name = variable.expression.columns[0]
            is_bare = variable.expression.is_column and not spelling.endswith(")")
            is_clear = name not in taken and not (crossed and ":" in name)
            label = name if is_bare and is_clear else spelling
            labels.append("`Intercept`" if label == "Intercept" else label)
        return labels

    @cached_property
    def _predictor_columns(self) -> list[Column]:
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for name in self.predictors]

    @cached_property
    def factor_columns(self) -> list[Column]:
        """The raw predictors that are read as factors."""
        return [column for column in self._predictor_columns if column.kind == "factor"]

    @cached_property
    def _fixed_factors(self) -> list[Column]:
        return [column for column in self.factor_columns if column.name in self.fixed_predictors]

    @cached_property
    def ranged_columns(self) -> list[Column]:
        """The raw predictors that the training ranges read."""
        names = set(columns_of(each.expression for each in self.training_ranges))
        return [column for column in self._predictor_columns if column.name in names]

    @cached_property
    def _factors(self) -> dict[int, Factor]:
        return {at: each for at, each in enumerate(self.variables) if isinstance(each, Factor)}

    @cached_property
    def _spans(self) -> dict[tuple[int, ...], slice]:
        spans, start = {}, 0
        for term, width in _numeric_widths(self.variables, self.crossings).items():
            spans[term] = slice(start, start + width)
            start += width
        return spans

    @cached_property
    def _linear(self) -> LinearLayout:
        fitted = [term for term in self.crossings if term[0] not in self.offset_terms]
        blocks = plan_blocks(self.variables, fitted, self.intercept)
        flags = [f"is.na({spell(name)})" for name in self.flagged]
        return LinearLayout(
            self.variables, self._labels, self._spans, self.intercept, blocks, flags
        )


def _numeric_widths(
    variables: Sequence[Variable], crossings: Sequence[tuple[int, ...]]
) -> dict[tuple[int, ...], int]:
    """Return the width of each numeric variable, then of each product of them that a term holds."""
    widths = {at: p.width for at, p in enumerate(variables) if isinstance(p, Numbers)}
    terms: list[tuple[int, ...]] = [(at,) for at in widths]
    terms += [tuple(sorted(widths.keys() & term)) for term in crossings if len(term) > 1]
    return {term: math.prod(widths[at] for at in term) for term in terms if term}


def check_feature_size(
    variables: Sequence[Variable], crossings: Sequence[tuple[int, ...]], rows: int | None
) -> None:
    """Refuse features that are too large. A factor is one column."""
    widths: dict[tuple[int, ...], int] = {(at,): 1 for at in range(len(variables))}
    widths |= _numeric_widths(variables, crossings)
    labels = [variable.expression.label for variable in variables]
    limits.check_size({":".join(labels[at] for at in term): n for term, n in widths.items()}, rows)


def _with_functions(state: dict[str, Any], functions: bytes) -> Design:
    return Design(**state, functions=pickle.loads(functions))
