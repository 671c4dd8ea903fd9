"""The object that `cgqr` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from calibqr.conformal.intervals import Request
from calibqr.data.dask_frames import is_dask, map_partitions
from calibqr.data.dataset import PARTS
from calibqr.data.frames import listing
from calibqr.diagnostics.description import candidate_table
from calibqr.diagnostics.evidence import Evidence
from calibqr.diagnostics.findings import as_table
from calibqr.diagnostics.fitted_rows import lacks_responses
from calibqr.diagnostics.inspection import Inspection
from calibqr.errors import (
    CalibqrError,
    UnknownColumnError,
    check_choice,
    checking_keywords,
    warn,
)
from calibqr.files import PathLike, destination
from calibqr.fitting import updates
from calibqr.fitting.arguments import Arguments
from calibqr.fitting.ece_bounds import bounds_table, floor_warning
from calibqr.fitting.guarantee import Guarantee, guarantee
from calibqr.fitting.pipeline import fit_state
from calibqr.fitting.state import FitState
from calibqr.fitting.tracking import track_table
from calibqr.fitting.trained import NO_ROWS
from calibqr.models.devices import checked_device
from calibqr.models.options import check_eps
from calibqr.phrases import as_typed
from calibqr.results import predictions
from calibqr.results.diagnosis import Diagnosis, Shift
from calibqr.results.display import field_values
from calibqr.results.explanations import Explanations
from calibqr.results.method_results import ClearResults, LinearResults
from calibqr.results.origin import Origin
from calibqr.results.summary import Summary
from calibqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Fit(Explanations, LinearResults, ClearResults):
    """A fitted model of the whole distribution of the response, from `cgqr`, `clear` or `load`.

    Wherever a call takes `new`, None means the data that was fitted. A per-row result has one row
    for each row of `new`, in its order and with its index; a row that cannot be predicted is NaN.
    """

    def __init__(
        self, state: FitState, evidence: Evidence | None = None, origin: Origin | None = None
    ) -> None:
        self._state, self._origin = state, origin or Origin()
        self._stored_evidence, self._inspection = evidence, Inspection(state)
        self._kept_corrections: dict[bool, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds no more of the user's data than a file saved with rows=True does.
        return {"state": self._state, "evidence": self._stored_evidence}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Fit.__init__(self, **saved)

    def __repr__(self) -> str:
        return (
            f"<Fit {as_typed(self.formula)}: {self._state.choice.title}, {self.nobs:,} rows, "
            f"eps={self.eps:g}>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._state.design.formula

    @property
    def eps(self) -> float:
        """The largest validation ECE that a candidate may have."""
        return self._state.eps

    @property
    def nobs(self) -> int:
        """The number of training, validation and holdout rows."""
        return sum(self._state.setup.counts[name] for name in PARTS)

    @property
    def xlevels(self) -> dict[str, list[str]]:
        """The levels of each column that was read as a factor, as text."""
        return {column.name: list(column.levels) for column in self._state.design.factor_columns}

    @property
    def split(self) -> pd.Series:
        """For each row of the data: `train`, `validation`, `holdout` or `dropped`."""
        return self._state.kept_rows().labels()

    @property
    def folds(self) -> pd.Series:
        """For each row of the data, its fold from 0; missing for a row that is in none."""
        return self._state.kept_rows().fold_labels()

    @property
    def candidates(self) -> pd.DataFrame:
        """A row per candidate, with its validation scores.

        The columns are `step`, `objective`, `ece`, `sharpness`, `pinball`, `feasible`, `pareto`,
        `recalibrated` and `selected`. The default method adds the weights of each `blend`, and
        CLEAR adds `lambda` and `gamma1`.
        """
        return candidate_table(self._state.choice)

    def _per_row(self, function: Callable[..., Any], new: Any, *arguments: Any) -> Any:
        if is_dask(new):
            return map_partitions(partial(function, self._state.portable(), *arguments), new)
        return function(self._state, *arguments, new)

    @checking_keywords
    def predict(
        self, new: Any = None, quantiles: float | Sequence[float] | None = None
    ) -> pd.DataFrame | pd.Series:
        """Predict quantiles of the response. They never cross.

        A quantile past the follow-up of censored times is `inf`, for "not reached". One below the
        lowest detection limit is `-inf`.

        Parameters
        ----------
        new : data frame, optional
            A Dask frame gives a Dask frame, lazily.
        quantiles : float or sequence of float, optional
            Levels between 0 and 1. They are the columns, in this order; one number gives a Series.
            By default they are those given to `cgqr`, or else 0.05, 0.5 and 0.95.
        """
        return self._per_row(predictions.predict, new, quantiles)

    @checking_keywords
    def interval(
        self,
        new: Any = None,
        level: float | None = None,
        *,
        side: str = "both",
        confidence: float | None = None,
        components: bool = False,
        kind: str | None = None,
    ) -> pd.DataFrame:
        """Return conformal intervals: `fit` (the median), `lower` and `upper`, ends included.

        They cover at least `level` of the rows on average. `guarantee` says if that is proven.
        With a right-censored response only `side="lower"` can be proven, and with a left-censored
        one only `side="upper"`; the summary says whether it is. An upper end past the follow-up is
        `inf`, and a lower end stops there.

        Parameters
        ----------
        new : data frame, optional
            A Dask frame gives a Dask frame, lazily.
        level : float, optional
            The coverage. By default it is the `level` of the fit.
        side : {"both", "upper", "lower"}
            "upper" is a bound that `level` of the responses stay under, and "lower" one that
            they stay above. The other end is the floor or cap that the summary names, unless a
            held-out response lay beyond it, and otherwise the end of the support.
        confidence : float, optional
            Makes it a tolerance interval: with this chance over holdouts, this one interval
            covers at least `level`. A 95/95 bound needs 59 holdout rows.
        components : bool
            For CLEAR, add the widths `aleatoric` (noise) and `epistemic` (the model's
            uncertainty), which sum to `upper - lower`.
        kind : {"pcs", "cqr", "cqr_residual"}, optional
            On a CLEAR fit, return this comparator's interval.
        """
        options = {"side": side, "confidence": confidence, "components": components, "kind": kind}
        return self._per_row(predictions.interval, new, level, options)

    @checking_keywords
    def mean(self, new: Any = None, upto: float | None = None, *, given: Any = None) -> pd.Series:
        """Return the integral of each row's quantile function.

        It follows the fitted tails to a hundred times the rarity that the rows reach, and warns
        where much of it comes from beyond the rows. With `upto` it is the restricted mean, of the
        lesser of the response and that number, which censored times need if they may outlast the
        follow-up. With `given` it is the mean given that the response is above that number, or
        above the values in that column.
        """
        return self._per_row(predictions.mean, new, upto, given)

    @checking_keywords
    def survival(self, new: Any = None, times: Any = None, *, given: Any = None) -> pd.DataFrame:
        """Return P(Y > t) for each row, with a column for each of the `times`.

        It is NaN past the follow-up of censored times. With `given` it is the chance given that the
        response is above that number, or above the values in that column, such as a machine's age.
        """
        return self._per_row(predictions.survival, new, times, given)

    @checking_keywords
    def total(
        self, new: Any, level: float | None = None, *, side: str = "both", by: str | None = None
    ) -> pd.DataFrame:
        """Predict the sum of some rows' responses: its mean `fit`, and `lower` and `upper`.

        The interval allows for the rows' noise, for the model's error, and for the shocks that rows
        of one group or time share. Its coverage is approximate. Every row counts once, whatever its
        weight. A single row gets the ends of `interval`.

        Parameters
        ----------
        new : data frame
            With the columns of the fit's `groups` and `time`, if it has any.
        level : float, optional
            The coverage. By default it is the `level` of the fit.
        side : {"both", "upper", "lower"}
            As in `interval`.
        by : str, optional
            A column, in the formula or not, each level of which gets a total.
        """
        from calibqr.results.totals import total

        return total(self._state, self._kept_corrections, new, level, side, by)

    @checking_keywords
    def expected_shortfall(
        self, new: Any = None, level: float = 0.975, *, side: str = "upper"
    ) -> pd.Series:
        """Return the mean of each row's quantiles beyond `level`: its mean loss in the worst cases.

        With `side="lower"` it is the mean of the lowest 2.5%, for a `level` of 0.975 or of 0.025.
        """
        return self._per_row(predictions.expected_shortfall, new, level, side)

    @checking_keywords
    def cdf(self, new: Any = None, y: Any = None) -> pd.Series:
        """Return P(Y ≤ y) for each row, for one `y` or one per row."""
        return predictions.cdf(self._state, y, new)

    @checking_keywords
    def sample(self, new: Any = None, size: int = 1, seed: int = 0) -> pd.DataFrame:
        """Return `size` independent draws from each row's distribution, a column per draw.

        A row's draws follow the seed, the fit, and the row's label and predictors, and not its
        place in the call. Rows that are equal in label and predictors are independent within a
        call; in separate calls, give them different seeds.
        """
        return predictions.sample(self._state, size, seed, new)

    def residuals(self, new: Any = None, kind: str = "quantile") -> pd.Series:
        """Return a residual for each row that has a response.

        Parameters
        ----------
        new : data frame, optional
            A Dask frame gives a Dask Series, lazily.
        kind : {"quantile", "midpoint", "response"}
            "quantile" is Φ⁻¹ of the PIT: the z-score of a growth chart, standard normal if the
            model is right. A tied response, such as a count, spans a range of levels, from which
            one is drawn by the fit's seed and the row's own label and values.
            "midpoint" takes the middle of that range, so equal
            rows get equal scores. "response" is the response less the predicted median.
            A censored response spans a range of levels too, and has no "response" residual.
        """
        check_choice("kind", kind, ["quantile", "midpoint", "response"])
        return self._per_row(predictions.residuals, new, kind)

    def update(self, formula: str | None = None, data: Any = None, **arguments: Any) -> Fit:
        """Fit again with some changes to the call, as R's `update` does.

        The new fit starts afresh, without any `calibrate` or `conformalize`. A loaded fit asks
        for whatever its file does not hold.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the same side of the old formula: ``". ~ . + z"``, ``"log(.) ~ ."``.
        data : data frame, optional
            With other rows, give again any `weights`, `groups` or `time` that came as values.
        **arguments
            Those of `cgqr`. With another `method`, old arguments that it does not use are dropped.
        """
        updated = self._origin.updated(self._state, formula, data, arguments)
        try:
            return fit_with(updated)
        except UnknownColumnError as error:
            if data is not None or self._origin.arguments is not None:
                raise
            raise CalibqrError(
                f"{error}\nA saved fit keeps only {listing(updated.data.columns, 10)}, and no "
                "context. Give data= or context= to update()."
            ) from None

    def guarantee(
        self, level: float | None = None, *, side: str = "both", confidence: float | None = None
    ) -> Guarantee:
        """Say whether the coverage of `interval` with these arguments is proven, and if not, why.

        The result has `proven` and `reasons`, and prints as a sentence.
        """
        state = self._state
        return guarantee(state, Request(state.level if level is None else level, side, confidence))

    def bounds(self, confidence: float = 0.95) -> pd.DataFrame:
        """Bound the true ECE in three ways: `feasible`, `uniform` and `holdout`.

        The columns are `bound`, the measured `ece`, the effective `n`, the `models` counted,
        whether it is `proven`, and a `note`. A bound that does not apply is NaN, and its note says
        why. After `conformalize`, `holdout` is the exact bound, and with `by` a row follows for
        each level that has its own.
        """
        return bounds_table(self._state, confidence)

    def select(self, eps: float) -> Fit:
        """Return the fit for another tolerance, with no training.

        Choose `eps` by the validation figures. Choosing eps by the holdout ECE invalidates the
        holdout bound.
        """
        state = updates.reselected(self._state, check_eps(eps))
        card = state.audit.cards.get("validation")
        if card and (warning := floor_warning(state.eps, card.effective_size)):
            warn(warning)
        return Fit(state, origin=self._origin)

    def calibrate(
        self, data: Any, *, weights: Any = None, groups: Any = None, time: Any = None
    ) -> Fit:
        """Return a fit whose holdout is `data`: fresh intervals and bound, with no training.

        It leaves `predict` as it is, unless the fit is conformalized: that is then done again on
        these rows. To calibrate the quantiles too, use `conformalize`.
        `weights`, `groups` and `time` default to the columns that the fit used.
        """
        roles = {"weights": weights, "groups": groups, "time": time}
        state = updates.with_holdout(self._state, data, roles)
        return Fit(state, origin=self._origin.with_sources({"holdout": data}))

    def conformalize(
        self,
        data: Any = None,
        *,
        by: str | None = None,
        weights: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Fit:
        """Return a fit whose quantiles, probabilities, draws and means are all calibrated.

        Its levels are remapped on held-out rows, which bounds the true ECE whatever the model is:
        by 0.05 from about 170 rows. The price is those rows' noise in every quantile.

        Parameters
        ----------
        data : data frame, optional
            Fresh rows with a response, which become the holdout. By default the fit's own holdout
            or, for a cross-fit, its out-of-fold rows.
        by : str, optional
            A column, in the formula or not, within each level of which to calibrate. New rows
            need it too. Levels with too few rows, and new ones, share a pool.
        weights, groups, time
            Those of `data`, by default the columns that the fit used.
        """
        roles = {"weights": weights, "groups": groups, "time": time}
        state = updates.conformalized(self._state, data, by, roles, self._origin.frames)
        return Fit(state, origin=self._origin.with_sources({"holdout": data}))

    @checking_keywords
    def track(
        self,
        data: Any,
        level: float | None = None,
        *,
        delay: Any = 1,
        side: str = "both",
        by: str | None = None,
    ) -> pd.DataFrame:
        """Return intervals that adapt as responses arrive: `fit`, `lower`, `upper` and `covered`.

        In the long run they miss at most 1 − `level` of the rows, under any drift in which the
        standardised errors stay bounded. The ends stay near the responses known so far, and stop at
        0 until one is negative. No row's interval depends on its own or a later response. `fit`
        adapts too. Rows count alike whatever their weight, and without `by` share one correction.

        Parameters
        ----------
        data : data frame
            Rows after those that were fitted. They are taken in the order of the fit's `time`
            column, or else as given. A row with no response yet gets an interval and changes
            nothing, so the same call gives tomorrow's forecast.
        level : float, optional
            The coverage. By default it is the `level` of the fit.
        delay : int or time span
            A response is known this many distinct times later, or after a span such as "1D".
        side : {"both", "upper", "lower"}
            As in `interval`.
        by : str, optional
            A column, in the formula or not, each level of which gets its own correction and its
            own long-run coverage: the series of a panel, for example. A level starts from the
            correction of all the rows, and leaves it as its own history grows. Rows with a
            missing level count as one more level.
        """
        if level is not None and side == "both":
            predictions.checked_coverage(level)
        return track_table(self._state, data, level, delay, side, by)

    def summary(self, details: bool = False) -> Summary:
        """Summarise the fit. It prints as in R, and shows as HTML in a notebook.

        With `details` it also prints every finding, score, bound and note.
        """
        check_choice("details", details, [True, False])
        if self._stored_evidence is None and self._state.rows is None:
            raise CalibqrError(NO_ROWS)
        return Summary(self._stored_evidence or self._inspection, details)

    def _own_evidence(self) -> Evidence:
        return self._stored_evidence or Evidence.of(self._inspection)

    @checking_keywords
    def evaluate(self, new: Any = None, level: float | None = None) -> Diagnosis | Shift:
        """Check the fit on some rows: by default the holdout, else the validation rows.

        New rows are also compared with the fitted ones. If they have no responses yet, that check
        for shift is the whole result.
        """
        coverage = predictions.checked_coverage(self._state.level if level is None else level)
        if new is not None and lacks_responses(self._state, new):
            table, finding, rows = self._looking_at(new).shift()
            return Shift(as_table([finding]), table, rows)
        return Diagnosis(**field_values(self._looking_at(new).assessment(coverage)))

    def _looking_at(self, new: Any, level: float | None = None) -> Inspection:
        if new is None and level is None:
            return self._inspection
        return Inspection(self._state, new, self._stored_evidence, level)

    def plot(self, kind: str = "calibration", ax: Axes | None = None, **options: Any) -> Axes:
        """Draw one of the report's figures, and return its matplotlib axes.

        Parameters
        ----------
        kind : str
            `calibration`, `pit`, `coverage`, `bias`, `exceedances`, `intervals`, `pareto`,
            `training`, `effects`, `importance`, `marginal_effects`, `centiles`, `components`,
            `survival`, `explain`, `coefficients` or `lambda`; with a time, also `forecast` and
            `rolling`.
        ax : Axes, optional
        **options
            `term`, for the predictor to draw along; `data`, for rows other than the held-out ones;
            `level`, for the coverage of a `forecast` or the confidence of `marginal_effects`;
            `quantiles`, `by` and `at`, as in `effects`. `centiles` with `by` draws a panel for each
            level and returns the first, or on `ax` a colour for each.
            `survival` takes a predictor as `by`, or "predicted median".
            `explain` draws the one row in `data`, and takes `of`, `level` and `background`.
            `forecast` draws one series of a panel, which `at` names, as in ``{"city": "Austin"}``.
            By default it is the one of median size among the longest.
        """
        from calibqr.results import figures

        return figures.plot(self._state, self._kept_effects, kind, ax, **options)

    def report(
        self,
        path: PathLike,
        data: Any = None,
        *,
        title: str | None = None,
        level: float | None = None,
        rows: bool = False,
    ) -> Path:
        """Write one HTML file that opens offline.

        Parameters
        ----------
        path : str or Path
        data : data frame, optional
            Rows on which to run the checks, in place of the held-out ones. If they have no
            responses, they are checked for shift, and the rest is the fit's own report.
        title : str, optional
            The heading of the page.
        level : float, optional
            The coverage of the intervals that it checks. By default it is the `level` of the fit.
        rows : bool
            Show single rows too, with their labels and values: the worst misses, the widest
            intervals, and the responses beside their intervals.
        """
        from calibqr.render.page import one_at_a_time
        from calibqr.results import figures

        check_choice("rows", rows, [True, False])
        if not isinstance(title, str | None):
            raise CalibqrError(f"title must be text; got {title!r}.")
        if level is not None:
            level = None if level == self._state.level else predictions.checked_coverage(level)
        target, is_bare = destination(path), data is not None and lacks_responses(self._state, data)
        looking = self._looking_at(None if is_bare else data, level)
        with one_at_a_time():
            evidence = self._own_evidence() if looking is self._inspection else Evidence.of(looking)
            if is_bare:
                evidence = evidence.with_shift(*self._looking_at(data).shift()[:2])
            return figures.report(target, looking, evidence, rows, title)

    def save(self, path: PathLike, rows: bool = False) -> Path:
        """Write the fit to one file of JSON and plain arrays, for `calibqr.load`.

        Parameters
        ----------
        path : str or Path
        rows : bool
            Keep the label of every row, and its values in the columns that the fit used. Without
            them a loaded fit still predicts, checks new rows, and has its summary and report.
        """
        check_choice("rows", rows, [True, False])
        state, target = self._state, destination(path)
        state.check_storable()
        if rows and state.rows is None:
            raise CalibqrError("This fit was saved without its rows, so it has none to keep.")
        if rows:
            return archive.save(target, [state, None])
        if state.rows is None:
            return archive.save(target, [state, self._stored_evidence])
        return archive.save(target, [state.without_rows(), self._own_evidence().without_rows()])


def fit_with(arguments: Arguments) -> Fit:
    """Fit a model, and keep the call's own frames and values for `update` and `conformalize`."""
    sources = {"data": arguments.data} | arguments.frames
    return Fit(fit_state(arguments), origin=Origin({}, arguments.changed()).with_sources(sources))


def load(path: PathLike, device: Any = None) -> Fit:
    """Read a fit that `Fit.save` wrote. No code from the file is ever run.

    Parameters
    ----------
    path : str or Path
    device : str or torch.device, optional
        Where to predict. By default that is the device that the fit named, if it is present, and
        otherwise the CPU.
    """
    return archive.load(path, _restored, None if device is None else checked_device(device))


def _restored(state: object, evidence: object) -> Fit:
    if not (isinstance(state, FitState) and isinstance(evidence, Evidence | None)):
        raise ValueError("it holds no fit")
    state.final.try_out()
    return Fit(state, evidence)
