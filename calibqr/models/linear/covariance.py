"""The sampling covariance of standardised lines, within a level and across levels.

Each estimator gives a matrix square root per level. The covariance of the lines at levels i and j
is `coupling[i, j] * root(i).T @ root(j)`, so standard errors need only one root at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.data.limits import LINEAR_CELLS
from calibqr.errors import CalibqrError
from calibqr.models.linear.clusters import excess_totals, totals
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.models.linear.vertex import ON_LINE
from calibqr.plain import Flags, Floats

ESTIMATORS = ("ker", "nid", "boot")
_NO_SPREAD = 1e-4
_NEGLIGIBLE = 1e-8


class Root(NamedTuple):
    """A square root of one level's covariance, and the directions (columns) of unknown variance."""

    matrix: Floats
    unknown: Floats


def bandwidth(rows: float, tau: float) -> float:
    """Return Hall and Sheather's bandwidth in τ, halved until it stays within (0, 1)."""
    z, critical = normal_score([tau, 0.975])
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    width = float(np.cbrt(1.5 * (critical * density) ** 2 / (2 * z**2 + 1) / rows))
    while not width < tau < 1 - width:
        width /= 2
    return width


def check_joint_size(columns: int, levels: int) -> None:
    """Refuse a joint covariance that is too large, before any of it is allocated."""
    if (columns * levels) ** 2 > LINEAR_CELLS:
        raise CalibqrError(
            f"The joint covariance of {columns:,} columns at {levels} quantiles would hold more "
            f"than {LINEAR_CELLS:,} numbers. Fit fewer, as with quantiles=[0.1, 0.5, 0.9]."
        )


def depends_on(combinations: Floats, directions: Floats) -> Flags:
    """Mark the rows of `combinations` that change along any of the columns of `directions`."""
    along = np.square(combinations @ directions).sum(axis=1)
    return np.asarray(along > _NEGLIGIBLE * np.square(combinations).sum(axis=1))


@dataclass(frozen=True)
class Covariance:
    """An estimator, named as in R's `summary.rq`, applied to a line per level.

    `draws` are the bootstrap's lines as (levels, draws, columns), and only "boot" reads them.
    """

    problem: Problem
    taus: Floats
    lines: Floats
    se: str
    draws: Floats | None = None
    n_jobs: int | None = 1

    @property
    def replicates(self) -> int | None:
        """The least of the numbers of groups, periods and bootstrap draws; None without any."""
        clusterings = self.problem.groups, self.problem.periods
        counts = [int(codes.max()) + 1 for codes in clusterings if codes is not None]
        if self.se == "boot" and self.draws is not None:
            counts.append(self.draws.shape[1])
        return min(counts, default=None)

    @cached_property
    def effective_rows(self) -> list[float]:
        """For each line, the rows over the design effect that clusters give its coefficients."""
        rows = float(len(self.problem.y))
        if self.problem.groups is None:
            return [rows] * len(self.taus)
        effects = (
            np.square(self._meat(*level)).sum() / (np.square(self._scores(*level)).sum() or 1)
            for level in zip(self.taus, self.lines, strict=True)
        )
        return [rows / max(float(effect), 1) for effect in effects]

    def errors(self, roots: Iterable[Root]) -> Floats:
        """Return the standard errors of the kept coefficients as (columns, levels)."""
        back, errors = self.problem.back, []
        for root, coupling in zip(roots, self._coupling().diagonal(), strict=True):
            error = np.sqrt(coupling) * np.linalg.norm(root.matrix @ back.T, axis=0)
            is_zero = error < ON_LINE * np.linalg.norm(back, axis=1)
            errors.append(np.where(is_zero | depends_on(back, root.unknown), np.nan, error))
        return np.asarray(self.problem.scale * np.array(errors).T)

    def joint(self, roots: list[Root], combinations: Floats) -> Floats:
        """Return the joint covariance of linear combinations of the lines, ordered by level."""
        stacked = np.hstack([root.matrix @ combinations.T for root in roots])
        blocks = (stacked.T @ stacked).reshape((len(roots), len(combinations)) * 2)
        blocks *= self._coupling()[:, None, :, None]
        return np.asarray(blocks.reshape(stacked.shape[1], stacked.shape[1]))

    def roots(self) -> Iterator[Root]:
        """Yield the square root of each level's covariance."""
        lone = self.problem.lone_directions
        if self.se == "boot" and self.draws is not None:
            for draws in self.draws:
                deviations = (draws - draws.mean(axis=0)) / np.sqrt(len(draws) - 1)
                _, spreads, axes = np.linalg.svd(deviations, full_matrices=False)
                # Ties can fix a line in some directions. Centring removes one dimension anyway.
                is_held = (spreads < ON_LINE) & (np.arange(len(spreads)) < len(draws) - 1)
                yield Root(deviations, np.hstack([lone, axes[is_held].T]))
            return
        for tau, line, (bread, unknown) in zip(self.taus, self.lines, self._breads(), strict=True):
            yield Root(self._meat(tau, line) @ bread, np.hstack([lone, unknown]))

    def excess_roots(self) -> Iterator[Floats]:
        """Yield a square root of what periods add to each level's covariance under groups."""
        for tau, line, (bread, _) in zip(self.taus, self.lines, self._breads(), strict=True):
            yield excess_totals(self._scores(tau, line), self.problem) @ bread

    def _breads(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield each level's inverse information, and the directions in which there is none."""
        for density in self._densities():
            yield _inverse(self.problem.gram(self.problem.weights * np.sqrt(density)))

    def _coupling(self) -> Floats:
        if self.replicates is None:
            return np.minimum.outer(self.taus, self.taus) - np.outer(self.taus, self.taus)
        return np.ones((len(self.taus),) * 2)

    @cached_property
    def _design_root(self) -> Floats:
        values, axes = np.linalg.eigh(self.problem.gram(self.problem.weights))
        return np.asarray((axes * np.sqrt(values.clip(0))).T)

    def _meat(self, tau: float, line: Floats) -> Floats:
        """Return a square root of the sandwich's meat; with clusters, each one's total score."""
        if (problem := self.problem).groups is None:
            return self._design_root
        by_group = totals(scores := self._scores(tau, line), problem.groups)
        if problem.periods is None:
            return by_group
        return np.vstack([by_group, excess_totals(scores, problem)])

    def _scores(self, tau: float, line: Floats) -> Floats:
        """Return each row's term in the line's estimating equations."""
        x, weights = self.problem.x, self.problem.weights
        residual = self.problem.y - x @ line
        signs = tau - (residual < 0)
        if (on_line := np.abs(residual) < ON_LINE).any():
            # Rows with a zero residual take the subgradient that makes the scores sum to zero.
            balance = -(weights * signs)[~on_line].sum() / weights[on_line].sum()
            signs[on_line] = np.clip(balance, tau - 1, tau)
        return np.asarray(x * (weights * signs)[:, None])

    def _densities(self) -> Iterator[Floats]:
        """Yield for each level the density at zero of each row's weighted residual.

        As in `rq`, a weight scales its whole row.
        """
        problem = self.problem
        if self.se == "ker":
            # The kernel ignores clusters, since a wider one would overstate the tails' density.
            for tau, line in zip(self.taus, self.lines, strict=True):
                yield _kernel_density(problem, line, tau, bandwidth(len(problem.y), tau))
            return
        widths = np.array([*map(bandwidth, self.effective_rows, self.taus)])
        # Hendricks and Koenker: a difference quotient of the lines on either side of the level.
        either_side = np.concatenate([self.taus - widths, self.taus + widths])
        lower, upper = np.split(solve(problem, either_side, n_jobs=self.n_jobs), 2)
        for difference, width in zip(upper - lower, widths, strict=True):
            rise = problem.x @ difference
            yield 2 * width / np.where(rise > ON_LINE, rise * problem.weights, np.inf)


def _inverse(information: Floats) -> tuple[Floats, Floats]:
    """Return a pseudo-inverse, and the directions in which there is no information."""
    from scipy.linalg import lapack

    # Cholesky's factor is several times faster than eigenvectors, where it is safe.
    factor, has_failed = lapack.dpotrf(information)
    if not has_failed and lapack.dpocon(factor, np.linalg.norm(information, 1))[0] > 1e-10:
        upper = lapack.dpotri(factor)[0]
        return upper + np.triu(upper, 1).T, upper[:, :0]
    values, axes = np.linalg.eigh(information)
    known = values > 1e-12 * values[-1]
    return axes[:, known] / values[known] @ axes[:, known].T, axes[:, ~known]


def _kernel_density(problem: Problem, line: Floats, tau: float, width: float) -> Floats:
    """Return Powell's kernel estimate, which lets the noise vary from row to row."""
    residual = problem.y - problem.x @ line
    lower, upper = np.quantile(residual, [0.25, 0.75])
    if upper - lower < _NO_SPREAD:  # Over half the residuals are zero, so there is no density.
        return np.zeros(len(residual))
    residual *= problem.weights
    lower, upper = np.quantile(residual, [0.25, 0.75])
    spread = min(residual.std(ddof=1), (upper - lower) / 1.34)
    scale = np.diff(normal_score([tau - width, tau + width]))[0] * spread
    return np.asarray(np.exp(-np.square(residual / scale) / 2) / (scale * np.sqrt(2 * np.pi)))
