"""Read a formula against a frame: everything that can be settled before the split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data import limits
from calibqr.data.cleaning import USES, Values, clean_frame, read_values
from calibqr.data.columns import Column, describe_predictor
from calibqr.data.frames import column_positions, which_rows
from calibqr.data.levels import in_order
from calibqr.data.names import as_spelt
from calibqr.design.column_checks import (
    refuse_packed_dates,
    warn_of_missing_codes,
    warn_of_twin_levels,
)
from calibqr.design.design import Design, check_feature_size
from calibqr.design.formula_checks import (
    refuse_groups_as_factor,
    refuse_response_as_predictor,
    refuse_unknown_levels,
    warn_of_ratios,
)
from calibqr.design.groupings import grouping_expressions, learn_groupings
from calibqr.design.imputation import ENOUGH_GAPS, Copula, learn_copulas
from calibqr.design.learning import check_row_by_row, extremes, learn_variable
from calibqr.design.missing import find_missing, usable_rows
from calibqr.design.offsets import is_exposure, is_offset
from calibqr.design.ranges import Argument, argument_of, learn_ranges
from calibqr.design.response import Response, describe_response, read_response
from calibqr.design.variables import Factor, Numbers, in_chunks, missing_by_column
from calibqr.errors import CalibqrError
from calibqr.formula.compiler import Compiler
from calibqr.formula.context import checked_context
from calibqr.formula.expression import Expression, Functions, columns_of
from calibqr.formula.syntax import parse
from calibqr.formula.terms import Expansion
from calibqr.plain import Flags, Floats, Integers


@dataclass(frozen=True)
class Draft:
    """A formula and its validated data, before anything is learned from the training rows.

    Attributes
    ----------
    clean : DataFrame
        The validated columns of both sides, with every row of the data.
    usable : ndarray of bool
        False for a missing response, and for a term with a missing value unless those are kept.
    y, ends : ndarray
        The response on its own scale, as in `Dataset`.
    exposure : ndarray or None
        The logarithm of each row's exposure, if the offset is one.
    """

    formula: str
    clean: pd.DataFrame
    usable: Flags
    y: Floats
    ends: Floats | None
    index: pd.Index
    left: Response
    columns: tuple[Column, ...]
    atoms: tuple[Expression, ...]
    arguments: tuple[Argument, ...]
    crossings: tuple[tuple[int, ...], ...]
    intercept: bool
    keeps_missing: bool
    functions: Functions
    other_frames: tuple[Values, ...]
    groupings: tuple[Factor, ...]
    exposure: Floats | None = None

    def fit(self, train_positions: Integers) -> Design:
        """Learn knots, centres, levels and imputed values from these rows only."""
        train = np.asarray(train_positions)
        values = read_values(self.columns, self.clean)
        frames = [values, *self.other_frames]
        variables, widths = [], {}
        needed = None if self.keeps_missing else self.usable
        for atom in self.atoms:
            variable = learn_variable(atom, frames, train, self.functions, needed)
            if is_offset(atom) and not (isinstance(variable, Numbers) and variable.width == 1):
                raise CalibqrError(f"{atom.label} must give one number for each row.")
            variables.append(variable)
            if isinstance(variable, Numbers) and variable.width > 1:
                widths[atom.label] = variable.width
                limits.check_size(widths, len(train))  # Check early: wide bases are slow to learn.
        check_feature_size(variables, self.crossings, len(train))
        numeric = [variable.expression for variable in variables if isinstance(variable, Numbers)]
        flagged, imputed, copulas = [], [], tuple[Copula, ...]()
        if self.keeps_missing:
            flagged = [name for name, count in self._gaps(numeric, values, train).items() if count]
            gaps = self._gaps([variable.expression for variable in variables], values, train)
            copulas = learn_copulas(list(gaps), values, train)
            imputed = [name for each in copulas for name in each.names if gaps[name] < ENOUGH_GAPS]
        arguments = [
            argument
            for argument, variable in zip(self.arguments, variables, strict=True)
            if isinstance(variable, Numbers)
        ]
        design = Design(
            self.formula,
            self.left,
            self.columns,
            tuple(variables),
            self.crossings,
            self.intercept,
            self.keeps_missing,
            flagged=tuple(flagged),
            extremes={
                name: ends
                for name in columns_of(self.atoms)
                if (ends := extremes(values[name], train)) is not None
            },
            training_ranges=learn_ranges(arguments, values, train, self.functions),
            functions=dict(self.functions),
            groupings=self.groupings,
            imputed=tuple(imputed),
            copulas=copulas,
            exposure=None if self.exposure is None else float(np.median(self.exposure[train])),
        )
        design.check_rows(values, self.index)
        self._refuse_overflow(design, values)
        return design

    def _gaps(self, atoms: Sequence[Expression], values: Values, train: Integers) -> dict[str, int]:
        """Count, for each column, the training rows in which it makes one of the atoms missing."""
        missing = ((x, find_missing(x, values, self.functions)) for x in atoms)
        gaps = missing_by_column(missing, values)
        return {x: int(gaps[x][train].sum()) if x in gaps else 0 for x in columns_of(atoms)}

    def _refuse_overflow(self, design: Design, values: Values) -> None:
        """Refuse usable rows in which an interaction of huge numbers overflows."""
        if all(len(term) == 1 for term in self.crossings):
            return
        chunks = in_chunks(values, design.predictors, len(self.y), design.width)
        valid = np.concatenate([design.encode_values(*chunk).valid for chunk in chunks])
        if (lost := self.usable & ~valid).any():
            raise CalibqrError(
                f"An interaction is infinite in {which_rows(lost, self.index)}. Rescale the data."
            )


def read_formula(
    formula: str,
    frame: pd.DataFrame,
    *,
    missing: str = "drop",
    reserved: Iterable[object] = (),
    context: Mapping[str, Any] | None = None,
    also: Iterable[pd.DataFrame] = (),
) -> Draft:
    """Read a formula against its data, and refuse what cannot be fitted.

    Parameters
    ----------
    formula : str
    frame : DataFrame
    missing : {"drop", "keep", "raise"}
    reserved : iterable
        Columns that have another role, which the dot leaves out.
    context : dict, optional
        Constants and functions that the formula may name.
    also : iterable of DataFrame
        The caller's own validation and holdout rows. Their levels count as seen.

    Examples
    --------
    >>> frame = pd.DataFrame({"y": np.arange(1.0, 31), "x": np.arange(30), "g": list("abc") * 10})
    >>> design = read_formula("log(y) ~ .", frame).fit(np.arange(20))
    >>> design.link, design.linear_names()
    (('log', 0.0), ['Intercept', 'x', 'g[T.b]', 'g[T.c]'])
    """
    left_node, right_node = parse(formula)
    compiler = Compiler(formula, frame, checked_context(context))
    left = read_response(left_node, compiler)
    excluded = {*left.columns, *(as_spelt(str(name), frame.columns) for name in reserved)}
    dot = [name for name in map(str, frame.columns) if name not in excluded]
    expansion = Expansion(right_node, dot, compiler)
    # Subtracted atoms are compiled too, so that a misspelt "- id" does not leave id in.
    compiled = {label: compiler.expression(node) for label, node in expansion.atoms.items()}
    labels = {label: None for term in expansion.terms for label in term}
    positions = {label: position for position, label in enumerate(labels)}
    atoms = tuple(compiled[label] for label in labels)
    refuse_response_as_predictor(left, atoms, expansion, compiler)
    if len(frame) < limits.FEWEST_ROWS:
        raise CalibqrError(
            f"A fit needs at least {limits.FEWEST_ROWS} rows, and the data has {len(frame)}."
        )

    grouped = grouping_expressions(expansion.groupings, left)
    columns = _describe_columns(left, [*atoms, *grouped], frame)
    refuse_groups_as_factor(expansion.groupings, atoms, columns)
    predictors = set(columns_of([*atoms, *grouped]))
    columns, other_frames = _add_levels(columns, predictors, also)
    warn_of_ratios(expansion, compiler, columns)
    warn_of_twin_levels([column for column in columns if column.name in predictors])
    refuse_unknown_levels([*left.expressions, *atoms], columns)
    clean, values = clean_frame(columns, frame)
    arguments = tuple(argument_of(expansion.atoms[label], compiler) for label in labels)
    refuse_packed_dates((argument.expression for argument in arguments), values)
    warn_of_missing_codes([*left.expressions, *atoms], values)
    functions = {
        name: compiler.context[name]
        for expression in (*left.expressions, *atoms)
        for name in expression.functions
    }
    left = left.learn(values, len(frame), functions)
    for expression in left.expressions:
        check_row_by_row(expression, values, functions)
    y, ends = left.checked(values, frame.index, functions)
    gaps = missing_by_column(left.missing_parts(values, y), values)
    offsets = _offsets(atoms, expansion, columns)
    gaps |= missing_by_column(((x, find_missing(x, values, functions)) for x in offsets), values)
    usable = usable_rows(gaps, atoms, values, functions, missing, frame.index)
    if ends is not None and not (ends[usable, 0] < ends[usable, 1]).any():
        ends = None
    if ends is None and (least := y.min(where=usable, initial=np.inf)) == y.max(
        where=usable, initial=-np.inf
    ):
        raise CalibqrError(
            f"The response {left.name!r} is constant: it is {least:g} in every usable row, so "
            "there is nothing to predict."
        )
    crossings = tuple(tuple(positions[label] for label in term) for term in expansion.terms)
    draft = Draft(
        formula,
        clean,
        usable,
        y,
        ends,
        frame.index,
        left,
        columns,
        atoms,
        arguments,
        crossings,
        expansion.intercept,
        missing == "keep",
        functions,
        other_frames,
        learn_groupings(grouped, values, usable),
    )
    return _with_exposure(draft) if offsets else draft


def _offsets(
    atoms: Sequence[Expression], expansion: Expansion, columns: Sequence[Column]
) -> list[Expression]:
    """Return the offsets, and refuse any that is crossed with a term or is no number."""
    crossed = {label for term in expansion.terms if len(term) > 1 for label in term}
    others = {column.name for column in columns if column.kind != "number"}
    for each in (offsets := list(filter(is_offset, atoms))):
        if each.label in crossed:
            raise CalibqrError(
                f"{each.label} cannot be in an interaction. Add it to the other terms."
            )
        if each.is_column and each.columns[0] in others:
            raise CalibqrError(
                f"{each.label} needs numbers. Convert the column, as with pd.to_numeric."
            )
    return offsets


def _with_exposure(draft: Draft) -> Draft:
    """Decide whether the offsets are an exposure."""
    design, rows = draft.fit(np.flatnonzero(draft.usable)), len(draft.y)
    values = read_values(draft.columns, draft.clean)
    parts = (
        design.encode_values(*c) for c in in_chunks(values, design.predictors, rows, design.width)
    )
    total, kept = np.concatenate([design.offsets.of(part.numeric) for part in parts]), draft.usable
    offsets, is_censored = list(design.offset_terms.values()), draft.ends is not None
    if not is_exposure(offsets, total[kept], draft.left, draft.y[kept], is_censored):
        return draft
    if draft.groupings:
        raise CalibqrError(
            "An exposure cannot be used with (1 | g), whose effects are added and not multiplied. "
            "Use the groups as a plain factor, or name them in groups=."
        )
    return replace(draft, exposure=total)


def _describe_columns(
    left: Response, atoms: Sequence[Expression], frame: pd.DataFrame
) -> tuple[Column, ...]:
    expressions = [*left.expressions, *atoms]
    not_only_factors = {
        step.settings[0]
        for expression in expressions
        for step, following in zip(expression.steps, [*expression.steps[1:], None], strict=True)
        if step.operation == "column" and (following is None or following.operation != "factor")
    }
    names, predictors = columns_of(expressions), set(columns_of(atoms))
    columns = []
    for name, position in zip(names, column_positions(frame, names, USES), strict=True):
        series = frame.iloc[:, position]
        if len(left.measured) > 1 and name in set(columns_of(left.measured)) - predictors:
            columns.append(describe_response(name, series, is_bound=True))
        elif name == left.name:
            columns.append(describe_response(name, series))
        else:
            columns.append(describe_predictor(name, series, as_factor=name not in not_only_factors))
    return tuple(columns)


def _add_levels(
    columns: tuple[Column, ...], predictors: set[str], frames: Iterable[pd.DataFrame]
) -> tuple[tuple[Column, ...], tuple[Values, ...]]:
    """Add the levels of other frames to the columns, and read those frames' predictors."""
    read = []
    for frame in frames:
        values = read_values([column for column in columns if column.name in predictors], frame)
        read.append(values)
        columns = tuple(
            replace(column, levels=_extended(column.levels, values[column.name]))
            if column.kind == "factor" and column.name in values
            else column
            for column in columns
        )
    return columns, tuple(read)


def _extended(levels: tuple[str, ...], factor: pd.Categorical) -> tuple[str, ...]:
    return (*levels, *in_order(factor.categories[len(levels) :]))
