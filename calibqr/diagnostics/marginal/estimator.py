"""What the two estimators share: values that depend on coefficients with a known covariance."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from calibqr.calibration.outcome import Outcome
from calibqr.plain import Floats


@dataclass(frozen=True)
class Estimates:
    """Each row's values as (rows, levels), NaN in a row that cannot be predicted.

    At level j, their gradient in the coefficients is ``rates[:, [j]] * columns``.
    """

    values: Floats
    rates: Floats
    columns: Floats

    def gradients(self, shares: Floats) -> Floats:
        """Return the gradient of the rows' sum weighted by `shares`, as (levels, coefficients)."""
        return np.asarray((np.nan_to_num(self.rates) * shares[:, None]).T @ self.columns)


class Estimator(Protocol):
    """Estimated values, for one term's effects."""

    def estimates(self, clean: pd.DataFrame) -> Estimates:
        """Return the values of the averaged rows, with some column changed."""

    def is_estimable(self, gradient: Floats) -> bool:
        """Tell whether the rows determine this combination of the coefficients."""

    def variance(self, level: int, gradient: Floats) -> tuple[float, float]:
        """Return the variance of a linear combination at one level, and its degrees of freedom."""


def unrounded(outcome: Outcome, linked: Floats) -> Floats:
    """Return quantiles on the response's scale. Rounded ones would have no slope."""
    return replace(outcome, discrete=False).observe(linked)
