"""Held-out forecasts for each case of group effects: rows of known levels, and of new ones.

The held-out rows are whole groups that the model did not train on, so as they stand they are new.
Each is scored again as a row of a known level, with the effect that the other rows give it.

With `time`, or a frame of the user's own, the effects never saw the held-out rows. Those of known
levels are then scored as they stand, and all are scored again with their levels hidden.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.predictor import scoring_member
from calibqr.design.features import Features
from calibqr.fitting.trained import Trained
from calibqr.models.average import within_group
from calibqr.models.groups.effects import RowEffects
from calibqr.models.groups.estimation import Residuals
from calibqr.models.groups.intercepts import Case, cases_of
from calibqr.models.model import Model
from calibqr.models.monotone import constrained
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.plain import Flags, Integers


def forecasts_by_case(
    fit: Trained, part: str
) -> Iterator[tuple[Case, Integers, Scorer, list[QuantileFunction]]]:
    """Yield each case that some rows serve, with their positions, their scorer and forecasts."""
    models = scoring_member(fit.members, part).model.models
    pairs = zip(models, fit.held_out(part), strict=False)
    every = [_Fold(fit, part, model, sample) for model, (_, sample) in pairs]
    outer, *inner = (set(each.expression.columns) for each in fit.design.groupings)
    for case in cases_of(len(fit.design.groupings)):
        rows = np.flatnonzero(np.concatenate([fold.serves(case) for fold in every]))
        # A level within a new one is new.
        if not len(rows) or (inner and outer < inner[0] and case == (False, True)):
            continue
        folds = [fold for fold in every if fold.serves(case).any()]
        samples = [fold.rows.take(fold.serves(case)) for fold in folds]
        scorer = Scorer(samples, fit.setup.sharpness, fit.seed, fit.level)
        effects, starts = [x.row_effects(case) for x in folds], np.cumsum([0, *map(len, samples)])
        functions = list[QuantileFunction]()
        for chunk in scorer.chunks:
            fold, start = folds[chunk.fold], starts[chunk.fold]
            own = effects[chunk.fold].take(
                slice(chunk.place.start - start, chunk.place.stop - start)
            )
            functions.append(constrained(chunk.features, partial(fold.forecast, own), by_row=True))
        yield case, rows, scorer, functions


class _Fold:
    """One model's held-out rows, and their effects in each case."""

    def __init__(self, fit: Trained, part: str, model: Model, rows: Sample) -> None:
        assert model.groups is not None
        self.model, self.effects, self.rows = model, model.groups, rows
        self.levels = np.concatenate([each.features().levels for each in rows.parts()])
        self.left_out, own_rows = dict[Case, RowEffects](), 0
        if fit.effects_saw(part):
            data, every = fit.kept_rows().data, fit.kept_rows().every_position()
            sample = Sample.of(rows.design, rows.outcome, data, every)
            at, own_rows = np.searchsorted(every, rows.positions), 1
            cases = Residuals(model, sample, fit.seed, self.effects.units).left_out(self.effects)
            self.left_out = {case: each.take(at) for case, each in cases.items() if any(case)}
        sizes = [each[codes] for each, codes in zip(self.effects.sizes, self.levels.T, strict=True)]
        self.has_others = np.column_stack(sizes) > own_rows

    def serves(self, case: Case) -> Flags:
        """Flag the rows whose levels that a case takes as known have other rows."""
        return np.asarray(self.has_others[:, case].all(axis=1))

    def forecast(self, effects: RowEffects, features: Features, rows: Integers) -> QuantileFunction:
        """Return the distributions of some features, with the effects of the rows given."""
        within = within_group(self.model, features)
        return self.effects.applied(within, effects.take(rows), features.codes)

    def row_effects(self, case: Case) -> RowEffects:
        """Return the effects of the rows that serve a case."""
        every = self.left_out.get(case) or self.effects.of(np.where(case, self.levels, -1))
        return every.take(self.serves(case))
