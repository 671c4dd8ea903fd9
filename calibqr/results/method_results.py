"""The parts of `Fit` that only one method has: the linear coefficients, and CLEAR's weights."""

import pandas as pd

from calibqr.errors import CalibqrError, check_choice
from calibqr.fitting.state import FitState
from calibqr.models.linear import inference, wald
from calibqr.models.linear.covariance import ESTIMATORS
from calibqr.models.linear.model import LinearModel


class LinearResults:
    """Coefficients, and inference on them."""

    _state: FitState

    @property
    def _linear(self) -> LinearModel:
        if not isinstance(model := self._state.choice, LinearModel):
            raise OtherMethodError.of("coefficients", "linear")
        return model

    def _fitted_lines(self) -> wald.Fitted:
        """Return the lines with the rows that they were fitted to."""
        return wald.Fitted(self._linear.lines, self._linear.shown, self._state.trained_on())

    @property
    def params(self) -> pd.DataFrame:
        """Linear only: a row per column of the design, and a column per level."""
        return inference.estimates(self._linear.coefficients())

    def conf_int(self, level: float = 0.95, *, alpha: float | None = None) -> pd.DataFrame:
        """Linear only: confidence intervals of `params`, with columns (quantile, lower or upper).

        Give the confidence as R's `level` or as statsmodels' `alpha`.
        """
        return inference.intervals(self._linear.coefficients(), level, alpha)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Linear only: a row per quantile and term, as broom's `tidy` gives.

        The columns are `term`, `quantile`, `estimate`, `std_error`, `statistic` (t), `p_value`,
        and the ends `lower` and `upper` of a confidence interval at `level`.
        """
        return inference.tidy(self._linear.coefficients(), level)

    def cov_params(self) -> pd.DataFrame:
        """Linear only: the joint covariance of `params` over all quantiles, by the fit's `se`.

        Both axes are (quantile, term), so ``.loc[0.5, 0.5]`` is the block of the median. It is
        computed from the fitted rows.
        """
        return inference.joint_covariance(*self._fitted_lines())

    def anova(self, other: "LinearResults | None" = None, *, se: str | None = None) -> pd.DataFrame:
        """Linear only: Wald tests, as R's `anova.rq`. They are computed from the fitted rows.

        The columns are `df`, `df_residual`, `statistic` (F) and `p_value`. The first row is the
        joint test. With groups, periods of time or a bootstrap, F has Hotelling's correction for
        their number.

        Parameters
        ----------
        other : Fit, optional
            Without it, test that the slopes are equal at all fitted quantiles; further rows test
            each slope alone. With a nested fit on the same rows, smaller or larger, test that
            the added terms are zero; further rows test each quantile alone.
        se : {"nid", "ker", "boot"}, optional
            The covariance to use. By default it is "boot" if the (larger) fit was bootstrapped,
            and otherwise "nid", as in R. Where too few rows lie near a line for "nid", it is "ker".
        """
        if se is not None:
            check_choice("se", se, ESTIMATORS)
        fitted = self._fitted_lines()
        if other is None:
            return wald.equal_slopes(fitted, se)
        if not isinstance(other, LinearResults):
            raise CalibqrError(
                f'other must be a fit with method="linear", got {type(other).__name__}. To test '
                "equal slopes across quantiles, leave it out."
            )
        return wald.nested(fitted, other._fitted_lines(), se)


class ClearResults:
    """The weights of the two parts of the uncertainty."""

    _state: FitState

    def _parameter(self, name: str) -> float:
        if name not in (parameters := self._state.choice.parameters()):
            raise OtherMethodError.of(name, "clear")
        return parameters[name]

    @property
    def lambda_(self) -> float:
        """CLEAR only: the weight of the epistemic part against the aleatoric."""
        return self._parameter("lambda")

    @property
    def gamma1(self) -> float:
        """CLEAR only: the factor on the aleatoric part, from the validation rows."""
        return self._parameter("gamma1")

    @property
    def gamma2(self) -> float:
        """CLEAR only: the factor on the epistemic part, `lambda_ * gamma1`."""
        return self._parameter("gamma2")


class OtherMethodError(CalibqrError, AttributeError):
    """An attribute that only another method has, so that `hasattr` answers too."""

    @classmethod
    def of(cls, name: str, method: str) -> "OtherMethodError":
        """Return the error for something that needs `method`."""
        return cls(f'This fit has no {name}. Fit with method="{method}".')
