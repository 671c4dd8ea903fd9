"""Calibration-guided quantile regression: train, score the checkpoints, and select one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibqr.calibration import selection
from calibqr.calibration.metrics import noise_floor
from calibqr.calibration.recalibration import evidence, fit_recalibration
from calibqr.errors import CalibqrError, check_choice
from calibqr.models.fold import Fold
from calibqr.models.forecast import network_forecast
from calibqr.models.jobs import run_jobs, worker_count
from calibqr.models.network.history import DIVERGED, pool, quick_forecast, train_and_score
from calibqr.models.network.model import NetworkModel
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.options import Options
from calibqr.models.scoring import Scorer
from calibqr.models.tasks import tasks_for


def _objectives(objective: object) -> list[str]:
    names: list[Any] = list(objective) if isinstance(objective, list | tuple) else [objective]
    for name in names:
        check_choice("objective", name, OBJECTIVES)
    if not names or len(set(names)) < len(names):
        raise CalibqrError(f"objective must name each objective once, got {objective!r}.")
    return names


def fit(folds: Sequence[Fold], options: Options, will_refit: bool) -> list[NetworkModel]:
    """Train each objective and choose among all their checkpoints."""
    names, tasks = _objectives(options.objective), tasks_for(folds, options)
    scorer, device = Scorer.of(folds, options), str(options.device)
    in_turn = len(names) == 1 or worker_count(options.n_jobs) == 1
    job = partial(
        train_and_score,
        tasks=tasks,
        scorer=scorer,
        slack=options.slack,
        most_steps=max(f.most_steps for f in folds) if options.control is None else np.inf,
        progress=in_turn and options.progress,
    )
    histories = run_jobs(job, names, options.n_jobs, "objectives", not in_turn and options.progress)
    pooled, notes = pool(dict(zip(names, histories, strict=True)))
    best = selection.lowest_loss(pooled.candidates)
    staircase = selection.sharpest_by_eps(pooled.candidates, options.slack)
    if options.recalibrate is True:
        staircase = []
    kept = sorted({best, *(i for _, i in staircase)})
    networks = [{i: pooled.networks[i][k] for i in kept} for k in range(len(folds))]
    tails = [
        {i: fold.fit_tails(partial(quick_forecast, task, network)) for i, network in own.items()}
        for fold, task, own in zip(folds, tasks, networks, strict=True)
    ]
    functions = scorer.functions(
        [
            partial(network_forecast, own[best], fold.outcome, device, tails=own_tails[best])
            for fold, own, own_tails in zip(folds, networks, tails, strict=True)
        ]
    )
    source, strength = pooled.candidates[best], 1.0
    if options.recalibrate is not True:
        strength = evidence(source.ece, noise_floor(scorer.rows.effective_size))
    recalibration = fit_recalibration(scorer.pit_z(functions), scorer.rows.weights)
    # The few outermost rows would set every far level, which the fitted tails know better.
    recalibration = recalibration.within(min(4 / len(scorer.rows), 0.1)).damped(strength)
    recalibrated = scorer.score(function.recalibrated(recalibration) for function in functions)
    return [
        NetworkModel(
            outcome=fold.outcome,
            eps=options.eps,
            masses=fold.masses,
            checkpoints=tuple(pooled.candidates),
            networks=own,
            fitted_tails=own_tails,
            staircase=tuple(staircase),
            chosen=selection.choose(staircase, options.eps),
            fallback=best,
            planned_checkpoints=pooled.planned,
            planned_rows=tasks[0].planned_rows,
            slack=options.slack,
            recalibrate=options.recalibrate,
            recalibration=recalibration,
            strength=strength,
            recalibrated=recalibrated.candidate(source.step, source.objective, recalibrated=True),
            device=device,
            notes=notes,
        )
        for fold, own, own_tails in zip(folds, networks, tails, strict=True)
    ]


def refit(model: NetworkModel, fold: Fold, options: Options) -> NetworkModel:
    """Train on other rows by the same schedule, up to the checkpoints that may be selected."""
    [task], networks = tasks_for([fold], options, model.planned_rows), {}
    objectives = [checkpoint.objective for checkpoint in model.checkpoints]
    for objective in dict.fromkeys(objectives[i] for i in model.networks):
        last = max(i for i in model.networks if objectives[i] == objective)
        positions = range(objectives.index(objective), last + 1)
        for i, (_, network) in zip(
            positions, OBJECTIVES[objective](task).checkpoints, strict=False
        ):
            if i in model.networks:
                networks[i] = network
    probe = fold.rest.at_most(100).features()
    if not all(np.isfinite(quick_forecast(task, n, probe).values).all() for n in networks.values()):
        raise CalibqrError(f"Training on all the rows diverged. {DIVERGED}")
    # The map mends the earlier model's error on later rows, which this one has now learned from.
    strength = float(model.recalibrate is True)
    return replace(
        model,
        outcome=fold.outcome,
        masses=fold.masses,
        networks=networks,
        fitted_tails={
            i: fold.fit_tails(partial(quick_forecast, task, n)) for i, n in networks.items()
        },
        recalibration=model.recalibration.damped(strength),
        strength=strength,
    )
