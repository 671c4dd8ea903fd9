"""The default bag: small networks, trained as one batched model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.clear.components import Bagged
from calibqr.models.devices import prediction_device
from calibqr.models.encoder.encoder import TrainingArrays
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.plan import check_size, member_rows
from calibqr.models.ensemble.recipe import Recipe, bootstrap_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.jobs import run_jobs, with_progress, worker_count
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.stopping import choose_checkpoint
from calibqr.models.training import Task
from calibqr.plain import Floats, stored


@stored("network bag")
@dataclass(frozen=True)
class NetworkBag:
    """Bootstrapped networks, each of which predicts the conditional median."""

    ensemble: Ensemble
    device: str

    @property
    def name(self) -> str:
        """A description of the members, for the summary."""
        return f"{len(self.ensemble.first)} bootstrapped networks"

    def predict(self, features: Features, exact: bool = True) -> Floats:
        """Return each member's prediction, as (members, rows)."""
        return self.ensemble.member_medians(features, prediction_device(self.device), exact)

    def check_storable(self) -> None:
        """Allow saving: networks are plain arrays."""


def _train(
    data: TrainingArrays, recipe: Recipe, task: Task, members: Sequence[int]
) -> Iterator[Ensemble]:
    trainer = Trainer(data, recipe, task.seed, members, task.device)
    return (ensemble for _, ensemble in trainer.checkpoints())


def _train_fully(
    data: TrainingArrays, recipe: Recipe, task: Task, members: Sequence[int]
) -> list[Ensemble]:
    return list(_train(data, recipe, task, members))


def bag_networks(
    tasks: Sequence[Task], stopping: Sequence[Sample], size: int, options: Options, stop: int | None
) -> tuple[int, list[Bagged]]:
    """Train `size` members for each fold, split among the workers, and keep one checkpoint."""
    control, members = tasks[0].control, range(size)
    if control.members is not None or control.architecture != "knots":
        raise CalibqrError(
            "CLEAR takes the size of its ensemble from bootstraps=, and has no paper architecture. "
            "Leave members and architecture out of control."
        )
    workers, runs, drawn = min(worker_count(options.n_jobs), size), [], []
    for task in tasks:
        data = prepare(task.rows, np.random.default_rng([task.seed, 6]))
        n = task.planned_rows or len(task.rows)
        recipe = bootstrap_recipe(n, data.encoder.continuous, task.effort).overridden(control, n)
        check_size(data, recipe, size * len(tasks))
        drawn.append([member_rows(len(task.rows), recipe, task.seed, m) for m in members])
        if workers == 1:
            runs.append(_train(data, recipe, task, members))
        else:
            subsets = [subset.tolist() for subset in np.array_split(members, workers)]
            done = run_jobs(partial(_train_fully, data, recipe, task), subsets, options.n_jobs)
            runs.append(map(Ensemble.joined, zip(*done, strict=True)))
    runs[0] = with_progress(runs[0], len(recipe.checkpoint_steps), "bootstraps", options.progress)
    features = [rows.features() for rows in stopping]

    def loss(fold: int, ensemble: Ensemble) -> float:
        rows, device = stopping[fold], tasks[fold].device
        centre = np.median(ensemble.member_medians(features[fold], device, exact=False), axis=0)
        return rows.total(np.abs(rows.middle_targets() - centre))

    stop, chosen = choose_checkpoint(runs, loss, recipe.patience, stop)
    bags = (NetworkBag(ensemble, str(options.device)) for ensemble in chosen)
    return stop, [Bagged(*pair) for pair in zip(bags, drawn, strict=True)]
