"""A whole fit: stage the rows, train on each fold, refit if asked, and audit the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.conformal.families import Family
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.dataset import PARTS, Dataset, SplitRows
from calibqr.data.folds import train_and_test
from calibqr.design.design import Design
from calibqr.design.draft import Draft
from calibqr.errors import warn
from calibqr.fitting.arguments import Arguments
from calibqr.fitting.audit import with_family
from calibqr.fitting.constraints import with_grids
from calibqr.fitting.group_cases import audited_by_case
from calibqr.fitting.guarantees import floor_warning
from calibqr.fitting.imputations import with_imputations
from calibqr.fitting.responses import outcome_of
from calibqr.fitting.stages import stage
from calibqr.fitting.state import Audit, BeforeRefit, FitState
from calibqr.models.cross_fitted import CrossFitted
from calibqr.models.fold import Fold
from calibqr.models.groups.fitting import with_group_effects
from calibqr.models.memory import explaining_lack_of_memory
from calibqr.models.sample import Sample
from calibqr.plain import Integers

_SEED_STEP = 1_000_003  # So that the folds of nearby seeds share no random numbers.


@explaining_lack_of_memory()
def fit_state(arguments: Arguments, known_rows: Sequence[pd.DataFrame] = ()) -> FitState:
    """Fit a model. The levels of factors in `known_rows` count as seen."""
    draft, design, rows, setup, axes = stage(arguments, known_rows)
    setup = replace(setup, response_range=_response_range(rows))
    options, method = arguments.options, arguments.traits.load()
    outcome = outcome_of(arguments, design, *rows.part("train"))
    checked = Sample.of(design, outcome, *rows.part("validation"))
    if len(checked) and (warning := floor_warning(options.eps, checked.effective_size)):
        warn(warning)
    refitted = _parts_to_refit(arguments, rows)
    model, *others = models = with_group_effects(
        lambda folds: method.fit(folds, options, bool(refitted)),
        _folds(arguments, design, rows),
        rows.every_position() if arguments.time is None else None,
        rows.data,
    )
    if others:
        model = CrossFitted(
            outcome=checked.outcome, eps=model.eps, level=model.level, folds=tuple(models)
        )
    design = with_imputations(model, Sample.of(design, outcome, *rows.part("train")))
    design = with_grids(axes, model, Sample.of(design, outcome, *rows.part("train")))
    state = FitState(design, model, Audit({}, None, Family(), HeldOutScores.none()), setup, rows)
    if refitted:
        before = BeforeRefit(design, model, refitted, arguments.row_limit)
        state = _refit(arguments, draft, replace(state, before_refit=before))
        state = replace(state, design=with_imputations(state.model, state.trained_on()))
        state = replace(state, design=with_grids(axes, state.model, state.trained_on()))
    return audited_by_case(with_family(state))


def _response_range(rows: SplitRows) -> tuple[float, float]:
    """Return the range of the responses, rounded outwards so that it gives no row's value away."""
    y = np.concatenate([data.y[positions] for data, positions in map(rows.part, PARTS)])
    grain = 10 ** np.floor(np.log10(np.ptp(y)) - 1)
    return float(grain * np.floor(y.min() / grain)), float(grain * np.ceil(y.max() / grain))


def _parts_to_refit(arguments: Arguments, rows: SplitRows) -> tuple[str, ...]:
    """Name the held-out parts that the final model trains on; none if there is no refit."""
    held_out = [name for name in ("validation", "holdout") if len(rows.part(name)[1])]
    if arguments.refit is True:
        return tuple(held_out)
    if arguments.refit == "auto" and arguments.time is not None:
        return tuple(name for name in held_out if name not in rows.own)
    return ("validation",) if rows.folds is not None and not arguments.traits.averages_folds else ()


def _fold(
    arguments: Arguments,
    design: Design,
    train: tuple[Dataset, Integers],
    validation: tuple[Dataset, Integers],
    number: int = 0,
) -> Fold:
    """Build one fold. Its floor, cap and point masses are estimated on its training rows only."""
    outcome, seed = (
        outcome_of(arguments, design, *train),
        arguments.options.seed + _SEED_STEP * number,
    )
    rows, masses = Sample.of(design, outcome, *train), None
    if outcome.masses:
        from calibqr.models.masses.fitting import fit_masses

        masses = fit_masses(
            rows, replace(arguments.options, seed=seed), arguments.traits.curves_masses
        )
    return Fold(rows, Sample.of(design, outcome, *validation), masses, seed)


def _folds(arguments: Arguments, design: Design, rows: SplitRows) -> list[Fold]:
    if rows.folds is None:
        return [_fold(arguments, design, rows.part("train"), rows.part("validation"))]
    data, positions = rows.part("train")
    folds = []
    for number, (train, test) in enumerate(train_and_test(rows.folds, data.time is not None)):
        # Equal responses have no distribution to learn, and would distort the folds' average.
        # Such a fold trains on its own rows too, which makes its scores optimistic.
        trained = positions[train] if np.ptp(data.y[positions[train]]) else positions
        folds.append(_fold(arguments, design, (data, trained), (data, positions[test]), number))
    return folds


def _refit(arguments: Arguments, draft: Draft, state: FitState) -> FitState:
    """Train the chosen model again, on the held-out rows too."""
    data, positions = state.final_rows()
    design = draft.fit(positions[positions < len(draft.y)])
    fold = _fold(arguments, design, (data, positions), (data, positions[:0]))
    method, chosen = arguments.traits.load(), state.model.members[0]
    [model] = with_group_effects(
        lambda folds: [method.refit(chosen, folds[0], arguments.options)],
        [fold],
        np.union1d(positions, state.rows_of_effects()[1]) if arguments.time is None else None,
        data,
    )
    return replace(state, design=design, model=model)
