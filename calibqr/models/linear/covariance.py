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
from calibqr.models.linear.problem import Problem
from calibqr.models.linear.solver import solve
from calibqr.plain import Flags, Floats

ESTIMATORS = ("ker", "nid", "boot")
_ON_LINE = 1e-7  # Wider than the solver's round-off, since the lines may come from coefficients.
_NO_SPREAD = 1e-4
_NEGLIGIBLE = 1e-8


class Root(NamedTuple):
    """A square root of one level's covariance, and the directions (columns) of unknown variance."""

    matrix: Floats
    unknown: Floats


def bandwidth(rows: int, tau: float) -> float:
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
        """The number of groups or of bootstrap draws, whichever is smaller; None with neither."""
        counts = [] if self.problem.groups is None else [int(self.problem.groups.max()) + 1]
        if self.se == "boot" and self.draws is not None:
            counts.append(self.draws.shape[1])
        return min(counts, default=None)

    def errors(self, roots: Iterable[Root]) -> Floats:
        """Return the standard errors of the kept coefficients as (columns, levels)."""
        back, errors = self.problem.back, []
        for root, coupling in zip(roots, self._coupling().diagonal(), strict=True):
            error = np.sqrt(coupling) * np.linalg.norm(root.matrix @ back.T, axis=0)
            is_zero = error < _ON_LINE * np.linalg.norm(back, axis=1)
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
                is_held = (spreads < _ON_LINE) & (np.arange(len(spreads)) < len(draws) - 1)
                yield Root(deviations, np.hstack([lone, axes[is_held].T]))
            return
        for tau, line, density in zip(self.taus, self.lines, self._densities(), strict=True):
            scaled = self.problem.x.T * (self.problem.weights * np.sqrt(density))
            values, axes = np.linalg.eigh(scaled @ scaled.T)
            known = values > 1e-12 * values[-1]
            bread = axes[:, known] / values[known] @ axes[:, known].T
            yield Root(self._meat(tau, line) @ bread, np.hstack([lone, axes[:, ~known]]))

    def _coupling(self) -> Floats:
        if self.replicates is None:
            return np.minimum.outer(self.taus, self.taus) - np.outer(self.taus, self.taus)
        return np.ones((len(self.taus),) * 2)

    @cached_property
    def _design_root(self) -> Floats:
        weighted = self.problem.x.T * self.problem.weights
        values, axes = np.linalg.eigh(weighted @ weighted.T)
        return np.asarray((axes * np.sqrt(values.clip(0))).T)

    def _meat(self, tau: float, line: Floats) -> Floats:
        """Return a square root of the sandwich's meat; with groups, each group's total score."""
        x, weights, groups = self.problem.x, self.problem.weights, self.problem.groups
        if groups is None:
            return self._design_root
        residual = self.problem.y - x @ line
        signs = tau - (residual < 0)
        if (on_line := np.abs(residual) < _ON_LINE).any():
            # Rows with a zero residual take the subgradient that makes the scores sum to zero.
            balance = -(weights * signs)[~on_line].sum() / weights[on_line].sum()
            signs[on_line] = np.clip(balance, tau - 1, tau)
        totals = np.array([np.bincount(groups, column) for column in x.T * (weights * signs)]).T
        return np.asarray(totals * np.sqrt(len(totals) / max(len(totals) - 1, 1)))

    def _densities(self) -> Iterator[Floats]:
        """Yield for each level the density at zero of each row's weighted residual.

        As in `rq`, a weight scales its whole row.
        """
        problem = self.problem
        widths = np.array([bandwidth(len(problem.y), tau) for tau in self.taus])
        if self.se == "ker":
            for tau, line, width in zip(self.taus, self.lines, widths, strict=True):
                yield _kernel_density(problem, line, tau, width)
            return
        # Hendricks and Koenker: a difference quotient of the lines on either side of the level.
        either_side = np.concatenate([self.taus - widths, self.taus + widths])
        lower, upper = np.split(solve(problem, either_side, n_jobs=self.n_jobs), 2)
        for difference, width in zip(upper - lower, widths, strict=True):
            rise = problem.x @ difference
            yield 2 * width / np.where(rise > _ON_LINE, rise * problem.weights, np.inf)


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
