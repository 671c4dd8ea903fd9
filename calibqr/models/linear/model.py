"""A fitted linear quantile regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.design.frames import listing
from calibqr.models.model import Description, Model
from calibqr.models.sample import chunks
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


@stored("linear model")
@dataclass(frozen=True, kw_only=True)
class LinearModel(Model):
    """One line per level. The first `shown` levels are those that the user asked for."""

    title = "Linear quantile regression"
    may_beat_a_line = False

    lines: Lines
    shown: int
    freedom: int
    candidate: Candidate

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The one candidate; its scores are NaN without validation rows."""
        return (self.candidate,)

    @property
    def selected(self) -> int:
        """There is no choice."""
        return 0

    def forecast(self, features: Features) -> QuantileFunction:
        """Return the quantile function through the lines."""
        return self.lines.forecast(self.outcome, features)

    def select(self, eps: float) -> Self:
        """Return the same lines, judged by another tolerance."""
        return replace(self, eps=eps)

    def choices(self) -> list[tuple[float, int]]:
        """Return the tolerance from which the candidate is feasible."""
        return [] if np.isnan(self.candidate.ece) else [(self.candidate.ece, 0)]

    def describe(self) -> Description:
        """Say whether the lines meet eps, and which columns were left out."""
        selection = f"none to make: one line at each of {len(self.lines.levels)} levels"
        if self.choices():
            verdict = "within" if self.candidate.is_feasible(self.eps) else "above"
            selection += f", with a validation ECE {verdict} eps"
        notes = [
            'Standard errors are Powell\'s kernel sandwich (se="ker" in R), clustered by any '
            "groups. They are approximate, more so in the tails and with ties."
        ]
        names = np.array(self.lines.design.linear_names(), dtype=object)
        if aliased := list(names[np.isnan(self.lines.coefficients[:, 0])]):
            notes.append(
                f"Left out, as constant or determined by earlier columns: {listing(aliased, 20)}."
            )
        if added := self.lines.levels[self.shown :]:
            notes.append(f"To have a whole distribution, levels {listing(added)} were fitted too.")
        return Description((selection,), "the one candidate is kept", tuple(notes))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return R's coefficient table for each level."""
        names, shown = self.lines.design.linear_names(), slice(self.shown)
        estimate = self.lines.coefficients[:, shown].T.ravel()
        error = self.lines.errors[:, shown].T.ravel()
        t = np.divide(estimate, error, out=np.full_like(error, np.nan), where=error > 0)
        margin = error * stdtrit(self.freedom, 0.975)
        table = {
            "level": np.repeat(self.lines.levels[shown], len(names)),
            "term": names * self.shown,
            "estimate": estimate,
            "std_error": error,
            "t": t,
            "p": 2 * stdtr(self.freedom, -np.abs(t)),
            "lower": estimate - margin,
            "upper": estimate + margin,
            "df": self.freedom,
        }
        return {"coefficients": pd.DataFrame(table)}
