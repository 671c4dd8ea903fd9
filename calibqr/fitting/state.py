"""Everything that a fit is, and the predictors that are built from it.

The `final` predictor serves new rows. Each held-out row is scored by a predictor that did not
train on it. A single split, folds and a refit differ only in which those are:

- With a single split, the final model never saw the held-out rows, and scores them itself.
- With folds, each fold's model scores its own rows, and the final model is their average.
- After a refit, the model from before it scores the rows that the final one has trained on.

Coverage is proven only on a holdout that the final model scores itself, and is otherwise
approximate. See `FitState.has_proven_coverage`. With group effects, rows of known and of new levels
each have scores of their own, which `group_cases` makes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.conformal.families import Family
from calibqr.conformal.predictor import Predictor
from calibqr.conformal.quantiles import Conformalization, pool_codes
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.cleaning import Values, read_values, with_column
from calibqr.data.dataset import PARTS, Dataset, SplitRows
from calibqr.data.folds import NO_FOLD
from calibqr.data.frames import as_frame, column, has_column
from calibqr.data.levels import to_factor
from calibqr.design.design import Design
from calibqr.design.extrapolation import read_new_rows
from calibqr.design.reading import warn_of_gaps
from calibqr.errors import CalibqrError
from calibqr.fitting.setup import Setup
from calibqr.models.groups.intercepts import Case, cases_of
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorecard
from calibqr.plain import Floats, Integers, stored


class NewRows(NamedTuple):
    """Rows to predict: a clean frame, the user's labels, and its columns if they were just read."""

    clean: pd.DataFrame
    labels: pd.Index
    values: Values | None


@stored("audit")
@dataclass(frozen=True)
class Audit:
    """What the held-out rows say of a fit.

    Attributes
    ----------
    cards : dict
        The metrics of each held-out part.
    source : str or None
        The part that sizes intervals: the holdout, else the validation rows, else none.
    scores : HeldOutScores
        That part's scores in the `family`, each by a predictor that did not train on the row.
    in_sample : ndarray or None
        The final model's own `first`, `last` and `pit` there, if it was refitted on those rows
        and they are the latest in time.
    """

    cards: dict[str, Scorecard]
    source: str | None
    family: Family
    scores: HeldOutScores
    in_sample: Floats | None = None


@stored("group case")
@dataclass(frozen=True)
class GroupCase:
    """The metrics and scores of held-out rows, as rows whose levels are `known` or new.

    `rows` are their positions among the audit's scores.
    """

    known: Case
    rows: Integers
    card: Scorecard
    scores: HeldOutScores


@stored("earlier fit")
@dataclass(frozen=True)
class BeforeRefit:
    """The design and model from before a refit, and the held-out `parts` that the refit added."""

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
    rows: SplitRows | None
    before_refit: BeforeRefit | None = None
    conformalization: Conformalization | None = None
    cases: tuple[GroupCase, ...] = ()

    @cached_property
    def final(self) -> Predictor:
        """The predictor of new rows.

        Under drift, the model from before a refit is biased on the latest rows, and the final one
        has lost that bias. So its scores are moved to the centre of the final model's own, which
        also set the least width. A symmetric interval still allows for a bias of the old size.
        """
        audit, scores, maps = self.audit, self.audit.scores, self.conformalization
        if audit.in_sample is not None:
            symmetric = scores.central() if maps is None else None
            scores, pools = replace(scores, least=audit.in_sample), np.zeros(len(scores), dtype=int)
            if maps is not None and scores.strata is not None:
                pools = pool_codes(maps.is_own)[scores.strata]
            scores = scores.recentred_on(scores.with_least()[-1], pools)
            scores = replace(scores, two_sided=symmetric)
        predictor = Predictor(self.design, self.model, audit.family, scores, maps)
        if not self.cases:
            return predictor
        cases = cases_of(len(self.design.groupings))
        return replace(predictor, cases={case: self._for_case(predictor, case) for case in cases})

    def _for_case(self, predictor: Predictor, case: Case) -> Predictor:
        """Return the predictor with the scores of one case, or with none if no row was of it."""
        own = next((each for each in self.cases if each.known == case), None)
        if own is None:
            return replace(predictor, scores=HeldOutScores.none(), maps=None)
        scores, maps = predictor.scores.take(own.rows), predictor.maps
        if self.audit.in_sample is None or not all(case):
            scores = replace(own.scores, strata=scores.strata)
        maps = maps and Conformalization.of(scores, maps.by, maps.levels, self.level)
        return replace(predictor, scores=scores, maps=maps)

    def predictors_of(self, part: str) -> tuple[tuple[Predictor, ...], Integers | None]:
        """Return the predictors that did not train on a held-out part, and each row's among them.

        The second is None where one predictor serves all the rows.
        """
        (design, model), audit, maps = self.held_out_model(part), self.audit, self.conformalization
        folds = self.kept_rows(part).folds if part == "validation" else None
        if model is self.model and folds is None:
            return (self.final,), None
        if maps is not None and audit.in_sample is not None:
            maps = Conformalization.of(audit.scores, maps.by, maps.levels, self.level)
        members = (model,) if folds is None else model.members
        predictors = tuple(Predictor(design, m, audit.family, audit.scores, maps) for m in members)
        return predictors, None if folds is None else folds[folds != NO_FOLD]

    def held_out(self, part: str) -> list[tuple[Predictor, Sample]]:
        """Return a part's rows, fold by fold, each with the predictor that did not train on it."""
        (predictors, folds), (data, at) = self.predictors_of(part), self.kept_rows(part).part(part)
        return [
            (each, Sample.of(each.design, each.model.outcome, data, own))
            for fold, each in enumerate(predictors)
            for own in [at if folds is None else at[folds == fold]]
        ]

    def held_out_model(self, part: str) -> tuple[Design, Model]:
        """Return the design and the model that never saw a part, not even in a group's effect."""
        design, model = self.unhidden_model(part)
        return design, model.for_new_groups() if self.effects_saw(part) else model

    def effects_saw(self, part: str) -> bool:
        """Tell whether the effects of groups were estimated on a held-out part too.

        They are, so that every group of the data is known. Only later rows and frames of the
        user's own stay out.
        """
        if not self.design.groupings or "time" in self.setup.roles or self.rows is None:
            return False
        return part in PARTS[1:] and part not in self.rows.own

    def rows_of_effects(self) -> tuple[Dataset, Integers]:
        """Return the rows from which the effects of groups are estimated, if there is no time."""
        rows = self.kept_rows()
        return rows.data, rows.every_position()

    def for_marginal_effects(self) -> Self:
        """Return the state whose residuals keep the groups' effects, and that has no constraint.

        A standard error must count the variation among groups, and is not valid under a constraint.
        """
        if not (self.design.groupings or self.design.monotone):
            return self
        return replace(
            self, design=replace(self.design, monotone=()), model=self.model.for_new_groups()
        )

    def unhidden_model(self, part: str) -> tuple[Design, Model]:
        """Return the final design and model or, if those trained on the part, the earlier ones."""
        chosen = self.before_refit if self.before_refit and self.is_refitted_on(part) else self
        return chosen.design, chosen.model

    @property
    def has_proven_coverage(self) -> bool:
        """Whether the scores that size intervals are exchangeable with a new row's.

        Validation rows are not, since they chose the model. Nor are rows that were used in fitting.
        """
        is_fresh = self.audit.source == "holdout" and not self.setup.reused.get("holdout")
        return is_fresh and self.is_independent("holdout")

    def is_independent(self, part: str | None) -> bool:
        """Tell whether a part's rows are independent, unweighted, and scored by the final model.

        Weights, groups, time and copies make the rows dependent or unequal. Out-of-fold scores and
        those from before a refit are of other models. Any bound that rests on them is approximate.
        """
        setup = self.setup
        is_out_of_fold = part == "validation" and setup.is_cross_fitted
        has_copies = "copies" in setup.counts or (
            part == self.audit.source and self.audit.scores.weights is not None
        )
        return not (setup.roles or has_copies or is_out_of_fold or self.is_refitted_on(part))

    def conformalized(self, by: str | None, levels: tuple[str, ...], strata: Any) -> Self:
        """Return the state with maps of levels, fitted to the final predictor's scores."""
        scores = replace(self.audit.scores, strata=strata)
        maps = Conformalization.of(scores, by, levels, self.level)
        state = replace(self, audit=replace(self.audit, scores=scores), conformalization=maps)
        maps = Conformalization.of(state.final.scores, by, levels, self.level)
        return replace(state, conformalization=maps)

    def is_refitted_on(self, part: str | None) -> bool:
        """Tell whether the final model trained on a part that was held out at first."""
        return self.before_refit is not None and part in self.before_refit.parts

    def final_rows(self) -> tuple[Dataset, Integers]:
        """Return the table and the positions of the rows that the final model trains on."""
        rows, before = self.kept_rows(), self.before_refit
        data, positions = rows.part("train")
        if before is None:
            return data, positions
        for name in before.parts:
            other, more = rows.part(name)
            if name in rows.own:
                data, more = data.extended(other), more + len(data)
            positions = np.union1d(positions, more)
        if before.max_rows is not None and before.max_rows < len(positions):
            rng = np.random.default_rng([self.seed, 13])
            positions = np.sort(rng.choice(positions, before.max_rows, replace=False))
        return data, positions

    def trained_on(self) -> Sample:
        """Return the `final_rows` as the model sees them."""
        return Sample.of(self.design, self.model.outcome, *self.final_rows())

    def part(self, name: str) -> Sample:
        """Return the train, validation or holdout rows."""
        return Sample.of(self.design, self.model.outcome, *self.kept_rows(name).part(name))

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

    def kept_rows(self, part: str = "train") -> SplitRows:
        """Return the rows, or say that this part of them was left out."""
        if self.rows is None or not self.rows.holds(part):
            raise CalibqrError(
                "This needs the fitted rows, and the fit was saved without them. Pass data of your "
                "own where the call takes it, or save the fit with rows=True."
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

    def without_rows(self) -> Self:
        """Return the state to save, whose scores cannot be matched with rows."""
        audit, order = self.audit, np.argsort(self.audit.scores.pit, kind="stable")
        in_sample = None if audit.in_sample is None else audit.in_sample[order]
        audit, cases = replace(audit, scores=audit.scores.anonymous(order), in_sample=in_sample), []
        for case in self.cases:
            own = np.argsort(places := np.argsort(order)[case.rows])
            cases.append(replace(case, rows=places[own], scores=case.scores.anonymous(own)))
        setup = replace(self.setup, latest_time=self.latest_time)
        return replace(self, audit=audit, setup=setup, rows=None, cases=tuple(cases))

    @property
    def latest_time(self) -> Any:
        """The latest time that the final model trained on, if it is known."""
        if not self.has_rows:
            return self.setup.latest_time
        data, positions = self.final_rows()
        return None if data.time is None else data.time.take(positions).max()

    def portable(self) -> Self:
        """Return the state to send to workers: only the rows that size intervals."""
        source, rows = self.audit.source, self.rows
        if rows is None or source is None:
            return replace(self, rows=None)
        if (source == "validation" and rows.folds is not None) or self.design.groupings:
            return self
        data, positions = rows.part(source)
        return replace(
            self, rows=SplitRows(data.take(positions), {source: np.arange(len(positions))}, {})
        )

    def read(self, new: Any) -> NewRows:
        """Read the rows to predict, which by default are the fitted data."""
        if new is None:
            data = self.kept_rows().data
            if not self.design.keeps_missing:
                warn_of_gaps(self.design, read_values(self.design.columns, data.frame), len(data))
            return NewRows(self.with_strata(data.frame, data.frame), data.index.copy(), None)
        frame = as_frame(new, "new", [*self.design.predictors, *self._by])
        clean, values = read_new_rows(self.design, frame)
        return NewRows(self.with_strata(clean, frame), frame.index, values)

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

    def with_strata(self, clean: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
        """Add to clean rows the column that the fit is conformalized by, if they lack it."""
        by = self.conformalization and self.conformalization.by
        if not by or by in clean:
            return clean
        if not has_column(source, by):
            raise CalibqrError(
                f"The fit is conformalized by {by!r}, which is not a column of these rows. Give "
                "rows that have it."
            )
        return with_column(clean, by, to_factor(column(source, by, "by")))
