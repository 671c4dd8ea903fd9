"""Everything that a fit is, as one record."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions, Stitched
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.quantiles import Conformalization
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.dataset import Parts
from calibqr.data.folds import NO_FOLD
from calibqr.data.frames import as_frame, column
from calibqr.data.levels import to_factor
from calibqr.design.design import Design
from calibqr.design.extrapolation import tidy_new_rows
from calibqr.errors import CalibqrError
from calibqr.fitting.setup import Setup
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorecard, tie_draws
from calibqr.plain import Floats, Integers, stored

# A column of held-out rows that names the model which did not train on them: their fold's, or
# with `NO_FOLD` the one from before the refit.
FOLD_COLUMN = "<fold of the row>"


@stored("audit")
@dataclass(frozen=True)
class Audit:
    """The metrics of each held-out part, and the scores of the part that sizes intervals."""

    cards: dict[str, Scorecard]
    scores: HeldOutScores

    @property
    def source(self) -> str | None:
        """The part that sizes intervals: the holdout, else the validation rows, else none."""
        return self.scores.source


@stored("earlier fit")
@dataclass(frozen=True)
class Earlier:
    """The model from before a refit, which alone can be judged on the `parts` that went in."""

    design: Design
    model: Model
    parts: tuple[str, ...]
    max_rows: int | None


@stored("fit")
@dataclass(frozen=True)
class FitState:
    """The design and model that predict, their audit, and the rows unless they were left out."""

    design: Design
    model: Model
    audit: Audit
    setup: Setup
    rows: Parts | None
    earlier: Earlier | None = None
    conformalization: Conformalization | None = None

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

    def is_refitted_on(self, part: str | None) -> bool:
        """Tell whether the final model trained on a part that was held out at first."""
        return self.earlier is not None and part in self.earlier.parts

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
        source, rows = self.audit.source, self.rows
        if rows is None or source is None:
            return replace(self, rows=None)
        if source == "validation" and rows.folds is not None:
            return self
        data, positions = rows.part(source)
        return replace(
            self, rows=Parts(data.take(positions), {source: np.arange(len(positions))}, {})
        )

    def part(self, name: str) -> Sample:
        """Return the train, validation or holdout rows."""
        return Sample.of(self.design, self.model.outcome, *self.kept_rows(name).part(name))

    def judge(self, part: str) -> tuple[Design, Model]:
        """Return the design and the model that may be judged on a held-out part."""
        judged = self.earlier if self.earlier and part in self.earlier.parts else self
        return judged.design, judged.model

    def folds_of(self, part: str) -> Integers | None:
        """Return the `FOLD_COLUMN` of a part's rows; None where the final model predicts them."""
        rows = self.kept_rows(part)
        if part == "validation" and rows.folds is not None:
            return np.asarray(rows.folds[rows.folds != NO_FOLD])
        return np.full(len(rows.part(part)[1]), NO_FOLD) if self.is_refitted_on(part) else None

    def held_out(self, part: str) -> list[tuple[Model, Sample]]:
        """Return a part's rows, fold by fold, each with the model that did not train on them."""
        (design, model), folds = self.judge(part), self.folds_of(part)
        data, positions = self.kept_rows(part).part(part)
        if folds is None or (folds == NO_FOLD).all():
            return [(model, Sample.of(design, model.outcome, data, positions))]
        return [
            (member, Sample.of(design, member.outcome, data, positions[folds == fold]))
            for fold, member in enumerate(model.members)
        ]

    def tie_draws(self, n: int) -> Floats:
        """Return the draws that place tied rows, as the audit used them."""
        return tie_draws(n, self.seed)

    def tidy(self, new: Any) -> tuple[pd.DataFrame, pd.Index]:
        """Return the tidy rows to predict, by default the fitted data, and their labels."""
        if new is None:
            data = self.kept_rows().data
            return self.with_strata(data.frame, data.frame), data.index.copy()
        frame = as_frame(new, "new", [*self.design.predictors, *self._by])
        return self.with_strata(tidy_new_rows(self.design, frame), frame), frame.index

    @property
    def _by(self) -> list[str]:
        return (
            [self.conformalization.by] if self.conformalization and self.conformalization.by else []
        )

    def frame_with_response(
        self, source: Any, argument: str, also: Iterable[Any] = ()
    ) -> pd.DataFrame:
        """Return a table as a pandas frame, converting only the columns that may be read."""
        roles = [name for name in (*self.setup.roles.values(), *also) if isinstance(name, str)]
        return as_frame(
            source, argument, [*(c.name for c in self.design.columns), *roles, *self._by]
        )

    def with_strata(self, tidy: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
        """Add to tidy rows the column that the fit is conformalized by, if they lack it."""
        by = self.conformalization and self.conformalization.by
        if not by or by in tidy:
            return tidy
        if by not in map(str, source.columns):
            raise CalibqrError(
                f"The fit is conformalized by {by!r}, which is not a column of these rows. Give "
                "rows that have it."
            )
        return with_column(tidy, by, to_factor(column(source, by, "by")))

    def raw_forecast(self, tidy: pd.DataFrame) -> Distributions:
        """Return the model's own distributions for one chunk, NaN where there are none."""
        if FOLD_COLUMN not in tidy or not len(tidy):
            return _forecast(self.design, self.model, tidy)
        design, model = self.judge("validation" if self.earlier is None else self.earlier.parts[0])

        def of_fold(fold: int, rows: Integers) -> Distributions:
            return _forecast(
                design, model if fold == NO_FOLD else model.members[fold], tidy.take(rows)
            )

        return Stitched.of(tidy[FOLD_COLUMN].to_numpy(), of_fold, self.model.outcome)

    def forecast(self, tidy: pd.DataFrame) -> Distributions:
        """Return the predicted distributions for one chunk, NaN where there are none."""
        function, maps = self.raw_forecast(tidy), self.calibrated_for(tidy).conformalization
        return maps.apply(function, tidy) if maps else function

    def calibrated_for(self, tidy: pd.DataFrame) -> Self:
        """Return the state whose calibration suits the model that predicts these rows.

        The model from before a refit still has the bias that the final one has lost.
        """
        scores, maps = self.audit.scores, self.conformalization
        if maps is None or scores.refitted is None or FOLD_COLUMN not in tidy:
            return self
        scores = replace(scores, refitted=None)
        maps = Conformalization.of(scores, maps.by, maps.levels, self.level)
        return replace(self, audit=replace(self.audit, scores=scores), conformalization=maps)


def with_column(tidy: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    """Return a frame with one more column, which shares the others' memory."""
    frame = tidy.copy(deep=False)
    frame[name] = values
    return frame


def _forecast(design: Design, model: Model, tidy: pd.DataFrame) -> QuantileFunction:
    features = design.encode(tidy)
    return model.forecast(features).only(features.valid)
