"""Fitting CLEAR: the bag, quantiles of its residuals, and the mix of the two."""

from dataclasses import replace

import numpy as np

from calibqr.calibration.metrics import average, pinball
from calibqr.calibration.normal import normal_level, outer_z
from calibqr.data.chunks import chunks
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.models.clear.model import ClearModel, Setting
from calibqr.models.clear.networks import bag_networks
from calibqr.models.clear.parts import Bagged, Decomposition, with_centre
from calibqr.models.clear.pool import bag_models
from calibqr.models.clear.search import LAMBDAS, Widths, least_loss, search
from calibqr.models.control import Control
from calibqr.models.devices import training_device
from calibqr.models.encoder.encoder import prepare
from calibqr.models.encoder.examples import Examples
from calibqr.models.encoder.line import robust_scale
from calibqr.models.ensemble.ensemble import Ensemble
from calibqr.models.ensemble.recipe import helper_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.models.stopping import best_checkpoint
from calibqr.models.training import Task
from calibqr.plain import Floats

_RESIDUAL_ROWS = 200_000  # Each costs a prediction from every member.
_STOPPING_ROWS = 2000
_THINNED = (0, 2, 5, *range(10, len(LAMBDAS), 200))
_LEAST_SLOPE = 1e-8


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


def _quantile_network(
    task: Task, examples: Examples, features: Features, y: Floats, weights: Floats | None
) -> Ensemble:
    """Train on the examples, and keep the checkpoint that is best on the other rows given."""
    data = prepare(examples, np.random.default_rng([task.seed, 6]))
    recipe = helper_recipe(len(examples), data.encoder.continuous, task.effort)
    trainer = Trainer(data, recipe, task.seed, range(recipe.members), task.device)

    def loss(network: Ensemble) -> float:
        quantiles = network.quantiles(features, task.device, exact=False)
        levels = normal_level(network.knots)
        # Each level counts alike, or the tails that size an interval would hardly count.
        losses = [pinball(y, quantiles[:, [k]], [t]) / (t * (1 - t)) for k, t in enumerate(levels)]
        return average(np.sum(losses, axis=0), weights)

    return best_checkpoint((n for _, n in trainer.checkpoints()), loss, recipe.patience)


def _residual_examples(bagged: Bagged, train: Sample, seed: int) -> Examples:
    rows = train.at_most(_RESIDUAL_ROWS, seed)
    centres, plain = out_of_bag_centres(bagged, train, rows), Examples.of(rows)
    return replace(
        plain,
        features=lambda which: with_centre(plain.features(which), centres[which]),
        low=plain.low - centres,
        high=plain.high - centres,
        numeric_width=plain.numeric_width + 1,
    )


def _settings(
    decomposition: Decomposition, validation: Sample, options: Options
) -> tuple[tuple[Setting, ...], int]:
    """Search the whole grid of λ, and score the best and a thinned grid as candidates."""
    scorer, outcome = Scorer(validation, options.sharpness, options.seed), validation.outcome
    parts = [decomposition.parts(features) for features, _ in scorer.chunks()]
    widths = Widths.joined([part.widths(outer_z(options.level)) for part in parts])
    # Tied responses are spread as in training, or γ₁ would shrink to hide behind the rounding.
    low, high = validation.target_range()
    y = low + np.random.default_rng([options.seed, 9]).random(len(low)) * (high - low)
    gammas, losses = search(y, widths, options.level, validation.weights, outcome.link.inverse)
    aleatoric, epistemic = (average(part.sum(axis=0), validation.weights) for part in widths[1:])
    best, settings = least_loss(losses), []
    for step in (steps := sorted({best, *_THINNED})):
        weight, gamma = float(LAMBDAS[step]), float(gammas[step])
        card = scorer.score_functions(part.function(weight, gamma, outcome) for part in parts)
        share = weight * epistemic / (aleatoric + weight * epistemic)
        loss = float(max(losses[step], losses[best]))
        settings.append(Setting(weight, gamma, loss, share, card.candidate(step, "clear")))
    return tuple(settings), steps.index(best)


def fit(train: Sample, validation: Sample, options: Options) -> ClearModel:
    """Fit the two parts on the training rows, and choose λ and γ₁ on the validation rows."""
    if options.models is not None and options.control is not None:
        raise CalibqrError("control sets the networks that models= replaces. Give one of the two.")
    device = training_device(options.device)
    task = Task(train, options.control or Control(), options.effort, options.seed, device)
    stopping = validation.at_most(_STOPPING_ROWS, options.seed)
    if options.models is None:
        bagged = bag_networks(task, stopping, options)
    else:
        bagged = bag_models(train, validation, options)
    features, y = stopping.features(), np.mean(stopping.target_range(), axis=0)
    centre = np.median(bagged.bag.predict(features, exact=False), axis=0)
    examples = _residual_examples(bagged, train, options.seed)
    residuals = _quantile_network(
        task, examples, with_centre(features, centre), y - centre, stopping.weights
    )
    direct = _quantile_network(task, Examples.of(train), features, y, stopping.weights)
    # With the level's own scores among the knots, its widths are exact and not interpolated.
    upper = np.unique([outer_z(options.level), *residuals.knots[residuals.knots > 0]])
    decomposition = Decomposition(
        bagged.bag,
        residuals,
        np.concatenate([-upper[::-1], [0.0], upper]),
        _LEAST_SLOPE * robust_scale(train.outcome.link.forward(train.y)),
        str(options.device),
    )
    settings, chosen = _settings(decomposition, validation, options)
    return ClearModel(
        outcome=train.outcome,
        eps=options.eps,
        level=options.level,
        decomposition=decomposition,
        direct=direct,
        settings=settings,
        chosen=chosen,
    )
