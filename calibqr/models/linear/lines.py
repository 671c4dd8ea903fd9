"""A line at each level, and the quantiles that the lines predict."""

from dataclasses import dataclass

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.chunks import chunks
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.linear.covariance import ESTIMATORS
from calibqr.plain import Flags, Floats, stored


@stored("lines")
@dataclass(frozen=True)
class Lines:
    """Coefficients and standard errors as (columns, levels); NaN for a column left out.

    `ties` are responses that several training rows share. A prediction within `round_off` of a tie
    is set to it, or it could miss all those rows. `se` names the estimator of the errors, and
    `caveats` say where it fails. The bootstrap's `draws` are (levels, kept columns, draws).

    With censored rows, `unidentified` marks the coefficients that those do not bound. Their values
    serve only to predict, and only within the horizon.

    The errors are clustered by periods of `period` distinct times. It is 0 if the residuals showed
    no dependence over time, and None if that was not looked for.
    """

    design: Design
    levels: tuple[float, ...]
    coefficients: Floats
    errors: Floats
    ties: Floats
    round_off: float
    se: str | None
    draws: Floats | None
    caveats: tuple[str, ...]
    unidentified: Flags | None = None
    period: int | None = None

    def __post_init__(self) -> None:
        columns, levels = self.coefficients.shape
        drawn = None if self.draws is None else self.draws.shape[:-1]
        if (
            self.errors.shape != (columns, len(self.levels))
            or (self.unidentified is not None and self.unidentified.shape != self.errors.shape)
            or levels != len(self.levels)
            or self.se not in (None, *ESTIMATORS)
            or drawn != ((levels, np.count_nonzero(self.kept)) if self.se == "boot" else None)
        ):
            raise CalibqrError("The stored lines are damaged. Fit them again.")

    @property
    def kept(self) -> Flags:
        """Which columns have coefficients."""
        return np.asarray(~np.isnan(self.coefficients[:, 0]))

    @property
    def aliased(self) -> list[str]:
        """The columns that are left out, being constant or determined by earlier ones."""
        names = np.array(self.design.linear_names(), dtype=object)
        return list(names[~self.kept])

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

    On few rows the outermost lines nearly coincide. A response beyond so flat a tail would get a
    huge conformal score, and other rows a huge interval.
    """
    mean_slope = (values[:, -1] - values[:, 0]) / (knots[-1] - knots[0])
    low, high = np.maximum((np.diff(values) / np.diff(knots))[:, [0, -1]].T, mean_slope)
    longer = np.concatenate([knots[:1] - 1, knots, knots[-1:] + 1])
    return longer, np.column_stack([values[:, 0] - low, values, values[:, -1] + high])
