"""The dense design matrix of the linear method, with treatment contrasts as patsy codes them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibqr.design.features import AVERAGE_LEVEL
from calibqr.design.pieces import MISSING_LABEL, Factor, Numbers, Piece
from calibqr.plain import Floats, Integers


@dataclass(frozen=True)
class Block:
    """The columns that multiply some pieces. Each part is a piece's position and its columns.

    A factor's columns are the codes that get a dummy.
    """

    term: tuple[int, ...]
    parts: tuple[tuple[int, Sequence[int]], ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return math.prod(len(columns) for _, columns in self.parts)

    def names(self, pieces: Sequence[Piece], labels: Sequence[str]) -> list[str]:
        """Name the columns, the first part's varying fastest."""
        parts = [_names(pieces[at], labels[at], columns) for at, columns in reversed(self.parts)]
        return [":".join(reversed(names)) for names in itertools.product(*parts)]


def _names(piece: Piece, label: str, columns: Sequence[int]) -> list[str]:
    if isinstance(piece, Numbers):
        return [label] if piece.width == 1 else [f"{label}[{column}]" for column in columns]
    mark = "" if len(columns) == len(piece.levels) else "T."
    return [f"{label}[{mark}{piece.levels[code] or MISSING_LABEL}]" for code in columns]


def plan_blocks(
    pieces: Sequence[Piece], terms: Sequence[tuple[int, ...]], intercept: bool
) -> list[Block]:
    """Decide where a factor needs all of its dummies, and where other terms span one of them."""
    import patsy

    # The coding depends only on which pieces are factors, so two rows of stand-ins decide it.
    stand_ins = {
        str(at): ["a", "b"] if isinstance(piece, Factor) else np.zeros(2)
        for at, piece in enumerate(pieces)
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
                piece = pieces[at := int(factor.name())]
                if isinstance(piece, Numbers):
                    parts.append((at, range(piece.width)))
                    continue
                # A lone level keeps its constant column, which the fit then names as left out.
                full = subterm.contrast_matrices[factor].matrix.shape[1] == 2
                parts.append((at, piece.order if full else piece.order[1:] or piece.order))
            blocks.append(Block(term, tuple(parts)))
    return blocks


def dummies(factor: Factor, codes: Integers, columns: Sequence[int]) -> Floats:
    """Return a dummy for each code in `columns`; an average level has their training means."""
    wanted = np.asarray(columns)
    matrix: Floats = (codes[:, None] == wanted).astype(np.float64)
    matrix[codes == AVERAGE_LEVEL] = np.asarray(factor.shares)[wanted]
    return matrix
