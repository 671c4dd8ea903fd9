"""The part of `Fit` that only the linear method has."""

import pandas as pd

from calibqr.models.linear import inference
from calibqr.models.linear.model import LinearModel
from calibqr.results.base import HoldsState, OtherMethodError


class LinearResults(HoldsState):
    """Coefficients, and inference on them."""

    @property
    def _linear(self) -> LinearModel:
        if not isinstance(model := self._state.model, LinearModel):
            raise OtherMethodError.of("coefficients", "linear")
        return model

    @property
    def params(self) -> pd.DataFrame:
        """Linear only: a row per column of the design, and a column per level."""
        return inference.estimates(self._linear.coefficients())

    def conf_int(self, level: float = 0.95, *, alpha: float | None = None) -> pd.DataFrame:
        """Linear only: confidence intervals of `params`, with columns (quantile, lower or upper).

        Give the confidence as R's `level` or as statsmodels' `alpha`.
        """
        return inference.intervals(self._linear.coefficients(), level, alpha)
