"""Training any method within groups, and then estimating the groups' effects from its residuals."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from calibqr.data.dataset import Dataset
from calibqr.errors import CalibqrError
from calibqr.models.fold import Fold
from calibqr.models.groups.estimation import Residuals
from calibqr.models.groups.within import within_groups
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.plain import Integers


def with_group_effects(
    train: Callable[[Sequence[Fold]], list[Model]],
    folds: Sequence[Fold],
    every: Integers | None,
    data: Dataset,
) -> list[Model]:
    """Return the models that `train` gives, with the effects of any terms such as ``(1 | g)``.

    A known level's effect comes from the rows of `data` at the positions `every`, or without
    those from the fold's training rows. The distribution of a new level's always comes from them.
    """
    if not folds[0].train.design.groupings:
        return train(folds)
    withins = [within_groups(fold.train, fold.validation, fold.seed) for fold in folds]
    if any(len(f.validation) for f in folds) and not any(len(w.validation) for w in withins):
        raise CalibqrError(
            "Every response of the held-out groups is at a point mass, so there is nothing to "
            "choose the model on. Use folds=5, or a larger share for validation."
        )
    inner = [
        Fold(within.train, within.validation, None, fold.seed, population=fold.train)
        for fold, within in zip(folds, withins, strict=True)
    ]
    models = []
    for model, fold, within in zip(train(inner), folds, withins, strict=True):
        model, rows = replace(model, outcome=fold.outcome, masses=fold.masses), fold.train
        if every is not None:
            rows = Sample.of(rows.design, rows.outcome, data, every)
        is_trained = np.isin(rows.positions, fold.train.positions)
        residuals = Residuals(model, rows, fold.seed, within.units)
        effects = residuals.fitted(is_trained, within.train, within.has_amplitude)
        models.append(replace(model, groups=effects))
    return models
