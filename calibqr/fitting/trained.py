"""A fit before its audit: its members, its rows, and which member may be scored on which rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from calibqr.conformal.predictor import IN_EFFECTS, TRAINED, Member, scoring_member
from calibqr.data.dataset import Dataset, SplitRows, united
from calibqr.data.folds import NO_FOLD
from calibqr.design.design import Design
from calibqr.errors import CalibqrError
from calibqr.fitting.setup import Setup
from calibqr.models.average import Average
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.plain import Integers

NO_ROWS = (
    "This needs the fitted rows, and the fit was saved without them. Pass data of your own where "
    "the call takes it, or save the fit with rows=True."
)


@dataclass(frozen=True)
class Trained:
    """The members, of which the last predicts, and the rows unless they were left out."""

    members: tuple[Member, ...]
    setup: Setup
    rows: SplitRows | None

    @property
    def design(self) -> Design:
        """The design that predicts."""
        return self.members[-1].design

    @property
    def model(self) -> Average:
        """The models that predict."""
        return self.members[-1].model

    @property
    def choice(self) -> Model:
        """One of those models, for what they all share: the method, candidates and selection."""
        return self.model.models[0]

    @property
    def eps(self) -> float:
        """The tolerance on the validation ECE."""
        return self.choice.eps

    @property
    def level(self) -> float:
        """The level of an interval when none is asked for."""
        return self.choice.level

    @property
    def seed(self) -> int:
        """The seed of the fit."""
        return self.setup.seed

    def serving(self, **changes: Any) -> Self:
        """Return the fit with some changes to the member that predicts."""
        return replace(self, members=(*self.members[:-1], replace(self.members[-1], **changes)))

    @property
    def has_rows(self) -> bool:
        """Whether the fitted rows were kept."""
        return self.rows is not None and self.rows.holds("train")

    def kept_rows(self, part: str = "train") -> SplitRows:
        """Return the rows, or say that this part of them was left out."""
        if self.rows is None or not self.rows.holds(part):
            raise CalibqrError(NO_ROWS)
        return self.rows

    def part(self, name: str, member: Member | None = None) -> Sample:
        """Return a part's rows as a member sees them; by default, the one that predicts."""
        member = member or self.members[-1]
        return Sample.of(member.design, member.model.outcome, *self.kept_rows(name).part(name))

    def final_rows(self) -> tuple[Dataset, Integers]:
        """Return the table and the positions of the rows that the last member trained on."""
        return rows_to_train(self.kept_rows(), self.members[-1], self.seed)

    def trained_on(self) -> Sample:
        """Return the `final_rows` as the model sees them."""
        return Sample.of(self.design, self.model.outcome, *self.final_rows())

    @property
    def latest_time(self) -> Any:
        """The latest time that the last member trained on, if it is known."""
        if not self.has_rows:
            return self.setup.latest_time
        data, positions = self.final_rows()
        return None if data.time is None else data.time.take(positions).max()

    def has_trained_on(self, part: str | None) -> bool:
        """Tell whether the member that predicts trained on a part, as it does in a refit."""
        return self.members[-1].saw.get(part or "") == TRAINED

    def effects_saw(self, part: str | None) -> bool:
        """Tell whether a held-out part is in the effects of groups, so must be scored as new."""
        return scoring_member(self.members, part).saw.get(part or "") == IN_EFFECTS

    def held_out_models(self, part: str) -> tuple[list[Average], Integers | None]:
        """Return the models that did not learn from a part, and for folds each row's among them."""
        model = scoring_member(self.members, part).model
        model = model.for_new_groups() if self.effects_saw(part) else model
        if part != "validation" or (folds := self.kept_rows(part).folds) is None:
            return [model], None
        return [*map(Average.of, model.models)], folds[folds != NO_FOLD]

    def held_out(self, part: str) -> list[tuple[Average, Sample]]:
        """Return a part's rows, fold by fold, each with the model that did not learn from it."""
        (models, folds), (data, at) = self.held_out_models(part), self.kept_rows(part).part(part)
        design = scoring_member(self.members, part).design
        return [
            (
                each,
                Sample.of(design, each.outcome, data, at if folds is None else at[folds == fold]),
            )
            for fold, each in enumerate(models)
        ]


def rows_to_train(rows: SplitRows, member: Member, seed: int) -> tuple[Dataset, Integers]:
    """Return one table with the parts that a member trains on, and their positions in it."""
    data, positions = rows.part("train")
    for name in (name for name, use in member.saw.items() if use == TRAINED and name != "train"):
        other, more = rows.part(name)
        if name in rows.own:
            data, more = data.extended(other), more + len(data)
        positions = united(positions, more)
    if member.max_rows is not None and member.max_rows < len(positions):
        rng = np.random.default_rng([seed, 13])
        positions = np.sort(rng.choice(positions, member.max_rows, replace=False))
    return data, positions
