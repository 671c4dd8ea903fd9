"""A whole fit: stage the rows, train on each fold, refit if asked, and audit the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from calibqr.conformal.predictor import CHOSE, IN_EFFECTS, TRAINED, Member
from calibqr.data.dataset import PARTS, Dataset, SplitRows, united
from calibqr.data.folds import train_and_test
from calibqr.design.axes import Axis
from calibqr.design.design import Design
from calibqr.design.draft import Draft
from calibqr.errors import warn
from calibqr.fitting.arguments import Arguments, is_auto
from calibqr.fitting.audit import audit_of, family_of
from calibqr.fitting.constraints import with_grids
from calibqr.fitting.ece_bounds import floor_warning
from calibqr.fitting.imputations import with_imputations
from calibqr.fitting.refit_check import harm_of_refit, refit_warning
from calibqr.fitting.responses import outcome_of
from calibqr.fitting.stages import stage
from calibqr.fitting.state import FitState
from calibqr.fitting.trained import Trained, rows_to_train
from calibqr.models.average import Average
from calibqr.models.fold import Fold
from calibqr.models.groups.fitting import with_group_effects
from calibqr.models.memory import explaining_lack_of_memory
from calibqr.models.offsets import with_offsets
from calibqr.models.sample import Sample
from calibqr.plain import Integers

_SEED_STEP = 1_000_003  # So that the folds of nearby seeds share no random numbers.


@explaining_lack_of_memory()
def fit_state(arguments: Arguments, known_rows: Sequence[pd.DataFrame] = ()) -> FitState:
    """Fit a model. The levels of factors in `known_rows` count as seen."""
    draft, design, rows, setup, axes = stage(arguments, known_rows)
    refitted = _parts_to_refit(arguments, rows)
    fit = Trained((_first_member(arguments, design, rows, axes, bool(refitted)),), setup, rows)
    if refitted:
        both = replace(fit, members=(*fit.members, _refit(arguments, draft, fit, axes, refitted)))
        # The linear method's one fit to all its folds is that of rq, whatever it scores.
        is_optional = arguments.refit is True or arguments.time is not None
        if not is_optional or (ratio := harm_of_refit(both, refitted)) is None:
            fit = both
        elif rows.folds is not None and not arguments.traits.averages_folds:
            # Lines have no average of folds to fall back on. A single split may have a sound model.
            if is_auto(arguments.folds):
                single = fit_state(replace(arguments, folds=None), known_rows)
                if single.setup.dropped_refit:
                    return single
            fit = both
            warn(
                f"The lines through all the rows have {ratio:.3g} times the loss of the folds' "
                "lines on the typical row. Look for mistyped values."
            )
        else:
            warn(refit_warning(ratio))
            kept = fit.members[0]
            if not arguments.traits.averages_folds:  # Only a final fit has standard errors.
                kept = _refit(arguments, draft, fit, axes, [])
            kept = replace(kept, saw=dict.fromkeys(refitted, CHOSE) | kept.saw)
            fit = Trained((kept,), replace(setup, dropped_refit=ratio), rows)
    return FitState(fit.members, fit.setup, rows, audit_of(fit, family_of(fit)))


def _held_out(rows: SplitRows) -> list[str]:
    return [name for name in PARTS[1:] if len(rows.part(name)[1])]


def _parts_to_refit(arguments: Arguments, rows: SplitRows) -> list[str]:
    """Name the held-out parts that the final model trains on; none if there is no refit."""
    if arguments.refit is True:
        return _held_out(rows)
    if arguments.refit == "auto" and arguments.time is not None:
        return [name for name in _held_out(rows) if name not in rows.own]
    return ["validation"] * (rows.folds is not None and not arguments.traits.averages_folds)


def _first_member(
    arguments: Arguments, design: Design, rows: SplitRows, axes: Sequence[Axis], will_refit: bool
) -> Member:
    """Train on each fold, and choose among the candidates on the validation rows."""
    outcome, method = outcome_of(arguments, design, *rows.part("train")), arguments.traits.load()
    checked = Sample.of(design, outcome, *rows.part("validation"))
    if len(checked) and (warning := floor_warning(arguments.eps, checked.effective_size)):
        warn(warning)
    saw, every = {"train": TRAINED} | ({"validation": CHOSE} if len(checked) else {}), None
    if design.groupings and arguments.time is None:
        # So that every group of the data is known. Later rows and the user's own frames stay out.
        every = rows.every_position()
        saw |= {name: IN_EFFECTS for name in _held_out(rows) if name not in rows.own}
    models = with_group_effects(
        partial(with_offsets, lambda folds: method.fit(folds, arguments.options, will_refit)),
        _folds(arguments, design, rows),
        every,
        rows.data,
    )
    model = Average(tuple(models), outcome)
    train = Sample.of(design, outcome, *rows.part("train"))
    return Member(_completed(model, train, axes), model, saw)


def _refit(
    arguments: Arguments, draft: Draft, fit: Trained, axes: Sequence[Axis], parts: Sequence[str]
) -> Member:
    """Train the chosen model again, on some held-out parts too."""
    first, rows, latest = fit.members[0], fit.kept_rows(), fit.model.models[-1]
    member = replace(first, saw=first.saw | dict.fromkeys(parts, TRAINED))
    member = replace(member, max_rows=arguments.row_limit)
    data, positions = rows_to_train(rows, member, fit.seed)
    design = draft.fit(positions[positions < len(draft.y)])
    fold = _fold(arguments, design, (data, positions), (data, positions[:0]))
    method = arguments.traits.load()
    [model] = with_group_effects(
        partial(with_offsets, lambda folds: [method.refit(latest, folds[0], arguments.options)]),
        [fold],
        united(positions, rows.every_position()) if arguments.time is None else None,
        data,
    )
    average = Average.of(model)
    return replace(member, design=_completed(average, fold.train, axes), model=average)


def _completed(model: Average, train: Sample, axes: Sequence[Axis]) -> Design:
    """Return the design with what only the trained model can settle."""
    return with_grids(axes, model, replace(train, design=with_imputations(model, train)))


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
        arguments.seed + _SEED_STEP * number,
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
