"""The hand-written training step, against autograd, and on devices."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from calibqr.calibration.outcome import Outcome
from calibqr.design.draft import read_formula
from calibqr.models.encoder.examples import Examples
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble import parameters
from calibqr.models.ensemble.layers import forward
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.sample import Sample
from tests.simulate import skewed

CPU = torch.device("cpu")
RECIPE = replace(default_recipe(300, 6, "quick"), members=3, width=8, steps=40, batch_size=16)


@pytest.fixture(scope="module")
def rows():
    frame = skewed(300).assign(many=[f"k{i % 60}" for i in range(300)])
    draft, everyone = read_formula("y ~ .", frame), np.arange(300)
    return Sample(draft.fit(everyone), Outcome(), draft.tidy, everyone, draft.y, 1 + frame.x.values)


@pytest.fixture(scope="module")
def data(rows):
    return prepare(Examples.of(rows), np.random.default_rng(0))


def test_the_gradient_is_autograds(data):
    trainer = Trainer(data, RECIPE, 0, range(3), CPU)
    trainer.advance(10)  # The head starts at zero, which would hide every layer below it.
    batch = next(trainer.batches)
    trainer.backward(batch)
    flat = trainer.flat.clone().requires_grad_()
    layers = trainer.layers(parameters.views(flat, trainer.shapes))
    residual = batch.y - forward(layers, batch.x, trainer.stairs).quantiles
    losses = torch.maximum(trainer.levels * residual, (trainer.levels - 1) * residual)
    (losses * batch.weights).sum().backward()
    for found, expected in zip(
        trainer.gradient, parameters.views(flat.grad, trainer.shapes), strict=True
    ):
        assert expected.abs().max() > 1e-3
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_a_member_does_not_depend_on_who_trains_beside_it(data):
    together, alone = (Trainer(data, RECIPE, 0, members, CPU) for members in (range(3), [2]))
    together.advance(5)
    alone.advance(5)
    assert alone.freeze().first[0] == pytest.approx(together.freeze().first[2], abs=1e-4)


def test_training_never_reads_a_value_back(data):
    # A meta tensor has no values, so any read raises.
    trainer = Trainer(data, RECIPE, 0, range(3), torch.device("meta"))
    trainer.advance(3)
    assert trainer.steps_taken == 3
    with pytest.raises((NotImplementedError, RuntimeError)):
        trainer.freeze()


def test_no_tensor_is_made_on_another_device(data):
    # Fake tensors refuse any operation that mixes devices.
    with FakeTensorMode():
        trainer = Trainer(data, RECIPE, 0, range(3), torch.device("meta"))
        trainer.advance(3)
        assert trainer.flat.device.type == "meta"
        with pytest.raises(RuntimeError, match="device"):
            trainer.flat + torch.zeros(len(trainer.flat))


def test_quantiles_cannot_cross_whatever_the_weights(data, rows):
    trainer = Trainer(data, RECIPE, 0, range(3), CPU)
    trainer.average.normal_(generator=torch.Generator().manual_seed(0))
    batch = next(trainer.batches)
    layers = trainer.layers(parameters.views(trainer.average, trainer.shapes))
    members = forward(layers, batch.x, trainer.stairs).quantiles
    assert (members.diff(dim=1) >= -1e-5 * members.abs().max()).all()
    assert (np.diff(trainer.freeze().quantiles(rows.features(), CPU)) >= 0).all()
