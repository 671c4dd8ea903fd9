"""Held-out scores for each case of a fit with group effects: rows of known levels, and of new ones.

The held-out rows are whole groups that the model did not train on, so as they stand they are new.
Each is scored again as a row of a known level, with the effect that the other rows give it.

With `time`, or a frame of the user's own, the effects never saw the held-out rows. Those of known
levels are then scored as they stand, and all are scored again with their levels hidden.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.design.features import Features
from calibqr.fitting.audit import audited, held_out_scores
from calibqr.fitting.state import FitState, GroupCase
from calibqr.models.groups.effects import RowEffects
from calibqr.models.groups.estimation import Residuals
from calibqr.models.groups.intercepts import Case, cases_of
from calibqr.models.model import Model
from calibqr.models.monotone import constrained
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.plain import Flags, Integers


def audited_by_case(state: FitState, parts: Sequence[str] = ("validation", "holdout")) -> FitState:
    """Score the fit as `audited` does and, if it has group effects, in each case too."""
    state = audited(replace(state, cases=()), parts)
    if not state.design.groupings or (part := state.audit.source) is None:
        return state
    samples = [sample for _, sample in state.held_out(part)]
    members = state.unhidden_model(part)[1].members
    folds = [_Fold(state, part, *pair) for pair in zip(members, samples, strict=False)]
    outer, *inner = (set(each.expression.columns) for each in state.design.groupings)
    cases = cases_of(len(state.design.groupings))
    if inner and outer < inner[0]:
        cases.remove((False, True))  # A level within a new one is new.
    found = (_scored(state, part, folds, case) for case in cases)
    return replace(state, cases=tuple(each for each in found if each is not None))


class _Fold:
    """One model's held-out rows, and their effects in each case."""

    def __init__(self, state: FitState, part: str, model: Model, rows: Sample) -> None:
        assert model.groups is not None
        self.model, self.effects, self.rows = model, model.groups, rows
        self.levels = np.concatenate([each.features().levels for each in rows.parts()])
        self.left_out, own_rows = dict[Case, RowEffects](), 0
        if state.effects_saw(part):
            data, every = state.rows_of_effects()
            sample = Sample.of(rows.design, rows.outcome, data, every)
            at, own_rows = np.searchsorted(every, rows.positions), 1
            cases = Residuals(model, sample, state.seed, self.effects.units).left_out(self.effects)
            self.left_out = {case: each.take(at) for case, each in cases.items() if any(case)}
        sizes = [each[codes] for each, codes in zip(self.effects.sizes, self.levels.T, strict=True)]
        self.has_others = np.column_stack(sizes) > own_rows

    def serves(self, case: Case) -> Flags:
        """Flag the rows whose levels that a case takes as known have other rows."""
        return np.asarray(self.has_others[:, case].all(axis=1))

    def forecast(self, effects: RowEffects, features: Features, rows: Integers) -> QuantileFunction:
        """Return the distributions of some features, with the effects of the rows given."""
        within = self.model.within_forecast(features)
        return self.effects.applied(within, effects.take(rows), features.codes)

    def row_effects(self, case: Case) -> RowEffects:
        """Return the effects of the rows that serve a case."""
        every = self.left_out.get(case) or self.effects.of(np.where(case, self.levels, -1))
        return every.take(self.serves(case))


def _scored(state: FitState, part: str, folds: list[_Fold], case: Case) -> GroupCase | None:
    rows = np.flatnonzero(np.concatenate([fold.serves(case) for fold in folds]))
    if not len(rows):
        return None
    folds = [fold for fold in folds if fold.serves(case).any()]
    samples = [fold.rows.take(fold.serves(case)) for fold in folds]
    scorer = Scorer(samples, state.setup.sharpness, state.seed, state.level)
    effects, starts = [x.row_effects(case) for x in folds], np.cumsum([0, *map(len, samples)])
    functions = list[QuantileFunction]()
    for chunk in scorer.chunks:
        fold, start = folds[chunk.fold], starts[chunk.fold]
        own = effects[chunk.fold].take(slice(chunk.place.start - start, chunk.place.stop - start))
        functions.append(constrained(chunk.features, partial(fold.forecast, own), by_row=True))
    scores = held_out_scores(state, part, state.audit.family, scorer, functions)
    card = replace(scorer.score(functions), effective_size=scores.effective_size)
    return GroupCase(case, rows, card, scores)
