"""Effects in a linear fit: its own lines, with standard errors by the delta method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.design.design import Design
from calibqr.diagnostics.marginal.estimator import Estimates, unrounded
from calibqr.models.linear.covariance import depends_on
from calibqr.models.linear.estimation import fit_lines, fitted_covariance, residual_freedom
from calibqr.models.linear.lines import Lines
from calibqr.models.linear.model import LinearModel
from calibqr.models.sample import Sample
from calibqr.plain import Floats

_STEP = 1e-6  # In units of the residuals, for the derivative of the inverse link.


class DeltaMethod:
    """Linear quantile regressions at some levels, with the covariance that the fit's `se` names."""

    def __init__(
        self, model: LinearModel, rows: Sample, design: Design, taus: Sequence[float], seed: int
    ) -> None:
        """`rows` are the model's training rows, and `design` encodes the counterfactual rows."""
        rows = rows.unwarped()
        se, self._design, self._outcome = model.lines.se or "ker", design, rows.outcome
        # The lines of an older saved fit did not look for dependence over time.
        ignores_time = rows.time is not None and model.lines.period is None
        if ignores_time or not set(taus) <= set(model.lines.levels):
            self._lines = fit_lines(rows, taus, se=se, seed=seed)
        else:
            self._lines = _at_levels(model.lines, taus)
        self._freedom = residual_freedom(self._lines, rows)
        self._covariance = fitted_covariance(self._lines, len(taus), rows, se)
        self._roots, kept = list(self._covariance.roots()), self._lines.kept
        # Each column that was left out, as a combination of the others.
        self._aliases = np.zeros((kept.sum(), 0))
        if not kept.all():
            problem = self._covariance.problem
            left_out = rows.design.linear_matrix(rows.features())[:, ~kept]
            self._aliases = problem.back @ (problem.x.T @ left_out) / len(rows)

    def estimates(self, clean: pd.DataFrame) -> Estimates:
        """Return the lines on the response's scale, unsorted, so that they agree with `params`."""
        lines, features = self._lines, self._design.encode(clean)
        matrix = lines.design.linear_matrix(features)
        linked = matrix[:, lines.kept] @ lines.coefficients[lines.kept]
        linked += features.offsets.of(features.numeric)[:, None]
        linked[~features.valid] = np.nan
        step = _STEP * self._covariance.problem.scale
        (below, above), outcome = (linked - step, linked + step), self._outcome
        rates = (unrounded(outcome, above) - unrounded(outcome, below)) / (above - below)
        return Estimates(unrounded(outcome, linked), rates, matrix)

    def is_estimable(self, gradient: Floats) -> bool:
        """Tell whether a linear combination is the same whichever collinear columns are dropped."""
        kept = self._lines.kept
        implied, sizes = gradient[kept] @ self._aliases, np.abs(gradient[kept]) @ abs(self._aliases)
        slack = 1e-6 * (sizes + np.abs(gradient).max())
        return bool((np.abs(gradient[~kept] - implied) <= slack).all())

    def variance(self, level: int, gradient: Floats) -> tuple[float, float]:
        """Return the variance of a combination of one line's coefficients; NaN if it is unknown."""
        problem, kept = self._covariance.problem, self._lines.kept
        combination = problem.scale * gradient[None, kept] @ problem.back
        variance = self._covariance.joint(self._roots, combination)[level, level]
        # A line that tied responses hold in place has no variance to estimate.
        is_unknown = depends_on(combination, self._roots[level].unknown)[0] or not variance > 0
        return np.nan if is_unknown else float(variance), self._freedom


def _at_levels(lines: Lines, taus: Sequence[float]) -> Lines:
    at = [lines.levels.index(tau) for tau in taus]
    return replace(
        lines,
        levels=tuple(taus),
        coefficients=lines.coefficients[:, at],
        errors=lines.errors[:, at],
        draws=None if lines.draws is None else lines.draws[at],
        unidentified=None if lines.unidentified is None else lines.unidentified[:, at],
    )
