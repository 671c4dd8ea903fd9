"""statsmodels' `QuantReg` on a standardised problem, made exact, with sandwich standard errors."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import linprog
from statsmodels.regression.quantile_regression import QuantReg, hall_sheather
from statsmodels.tools.sm_exceptions import ConvergenceWarning, IterationLimitWarning

from calibqr.calibration.normal import normal_score
from calibqr.plain import Floats, Integers

_ALIASED = 1e-10  # The share of a column's variance below which earlier columns explain it.
_ROUNDS = 30
_ROUND_OFF = 1e-9


class Solution(NamedTuple):
    """Coefficients and their standard errors at one level, for the problem's kept columns."""

    coefficients: Floats
    errors: Floats


def independent_columns(gram: Floats) -> tuple[list[int], Floats]:
    """Return the columns that earlier ones do not determine, and their Cholesky factor."""
    factor, kept = np.zeros_like(gram), list[int]()
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _ALIASED * gram[j, j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
            kept.append(j)
    return kept, factor[np.ix_(kept, kept)]


@dataclass(frozen=True)
class Problem:
    """A regression on orthonormal columns and a response of unit scale.

    `QuantReg` has absolute tolerances, so its results would otherwise depend on the units.
    The original coefficients are `scale * back @ solution`, with `centre` added to the intercept.
    """

    x: Floats
    y: Floats
    weights: Floats
    groups: Integers | None
    kept: list[int]
    back: Floats
    centre: float
    scale: float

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
        middles = np.median(matrix, axis=0) * (np.arange(matrix.shape[1]) > 0) * intercept
        matrix = matrix - middles
        sizes = np.abs(matrix).max(axis=0)
        matrix /= np.where(sizes > 0, sizes, 1)
        kept, factor = independent_columns(matrix.T @ matrix / len(y))
        whiten = np.linalg.inv(factor).T
        back = whiten / sizes[kept, None]
        back[:1] -= middles[kept] @ back
        centre = float(np.median(y)) * intercept
        scale = float(np.median(np.abs(y - centre)) or np.abs(y - centre).mean())
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        x = matrix[:, kept] @ whiten
        # What the columns explain must not set the scale of the tolerances either.
        unexplained = y - centre - x @ (x.T @ (y - centre) / len(y))
        scale = float(np.clip(np.median(np.abs(unexplained)), 1e-6 * scale, scale))
        return cls(x, (y - centre) / scale, weights, groups, kept, back, centre, scale)

    @property
    def round_off(self) -> float:
        """The distance from a line within which a response lies on it."""
        return _ROUND_OFF * self.scale

    def _reweighted(self, tau: float) -> Floats:
        """Return where `QuantReg` has got to after a few rounds, which is near the solution."""
        # The loss is proportional to the residual, so a weight can scale its whole row.
        model = QuantReg(self.y * self.weights, self.x * self.weights[:, None])
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            for unfinished in (IterationLimitWarning, ConvergenceWarning):
                warnings.simplefilter("ignore", unfinished)
            try:
                return np.asarray(model.fit(tau, max_iter=_ROUNDS, p_tol=1e-3).params)
            except np.linalg.LinAlgError:
                return np.asarray(self.x.T @ self.y / len(self.y))

    def _exact(self, tau: float, solution: Floats) -> Floats:
        """Finish as a linear programme over the rows near the line; the others keep their side.

        Reweighting only creeps up on the solution, for thousands of rounds if columns are many.
        """
        (n, width), weighted = self.x.shape, self.x * self.weights[:, None]
        residual, leverage = self.y - self.x @ solution, np.linalg.norm(self.x, axis=1) + 1e-9
        order = np.argsort(np.abs(residual) / leverage, kind="stable")
        size = max(3 * width, int(2 * np.sqrt(n * width)))
        while True:
            near, far = order[:size], order[size:]
            sides = tau - (residual[far] < 0)
            dual = linprog(
                -(self.y * self.weights)[near],
                A_eq=weighted[near].T,
                b_eq=-sides @ weighted[far],
                bounds=(tau - 1, tau),
                options={"presolve": False},
            )
            if dual.success:
                solution = -dual.eqlin.marginals
                if (np.sign(sides) * (self.y[far] - self.x[far] @ solution) > -_ROUND_OFF).all():
                    break
            if size >= n:
                break
            size *= 2
        return solution

    def solve(self, tau: float, exact: bool = True) -> Solution:
        """Fit one level."""
        solution = self._reweighted(tau)
        if exact:
            solution = self._exact(tau, solution)
        coefficients = self.scale * self.back @ solution
        coefficients[:1] += self.centre
        coefficients[np.abs(coefficients) < self.round_off * np.linalg.norm(self.back, axis=1)] = 0
        covariance = self.back @ self._covariance(self.y - self.x @ solution, tau) @ self.back.T
        return Solution(coefficients, self.scale * np.sqrt(np.diag(covariance).clip(0)))

    def _covariance(self, residual: Floats, tau: float) -> Floats:
        """Powell's kernel sandwich, R's `se="ker"`. Unlike statsmodels', it lets the noise vary."""
        reach = hall_sheather(len(residual), tau)
        while not reach < tau < 1 - reach:
            reach /= 2
        lower, upper = np.quantile(residual, [0.25, 0.75])
        spread = min(residual.std(ddof=1), (upper - lower) / 1.34)
        if spread < 1e-4:  # Over half the rows lie on the line, which then has no density.
            return np.full((len(self.kept),) * 2, np.nan)
        width = np.diff(normal_score([tau - reach, tau + reach]))[0] * spread
        density = np.exp(-np.square(residual / width) / 2) / (width * np.sqrt(2 * np.pi))
        weighted = self.x * self.weights[:, None]
        bread = np.linalg.pinv((weighted.T * density) @ self.x, hermitian=True)
        if self.groups is None:
            return np.asarray(tau * (1 - tau) * bread @ (weighted.T @ weighted) @ bread)
        codes = np.unique(self.groups, return_inverse=True)[1]
        totals = np.zeros((codes.max() + 1, len(self.kept)))
        np.add.at(totals, codes, weighted * (tau - (residual < 0))[:, None])
        correction = len(totals) / max(len(totals) - 1, 1)
        return np.asarray(correction * bread @ (totals.T @ totals) @ bread)
