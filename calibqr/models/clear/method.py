"""Fitting CLEAR: the bagged models, the quantiles of their residuals, and the weight of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.calibration.metrics import average, effective_size, interval_score, pinball
from calibqr.calibration.normal import normal_level, outer_z
from calibqr.calibration.tails import Tails
from calibqr.data.chunks import chunks
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.clear.components import Bagged, Decomposition
from calibqr.models.clear.model import ClearModel, Setting
from calibqr.models.clear.networks import bag_networks
from calibqr.models.clear.pool import bag_models
from calibqr.models.clear.search import LAMBDAS, Widths, first_allowed, least_loss, search
from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.recipe import helper_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.fold import Fold, tasks_for
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.models.stopping import choose_checkpoint
from calibqr.models.tail_fitting import fit_tails
from calibqr.models.training import Task
from calibqr.plain import Floats

_RESIDUAL_ROWS = 200_000  # Each costs a prediction from every member.
_STOPPING_ROWS, _FEWEST_MEMBERS = 2000, 10
_THINNED = (0, 2, 5, *range(10, len(LAMBDAS), 200))
_LEAST_SLOPE, _HALVING_ROWS = 1e-8, 3
_SUPPORTING_ROWS = 3


def out_of_bag_centres(bagged: Bagged, train: Sample, rows: Sample) -> Floats:
    """Return, for some training rows, the median of the members that did not draw each one.

    A model fits its own rows closely, so their residuals would understate the noise.
    """
    at = np.searchsorted(train.positions, rows.positions)
    seen = np.stack([np.bincount(drawn, minlength=len(train))[at] > 0 for drawn in bagged.drawn])
    seen &= ~seen.all(axis=0)
    centres = []
    for part in chunks(len(rows), rows.design.width + len(seen)):
        members = bagged.bag.predict(rows.take(part).features(), exact=False)
        ordered = np.sort(np.where(seen[:, part], np.inf, members).T, axis=1)
        count, row = (~seen[:, part]).sum(axis=0), np.arange(len(ordered))
        centres.append((ordered[row, (count - 1) // 2] + ordered[row, count // 2]) / 2)
    return np.concatenate(centres)


def _quantile_networks(
    tasks: Sequence[Task],
    examples: Sequence[Sample],
    stopping: Sequence[tuple[Sample, Features, Floats]],
    stop: int | None,
) -> tuple[int, tuple[Ensemble, ...]]:
    """Train on each fold's examples, and keep the checkpoint that is best on its stopping rows."""
    runs = []
    for task, own in zip(tasks, examples, strict=True):
        data = prepare(own, np.random.default_rng([task.seed, 6]))
        recipe = helper_recipe(task.planned_rows or len(own), data.encoder.continuous, task.effort)
        trainer = Trainer(data, recipe, task.seed, range(recipe.members), task.device)
        runs.append(network for _, network in trainer.checkpoints())

    def loss(fold: int, network: Ensemble) -> float:
        rows, features, y = stopping[fold]
        quantiles = network.quantiles(features, tasks[fold].device, exact=False)
        taus = normal_level(network.knots)
        # Without dividing by τ(1 − τ), the tails, which set an interval's width, hardly count.
        losses = [pinball(y, quantiles[:, [k]], [t]) / (t * (1 - t)) for k, t in enumerate(taus)]
        return rows.total(np.sum(losses, axis=0))

    return choose_checkpoint(runs, loss, recipe.patience, stop)


def _residual_examples(bagged: Bagged, train: Sample, seed: int) -> Sample:
    rows = train.at_most(_RESIDUAL_ROWS, seed)
    centres, (low, high) = out_of_bag_centres(bagged, train, rows), rows.target_range()
    return replace(rows, extra=centres).with_targets(low - centres, high - centres)


def _selection_rows(folds: Sequence[Fold]) -> list[Sample]:
    """Return each fold's validation rows outside the point masses, or else its training rows."""
    samples = [fold.validation.without_masses() for fold in folds]
    return [
        rows if len(rows) else fold.continuous_part
        for rows, fold in zip(samples, folds, strict=True)
    ]


def _least_slope(fold: Fold) -> float:
    """Return the least noise that a fold may claim, as a standard deviation on the link's scale.

    A line passes through any two or three rows, so their residuals say nothing of the noise. A
    width near zero would then make γ₁, which is a ratio to it, huge for every fold. So the noise
    starts at the response's own spread, and each further few rows halve that bound.
    """
    share = max(_LEAST_SLOPE, 0.5 ** (len(fold.continuous_part) / _HALVING_ROWS))
    rows = fold.train if fold.population is None else fold.population
    return float(share * robust_scale(rows.outcome.link.forward(rows.y)))


def _decompose(
    folds: Sequence[Fold], options: Options, stops: Sequence[int | None]
) -> tuple[list[Decomposition], tuple[Ensemble, ...], tuple[int, ...]]:
    """Return each fold's decomposition and direct network, and the checkpoints they stop at."""
    if options.models is not None and options.control is not None:
        raise CalibqrError("control sets the networks that models= replaces. Give one of the two.")
    tasks = tasks_for(folds, options)
    stopping = [rows.at_most(_STOPPING_ROWS, options.seed) for rows in _selection_rows(folds)]
    # The folds' bags are averaged, so each needs fewer members.
    size = min(options.bootstraps, max(_FEWEST_MEMBERS, 2 * options.bootstraps // len(folds)))
    bag = bag_networks if options.models is None else bag_models
    bag_stop, bags = bag(tasks, stopping, size, options, stops[0])
    plain = [(rows, rows.features(), rows.middle_targets()) for rows in stopping]
    centred = []
    for bagged, (rows, features, y) in zip(bags, plain, strict=True):
        centre = np.median(bagged.bag.predict(features, exact=False), axis=0)
        centred.append((rows, features.with_number(centre), y - centre))
    examples = [_residual_examples(b, t.rows, t.seed) for b, t in zip(bags, tasks, strict=True)]
    residual_stop, residuals = _quantile_networks(tasks, examples, centred, stops[1])
    examples = [task.rows for task in tasks]
    direct_stop, direct = _quantile_networks(tasks, examples, plain, stops[2])
    # The interval's own normal scores are knots, so that its widths are not interpolated.
    upper = np.unique([outer_z(options.level), *residuals[0].knots[residuals[0].knots > 0]])
    knots = np.concatenate([-upper[::-1], [0.0], upper])
    decompositions = [
        Decomposition(bagged.bag, network, knots, _least_slope(fold), str(options.device))
        for bagged, network, fold in zip(bags, residuals, folds, strict=True)
    ]
    return decompositions, direct, (bag_stop, residual_stop, direct_stop)


def _search_level(folds: Sequence[Fold], level: float) -> float:
    """Return `level`, or on few rows the highest level that leaves some of them outside.

    γ₁ scales the whole distribution, so the one worst row must not set it, nor choose λ.
    Intervals are still sized at the level that is asked for.
    """
    rows = Sample.joined(_selection_rows(folds))
    supported = 1 - _SUPPORTING_ROWS / effective_size(len(rows), rows.weights)
    return min(level, max(0.5, supported))


def _settings(
    decompositions: Sequence[Decomposition], folds: Sequence[Fold], options: Options, level: float
) -> tuple[tuple[Setting, ...], int]:
    """Search the whole grid of λ, and score the best and a thinned grid of those allowed."""
    samples, z = _selection_rows(folds), outer_z(level)
    widths = Widths.joined(
        [
            decomposition.components(part.features()).widths(z)
            for decomposition, rows in zip(decompositions, samples, strict=True)
            for part in rows.parts()
        ]
    )
    # Tied responses are jittered as in training. Otherwise rounding would let γ₁ be too small.
    rng, joined = np.random.default_rng([options.seed, 9]), Sample.joined(samples)
    weights, to_response = joined.weights, folds[0].outcome.link.inverse
    y = np.concatenate([rows.drawn_targets(rng) for rows in samples])
    gammas, losses = search(y, widths, level, weights, to_response)
    best = least_loss(losses)
    lower, upper = to_response(widths.ends(LAMBDAS[best], gammas[best]))
    by_row = interval_score(to_response(y), lower, upper, level) * (1 - level) / 4
    variance = average(np.square(by_row - losses[best]), weights)
    first = first_allowed(losses, (variance / joined.effective_size) ** 0.5)
    best = first + least_loss(losses[first:])
    aleatoric, epistemic = (average(width.sum(axis=0), weights) for width in widths[1:])
    scorer, settings = Scorer.of(folds, options), []
    components = [decompositions[c.fold].components(c.features) for c in scorer.chunks]
    outcomes = [folds[c.fold].outcome for c in scorer.chunks]
    for step in (steps := sorted({first, best, *(step for step in _THINNED if step > first)})):
        weight, gamma = float(LAMBDAS[step]), float(gammas[step])
        pairs = zip(components, outcomes, strict=True)
        card = scorer.score(each.function(weight, gamma, outcome) for each, outcome in pairs)
        share = weight * epistemic / (aleatoric + weight * epistemic)
        loss = float(max(losses[step], losses[best]))
        settings.append(Setting(weight, gamma, loss, share, card.candidate(step, "clear")))
    return tuple(settings), steps.index(best)


def fit(folds: Sequence[Fold], options: Options, will_refit: bool) -> list[ClearModel]:
    """Fit the two components on the training rows, and choose λ and γ₁ on the validation rows."""
    if folds[0].train.ends is not None or folds[0].validation.ends is not None:
        raise CalibqrError(
            "CLEAR cannot fit a censored response: it models the noise from residuals, which a "
            'censored row does not have. Use method="network" or method="linear".'
        )
    decompositions, direct, stops = _decompose(folds, options, [None] * 3)
    level = _search_level(folds, options.level)
    settings, chosen = _settings(decompositions, folds, options, level)
    models = [
        ClearModel(
            outcome=fold.outcome,
            eps=options.eps,
            level=options.level,
            masses=fold.masses,
            decomposition=decomposition,
            direct=network,
            settings=settings,
            chosen=chosen,
            fitted_tails=None,
            stops=stops,
            search_level=level if level < options.level else None,
        )
        for fold, decomposition, network in zip(folds, decompositions, direct, strict=True)
    ]
    tails = fit_tails(folds, [model.continuous_forecast for model in models], Tails.beyond())
    return [replace(model, fitted_tails=tails) for model in models]


def refit(model: ClearModel, fold: Fold, options: Options) -> ClearModel:
    """Fit the two components to other rows, with the same checkpoints, λ, γ₁ and tails."""
    assert model.stops is not None
    [decomposition], [direct], _ = _decompose([fold], options, model.stops)
    return replace(
        model, outcome=fold.outcome, masses=fold.masses, decomposition=decomposition, direct=direct
    )
