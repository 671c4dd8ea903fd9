"""The two hand-written training steps, against autograd and each other."""

import ctypes
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble.kernel.step import KernelStep
from calibqr.models.ensemble.plan import make_plan
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.torch_layers import forward
from calibqr.models.ensemble.torch_step import TorchStep
from calibqr.models.kernel import library
from calibqr.models.kernel.build import library_path

RECIPE = replace(default_recipe(300, 6, "quick"), members=3, width=8, steps=40, batch_size=16)
SIZES = [
    ("y ~ .", {"width": 32, "batch_size": 96}),
    ("y ~ .", {"width": 13, "batch_size": 55, "knots": 3, "frequencies": 3}),
    ("y ~ .", {"width": 41, "batch_size": 7, "depth": 4, "frequencies": 11}),
    ("y ~ x", {"width": 1, "batch_size": 1, "depth": 1, "frequencies": 1}),
    ("y ~ many", {"width": 50, "batch_size": 101, "depth": 2, "knots": 9}),
    ("y ~ 1", {}),
    ("y ~ .", {"knots": 1, "batch_size": 50}),
]


def random_plan(sample, changes):
    """A plan with weights that hide no layer. One knot means the logistic loss."""
    rng = np.random.default_rng(0)
    data = prepare(sample, rng)
    data = replace(data, high=data.low + 1, codes=np.where(data.low[:, None] > 1, -1, data.codes))
    if changes.get("knots") == 1:
        label = (data.low > 0).astype(np.float32)
        data = replace(
            data, low=label, high=label, log_odds=rng.normal(size=300).astype(np.float32)
        )
    plan = make_plan(data, replace(RECIPE, **changes), 0, range(3))
    for array in (plan.start.head, plan.start.gate):
        array += rng.normal(0, 0.2, array.shape)
    return plan


def autograds_gradient(plan):
    step = TorchStep(plan, "cpu")
    (batch,) = step.batches(torch.tensor([0]))
    flat = step.flat.clone().requires_grad_()
    output = forward(step.layers(step.views(flat)), batch.x, step.stairs).quantiles
    if batch.log_odds is None:
        losses = torch.maximum(step.taus * (batch.y - output), (step.taus - 1) * (batch.y - output))
    else:
        losses = binary_cross_entropy_with_logits(
            output + batch.log_odds, batch.y, reduction="none"
        )
    (losses * batch.weights).sum().backward()
    return [view.numpy() for view in step.views(flat.grad)]


@pytest.mark.usefixtures("_each_variant")
@pytest.mark.parametrize(("formula", "changes"), SIZES)
def test_the_gradient_is_autograds(sample_of, formula, changes):
    plan = random_plan(sample_of(formula), changes)
    expected = autograds_gradient(plan)
    for step in (KernelStep(plan), TorchStep(plan, "cpu")):
        step.advance(1)
        for found, wanted in zip(step.gradient(), expected, strict=True):
            if wanted.size:
                assert abs(wanted).max() > 1e-4
                np.testing.assert_allclose(found, wanted, atol=2e-5 * abs(wanted).max())


@pytest.mark.usefixtures("_each_variant")
@pytest.mark.parametrize(("formula", "changes"), SIZES)
def test_the_kernel_takes_the_steps_that_torch_takes(sample_of, formula, changes):
    plan = random_plan(sample_of(formula), changes)
    kernel, reference = KernelStep(plan), TorchStep(plan, "cpu")
    for steps in (3, 9):
        kernel.advance(steps)
        reference.advance(steps)
    assert abs(kernel.averaged().head - plan.start.head).max() > 0.005
    for found, expected in zip(kernel.averaged(), reference.averaged(), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


@pytest.mark.usefixtures("_each_variant")
def test_a_censored_row_has_the_mean_gradient_of_the_values_that_it_may_have(rows):
    plan, rng = random_plan(rows, {"batch_size": 60}), np.random.default_rng(1)
    low, high = np.sort(rng.normal(0, 1.5, (2, 300)), axis=0)
    kind = rng.integers(4, size=300)
    ends = np.column_stack([np.where(kind == 1, -1e9, low), np.where(kind == 2, 1e9, high)])
    plan.arrays["ends"] = (ends * (kind > 0)[:, None]).astype(np.float32)
    step = TorchStep(plan, "cpu")
    (batch,) = step.batches(torch.tensor([0]))
    flat = step.flat.clone().requires_grad_()
    output = forward(step.layers(step.views(flat)), batch.x, step.stairs).quantiles
    taus, evenly = step.taus[:, 0].numpy(), (np.arange(4000) + 0.5) / 4000
    slopes = (output > batch.y).numpy().astype(np.float32)
    for member, row in np.argwhere((batch.ends[:, 0] < batch.ends[:, 1]).numpy()):
        own = output[member, :, row].detach().numpy()
        start, end = np.interp(batch.ends[member, :, row], own, taus, left=0, right=1)
        slopes[member, :, row] = (start + evenly * (end - start) < taus[:, None]).mean(axis=1)
    (output * (torch.tensor(slopes) - step.taus) * batch.weights).sum().backward()
    for each in (KernelStep(plan), TorchStep(plan, "cpu")):
        each.advance(1)
        for found, wanted in zip(each.gradient(), step.views(flat.grad), strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-3 * float(abs(wanted).max()))


def test_the_update_is_torchs_adamw(rows):
    plan = random_plan(rows, {"weight_decay": 0.5})
    step, head = KernelStep(plan), torch.tensor(plan.start.head)
    optimiser = torch.optim.AdamW([head], betas=(0.9, 0.95), weight_decay=0.5)
    for taken in range(7):  # For seven steps, the average is the weights themselves.
        step.advance(1)
        head.grad = torch.tensor(step.gradient().head)
        optimiser.param_groups[0]["lr"] = RECIPE.learning_rate * (taken + 1) / 20 * (1 - taken / 40)
        optimiser.step()
    np.testing.assert_allclose(step.averaged().head, head, atol=1e-6)


def test_avx2_and_avx512_train_the_same_network(rows, monkeypatch):
    if library.library().most_lanes() < 16:
        pytest.skip("This processor has no AVX-512.")
    plan, trained = random_plan(rows, {"width": 41, "batch_size": 55}), []
    for lanes in (8, 16):
        monkeypatch.setattr(library, "library", partial(ctypes.CDLL, str(library_path(lanes))))
        step = KernelStep(plan)
        step.advance(40)
        trained.append(step.averaged())
    for narrow, wide in zip(*trained, strict=True):
        np.testing.assert_array_equal(narrow, wide)
