"""One trial of the study: rows to fit, and rows to score the fit on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Case:
    """Rows to fit, with the response `y`; and test rows, with responses as (rows, draws).

    If the response is censored, the `formula` reads its two ends, and only the peers see `y`.
    If the rows are dependent, `units` is the number of their groups or times.
    """

    description: str
    train: pd.DataFrame
    test: pd.DataFrame
    responses: np.ndarray
    arguments: dict[str, Any]
    formula: str = "y ~ ."
    units: int | None = None

    def with_seen_levels(self) -> "Case":
        """Return the case without the test rows that have a level which no fitted row has."""
        factors = self.test.select_dtypes(exclude="number")
        seen = np.ones(len(self.test), dtype=bool)
        for name in factors:
            seen &= (factors[name].isin(self.train[name]) | factors[name].isna()).to_numpy()
        return replace(self, test=self.test[seen], responses=self.responses[seen])
