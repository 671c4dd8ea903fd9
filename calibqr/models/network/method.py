"""Calibration-guided quantile regression: train, score the checkpoints, and pool the runs."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from calibqr.calibration import selection
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import fit_recalibration
from calibqr.calibration.selection import Candidate
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.models.control import Control
from calibqr.models.devices import training_device
from calibqr.models.forecast import network_forecast
from calibqr.models.jobs import run_jobs, with_progress, worker_count
from calibqr.models.network.model import NetworkModel
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.models.stopping import EarlyStopping
from calibqr.models.training import Network, Task


class DivergedError(Exception):
    """A checkpoint's quantiles are not finite."""


@dataclass
class History:
    """What is kept of one run: each checkpoint's scores, and the weights that may be chosen."""

    planned: int
    candidates: list[Candidate] = field(default_factory=list)
    networks: dict[int, Network] = field(default_factory=dict)
    diverged_at: int | None = None


def train_and_score(
    objective: str, task: Task, scorer: Scorer, slack: float | None, progress: str | bool = False
) -> History:
    """Train one objective. The validation rows may stop it, and steer it in no other way."""

    def forecast(network: Network, features: Features) -> QuantileFunction:
        values = network.quantiles(features, task.device, exact=False)
        if not np.isfinite(values).all():
            raise DivergedError
        return QuantileFunction(network.knots, values, task.rows.outcome)

    run = OBJECTIVES[objective](task)
    history, stopping = History(run.planned), EarlyStopping(run.patience)
    for step, network in with_progress(run.checkpoints, run.planned, objective, progress):
        try:
            card = scorer.score(partial(forecast, network))
        except DivergedError:
            return History(run.planned, diverged_at=step)
        history.networks[len(history.candidates)] = network
        history.candidates.append(card.candidate(step, objective))
        # A checkpoint that is ruled out stays so, which keeps this comparison small.
        kept = list(history.networks)
        still = selection.may_be_chosen([history.candidates[i] for i in kept], slack)
        history.networks = {kept[i]: history.networks[kept[i]] for i in sorted(still)}
        stopping.improves(card.pinball)
        if stopping.should_stop:
            break
    return history


def _objectives(objective: object) -> list[str]:
    names: list[Any] = list(objective) if isinstance(objective, list | tuple) else [objective]
    for name in names:
        check_choice("objective", name, OBJECTIVES)
    if not names or len(set(names)) < len(names):
        raise CalibqrError(f"objective must name each objective once, got {objective!r}.")
    return names


def _pool(histories: dict[str, History]) -> tuple[History, tuple[str, ...]]:
    pooled = History(sum(history.planned for history in histories.values()))
    for history in histories.values():
        pooled.networks |= {len(pooled.candidates) + i: n for i, n in history.networks.items()}
        pooled.candidates += history.candidates
    failures = tuple(
        f'The objective "{name}" diverged by step {history.diverged_at:,}'
        for name, history in histories.items()
        if history.diverged_at is not None
    )
    advice = "Try a lower rate, as in control=Control(learning_rate=0.001)."
    if not pooled.candidates:
        raise CalibqrError(f"{'. '.join(failures)}, so there is nothing to select. {advice}")
    notes = tuple(f"{failure} and is left out. {advice}" for failure in failures)
    for note in notes:
        warn(note)
    return pooled, notes


def fit(train: Sample, validation: Sample, options: Options) -> NetworkModel:
    """Train each objective and choose among all their checkpoints."""
    names, device = _objectives(options.objective), training_device(options.device)
    task = Task(train, options.control or Control(), options.effort, options.seed, device)
    scorer = Scorer(validation, options.sharpness, options.seed)
    in_turn = len(names) == 1 or worker_count(options.n_jobs) == 1
    job = partial(
        train_and_score,
        task=task,
        scorer=scorer,
        slack=options.slack,
        progress=in_turn and options.progress,
    )
    histories = run_jobs(job, names, options.n_jobs, "objectives", not in_turn and options.progress)
    pooled, notes = _pool(dict(zip(names, histories, strict=True)))
    best = selection.lowest_loss(pooled.candidates)
    forecast = partial(network_forecast, pooled.networks[best], train.outcome, str(options.device))
    recalibration = fit_recalibration(scorer.pit_z(forecast), validation.weights)
    recalibrated = scorer.score(partial(forecast, recalibration=recalibration))
    source = pooled.candidates[best]
    staircase = selection.sharpest_by_eps(pooled.candidates, options.slack)
    if options.recalibrate is True:
        staircase = []
    chosen = {best, *(i for _, i in staircase)}
    return NetworkModel(
        outcome=train.outcome,
        eps=options.eps,
        checkpoints=tuple(pooled.candidates),
        networks={i: pooled.networks[i] for i in sorted(chosen)},
        staircase=tuple(staircase),
        chosen=selection.choose(staircase, options.eps),
        fallback=best,
        planned_checkpoints=pooled.planned,
        slack=options.slack,
        recalibrate=options.recalibrate,
        recalibration=recalibration,
        recalibrated=recalibrated.candidate(source.step, source.objective, recalibrated=True),
        device=str(options.device),
        notes=notes,
    )
