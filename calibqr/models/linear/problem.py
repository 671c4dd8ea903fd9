"""A regression in standard form, so that no tolerance depends on the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from calibqr.models.linear.vertex import ROUND_OFF
from calibqr.plain import Floats, Integers

_DISTINCT = 1e-5  # A column stays if earlier ones leave this share of its spread unexplained.
# Sparse products pay on designs this wide and this empty. They need columns well apart.
_FEWEST_SPARSE_COLUMNS, _MOST_FILLED, _WELL_APART = 150, 0.05, 1e-3


class Sparse(NamedTuple):
    """A design's own sparse `columns`, which are the orthogonal ones times a `triangle`."""

    columns: Any
    triangle: Floats
    inverse: Floats

    @classmethod
    def of(cls, columns: Floats, triangle: Floats, inverse: Floats) -> "Sparse | None":
        """Return the sparse form, or None where it would not pay."""
        if len(triangle) < _FEWEST_SPARSE_COLUMNS:
            return None
        apart = np.abs(triangle.diagonal()) / np.linalg.norm(triangle, axis=0)
        if np.count_nonzero(columns) > _MOST_FILLED * columns.size or apart.min() < _WELL_APART:
            return None
        from scipy.sparse import csr_array

        return cls(csr_array(columns), triangle, inverse)


@dataclass(frozen=True)
class Problem:
    """A regression on orthogonal columns of mean square 1, and a response of unit scale.

    The coefficients of the design's `kept` columns are `scale * back @ line`, with `centre` added
    to the intercept. `back` is upper triangular. The weights have a mean of 1.

    `groups` are the clusters of the standard errors: the rows' groups, or else their periods of
    time. Rows that have both have the second as `periods`.
    """

    x: Floats
    y: Floats
    weights: Floats
    groups: Integers | None
    kept: list[int]
    back: Floats
    centre: float
    scale: float
    periods: Integers | None = None
    sparse: Sparse | None = None

    @classmethod
    def of(
        cls,
        matrix: Floats,
        y: Floats,
        intercept: bool,
        weights: Floats | None,
        groups: Integers | None,
    ) -> Self:
        """Standardise a design whose first column is the intercept, if it has one."""
        # Each column is centred on one of its values, so that a constant becomes exactly zero.
        some = matrix[:: len(y) // 200 + 1]
        middles = np.sort(some, axis=0)[len(some) // 2] * intercept
        middles[0] = 0
        centred = np.subtract(matrix, middles, order="F")
        sizes = np.maximum(centred.max(axis=0), -centred.min(axis=0))
        sizes[sizes == 0] = 1
        centred /= sizes
        kept, triangle = _independent_columns(centred, matrix, sizes)
        whiten = np.triu(np.linalg.inv(triangle))
        back = whiten / sizes[kept, None]
        back[:1] -= middles[kept] @ back
        sparse = Sparse.of(columns := centred.T[kept].T, triangle, whiten)
        x = (whiten.T @ columns.T).T if sparse is None else sparse.columns @ whiten
        centre = float(np.median(y)) * intercept
        y = y - centre
        scale = float(np.median(np.abs(y)) or np.abs(y).mean() or 1)
        # The tolerances should follow the scale of the residuals, and not that of the response.
        unexplained = y - x @ (y @ x / len(y))
        scale = float(np.clip(np.median(np.abs(unexplained)), 1e-6 * scale, scale))
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls(x, y / scale, weights, codes, kept, back, centre, scale, sparse=sparse)

    def in_periods(self, periods: Integers | None) -> Self:
        """Return the problem with its rows clustered by these periods too."""
        if self.groups is None:
            return replace(self, groups=periods)
        return replace(self, periods=periods)

    @property
    def round_off(self) -> float:
        """The distance from a line within which a response lies on it, in its own units."""
        return ROUND_OFF * self.scale

    def gram(self, roots: Floats) -> Floats:
        """Return the cross-products of the columns, with each row multiplied by its root."""
        if self.sparse is None:
            scaled = self.x.T * roots
            return np.asarray(scaled @ scaled.T)
        scaled, inverse = self.sparse.columns * roots[:, None], self.sparse.inverse
        return np.asarray(inverse.T @ ((scaled.T @ scaled) @ inverse))

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return np.asarray(np.einsum("ij,ij->i", self.x, self.x) / len(self.y))

    @cached_property
    def units(self) -> Integers:
        """Each row's independent unit, from 0: its group, or else the row itself."""
        return np.arange(len(self.y)) if self.groups is None else self.groups

    @cached_property
    def lone_directions(self) -> Floats:
        """The directions (as columns) in which a line changes the fitted values of one unit only.

        The variance along them cannot be estimated, since a single unit determines them. They
        are the eigenvectors of eigenvalue 1 of that unit's block of the hat matrix.
        """
        x, directions = self.x, [np.empty((len(self.kept), 0))]
        if len(suspects := np.flatnonzero(np.bincount(self.units, self.leverage) > 0.99)):
            # Nearly collinear columns leave x a little short of orthogonal, which matters here.
            polish = np.linalg.inv(np.linalg.cholesky(x.T @ x)).T
            for unit in suspects:
                _, sizes, axes = np.linalg.svd(x[self.units == unit] @ polish, full_matrices=False)
                directions.append(np.sqrt(len(x)) * polish @ axes[sizes > 1 - 1e-8].T)
        return np.hstack(directions)

    def coefficients(self, lines: Floats) -> Floats:
        """Return the kept columns' coefficients as (columns, levels), from a line per level."""
        coefficients = self.scale * self.back @ lines.T
        coefficients[:1] += self.centre
        negligible = self.round_off * np.linalg.norm(self.back, axis=1, keepdims=True)
        return np.where(np.abs(coefficients) < negligible, 0.0, coefficients)

    def lines(self, coefficients: Floats) -> Floats:
        """Return the standardised lines that have these coefficients."""
        centred = coefficients.copy()
        centred[:1] -= self.centre
        return np.asarray(np.linalg.solve(self.back, centred / self.scale).T)


def _independent_columns(
    centred: Floats, matrix: Floats, sizes: Floats
) -> tuple[list[int], Floats]:
    """Return the columns that earlier ones do not determine, and the R of their QR decomposition.

    A column that is nearly a combination of earlier ones, as a year's cube is of its lower powers,
    is left out only if rounding in the data could account for what remains of it.
    """
    from scipy.linalg import qr_delete, solve_triangular

    triangle = np.linalg.qr(centred, mode="r") / np.sqrt(len(centred))
    spreads, kept = np.linalg.norm(triangle, axis=0), list[int]()
    rounding = None
    for column, spread in enumerate(spreads):
        if (at := len(kept)) == len(triangle):
            break
        if (remainder := abs(triangle[at, at])) <= _DISTINCT * spread:
            rounding = _rounding(matrix) / sizes if rounding is None else rounding
            parts = solve_triangular(triangle[:at, :at], triangle[:at, at]) if at else np.zeros(0)
            if remainder <= rounding[column] + np.abs(parts) @ rounding[kept]:
                triangle = qr_delete(np.eye(len(triangle)), triangle, at, which="col")[1]
                continue
        kept.append(column)
    return kept, triangle[: len(kept), : len(kept)]


def _rounding(matrix: Floats) -> Floats:
    """Return the error that each column's values may have from how they were stored.

    Whole numbers lose digits only in our own arithmetic. Others may have passed through single
    precision, or through a text file with ten digits.
    """
    rounding = np.empty(matrix.shape[1])
    for at, column in enumerate(matrix.T):
        digits = np.ldexp(np.frexp(column)[0], 24)
        is_whole, is_single = (column == column.round()).all(), (digits == digits.round()).all()
        rounding[at] = np.abs(column).max() * (1e-13 if is_whole else 1e-7 if is_single else 1e-10)
    return rounding
