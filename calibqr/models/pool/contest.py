"""Trying the learners against the network on the validation rows, and finding the best blends.

Every member is fitted on training rows alone. The validation rows only decide which of the
blends that were planned are worth building.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from calibqr.calibration.normal import normal_level
from calibqr.calibration.sampling import Sampling
from calibqr.design.features import Features
from calibqr.models.ensemble import trainer
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.fold import Fold
from calibqr.models.options import Options
from calibqr.models.pool.blend import FED, MEMBERS, NETWORK, Blend, mixed
from calibqr.models.pool.inputs import KNOTS
from calibqr.models.pool.learners import TREES, FoldLearners, stacked
from calibqr.models.sample import Sample
from calibqr.models.training import Network, Task
from calibqr.plain import Floats

WEIGHTS = [
    {name: count / 4 for name, count in Counter(quarters).items()}
    for quarters in combinations_with_replacement(MEMBERS, 4)
][1:]
_MOST_JUDGED_ROWS, _BEST_BLENDS = 6000, 3
_LEAST_GAIN, _MORE_TO_FIND = 0.005, 0.03  # As shares of the network's loss.
_MOVES = (0.25, 0.5, 1.0)


class Contest:
    """The learners of every fold, and a sample of the validation rows to judge them on."""

    def __init__(
        self, folds: Sequence[Fold], tasks: Sequence[Task], models: list[Any], options: Options
    ) -> None:
        self.tasks, self._models, most = tasks, len(models), _MOST_JUDGED_ROWS // len(folds)
        self._learners = [FoldLearners(task, named(models), options) for task in tasks]
        samples = [fold.validation.without_masses().at_most(most) for fold in folds]
        self._rows, self._features = Sample.joined(samples), [rows.features() for rows in samples]
        self._sampling = Sampling.of_rows(self._rows)
        pairs = zip(self._learners, self._features, strict=True)
        tried = [learners.trial().predict(features) for learners, features in pairs]
        self._centres, self._forests = map(_joined, zip(*tried, strict=True))

    def planned(self, checkpoints: int) -> int:
        """Count every blend that could be built, from any of this many checkpoints."""
        # The exact trees and each of the user's models may feed the network or not.
        fed = trainer.FED_CHECKPOINTS * 2 ** (1 + self._models)
        return checkpoints * sum(fed if FED in weights else 1 for weights in WEIGHTS)

    def _losses(self, values: Floats) -> Floats:
        """Return each row's pinball loss, as a mean over all levels."""
        errors = self._rows.y[:, None] - self._rows.outcome.observe(values)
        return np.asarray((errors * (normal_level(KNOTS) - (errors < 0))) @ np.exp(-(KNOTS**2) / 2))

    def _gains(self, network: Floats, rivals: Sequence[Floats]) -> Floats:
        """Return the share of the network's loss that each rival saves, less a standard error."""
        base, sampling = self._losses(network), self._sampling
        usual = sampling.mean(base.clip(max=100 * np.quantile(base, 0.95) or np.inf)) or 1.0
        saved = (base - self._losses(rival) for rival in rivals)
        sure = [sampling.mean(each) - sampling.standard_error(each) for each in saved]
        return np.asarray(np.nan_to_num(sure) / usual)

    def _quantiles(self, networks: Sequence[Network], features: Sequence[Features]) -> Floats:
        each = zip(networks, features, self.tasks, strict=True)
        return np.concatenate([n.quantiles(rows, t.device, exact=False) for n, rows, t in each])

    def _promises(self, networks: Sequence[Network]) -> dict[str, float]:
        """Return the gain of moving the network's quantiles toward each learner of the trial."""
        network, promises = self._quantiles(networks, self._features), {}
        for name, centre in self._centres.items():
            steps = [(centre - network[:, len(KNOTS) // 2])[:, None]]
            steps += [self._forests[name] - network] if name in self._forests else []
            rivals = [network + share * step for step in steps for share in _MOVES]
            promises[name] = float(self._gains(network, rivals).max())
        return promises

    def shows_more_to_find(self, networks: Sequence[Network]) -> bool:
        """Tell whether some learner knows clearly more than the folds' checkpoints."""
        return bool(max(self._promises(networks).values()) > _MORE_TO_FIND)

    def best_blends(
        self, networks: Sequence[Network]
    ) -> tuple[list[Blend], list[dict[str, float]]]:
        """Return each fold's members, and the few weights that beat the network by most."""
        pools = [_alone(n, t) for n, t in zip(networks, self.tasks, strict=True)]
        promises = self._promises(networks)
        if names := {name for name, gain in promises.items() if gain > _LEAST_GAIN}:
            pools = self._with_learners(pools, names | {TREES})
        each = [
            pool.members(features, MEMBERS, task.device, exact=False)
            for pool, features, task in zip(pools, self._features, self.tasks, strict=True)
        ]
        members = _joined(each)
        possible = [weights for weights in WEIGHTS if weights.keys() <= members.keys()]
        gains = self._gains(members[NETWORK], [mixed(weights, members) for weights in possible])
        best = np.argsort(-gains, kind="stable")[:_BEST_BLENDS]
        return pools, [possible[i] for i in best if gains[i] > _LEAST_GAIN]

    def _with_learners(self, pools: Sequence[Blend], names: set[str]) -> list[Blend]:
        """Add the whole forests, and the fed networks at their best step."""
        learners, rows = zip(*(each.whole(names) for each in self._learners), strict=True)
        features = [
            own.with_number(stacked(each.predict(own)[0]))
            for each, own in zip(learners, self._features, strict=True)
        ]
        runs = (trainer.fed(replace(t, rows=own)) for t, own in zip(self.tasks, rows, strict=True))
        checkpoints = [list(zip(*each, strict=True)) for each in zip(*runs, strict=True)]
        losses = [self._losses(self._quantiles(fed, features)) for _, fed in checkpoints]
        (step, *_), fed = checkpoints[np.argmin([self._sampling.mean(each) for each in losses])]
        return [
            replace(pool, learners=own, fed=network, fed_step=step)
            for pool, own, network in zip(pools, learners, fed, strict=True)
        ]


def named(models: list[Any]) -> dict[str, Any]:
    """Give the user's regressors the names that they have among the learners."""
    return {f"model {position}": model for position, model in enumerate(models)}


def _joined(folds: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """Join the folds' predictions by the learners that all the folds have."""
    shared = (name for name in folds[0] if all(name in fold for fold in folds))
    return {name: np.concatenate([fold[name] for fold in folds]) for name in shared}


def _alone(network: Network, task: Task) -> Blend:
    """Return the pool of a network and the marginal quantiles."""
    assert isinstance(network, Ensemble)
    rows, rng = task.rows.at_most(20_000, task.seed), np.random.default_rng([task.seed, 34])
    y = rows.drawn_targets(rng)
    order, weights = np.argsort(y), np.ones(len(y)) if rows.weights is None else rows.weights
    levels = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
    ends = np.vstack(
        [[x.min(axis=0), x.max(axis=0)] for x in (p.features().numeric for p in rows.parts())]
    )
    marginal = np.interp(normal_level(KNOTS), levels, y[order])
    return Blend({}, network, marginal, np.stack([ends.min(axis=0), ends.max(axis=0)]))


def refitted(
    blends: dict[int, Blend], network: Network, task: Task, models: list[Any], options: Options
) -> dict[int, Blend]:
    """Return blends of one pool with the same weights, whose members learn from a task's rows."""
    pool, sources = _alone(network, task), [b.learners for b in blends.values()]
    if names := {name for each in sources if each for name in (*each.forests, *each.regressors)}:
        used = {name: model for name, model in named(models).items() if name in names}
        learners, rows = FoldLearners(task, used, options).whole(names)
        pool = replace(pool, learners=learners)
        if last := max(blend.fed_step for blend in blends.values()):
            fed = next(each for step, each in trainer.fed(replace(task, rows=rows)) if step == last)
            pool = replace(pool, fed=fed, fed_step=last)
    return {i: pool.weighted(blend.weights) for i, blend in blends.items()}
