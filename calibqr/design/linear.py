"""The dense design matrix of the linear method, with contrasts where patsy puts them."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibqr.data.limits import DEGREE
from calibqr.design.features import AVERAGE_LEVEL, Features
from calibqr.design.variables import MISSING_LABEL, Factor, Numbers, Variable, product
from calibqr.formula.bases import learn_polynomial, polynomial
from calibqr.plain import Floats, Integers


@dataclass(frozen=True)
class Block:
    """A block of design columns, formed by multiplying the columns of some variables.

    Each part is a variable's position and its columns: for a factor, the codes that get a dummy.
    """

    term: tuple[int, ...]
    parts: tuple[tuple[int, Sequence[int]], ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(len(columns) for _, columns in self.parts)

    def names(self, variables: Sequence[Variable], labels: Sequence[str]) -> list[str]:
        """Name the columns, the first part's varying fastest."""
        parts = [_names(variables[at], labels[at], columns) for at, columns in reversed(self.parts)]
        return [":".join(reversed(names)) for names in itertools.product(*parts)]


@dataclass(frozen=True)
class LinearLayout:
    """The matrix's columns: the intercept, the blocks, then the flags of missing values.

    `spans` locates each numeric variable in `Features.numeric`, whose last columns are the flags.
    """

    variables: Sequence[Variable]
    labels: Sequence[str]
    spans: Mapping[tuple[int, ...], slice]
    intercept: bool
    blocks: Sequence[Block]
    flags: Sequence[str]

    @cached_property
    def widths(self) -> Counter[str]:
        """The number of columns of each term."""
        widths = Counter({"Intercept": int(self.intercept)})
        for block in self.blocks:
            widths[":".join(self.labels[at] for at in block.term)] += block.width
        widths.update(self.flags)
        return widths

    def names(self) -> list[str]:
        """Name the columns."""
        names = [name for block in self.blocks for name in block.names(self.variables, self.labels)]
        return ["Intercept"] * self.intercept + names + list(self.flags)

    def matrix(self, features: Features) -> Floats:
        """Return the matrix of some rows."""
        matrix = np.ones((len(features), self.widths.total()))
        factors = {at: x for at, x in enumerate(self.variables) if isinstance(x, Factor)}
        codes = dict(zip(factors, features.codes.T, strict=True))
        start = int(self.intercept)
        for block in self.blocks:
            matrix[:, start : start + block.width] = product(
                [
                    contrasts(factors[at], codes[at], columns)
                    if at in codes
                    else features.numeric[:, self.spans[at,]]
                    for at, columns in block.parts
                ]
            )
            start += block.width
        matrix[:, start:] = features.numeric[:, features.numeric.shape[1] - len(self.flags) :]
        return matrix


def _names(variable: Variable, label: str, columns: Sequence[int]) -> list[str]:
    if isinstance(variable, Numbers):
        return [label] if variable.width == 1 else [f"{label}[{column}]" for column in columns]
    if _has_polynomials(variable, columns):
        degrees = range(1, len(columns) + 1)
        return [label + (f".{'LQC'[n - 1]}" if n < 4 else f"^{n}") for n in degrees]
    mark = "" if len(columns) == len(variable.levels) else "T."
    return [f"{label}[{mark}{variable.levels[code] or MISSING_LABEL}]" for code in columns]


def plan_blocks(
    variables: Sequence[Variable], terms: Sequence[tuple[int, ...]], intercept: bool
) -> list[Block]:
    """Return each term's blocks. A factor drops its reference level where other terms span it."""
    import patsy

    # The coding depends only on which variables are factors, so two rows of stand-ins decide it.
    stand_ins = {
        str(at): ["a", "b"] if isinstance(variable, Factor) else np.zeros(2)
        for at, variable in enumerate(variables)
    }
    described = {term: patsy.Term([patsy.LookupFactor(str(at)) for at in term]) for term in terms}
    listed = [patsy.INTERCEPT] * intercept + list(described.values())
    [info] = patsy.design_matrix_builders(
        [listed], lambda: iter([stand_ins]), patsy.EvalEnvironment([])
    )
    blocks = []
    for term, description in described.items():
        for subterm in info.term_codings[description]:
            parts: list[tuple[int, Sequence[int]]] = []
            for factor in subterm.factors:
                variable = variables[at := int(factor.name())]
                if isinstance(variable, Numbers):
                    parts.append((at, range(variable.width)))
                    continue
                # A lone level keeps its constant column, which the fit then names as left out.
                full = subterm.contrast_matrices[factor].matrix.shape[1] == 2
                parts.append((at, variable.order if full else variable.order[1:] or variable.order))
            blocks.append(Block(term, tuple(parts)))
    return blocks


def dummies(factor: Factor, codes: Integers, columns: Sequence[int]) -> Floats:
    """Return a dummy for each code in `columns`; an average level has their training means."""
    wanted = np.asarray(columns)
    matrix: Floats = (codes[:, None] == wanted).astype(np.float64)
    matrix[codes == AVERAGE_LEVEL] = np.asarray(factor.shares)[wanted]
    return matrix


def _has_polynomials(factor: Factor, columns: Sequence[int]) -> bool:
    """Tell whether R's contr.poly applies. A level for missing values has no place in an order."""
    in_order = factor.is_ordered and None not in factor.levels
    return in_order and len(columns) < len(factor.levels) <= DEGREE + 1


def contrasts(factor: Factor, codes: Integers, columns: Sequence[int]) -> Floats:
    """Return a factor's columns: dummies, or orthogonal polynomials if it is ordered."""
    if not _has_polynomials(factor, columns):
        return dummies(factor, codes, columns)
    ranks = np.arange(len(factor.order), dtype=np.float64)
    table = polynomial(ranks, *learn_polynomial(ranks, len(columns), False))
    return dummies(factor, codes, factor.order) @ table
