"""A fitted linear quantile regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.selection import Candidate
from calibqr.calibration.tails import Tails
from calibqr.data.frames import listing
from calibqr.design.features import Features
from calibqr.models.linear.estimation import influential_row
from calibqr.models.linear.inference import coefficient_table, inference_notes
from calibqr.models.linear.lines import Lines
from calibqr.models.model import Description, Model
from calibqr.models.sample import Sample
from calibqr.phrases import percent
from calibqr.plain import stored


@stored("linear model")
@dataclass(frozen=True, kw_only=True)
class LinearModel(Model):
    """One line per level. The first `shown` levels are those that the user asked for.

    `lines` are fitted to all the rows, as `rq` fits them. With point masses, predictions come
    from `continuous_lines`, which are fitted to the other rows. With group effects they do too,
    and those lines are fitted to the responses less the effects. Where survival levels off, they
    are fitted on the scale of the link's warp.
    """

    title = "Linear quantile regression"
    may_beat_a_line = False

    lines: Lines
    continuous_lines: Lines | None
    fitted_tails: Tails | None
    shown: int
    freedom: int
    candidate: Candidate

    @property
    def candidates(self) -> Sequence[Candidate]:
        """The one candidate; its scores are NaN without validation rows."""
        return (self.candidate,)

    @property
    def selected(self) -> int:
        """The position of the only candidate."""
        return 0

    @property
    def tails(self) -> Tails | None:
        """The tails beyond the outermost lines."""
        return self.fitted_tails

    @property
    def fitted_levels(self) -> tuple[float, ...]:
        """The levels of the lines."""
        return self.lines.levels

    def continuous_forecast(self, features: Features) -> QuantileFunction:
        """Return the quantile function through the lines."""
        function = (self.continuous_lines or self.lines).forecast(self.outcome, features)
        return replace(function, tails=self.tails)

    def select(self, eps: float) -> Self:
        """Return the same lines with another tolerance on the ECE."""
        return replace(self, eps=eps)

    def choices(self) -> list[tuple[float, int]]:
        """Return the least tolerance at which the candidate is feasible."""
        return [] if np.isnan(self.candidate.ece) else [(self.candidate.ece, 0)]

    def describe(self) -> Description:
        """Say whether the lines meet eps, and which columns were left out."""
        lines = f"one line at each of {len(self.lines.levels)} levels"
        selection = f"none to make: {lines}"
        if self.choices():
            verdict = "within" if self.candidate.is_feasible(self.eps) else "above"
            selection += f", with a validation ECE {verdict} eps"
        notes = inference_notes(self.lines)
        if self.continuous_lines is not None and self.masses is not None:
            notes.append(
                "The coefficients are those of rq, point masses included. Predictions differ "
                "from those lines: they combine a logistic regression for each point mass with "
                "lines through the other rows."
            )
        caveats = self.lines.caveats
        flat = self.continuous_lines and not self.continuous_lines.coefficients[1:].any()
        if flat and self.masses is None and self.lines.coefficients[1:].any():
            notes.append(
                "The rows are too few to check so many coefficients, so predictions ignore the "
                "predictors. Use fewer terms, or write a factor of many levels as (1 | g)."
            )
            caveats = (notes[-1], *caveats)
        if self.outcome.link.warp:
            notes.append(
                "The coefficients are those of crq. The survival curve levels off, which those "
                "lines cannot follow, so predictions come from lines on its normal scores."
            )
        notes += self._limit_notes()
        if added := self.lines.levels[self.shown :]:
            notes.append(f"To have a whole distribution, levels {listing(added)} were fitted too.")
        return Description(lines, (selection,), "the one candidate is kept", tuple(notes), caveats)

    def _limit_notes(self) -> list[str]:
        """Say where a floor or cap that many rows share sets the coefficients."""
        shares = (
            dict(zip(self.masses.values, self.masses.shares, strict=True)) if self.masses else {}
        )
        limits = {
            self.outcome.floor: ("floor", "lower", ', type="left"'),
            self.outcome.cap: ("cap", "upper", ""),
        }
        return [
            f"{percent(shares[value])} of the training responses are at the {name} of {value:.6g}. "
            f"Where a line meets it, the {name} sets the coefficients, and pulls the slopes of the "
            f"{end} quantiles toward 0. If it is a limit of measurement, fit Surv(y, seen{kind})."
            for value, (name, end, kind) in limits.items()
            if value in shares
        ]

    def influential_row(self, rows: Sample) -> tuple[int, float] | None:
        """Return the row of highest leverage, if leaving it out moves the median line much."""
        return influential_row(self.lines, rows)

    def coefficients(self) -> pd.DataFrame:
        """Return R's coefficient table for each level."""
        return coefficient_table(self.lines, self.shown, self.freedom)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the coefficients."""
        return {"coefficients": self.coefficients()}
