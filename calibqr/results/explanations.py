"""The part of `Fit` that says what the model has learned."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from calibqr.diagnostics.explain.background import training_background
from calibqr.diagnostics.groups import effects_table
from calibqr.diagnostics.inspection import Inspection
from calibqr.errors import checking_keywords
from calibqr.fitting.state import FitState
from calibqr.results import shapley_values

if TYPE_CHECKING:
    from calibqr.diagnostics.marginal.table import Kept


class Explanations:
    """Partial dependence, marginal effects, permutation importance and Shapley values."""

    _state: FitState

    @cached_property
    def _kept_effects(self) -> "Kept":
        return {}

    def effects(
        self,
        term: str,
        quantiles: float | Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Return the partial dependence of the quantiles on one predictor, in its own units.

        The columns are `term`, its `value`, the probability `quantile`, and the `estimate` there,
        averaged over the other predictors. With a censored response that average is the median,
        which is infinite where most rows do not reach the quantile.

        Parameters
        ----------
        term : str
            A column, or a value that the formula derives, such as ``hour(t)`` or ``I(a/b)``.
        quantiles : float or sequence of float
        by : str, optional
            A predictor of few values. Each gets a curve, and a column of that name tells which.
        at : dict, optional
            Values at which to fix other predictors, in place of averaging over them.
        """
        return Inspection(self._state).effect(term, quantiles, by, at)

    def marginal_effects(
        self,
        term: str | Sequence[str] | None = None,
        quantiles: float | Sequence[float] | None = None,
        *,
        of: str | None = None,
        above: float | Sequence[float] | None = None,
        by: str | None = None,
        level: float = 0.95,
        progress: str | bool = "auto",
    ) -> pd.DataFrame:
        """Return average effects on the quantiles, the mean or a chance, with their intervals.

        A number gets its average slope. A factor, or a number with two values, gets each level's
        average difference from the reference. Both are on the scale of the response, before any
        rounding. They describe the model, and are causal only under assumptions of your own.

        A linear fit's quantiles use its lines and the delta method. Everything else, and a linear
        fit with point masses, is first corrected by the fitted rows' residuals, so an estimate
        can differ from the slope of `effects`. Standard errors allow for weights, groups and
        periods of time. Results are kept, so asking again costs nothing.

        With `(1 | g)`, the effects are those on the quantiles of a new group. They are estimated
        without any `monotone` constraint, so they can test it. With censored times, they are the
        effects on min(time, follow-up), and only a linear fit has them for quantiles.

        Parameters
        ----------
        term : str or list of str, optional
            By default every predictor. A computed term such as ``log(x)`` gives the slope per
            unit of that term.
        quantiles : float or sequence of float, optional
            By default 0.1, 0.5 and 0.9.
        of : "mean", optional
            Gives the effects on the mean, in place of those on quantiles.
        above : float or sequence of float, optional
            Gives the effects on P(Y > t) at each value t, which for times is survival.
        by : str, optional
            A predictor of few values, within each of which to average.
        level : float
            The confidence of each interval on its own.
        progress : "auto" or bool
            "auto" shows a bar on long work in a terminal or notebook.

        Returns
        -------
        DataFrame
            `term`, `contrast`, any column `by`, `quantile` or `above` if asked for, `estimate`,
            `std_error`, `lower` and `upper`.
        """
        from calibqr.diagnostics.marginal.table import functional_of, marginal_table

        state, functional = self._state.for_marginal_effects(), functional_of(quantiles, of, above)
        return marginal_table(state, self._kept_effects, term, functional, by, level, progress)

    def decompose(
        self, by: str, quantiles: float | Sequence[float] = (0.1, 0.5, 0.9), *, level: float = 0.95
    ) -> pd.DataFrame:
        """Split the gap between two groups' quantiles into composition and structure.

        The gap is the other level's quantile of the response less the reference level's.
        Composition is the part due to their different predictors, valued as the reference's are.
        Structure is the rest, as in Chernozhukov, Fernández-Val and Melly (2013). It is causal only
        under assumptions of your own.

        Parameters
        ----------
        by : str
            A predictor with two levels. Choose the reference with ``relevel`` in the formula.
        quantiles : float or sequence of float
        level : float
            The confidence of each interval on its own.

        Returns
        -------
        DataFrame
            `quantile`, `part` ("gap", "composition" or "structure"), `estimate`, `std_error`,
            `lower` and `upper`, in the units of the response.
        """
        from calibqr.diagnostics.marginal.decomposition import decomposition

        return decomposition(self._state.for_marginal_effects(), by, quantiles, level)

    def group_effects(self) -> pd.DataFrame:
        """Return the shrunk effect of each level of the terms such as `(1 | g)`, as lme4's `ranef`.

        The columns are `group`, `level`, its `n` rows, and its `estimate`: how far its median lies
        from that of the average level, on the scale of the formula's left side. `scale` is its
        spread over that of the average level, and is 1 unless the levels clearly differ in it.
        """
        return effects_table(self._state)

    def importance(self) -> pd.DataFrame:
        """Return the permutation importance of each term, for the centre and for the spread.

        A term's columns are shuffled wherever they appear, so `x` and `I(x^2)` score alike, and
        `x:g` scores for `x` and `g` together. `columns` names them.
        """
        return Inspection(self._state).importance

    @checking_keywords
    def explain(
        self, new: Any, of: float | str = 0.5, *, level: float | None = None, background: Any = None
    ) -> pd.DataFrame:
        """Split each row's result into a baseline and a Shapley value for each predictor.

        The column `(baseline)` is the mean result of the background rows. The other columns are
        those of the data that a prediction reads, including any of `(1 | g)` and of
        `conformalize(by=)`. Each row sums to its result, in the units of the response.

        The values are interventional: they swap the row's values for the background's, whatever
        the correlations. They describe the model, and not causes. For up to 6 predictors they are
        exact, given the background. For more they come from seeded permutations and their reverses.
        Above 20, the weakest move as one, and share that value by their own effects.
        A row whose result is unbounded, or whose swaps leave a term undefined, is NaN, with a
        warning. With censored times, the results are those of min(time, follow-up).

        Parameters
        ----------
        new : data frame
            A Dask frame gives a Dask frame, lazily. Each row takes thousands of predictions.
        of : float, "mean" or "width"
            The level of a quantile, the mean, or the width of `interval(new, level)`.
        level : float, optional
            With "width", the coverage. By default it is the `level` of the fit.
        background : data frame, optional
            The rows to compare with, by default `background()`. All are used and count equally,
            and the time grows with their number. A fit that was saved without rows needs them.
        """
        return shapley_values.explain(self._state, new, of, level, background)

    def background(self) -> pd.DataFrame:
        """Return the predictors of the training rows that `explain` compares with by default.

        They are a seeded sample of 100, or all the rows if there are fewer. With weights, rows are
        drawn in proportion to them and may repeat. Factors come back as text levels.
        """
        return training_background(self._state)
