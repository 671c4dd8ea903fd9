"""The default bag: small networks, trained as one batched model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibqr.calibration.metrics import average
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.clear.parts import Bagged
from calibqr.models.devices import prediction_device
from calibqr.models.encoder.encoder import Prepared, prepare
from calibqr.models.encoder.examples import Examples
from calibqr.models.ensemble.batches import member_rows
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.recipe import Recipe, bootstrap_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.jobs import run_jobs, with_progress, worker_count
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.stopping import best_checkpoint
from calibqr.models.training import Task
from calibqr.plain import Floats, stored


@stored("network bag")
@dataclass(frozen=True)
class NetworkBag:
    """Each member predicts its median."""

    ensemble: Ensemble
    device: str

    @property
    def name(self) -> str:
        """What the members are."""
        return f"{len(self.ensemble.first)} bootstrapped networks"

    def predict(self, features: Features, exact: bool = True) -> Floats:
        """Return each member's prediction, as (members, rows)."""
        return self.ensemble.member_medians(features, prediction_device(self.device), exact)

    def check_storable(self) -> None:
        """Allow saving: networks are plain arrays."""


def _train(
    data: Prepared, recipe: Recipe, task: Task, members: Sequence[int]
) -> Iterator[Ensemble]:
    trainer = Trainer(data, recipe, task.seed, members, task.device)
    return (ensemble for _, ensemble in trainer.checkpoints())


def _train_fully(
    data: Prepared, recipe: Recipe, task: Task, members: Sequence[int]
) -> list[Ensemble]:
    return list(_train(data, recipe, task, members))


def bag_networks(task: Task, validation: Sample, options: Options) -> Bagged:
    """Train the members, in one team for each worker, and keep their best checkpoint."""
    if task.control.members is not None or task.control.architecture != "knots":
        raise CalibqrError(
            "CLEAR takes the size of its ensemble from bootstraps=, and has no paper architecture. "
            "Leave members and architecture out of control."
        )
    data = prepare(Examples.of(task.rows), np.random.default_rng([task.seed, 6]))
    n, members = len(task.rows), range(options.bootstraps)
    recipe = bootstrap_recipe(n, data.encoder.continuous, task.effort).overridden(task.control, n)
    workers = min(worker_count(options.n_jobs), len(members))
    if workers == 1:
        checkpoints, planned = _train(data, recipe, task, members), len(recipe.checkpoint_steps)
        checkpoints = with_progress(checkpoints, planned, "bootstraps", options.progress)
    else:
        teams = [team.tolist() for team in np.array_split(members, workers)]
        runs = run_jobs(partial(_train_fully, data, recipe, task), teams, options.n_jobs)
        checkpoints = map(Ensemble.joined, zip(*runs, strict=True))
    features, y = validation.features(), np.mean(validation.target_range(), axis=0)

    def loss(ensemble: Ensemble) -> float:
        centre = np.median(ensemble.member_medians(features, task.device, exact=False), axis=0)
        return average(np.abs(y - centre), validation.weights)

    bag = NetworkBag(best_checkpoint(checkpoints, loss, recipe.patience), str(options.device))
    return Bagged(bag, [member_rows(n, recipe, task.seed, member) for member in members])
