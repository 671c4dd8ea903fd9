"""Bagging the user's scikit-learn regressor that does best on the validation rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, warn
from calibqr.models.clear.components import Bagged
from calibqr.models.jobs import run_jobs
from calibqr.models.options import Options
from calibqr.models.regressors import (
    NOT_STORABLE,
    checked_regressors,
    failure,
    fitted_copy,
    predicted,
    regressor_matrix,
)
from calibqr.models.sample import Sample
from calibqr.models.training import Task
from calibqr.plain import Floats, Integers


@dataclass(frozen=True)
class PoolBag:
    """Fitted copies of one regressor."""

    design: Design
    members: tuple[Any, ...]
    pool_size: int

    @property
    def name(self) -> str:
        """A description of the members, for the summary."""
        choice = f", the best of {self.pool_size} on validation rows" * (self.pool_size > 1)
        return f"{len(self.members)} bootstraps of {type(self.members[0]).__name__}{choice}"

    def predict(self, features: Features, exact: bool = True) -> Floats:
        """Return each member's prediction, as (members, rows)."""
        x = regressor_matrix(self.design, features)
        return np.stack([predicted(member, x) for member in self.members])

    def check_storable(self) -> None:
        """Refuse: a scikit-learn model is code as well as data."""
        raise CalibqrError(NOT_STORABLE)


class _FoldData(NamedTuple):
    """One fold's matrix and response, the rows of the trial fits, and the bootstrap samples."""

    x: Floats
    y: Floats
    trial_rows: Integers
    drawn: list[Integers]
    seeds: list[int]

    @classmethod
    def of(cls, task: Task, size: int) -> "_FoldData":
        rows, n, rng = task.rows, len(task.rows), np.random.default_rng([task.seed, 8])
        rows.design.check_linear_size(n)
        # Drawing rows in proportion to weight serves regressors that take no weights.
        shares = None if rows.weights is None else rows.weights / rows.weights.sum()
        return cls(
            regressor_matrix(rows.design, rows.features()),
            rows.outcome.link.forward(rows.y),
            np.arange(n) if shares is None else rng.choice(n, n, p=shares),
            [rng.choice(n, n, p=shares).astype(np.int32) for _ in range(size)],
            rng.integers(2**31, size=size).tolist(),
        )


def _squared_error(model: Any, rows: Sample) -> float:
    centres = predicted(model, regressor_matrix(rows.design, rows.features()))
    return rows.total(np.square(rows.outcome.link.forward(rows.y) - centres))


def bag_models(
    tasks: Sequence[Task],
    stopping: Sequence[Sample],
    size: int,
    options: Options,
    chosen: int | None,
) -> tuple[int, list[Bagged]]:
    """Bootstrap the `chosen` model of the pool, or else the working one of least squared error."""
    pool, failures = checked_regressors(options.models), list[str]()
    if not pool:
        raise CalibqrError('method="clear" needs at least one regressor in models, or models=None.')
    folds = [_FoldData.of(task, size) for task in tasks]

    def works(model: Any, results: Iterable[Any]) -> bool:
        error = next((result for result in results if isinstance(result, Exception)), None)
        if error is not None:
            failures.append(failure(model, error))
        return error is None

    def fitted(fold: _FoldData, jobs: list[tuple[Any, Integers, int]]) -> list[Any]:
        job = partial(fitted_copy, fold.x, fold.y)
        return run_jobs(job, jobs, options.n_jobs, "bootstraps", options.progress)

    ranked = [] if chosen is None else [chosen]
    if chosen is None:
        trials = [fitted(f, [(model, f.trial_rows, f.seeds[0]) for model in pool]) for f in folds]
        errors = {
            i: sum(map(_squared_error, each, stopping))
            for i, each in enumerate(zip(*trials, strict=True))
            if works(pool[i], each)
        }
        ranked = sorted(errors, key=errors.__getitem__)
    for i in ranked:
        bags = [
            fitted(f, [(pool[i], *job) for job in zip(f.drawn, f.seeds, strict=True)])
            for f in folds
        ]
        if works(pool[i], chain(*bags)):
            for each in failures:
                warn(f"{each}, and is left out of models.")
            design = tasks[0].rows.design
            return i, [
                Bagged(PoolBag(design, tuple(members), len(ranked)), fold.drawn)
                for members, fold in zip(bags, folds, strict=True)
            ]
    raise CalibqrError(f"None of the models works: {'; '.join(failures)}. Mend or replace them.")
