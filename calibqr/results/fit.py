"""The object that `cgqr` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from calibqr.data.dask_frames import is_dask, map_partitions
from calibqr.data.dataset import PARTS
from calibqr.diagnostics.description import candidate_table
from calibqr.diagnostics.inspection import Inspection
from calibqr.errors import check_choice, check_share, warn
from calibqr.files import PathLike
from calibqr.fitting.guarantees import bounds_table, floor_warning
from calibqr.fitting.state import FitState
from calibqr.fitting.supplied_splits import with_holdout
from calibqr.models.options import check_eps
from calibqr.phrases import as_typed
from calibqr.results import predictions
from calibqr.results.clear_results import ClearResults
from calibqr.results.diagnosis import Diagnosis
from calibqr.results.display import field_values
from calibqr.results.explanations import Explanations
from calibqr.results.linear_results import LinearResults
from calibqr.results.summary import Summary, summarise
from calibqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Fit(Explanations, LinearResults, ClearResults):
    """A fitted model of the whole distribution of the response, from `cgqr`, `clear` or `load`.

    Wherever a call takes `new`, None means the data that was fitted. A per-row result has one row
    for each row of `new`, in its order and with its index; a row that cannot be predicted is NaN.
    """

    def __init__(self, state: FitState, summary: Summary | None = None) -> None:
        self._state, self._summary = state, summary

    def __repr__(self) -> str:
        return (
            f"<Fit {as_typed(self.formula)}: {self._state.model.title}, {self.nobs:,} rows, "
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
    def candidates(self) -> pd.DataFrame:
        """A row per candidate, with its validation scores.

        The columns are `step`, `objective`, `ece`, `sharpness`, `pinball`, `feasible`, `pareto`,
        `recalibrated` and `selected`. CLEAR adds `lambda` and `gamma1`.
        """
        return candidate_table(self._state.model)

    def _per_row(self, function: Callable[..., Any], new: Any, *arguments: Any) -> Any:
        if is_dask(new):
            return map_partitions(partial(function, self._state.portable(), *arguments), new)
        return function(self._state, *arguments, new)

    def predict(
        self, new: Any = None, quantiles: float | Sequence[float] = (0.05, 0.5, 0.95)
    ) -> pd.DataFrame | pd.Series:
        """Predict quantiles of the response. They never cross.

        Parameters
        ----------
        new : data frame, optional
            A Dask frame gives a Dask frame, lazily.
        quantiles : float or sequence of float
            Levels between 0 and 1. They are the columns, in this order; one number gives a Series.
        """
        return self._per_row(predictions.predict, new, quantiles)

    def interval(
        self,
        new: Any = None,
        level: float | None = None,
        *,
        components: bool = False,
        kind: str | None = None,
    ) -> pd.DataFrame:
        """Return conformal intervals: `fit` (the median), `lower` and `upper`, ends included.

        Given a holdout, they cover at least `level` of exchangeable, unweighted rows on average.

        Parameters
        ----------
        new : data frame, optional
            A Dask frame gives a Dask frame, lazily.
        level : float, optional
            The coverage. By default 0.95, or the level that CLEAR was tuned for.
        components : bool
            Add the widths `aleatoric` (noise) and `epistemic` (the model's uncertainty), which
            sum to `upper - lower`.
        kind : {"pcs", "cqr", "cqr_residual"}, optional
            On a CLEAR fit, return this comparator's interval.
        """
        return self._per_row(predictions.interval, new, level, components, kind)

    def mean(self, new: Any = None) -> pd.Series:
        """Return the integral of each row's quantile function.

        Beyond the outermost fitted levels, the function is linear in the normal score on the
        model's scale: tails are normal, or log-normal for `log(y)`. With heavier tails than
        that, the mean is understated.
        """
        return self._per_row(predictions.mean, new)

    def cdf(self, new: Any = None, y: Any = None) -> pd.Series:
        """Return P(Y ≤ y) for each row, for one `y` or one per row."""
        return predictions.cdf(self._state, y, new)

    def sample(self, new: Any = None, size: int = 1, seed: int = 0) -> pd.DataFrame:
        """Return `size` independent draws from each row's distribution, a column per draw."""
        return predictions.sample(self._state, size, seed, new)

    def bounds(self, confidence: float = 0.95) -> pd.DataFrame:
        """Bound the true ECE in three ways: `feasible`, `uniform` and `holdout`.

        The columns are `bound`, the measured `ece`, the effective `n`, the `models` counted, and
        a `note`. A bound that does not apply is NaN, and its note says why.
        """
        state = self._state
        return bounds_table(state.model, state.audit, state.setup, confidence)

    def select(self, eps: float) -> Fit:
        """Return the fit for another tolerance, with no training.

        Choose `eps` by the validation figures. Choosing eps by the holdout ECE invalidates the
        holdout bound.
        """
        state = self._state.reselected(check_eps(eps))
        card = state.audit.cards.get("validation")
        if card and (warning := floor_warning(state.eps, card.effective_size)):
            warn(warning)
        return Fit(state)

    def calibrate(
        self, data: Any, *, weights: Any = None, groups: Any = None, time: Any = None
    ) -> Fit:
        """Return a fit whose holdout is `data`: fresh intervals and bound, with no training.

        `weights`, `groups` and `time` default to the columns that the fit used.
        """
        roles = {"weights": weights, "groups": groups, "time": time}
        return Fit(with_holdout(self._state, data, roles))

    def summary(self) -> Summary:
        """Summarise the fit. It prints as in R, and shows as HTML in a notebook."""
        if self._summary is None:
            self._summary = summarise(self._state)
        return self._summary

    def evaluate(self, new: Any = None, level: float = 0.95) -> Diagnosis:
        """Check the fit on rows that have a response: by default the holdout, else validation."""
        checked = Inspection(self._state, new).assessment(check_share("level", level, 0.95))
        return Diagnosis(**field_values(checked))

    def plot(self, kind: str = "calibration", ax: Axes | None = None, **options: Any) -> Axes:
        """Draw one of the report's figures, and return its matplotlib axes.

        Parameters
        ----------
        kind : str
            `calibration`, `pit`, `coverage`, `intervals`, `pareto`, `training`, `effects`,
            `importance`, `components` or `coefficients`.
        ax : Axes, optional
        **options
            `term`, for the predictor to draw along.
        """
        from calibqr.results import figures

        return figures.plot(self._state, kind, ax, **options)

    def report(self, path: PathLike, data: Any = None) -> Path:
        """Write one HTML file that opens offline. With `data`, the checks use those rows."""
        from calibqr.results import figures

        return figures.report(self._state, path, data)

    def save(self, path: PathLike, rows: bool = True) -> Path:
        """Write the fit to one file of JSON and plain arrays, for `calibqr.load`.

        Parameters
        ----------
        path : str or Path
        rows : bool
            By default the file holds the index and the columns that the fit used, for every row.
            With False it holds no row: prediction and `summary` work, and the rest says so.
        """
        check_choice("rows", rows, [True, False])
        state = self._state
        state.check_storable()
        # Without its rows the summary could not be worked out again, so it is stored.
        whole = rows and state.rows is not None
        content = [state, None] if whole else [replace(state, rows=None), self.summary()]
        return archive.save(path, content)


def load(path: PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote. No code from the file is ever run."""
    return archive.load(path, _restored)


def _restored(state: object, summary: object) -> Fit:
    if not (isinstance(state, FitState) and isinstance(summary, Summary | None)):
        raise ValueError("it holds no fit")
    return Fit(state, summary)
