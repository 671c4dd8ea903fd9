"""A line at each level, and the quantiles that the lines predict."""

from dataclasses import dataclass

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.chunks import chunks
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.plain import Floats, stored


@stored("lines")
@dataclass(frozen=True)
class Lines:
    """Coefficients and standard errors as (columns, levels); NaN for a column left out.

    `ties` are responses that several training rows share. A prediction within `round_off` of one
    is that value, or it would miss all those rows.
    """

    design: Design
    levels: tuple[float, ...]
    coefficients: Floats
    errors: Floats
    ties: Floats
    round_off: float

    @property
    def aliased(self) -> list[str]:
        """The columns that are left out, being constant or determined by earlier ones."""
        names = np.array(self.design.linear_names(), dtype=object)
        return list(names[np.isnan(self.coefficients[:, 0])])

    def forecast(self, outcome: Outcome, features: Features) -> QuantileFunction:
        """Return the lines' predictions, sorted where they cross."""
        coefficients = np.nan_to_num(self.coefficients)
        values = [
            self.design.linear_matrix(features.take(rows)) @ coefficients
            for rows in chunks(len(features), len(coefficients))
        ]
        ordered = np.sort(np.concatenate(values), axis=1)
        if len(self.ties):
            nearest = self.ties[np.searchsorted((self.ties[1:] + self.ties[:-1]) / 2, ordered)]
            ordered = np.where(np.abs(ordered - nearest) <= self.round_off, nearest, ordered)
        return QuantileFunction(*_with_tails(normal_score(sorted(self.levels)), ordered), outcome)


def _with_tails(knots: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Add a knot at each end, so that the tails are no flatter than the row's mean slope.

    On few rows the outermost lines all but coincide. A response beyond so flat a tail would get a
    huge conformal score, and other rows a huge interval.
    """
    mean_slope = (values[:, -1] - values[:, 0]) / (knots[-1] - knots[0])
    low, high = np.maximum((np.diff(values) / np.diff(knots))[:, [0, -1]].T, mean_slope)
    longer = np.concatenate([knots[:1] - 1, knots, knots[-1:] + 1])
    return longer, np.column_stack([values[:, 0] - low, values, values[:, -1] + high])
