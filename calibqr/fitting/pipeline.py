"""A whole fit: stage the rows, train on each fold, refit if asked, and audit the result."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.conformal.scores import HeldOutScores
from calibqr.data.dataset import Dataset, Parts
from calibqr.data.folds import train_and_test
from calibqr.design.design import Design
from calibqr.design.draft import Draft
from calibqr.errors import warn
from calibqr.fitting.audit import audited
from calibqr.fitting.call import Call
from calibqr.fitting.guarantees import floor_warning
from calibqr.fitting.refitting import parts_to_refit, rows_of_refit
from calibqr.fitting.stages import stage
from calibqr.fitting.state import Audit, Earlier, FitState
from calibqr.models.cross_fitted import CrossFitted
from calibqr.models.fold import Fold
from calibqr.models.sample import Sample
from calibqr.plain import Integers

_SEED_STEP = 1_000_003  # So that the folds of nearby seeds share no random numbers.


def fit_state(call: Call, frame: pd.DataFrame) -> FitState:
    """Fit a model to a frame."""
    draft, design, rows, setup = stage(call, frame)
    options, method = call.options, call.method.load()
    checked = Sample.of(
        design, call.response.outcome(design, *rows.part("train")), *rows.part("validation")
    )
    if len(checked) and (warning := floor_warning(options.eps, checked.effective_size)):
        warn(warning)
    refitted = parts_to_refit(call, rows)
    model, *others = models = method.fit(_folds(call, design, rows), options, bool(refitted))
    if others:
        model = CrossFitted(
            outcome=checked.outcome, eps=model.eps, level=model.level, folds=tuple(models)
        )
    state = FitState(design, model, Audit({}, HeldOutScores.none()), setup, rows)
    if refitted:
        state = _refit(
            call, draft, replace(state, earlier=Earlier(design, model, refitted, call.max_rows))
        )
    return audited(state)


def _fold(
    call: Call,
    design: Design,
    train: tuple[Dataset, Integers],
    validation: tuple[Dataset, Integers],
    number: int = 0,
) -> Fold:
    """Learn from the training rows alone whatever looks at the response."""
    outcome, seed = call.response.outcome(design, *train), call.options.seed + _SEED_STEP * number
    rows, masses = Sample.of(design, outcome, *train), None
    if outcome.masses:
        from calibqr.models.masses.fitting import fit_masses

        masses = fit_masses(rows, replace(call.options, seed=seed), call.method.is_flexible)
    return Fold(rows, Sample.of(design, outcome, *validation), masses, seed)


def _folds(call: Call, design: Design, rows: Parts) -> list[Fold]:
    if rows.folds is None:
        return [_fold(call, design, rows.part("train"), rows.part("validation"))]
    data, positions = rows.part("train")
    folds = []
    for number, (train, test) in enumerate(train_and_test(rows.folds, data.time is not None)):
        # Equal responses have no distribution to learn, and would distort the folds' average.
        trained = positions[train] if np.ptp(data.y[positions[train]]) else positions
        folds.append(_fold(call, design, (data, trained), (data, positions[test]), number))
    return folds


def _refit(call: Call, draft: Draft, state: FitState) -> FitState:
    """Train the chosen model again, on the held-out rows too."""
    data, positions = rows_of_refit(state)
    design = draft.fit(positions[positions < len(draft.y)])
    fold = _fold(call, design, (data, positions), (data, positions[:0]))
    model = call.method.load().refit(state.model.members[0], fold, call.options)
    return replace(state, design=design, model=model)
