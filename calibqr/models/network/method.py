"""Calibration-guided quantile regression: train, score the checkpoints, and select one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibqr.calibration import selection
from calibqr.calibration.metrics import noise_floor
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration, evidence
from calibqr.calibration.tails import Tails
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.models.fold import Fold, tasks_for
from calibqr.models.jobs import run_jobs, worker_count
from calibqr.models.network.history import (
    DIVERGED,
    History,
    join_histories,
    quick_forecast,
    train_and_score,
)
from calibqr.models.network.model import NetworkModel
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.options import Options
from calibqr.models.pool.blend import Blend, mixed
from calibqr.models.pool.contest import Contest, named, refitted
from calibqr.models.regressors import checked_regressors
from calibqr.models.scoring import Scorecard, Scorer
from calibqr.models.tail_fitting import fit_tails
from calibqr.models.training import Network, Task, network_forecast
from calibqr.phrases import listed

_MOST_ADDED_LOSS = 0.05
_FEWEST_FOR_POOL = 10
_WEAKENINGS = (1, 2, 4, 16, 256, np.inf)


def _objectives(objective: object) -> list[str]:
    names: list[Any] = list(objective) if isinstance(objective, list | tuple) else [objective]
    for name in names:
        check_choice("objective", name, OBJECTIVES)
    if not names or len(set(names)) < len(names):
        raise CalibqrError(f"objective must name each objective once, got {objective!r}.")
    return names


def _recalibrated(
    scorer: Scorer,
    functions: Sequence[QuantileFunction],
    raw: Scorecard,
    tails: Tails,
    options: Options,
) -> tuple[Recalibration, float, Scorecard]:
    """Return a map of levels for these validation forecasts, its strength, and its scores.

    Unless the user asked for it, the map is damped by its evidence, and then until it costs little
    loss. One map for all rows can ruin the many that were right for the few that were not.
    """
    whole = scorer.recalibration(functions)
    # The few outermost rows would set every far level, which the fitted tails know better.
    whole = whole.within(np.clip(4 / len(scorer.rows), 0.01, 0.1))
    is_asked = options.recalibrate is True
    most = 1.0 if is_asked else evidence(raw.ece, noise_floor(raw.effective_size))
    for strength in most / np.array(_WEAKENINGS):
        damped = whole.damped(strength)
        tailed = [replace(function, tails=tails.beyond_map(damped)) for function in functions]
        card = scorer.score(function.recalibrated(damped) for function in tailed)
        if is_asked or card.pinball <= (1 + _MOST_ADDED_LOSS) * raw.pinball:
            break
    return damped, float(strength), card


def _contest(
    folds: Sequence[Fold], tasks: Sequence[Task], options: Options, is_default: bool
) -> Contest | None:
    """Fit the learners that compete with the network, unless it is to stand alone."""
    models, rows = _regressors(options), folds[0].train
    if not (is_default and rows.ends is None and rows.design.fixed_predictors):
        if models:
            raise CalibqrError(
                'models= needs objective="pinball", the default architecture, a formula with '
                "predictors and a response that is not censored. Leave out models."
            )
        return None
    if not models and (options.models is not None or options.effort == "quick"):
        return None
    judged = sum(len(fold.validation.without_masses()) for fold in folds)
    if judged > 1 and min(len(task.rows) for task in tasks) >= _FEWEST_FOR_POOL:
        return Contest(folds, tasks, models, options)
    if models:
        warn("Too few responses lie off the point masses to train models= on, so it is left out.")
    return None


def _regressors(options: Options) -> list[Any]:
    return [] if options.models is None else checked_regressors(options.models)


def _unused_models(history: History, options: Options) -> tuple[str, ...]:
    """Name the user's regressors that feed no blend."""
    blends = (each[0] for each in history.networks.values() if isinstance(each[0], Blend))
    used = {name for blend in blends if blend.learners for name in blend.learners.regressors}
    idle = [type(m).__name__ for name, m in named(_regressors(options)).items() if name not in used]
    return (f"The pool tried {listed(idle)}, which added nothing and is left out.",) * bool(idle)


def _add_blends(
    history: History, contest: Contest, scorer: Scorer, slack: float | None
) -> dict[int, dict[str, float]]:
    """Add the best blends to the candidates, and return their weights by position."""
    best, blends = selection.lowest_loss(history.candidates), {}
    source, (pools, found) = history.candidates[best], contest.best_blends(history.networks[best])
    history.planned += contest.planned(history.planned)
    functions: list[list[QuantileFunction]] = [[] for _ in found]
    for chunk in scorer.chunks if found else ():
        task, pool = contest.tasks[chunk.fold], pools[chunk.fold]
        members = pool.members(chunk.features, set().union(*found), task.device, exact=False)
        for own, weights in zip(functions, found, strict=True):
            own.append(QuantileFunction(pool.knots, mixed(weights, members), task.rows.outcome))
    for weights, card in zip(found, map(scorer.score, functions), strict=True):
        blends[len(history.candidates)] = weights
        candidate = replace(card.candidate(source.step, source.objective), run=source.run)
        history.add(candidate, tuple(pool.weighted(weights) for pool in pools), slack)
        history.cards.append(card)
    return blends


def fit(folds: Sequence[Fold], options: Options, will_refit: bool) -> list[NetworkModel]:
    """Train each objective and choose among all their checkpoints."""
    names, tasks = _objectives(options.objective), tasks_for(folds, options)
    is_default = names == ["pinball"] and tasks[0].control.architecture == "knots"
    if folds[0].train.ends is not None and not is_default:
        raise CalibqrError(
            "Only the default network can train on a censored response: the other objectives and "
            'architecture="paper" compare each quantile with an exact value. Leave those out.'
        )
    scorer, device = Scorer.of(folds, options), str(options.device)
    contest = _contest(folds, tasks, options, is_default)
    in_turn = len(names) == 1 or worker_count(options.n_jobs) == 1
    job = partial(
        train_and_score,
        tasks=tasks,
        scorer=scorer,
        slack=options.slack,
        progress=in_turn and options.progress,
        more_to_find=contest.shows_more_to_find if contest else None,
    )
    histories = run_jobs(job, names, options.n_jobs, "objectives", not in_turn and options.progress)
    pooled, notes = join_histories(dict(zip(names, histories, strict=True)))
    blends = _add_blends(pooled, contest, scorer, options.slack) if contest else {}
    notes += _unused_models(pooled, options)
    best = selection.lowest_loss(pooled.candidates)
    choices_by_eps = selection.sharpest_by_eps(pooled.candidates, options.slack)
    if options.recalibrate is True:
        choices_by_eps = []
    kept = sorted({best, *(i for _, i in choices_by_eps)})
    networks = [{i: pooled.networks[i][k] for i in kept} for k in range(len(folds))]
    pairs = zip(tasks, pooled.networks[best], strict=True)
    shared = fit_tails(folds, [partial(quick_forecast, *pair) for pair in pairs], Tails.beyond())
    functions = scorer.functions(
        [
            partial(network_forecast, own[best], fold.outcome, device)
            for fold, own in zip(folds, networks, strict=True)
        ]
    )
    source = pooled.candidates[best]
    recalibration, strength, recalibrated = _recalibrated(
        scorer, functions, pooled.cards[best], shared, options
    )
    tails = dict.fromkeys(kept, shared) | {len(pooled.candidates): shared.beyond_map(recalibration)}
    return [
        NetworkModel(
            outcome=fold.outcome,
            eps=options.eps,
            level=options.level,
            masses=fold.masses,
            checkpoints=tuple(pooled.candidates),
            networks=own,
            fitted_tails=tails,
            choices_by_eps=tuple(choices_by_eps),
            chosen=selection.choose(choices_by_eps, options.eps),
            fallback=best,
            planned_checkpoints=pooled.planned,
            planned_rows=tasks[0].planned_rows,
            slack=options.slack,
            recalibrate=options.recalibrate,
            recalibration=recalibration,
            strength=strength,
            recalibrated=replace(
                recalibrated.candidate(source.step, source.objective, recalibrated=True),
                run=source.run,
            ),
            device=device,
            notes=notes,
            blends=blends,
        )
        for fold, own in zip(folds, networks, strict=True)
    ]


def refit(model: NetworkModel, fold: Fold, options: Options) -> NetworkModel:
    """Train on other rows by the same schedule, up to the checkpoints that may be selected."""
    [task], networks = tasks_for([fold], options, model.planned_rows), dict[int, Network]()
    kept = {i: model.checkpoints[i] for i in model.networks}
    for objective in dict.fromkeys(c.objective for c in kept.values()):
        for run, leg in enumerate(OBJECTIVES[objective](task).legs):
            own = (i for i, c in kept.items() if (c.objective, c.run) == (objective, run))
            wanted = {i: kept[i].step for i in own}
            for step, network in leg if wanted else ():
                networks |= {i: network for i in wanted if wanted[i] == step}
                if step >= max(wanted.values()):
                    break
    if blends := {i: each for i, each in model.networks.items() if isinstance(each, Blend)}:
        networks |= refitted(blends, networks[min(blends)], task, _regressors(options), options)
    probe = fold.continuous_part.at_most(100).features()
    if not all(np.isfinite(quick_forecast(task, n, probe).values).all() for n in networks.values()):
        raise CalibqrError(f"Training on all the rows diverged. {DIVERGED}")
    # The map mends the earlier model's error on later rows, which this one has now learned from.
    strength = float(model.recalibrate is True)
    return replace(
        model,
        outcome=fold.outcome,
        masses=fold.masses,
        networks=networks,
        fitted_tails={i: t for i, t in model.fitted_tails.items() if strength or i in networks},
        recalibration=model.recalibration.damped(strength),
        strength=strength,
    )
