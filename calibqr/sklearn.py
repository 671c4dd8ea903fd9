"""calibqr as a scikit-learn estimator."""

import inspect
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    column_or_1d,
    validate_data,
)

from calibqr.api import cgqr
from calibqr.data.frames import as_frame, listing
from calibqr.data.levels import factor_type, to_factor
from calibqr.data.limits import FEWEST_ROWS
from calibqr.errors import CalibqrError, check_share, warn
from calibqr.formula.syntax import parse
from calibqr.models.control import Control
from calibqr.plain import Floats

_DEFAULTS = {name: p.default for name, p in inspect.signature(cgqr).parameters.items()}


def _right_side(formula: object) -> str:
    """Return the terms that `formula` names, after any leading ~."""
    if formula is None:
        return "."
    if not isinstance(formula, str):
        raise CalibqrError(f'formula must be text, such as "x0 + log(x1)", got {formula!r}.')
    right = formula.strip().removeprefix("~").strip()
    try:
        parse(right)
    except CalibqrError:
        return right
    raise CalibqrError(
        f"formula={formula!r} has a response, but here y is given to fit(). Write only the part "
        "after the ~."
    )


class CGQRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`cgqr` on the columns of an array or a data frame, for pipelines and model selection.

    A frame may hold text, categories, dates and missing values. A level that the fit never saw is
    taken as missing, with a warning, so that every fold of a cross-validation can be scored.

    Parameters
    ----------
    formula : str, optional
        A right-hand side over the columns of `X`, such as ``"ns(age, 4) + sex"``; by default all
        of them. An array's columns are `x0`, `x1` and so on.
    quantile : float
        The level that `predict` returns by default, and so the one that scorers see.
    missing : {"keep", "auto", "drop", "raise"}
        As in `cgqr`, but by default the linear method too keeps rows that lack a predictor.
    random_state : int, RandomState or None
        The `seed` of `cgqr`.
    eps, method, validation, holdout, folds, refit, support, discrete, copies, monotone, slack, \
sharpness, objective, recalibrate, control, level, bootstraps, models, se, effort, max_rows, \
device, n_jobs
        As in `cgqr`.

    Attributes
    ----------
    fit_ : Fit
        The fit itself, for `summary()`, `report()` and the rest.

    Examples
    --------
    >>> x = np.arange(200.0)[:, None]
    >>> model = CGQRegressor(method="linear", holdout=0).fit(x, 2 * x[:, 0] + 1)
    >>> model.predict([[10.0]]).round(2)
    array([21.])
    """

    def __init__(
        self,
        eps: float = 0.05,
        *,
        formula: str | None = None,
        quantile: float = 0.5,
        method: str = "network",
        validation: str | float = "auto",
        holdout: str | float = "auto",
        folds: int | str | None = "auto",
        refit: str | bool = "auto",
        support: tuple[float | None, float | None] | None = None,
        discrete: str | bool = "auto",
        missing: str = "keep",
        copies: str = "auto",
        monotone: Mapping[str, int] | None = None,
        slack: float | None = 0.01,
        sharpness: str = "interval",
        objective: str | Sequence[str] = "pinball",
        recalibrate: str | bool = "auto",
        control: Control | None = None,
        level: float = 0.95,
        bootstraps: int = 100,
        models: Sequence[Any] | None = None,
        se: str = "auto",
        effort: str = "default",
        max_rows: int | None = None,
        device: Any = "auto",
        n_jobs: int | None = 1,
        random_state: Any = 0,
    ) -> None:
        given = dict(locals())
        for name in given.keys() - {"self"}:
            setattr(self, name, given[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Check the predictors against those of the fit, and name their columns."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_frame(X, "X")
        else:
            finite = True if self.missing == "raise" else "allow-nan"
            frame = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite=finite))
        numbered = [f"x{j}" for j in range(self.n_features_in_)]
        return frame.set_axis(list(getattr(self, "feature_names_in_", numbered)), axis=1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `y` on the columns of `X`. `sample_weight` is `cgqr`'s `weights`, or one for all."""
        settings = self.get_params(deep=False)
        check_share("quantile", settings.pop("quantile"), 0.5)
        right, seed = _right_side(settings.pop("formula")), settings.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        frame = self._frame(X, reset=True)
        if y is None:
            raise CalibqrError("CGQRegressor requires y to be passed, but the target y is None.")
        if getattr(getattr(y, "dtype", None), "names", None) or getattr(y, "shape", ())[1:] == (2,):
            raise CalibqrError(
                "y should be a 1d array of numbers. scikit-learn's scorers take y as exact, so for "
                'a censored response use cgqr("Surv(time, event) ~ ...") and cross_validate.'
            )
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        if len(frame) < FEWEST_ROWS:
            raise CalibqrError(
                f"A fit needs at least {FEWEST_ROWS} rows, and X has n_samples={len(frame)}, "
                f"n_features={self.n_features_in_}."
            )
        response = "y"
        # A formula that names y by mistake must not be given the response as a predictor.
        named = {node.text for node in parse(f"y ~ {right}")[1].walk()}
        while response in frame.columns or response in named:
            response += "_"
        # An argument at its default is left out, since another method would refuse it.
        changed = {
            name: value
            for name, value in settings.items()
            if not (np.isscalar(value) and value == _DEFAULTS[name])
        }
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if weights is not None and weights.ndim == 0 and weights.dtype.kind in "iuf":
            weights = np.full(len(frame), weights)
        self.fit_ = cgqr(
            f"{response} ~ {right}",
            frame.assign(**{response: y}),
            weights=weights,
            seed=seed,
            progress=False,
            **changed,
        )
        return self

    def _new(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "fit_")
        frame, known = self._frame(X, reset=False), {}
        keeps_missing = self.fit_._state.design.keeps_missing
        for name, levels in self.fit_.xlevels.items() if keeps_missing else ():
            unseen = to_factor(frame[name], factor_type(levels)).codes >= len(levels)
            if unseen.any():
                values = listing(frame[name][unseen].unique())
                warn(f"Column {name!r} has new levels, taken as missing: {values}.")
                known[name] = frame[name].astype(object).mask(unseen)
        return frame.assign(**known)

    def predict(self, X: Any, quantiles: float | Sequence[float] | None = None) -> Floats:
        """Predict the level `quantile`, or the given `quantiles`: a column for each of a list."""
        new, levels = self._new(X), self.quantile if quantiles is None else quantiles
        return np.array(self.fit_.predict(new, levels))

    def predict_interval(self, X: Any, level: float | None = None) -> Floats:
        """Return conformal intervals as two columns, lower and upper; see `Fit.interval`."""
        new = self._new(X)
        return np.array(self.fit_.interval(new, level)[["lower", "upper"]])
