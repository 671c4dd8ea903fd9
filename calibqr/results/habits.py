"""The part of `Fit` that R users reach for by habit: `residuals` and `update`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from calibqr.data.draws import row_draws, row_keys
from calibqr.data.frames import listing
from calibqr.design.per_row import per_row
from calibqr.errors import CalibqrError, check_choice
from calibqr.fitting import recall
from calibqr.fitting.state import FitState
from calibqr.formula.updating import updated_formula
from calibqr.models import METHODS
from calibqr.plain import Floats
from calibqr.results.base import HoldsState
from calibqr.results.origin import Origin


class Habits(HoldsState):
    """Residuals, and fitting again with changes."""

    # `cgqr`, which lies a layer above and so hands itself down when the package is imported.
    _fitter: ClassVar[Callable[..., Any]]
    _origin: Origin
    _per_row: Callable[..., Any]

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
        """
        check_choice("kind", kind, ["quantile", "midpoint", "response"])
        return self._per_row(_residuals, new, kind)

    def update(self, formula: str | None = None, data: Any = None, **arguments: Any) -> Self:
        """Fit again with some changes to the call, as R's `update` does.

        The new fit starts afresh, without any `calibrate` or `conformalize`. A loaded fit has
        only the columns that it used, and asks for whatever else it needs.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the same side of the old formula: ``". ~ . + z"``, ``"log(.) ~ ."``.
        data : data frame, optional
        **arguments
            Those of `cgqr`. With another `method`, old arguments that it does not use are dropped.
        """
        state, origin = self._state, self._origin
        old, terms = state.design.formula, recall.spelled_terms(state)
        formula = old if formula is None else updated_formula(old, terms, formula)
        # `select` may have changed eps since the call.
        dropped = {"eps", *(_unused_by(arguments["method"]) if "method" in arguments else ())}
        if origin.arguments is not None:
            kept = {name: value for name, value in origin.arguments.items() if name not in dropped}
            data = origin.frames["data"] if data is None else data
            return self._fitted(formula, data, kept | arguments)
        if data is not None:
            kept = recall.saved_arguments(state, {*arguments, *dropped})
            return self._fitted(formula, data, kept | arguments)
        frame, roles = recall.saved_data(state)
        kept = recall.saved_arguments(state, {*arguments, *dropped, *roles})
        try:
            return self._fitted(formula, frame, kept | roles | arguments)
        except CalibqrError as error:
            if "not a column" not in str(error):
                raise
            raise CalibqrError(
                f"{error}\nA saved fit keeps only {listing(frame.columns, 10)}, and no context. "
                "Give data= or context= to update()."
            ) from None

    def _fitted(self, formula: str, data: Any, arguments: dict[str, Any]) -> Self:
        fit: Self = type(self)._fitter(formula, data, **{"eps": self._state.eps} | arguments)
        return fit


def _unused_by(method: str) -> set[str]:
    check_choice("method", method, METHODS)
    every = {name for known in METHODS.values() for name in known.arguments}
    return every - set(METHODS[method].arguments)


def _residuals(state: FitState, kind: str, new: Any) -> pd.Series:
    if new is None:
        y = state.kept_rows().data.y
    else:
        new = state.frame_with_response(new, "new")
        y = state.design.response(new)
    tidy, index = state.tidy(new)
    keys = row_keys(state.seed, index, tidy[list(state.design.predictors)], pd.Series(y))
    draws = np.full(len(y), 0.5) if kind == "midpoint" else row_draws(keys, 1)[:, 0]

    def read(chunk: pd.DataFrame, rows: slice) -> Floats:
        function = state.forecast(chunk)
        if kind == "response":
            return np.asarray(y[rows] - function.at([0.5])[:, 0])
        return function.pit_z(y[rows], draws[rows])

    values = per_row(tidy, state.design.width, 1, read)[:, 0]
    return pd.Series(np.where(np.isnan(y), np.nan, values), index=index, name="residual")
