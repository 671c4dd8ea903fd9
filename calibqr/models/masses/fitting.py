"""Fitting the chances of point masses, on the training rows alone."""

from dataclasses import replace

import numpy as np

from calibqr.calibration.metrics import average
from calibqr.data.folds import deal
from calibqr.models.devices import training_device
from calibqr.models.encoder.preparation import prepare_event
from calibqr.models.ensemble.recipe import classifier_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.masses.model import Classifier, MassModel
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.models.stopping import EarlyStopping, has_levelled_off
from calibqr.plain import Flags, Floats

_FEWEST_EVENTS = 100  # With fewer rows of the rarer kind, a network only learns their noise.
_STOPPING_SHARE, _MOST_STOPPING_ROWS = 1 / 8, 10_000


def fit_masses(rows: Sample, options: Options, is_curved: bool) -> MassModel | None:
    """Fit a classifier for each point mass; a linear one unless `is_curved`."""
    values, shares, classifiers = rows.outcome.masses, [], []
    left = rows
    for value in values:
        shares.append(average(rows.y == value, rows.weights))
        classifiers.append(_classifier(left, left.y == value, options, is_curved))
        left = left.take(left.y != value)
    return MassModel(values, tuple(shares), tuple(classifiers)) if values else None


def _labelled(rows: Sample, events: Flags) -> Sample:
    return rows.with_targets(1.0 * events, 1.0 * events)


def _classifier(rows: Sample, events: Flags, options: Options, is_curved: bool) -> Classifier:
    rng = np.random.default_rng([options.seed, 10])
    if (
        not is_curved
        or min(events.sum(), (~events).sum()) < _FEWEST_EVENTS
        or not rows.design.width
    ):
        return Classifier(prepare_event(_labelled(rows, events), rng, is_curved).encoder, None)
    parts = max(round(1 / _STOPPING_SHARE), len(rows) // _MOST_STOPPING_ROWS)
    stops = deal(np.arange(len(rows)) if rows.groups is None else rows.groups, parts, rng) == 0
    data = prepare_event(_labelled(rows.take(~stops), events[~stops]), rng, curved=True)
    recipe = classifier_recipe(len(data.low), data.encoder.continuous, options.effort)
    device = training_device(options.device, len(rows))
    trainer = Trainer(data, recipe, options.seed, range(recipe.members), device)
    stopping, signs = rows.take(stops), np.where(events[stops], -1, 1)
    features = stopping.features()

    def losses(classifier: Classifier) -> Floats:
        return np.asarray(np.logaddexp(0, signs * classifier.log_odds(features)))

    additive = Classifier(data.encoder, None)
    best, by_step, patience = additive, {}, EarlyStopping(recipe.patience)
    for step, network in trainer.checkpoints():
        classifier = replace(additive, network=network)
        by_step[step] = average(losses(classifier), stopping.weights)
        if patience.improves(by_step[step]):
            best = classifier
        is_level = options.effort != "best" and has_levelled_off(by_step, stopping.effective_size)
        if patience.should_stop or is_level:
            break
    gains = losses(additive) - losses(best)
    if average(gains, stopping.weights) > gains.std() / np.sqrt(stopping.effective_size):
        return best
    return Classifier(prepare_event(_labelled(rows, events), rng, curved=True).encoder, None)
