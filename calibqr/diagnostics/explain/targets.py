"""The result of a row that is explained: a quantile, the mean, or the width of an interval."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import Request
from calibqr.conformal.predictor import Predictor
from calibqr.errors import CalibqrError, check_share, is_number
from calibqr.fitting.follow_up import NEGLIGIBLE, unseen_chances
from calibqr.phrases import nominal
from calibqr.plain import Floats

# A mean takes hundreds of quantiles a row, and is three times as fast while they fit in the cache.
_MEAN_ROWS = 256


@dataclass(frozen=True)
class Target:
    """A `kind` of result, "quantile", "mean" or "width", with its level or coverage."""

    kind: str
    level: float = 0.5

    @classmethod
    def of(cls, of: Any, level: Any, usual_coverage: float) -> Self:
        """Check the arguments of `explain`."""
        is_named = isinstance(of, str) and of in ("mean", "width")
        if not (is_named or is_number(of)):
            raise CalibqrError(
                'of must be one level between 0 and 1, such as 0.5 for the median, or "mean" or '
                f'"width"; got {of!r}.'
            )
        if of == "width":
            return cls(of, usual_coverage if level is None else check_share("level", level, 0.95))
        if level is not None:
            raise CalibqrError(
                f'level is the coverage of the interval for of="width", and of is {of!r}. Leave '
                'level out, or use of="width". The level of a quantile goes in of, as in of=0.9.'
            )
        return cls(of) if is_named else cls("quantile", check_share("of", of, 0.5))

    @property
    def name(self) -> str:
        """The result in words."""
        if self.kind == "width":
            return f"width of the {nominal(self.level)} interval"
        if self.kind == "mean":
            return "mean"
        return "median" if self.level == 0.5 else f"{nominal(self.level)} quantile"

    def is_restricted(self, predictor: Predictor, clean: pd.DataFrame) -> bool:
        """Tell whether the horizon of a censored fit cuts off the result of some row."""
        if self.kind == "mean":
            return bool((unseen_chances(predictor.forecast(clean)) > NEGLIGIBLE).any())
        if self.kind == "width":
            values = predictor.interval(clean, Request(self.level))[0].to_numpy()
        else:
            values = self.read(predictor, clean)
        return bool(predictor.model.outcome.is_past(values).any())

    def read(self, predictor: Predictor, clean: pd.DataFrame) -> Floats:
        """Return the result for one chunk of rows: NaN where there is none, inf if unbounded."""
        if self.kind == "width":
            table = predictor.interval(clean, Request(self.level))[0]
            return np.asarray(table["upper"] - table["lower"])
        function = predictor.forecast(clean)
        if self.kind == "quantile":
            return function.at([self.level])[:, 0]
        starts = range(0, len(clean), _MEAN_ROWS)
        return np.concatenate([function.rows(slice(at, at + _MEAN_ROWS)).mean() for at in starts])
