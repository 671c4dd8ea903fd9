"""The part of `Fit` that says what the model has learned."""

from collections.abc import Sequence

import pandas as pd

from calibqr.diagnostics.inspection import Inspection
from calibqr.results.base import HoldsState


class Explanations(HoldsState):
    """Partial dependence and permutation importance."""

    def effects(
        self, term: str, quantiles: float | Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)
    ) -> pd.DataFrame:
        """Return the partial dependence of the quantiles on one predictor, in its own units."""
        return Inspection(self._state).effect(term, quantiles)

    def importance(self) -> pd.DataFrame:
        """Return the permutation importance of each term, for the centre and for the spread.

        A term's columns are shuffled wherever they appear, so `x` and `I(x^2)` score alike, and
        `x:g` scores for `x` and `g` together. `columns` names them.
        """
        return Inspection(self._state).importance
