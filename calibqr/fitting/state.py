"""Everything that a fit is, as one record."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.data.dataset import PARTS, Parts
from calibqr.data.frames import as_frame
from calibqr.design.design import Design
from calibqr.design.extrapolation import tidy_new_rows
from calibqr.errors import CalibqrError
from calibqr.fitting.audit import Audit, audit
from calibqr.fitting.setup import Setup
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import tie_draws
from calibqr.plain import Floats, stored


@stored("fit")
@dataclass(frozen=True)
class FitState:
    """A design, the model fitted on it, its audit, and the rows unless they were left out."""

    design: Design
    model: Model
    audit: Audit
    setup: Setup
    rows: Parts | None

    @classmethod
    def audited(cls, design: Design, model: Model, setup: Setup, rows: Parts) -> Self:
        """Return the state of a model, having scored it on the held-out parts."""
        parts = {name: Sample.of(design, model.outcome, *rows.part(name)) for name in PARTS[1:]}
        return cls(design, model, audit(model, parts, setup.sharpness, setup.seed), setup, rows)

    @property
    def eps(self) -> float:
        """The tolerance on the validation ECE."""
        return self.model.eps

    @property
    def level(self) -> float:
        """The level of an interval when none is asked for."""
        return self.model.level

    @property
    def seed(self) -> int:
        """The seed of the fit."""
        return self.setup.seed

    @property
    def has_rows(self) -> bool:
        """Whether the fitted rows were kept."""
        return self.rows is not None and self.rows.holds("train")

    def kept_rows(self, part: str = "train") -> Parts:
        """Return the rows, or say that this part of them was left out."""
        if self.rows is None or not self.rows.holds(part):
            raise CalibqrError(
                "This needs the fitted rows, and the fit was saved with rows=False. Pass data of "
                "your own where the call takes it, or save the fit with rows=True."
            )
        return self.rows

    def check_storable(self) -> None:
        """Refuse to be saved, if a part of the fit is code."""
        if names := self.design.context_functions:
            raise CalibqrError(
                f"The formula calls {', '.join(map(repr, names))} from context, and a saved file "
                "holds no code. Put the result in a column and fit on that, or use pickle."
            )
        self.model.check_storable()

    def portable(self) -> Self:
        """Return the state to send to workers: only the rows that size intervals."""
        if self.rows is None or self.audit.source is None:
            return replace(self, rows=None)
        table, positions = self.rows.part(self.audit.source)
        kept = np.arange(len(positions))
        return replace(self, rows=Parts(table.take(positions), {self.audit.source: kept}, {}))

    def part(self, name: str) -> Sample:
        """Return the train, validation or holdout rows."""
        return Sample.of(self.design, self.model.outcome, *self.kept_rows(name).part(name))

    def tie_draws(self, n: int) -> Floats:
        """Return the draws that place tied rows, as the audit used them."""
        return tie_draws(n, self.seed)

    def tidy(self, new: Any) -> tuple[pd.DataFrame, pd.Index]:
        """Return the tidy rows to predict, by default the fitted data, and their labels."""
        if new is None:
            return self.kept_rows().data.frame, self.kept_rows().data.index.copy()
        frame = as_frame(new, "new", self.design.predictors)
        return tidy_new_rows(self.design, frame), frame.index

    def forecast(self, tidy: pd.DataFrame) -> QuantileFunction:
        """Return the quantile function of one chunk, NaN for rows that cannot be predicted."""
        features = self.design.encode(tidy)
        return self.model.forecast(features).only(features.valid)

    def reselected(self, eps: float) -> Self:
        """Return the state for another tolerance."""
        model = self.model.select(eps)
        if model.selected == self.model.selected:
            return replace(self, model=model)
        return self.audited(self.design, model, self.setup, self.kept_rows())
