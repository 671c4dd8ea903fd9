"""The learners beside the network. They are fitted on a fold's training rows alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from calibqr.data.folds import deal
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models import regressors
from calibqr.models.encoder.encoder import Encoder
from calibqr.models.jobs import run_jobs
from calibqr.models.options import Options
from calibqr.models.pool.forest import Forest, Growth, grow_forest
from calibqr.models.pool.inputs import Columns, Table, point_targets, units_of
from calibqr.models.pool.kernel_machine import KernelMachine, fit_kernel_machine
from calibqr.models.sample import Sample
from calibqr.models.training import Task
from calibqr.plain import Floats, Integers, stored

TREES, EXACT_TREES, KERNEL = "trees", "exact trees", "kernel machine"
# Random splits are cheap and average to smooth shapes. Exact ones find the edge of a step.
_TRIAL = {TREES: Growth("random", 1, 100_000), EXACT_TREES: Growth("best", 1, 20_000)}
_WHOLE = {TREES: Growth("random", 6, 2_000_000), EXACT_TREES: Growth("best", 3, 250_000)}
_MOST_ROWS, _MOST_CELLS, _MOST_TRIAL_ROWS = 100_000, 5_000_000, 15_000
# On more rows, the network has caught up with the kernel machine.
_MOST_KERNEL_ROWS, _MOST_KERNEL_COLUMNS = 6000, 150
_INNER_FOLDS = 4


class Regressor(NamedTuple):
    """A fitted copy of one of the user's models."""

    model: Any
    design: Design


@stored("learners")
@dataclass(frozen=True)
class Learners:
    """Fitted learners by name. The random trees may split on the kernel machine's prediction."""

    encoder: Encoder
    slopes: Floats
    kernel: KernelMachine | None
    forests: dict[str, Forest]
    regressors: dict[str, Regressor]

    @property
    def names(self) -> list[str]:
        """What the learners are called in a summary."""
        own = (type(each.model).__name__ for each in self.regressors.values())
        return [*own, *["a kernel machine"] * (self.kernel is not None), "trees"]

    def only(self, names: Collection[str]) -> Self:
        """Return the learners that some forests need."""
        forests = {name: forest for name, forest in self.forests.items() if name in names}
        kernel = self.kernel if TREES in names else None
        return replace(self, kernel=kernel, forests=forests, regressors={})

    def predict(self, features: Features) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return each learner's centre, and each forest's quantiles."""
        columns, quantiles = Columns.of(self.encoder.encode(features)), {}
        centres = {KERNEL: self.kernel.predict(columns)} if self.kernel else {}
        for name, forest in self.forests.items():
            centres[name], quantiles[name] = forest.predict(_split_on(name, columns, centres))
        drift = features.numeric @ self.slopes
        centres = {name: values + drift for name, values in centres.items()}
        quantiles = {name: values + drift[:, None] for name, values in quantiles.items()}
        for name, (model, design) in self.regressors.items():
            centres[name] = regressors.predicted(
                model, regressors.regressor_matrix(design, features)
            )
        return centres, quantiles


def _split_on(name: str, columns: Columns, centres: dict[str, Floats]) -> Floats:
    smooth = [centres[KERNEL]] if name == TREES and KERNEL in centres else []
    return np.column_stack([columns.ranked, *smooth])


def stacked(centres: dict[str, Floats]) -> Floats:
    """Return the centres as the columns that feed a network."""
    return np.column_stack([centres[name] for name in sorted(centres)])


class FoldLearners:
    """The learners of one fold. A few trees are grown for a trial, and the rest if they pay."""

    def __init__(self, task: Task, models: dict[str, Any], options: Options) -> None:
        self.task, rows, seed = task, task.rows, task.seed
        self._regressors = {name: _cross_fitted(task, m, options) for name, m in models.items()}
        self._most = min(_MOST_ROWS, _MOST_CELLS // (rows.design.width + 1))
        self._table = table = Table.of(rows.at_most(min(self._most, _MOST_TRIAL_ROWS), seed), seed)
        self._kernel, self._smooth = None, dict[str, Floats]()
        is_short = len(table.y) == len(rows) and (task.planned_rows or 0) <= _MOST_KERNEL_ROWS
        if is_short and table.columns.ranked.shape[1] <= _MOST_KERNEL_COLUMNS:
            self._kernel, self._smooth[KERNEL] = fit_kernel_machine(table, seed)

    def trial(self) -> Learners:
        """Return all the learners, with small forests on a sample of the rows."""
        return self._grown(self._table, _TRIAL, [*_TRIAL, *self._regressors])[0]

    def whole(self, names: Collection[str]) -> tuple[Learners, Sample]:
        """Return the kernel machine and the learners named, and the rows that the forests grew on.

        Their `extra` has the learners' centres, each from models that did not learn that row.
        """
        rows, seed, table = self.task.rows, self.task.seed, self._table
        taken = rows.subsample(self._most, seed)
        if len(taken) > len(table.y):
            table = Table.of(rows.take(taken), seed)
        learners, centres = self._grown(table, _WHOLE, names)
        centres = {name: values + table.drift for name, values in centres.items()}
        centres |= {name: self._regressors[name][1][taken] for name in learners.regressors}
        return learners, replace(table.rows, extra=stacked(centres))

    def _grown(
        self, table: Table, growths: dict[str, Growth], names: Collection[str]
    ) -> tuple[Learners, dict[str, Floats]]:
        forests, centres = {}, dict(self._smooth)
        for name in filter(names.__contains__, growths):
            x = _split_on(name, table.columns, centres)
            forests[name], centres[name] = grow_forest(table, x, growths[name], self.task.seed)
        own = {name: each for name, (each, _) in self._regressors.items() if name in names}
        return Learners(table.encoder, table.slopes, self._kernel, forests, own), centres


def _cross_fitted(task: Task, model: Any, options: Options) -> tuple[Regressor, Floats]:
    """Return a regressor fitted on all the rows, and its prediction of each from the others."""
    rows, rng = task.rows, np.random.default_rng([task.seed, 33])
    rows.design.check_linear_size(len(rows))
    x, y = regressors.regressor_matrix(rows.design, rows.features()), point_targets(rows)
    folds = deal(units_of(rows), _INNER_FOLDS, rng)

    def drawn(among: Integers) -> Integers:
        """Draw rows in proportion to weight, which serves regressors that take no weights."""
        if rows.weights is None:
            return among
        return rng.choice(among, len(among), p=rows.weights[among] / rows.weights[among].sum())

    seed = int(rng.integers(2**31))
    jobs = [(model, drawn(np.flatnonzero(folds != k)), seed) for k in range(-1, _INNER_FOLDS)]
    job, name = partial(regressors.fitted_copy, x, y), type(model).__name__
    whole, *parts = run_jobs(job, jobs, options.n_jobs, name, options.progress)
    for each in (whole, *parts):
        if isinstance(each, Exception):
            raise CalibqrError(
                f"{regressors.failure(model, each)}. Mend it, or leave it out of models."
            ) from each
    left_out = np.empty(len(y))
    for k, part in enumerate(parts):
        left_out[folds == k] = regressors.predicted(part, x[folds == k])
    return Regressor(whole, rows.design), left_out
