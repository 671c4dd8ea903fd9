"""A whole fit: its members and rows, their audit, and the predictors built from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.conformal.families import Family
from calibqr.conformal.predictor import Predictor, Sizing, scoring_member
from calibqr.conformal.quantiles import Conformalization, pool_codes
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.cleaning import Values, read_values, with_column
from calibqr.data.dataset import SplitRows
from calibqr.data.frames import as_frame, column, has_column
from calibqr.data.levels import to_factor
from calibqr.design.design import Design
from calibqr.design.extrapolation import read_new_rows
from calibqr.design.reading import warn_of_gaps
from calibqr.errors import CalibqrError
from calibqr.fitting.trained import Trained
from calibqr.models.average import Average
from calibqr.models.groups.intercepts import Case, cases_of
from calibqr.models.scoring import Scorecard
from calibqr.plain import Floats, Integers, stored


class NewRows(NamedTuple):
    """Rows to predict: a clean frame, the user's labels, and its columns if they were just read."""

    clean: pd.DataFrame
    labels: pd.Index
    values: Values | None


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
        That part's scores in the `family`, each by a model that did not learn from the row.
    in_sample : ndarray or None
        The last member's own `first`, `last` and `pit` there, if it trained on those rows and they
        are the latest in time.
    cases : tuple of GroupCase
        With effects of groups, the same rows scored as rows of known levels and of new ones.
    """

    cards: dict[str, Scorecard]
    source: str | None
    family: Family
    scores: HeldOutScores
    in_sample: Floats | None = None
    cases: tuple[GroupCase, ...] = ()

    def anonymous(self) -> Self:
        """Return the audit with its scores sorted, so that they cannot be matched with rows."""
        order, cases = np.argsort(self.scores.pit, kind="stable"), []
        for case in self.cases:
            own = np.argsort(places := np.argsort(order)[case.rows])
            cases.append(replace(case, rows=places[own], scores=case.scores.anonymous(own)))
        in_sample = None if self.in_sample is None else self.in_sample[order]
        scores = self.scores.anonymous(order)
        return replace(self, scores=scores, in_sample=in_sample, cases=tuple(cases))


@stored("fit")
@dataclass(frozen=True)
class FitState(Trained):
    """A trained fit with its audit, and with any maps of levels from `conformalize`."""

    audit: Audit
    conformalization: Conformalization | None = None

    @cached_property
    def final(self) -> Predictor:
        """The predictor of new rows.

        Under drift, the member that scored the latest rows is biased on them, and one that has
        trained on them is not. So the scores are moved to the centre of its own, which also set the
        least width. A symmetric interval still allows for a bias of the old size.
        """
        audit, scores, maps = self.audit, self.audit.scores, self.conformalization
        if audit.in_sample is not None:
            symmetric = scores.central() if maps is None else None
            scores, pools = replace(scores, least=audit.in_sample), np.zeros(len(scores), dtype=int)
            if maps is not None and scores.strata is not None:
                pools = pool_codes(maps.is_own)[scores.strata]
            scores = scores.recentred_on(scores.with_least()[-1], pools)
            scores = replace(scores, two_sided=symmetric)
        cases = cases_of(len(self.design.groupings)) if audit.cases else []
        sizings = {case: self._sizing(case, scores) for case in cases}
        return self._predictor(self.design, self.model, Sizing(scores, maps), sizings)

    def _predictor(
        self, design: Design, model: Average, sizing: Sizing, cases: Mapping[Case, Sizing]
    ) -> Predictor:
        return Predictor(design, model, self.audit.family, *sizing, cases)

    def _sizing(self, case: Case, every: HeldOutScores) -> Sizing:
        """Return the scores and maps of one case of groups; none if no held-out row was of it."""
        own = next((each for each in self.audit.cases if each.known == case), None)
        if own is None:
            return Sizing(HeldOutScores.none(), None)
        scores = every.take(own.rows)
        if self.audit.in_sample is None or not all(case):
            scores = replace(own.scores, strata=scores.strata)
        return Sizing(scores, self._maps_of(scores))

    def _maps_of(self, scores: HeldOutScores) -> Conformalization | None:
        maps = self.conformalization
        return maps and Conformalization.of(scores, maps.by, maps.levels, self.level)

    def predictors_of(self, part: str) -> tuple[Predictor, ...]:
        """Return a predictor for each of the `held_out_models` of a part."""
        (models, _), audit, maps = self.held_out_models(part), self.audit, self.conformalization
        if models[0] is self.model:
            return (self.final,)
        sizing = Sizing(
            audit.scores, maps if audit.in_sample is None else self._maps_of(audit.scores)
        )
        design = scoring_member(self.members, part).design
        return tuple(self._predictor(design, model, sizing, {}) for model in models)

    def for_marginal_effects(self) -> Self:
        """Return the state whose residuals keep the groups' effects, and that has no constraint.

        A standard error must count the variation among groups, and is not valid under a constraint.
        """
        design = replace(self.design, monotone=())
        return self.serving(design=design, model=self.model.for_new_groups())

    def conformalized(self, by: str | None, levels: tuple[str, ...], strata: Any) -> Self:
        """Return the state with maps of levels, fitted to the final predictor's scores."""
        scores = replace(self.audit.scores, strata=strata)
        maps = Conformalization.of(scores, by, levels, self.level)
        state = replace(self, audit=replace(self.audit, scores=scores), conformalization=maps)
        maps = Conformalization.of(state.final.scores, by, levels, self.level)
        return replace(state, conformalization=maps)

    def check_storable(self) -> None:
        """Refuse to be saved, if a part of the fit is code."""
        if names := self.design.context_functions:
            raise CalibqrError(
                f"The formula calls {', '.join(map(repr, names))} from context, and a saved file "
                "holds no code. Put the result in a column and fit on that, or use pickle."
            )
        self.choice.check_storable()

    def without_rows(self) -> Self:
        """Return the state to save by default."""
        setup = replace(self.setup, latest_time=self.latest_time)
        return replace(self, audit=self.audit.anonymous(), setup=setup, rows=None)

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
