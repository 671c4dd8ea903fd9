"""What every objective's run must do, on simulated rows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from calibqr.calibration.normal import normal_score
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.design.draft import read_formula
from calibqr.design.features import AVERAGE_LEVEL
from calibqr.models.control import Control
from calibqr.models.mlp.rows import standardise
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.sample import Sample
from calibqr.models.training import Task

CPU = torch.device("cpu")
BRIEF = Control.paper(width=8, depth=3, steps=6, checkpoints=3)
SMALL = Control(width=16, depth=2, steps=400)
each_objective = pytest.mark.parametrize("objective", OBJECTIVES)
each_baseline = pytest.mark.parametrize("objective", list(OBJECTIVES)[1:])


def sample(formula="y ~ .", weights=None, **columns):
    draft = read_formula(formula, pd.DataFrame(columns))
    rows = np.arange(len(draft.y))
    return Sample(
        design=draft.fit(rows),
        outcome=Outcome(),
        frame=draft.clean,
        positions=rows,
        y=draft.y,
        weights=weights,
    )


@pytest.fixture(scope="module")
def mixed():
    x, noise = np.random.default_rng(0).normal(size=(2, 150))
    return sample(x=x, g=list("aab") * 50, y=x + noise)


def start(objective, rows, control, seed=0, device=CPU):
    return OBJECTIVES[objective](Task(rows, control, "default", seed, device))


def last(*arguments, **options):
    *_, (_, network) = start(*arguments, **options).checkpoints
    return network


def predict(network, rows, levels):
    return QuantileFunction(network.knots, network.quantiles(rows.features(), CPU)).at(levels)


@pytest.mark.parametrize(
    ("objective", "control"),
    [
        ("pinball", Control.paper(width=32, depth=3, epochs=30)),
        *(
            (name, Control(width=24, steps=600 if name == "qrt" else 300))
            for name in list(OBJECTIVES)[1:]
        ),
    ],
    ids=list(OBJECTIVES),
)
def test_recovers_known_quantiles(objective, control):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2000)
    centre, scale = 4 * x**2, 0.3 + x
    rows = sample(x=x, y=centre + scale * rng.normal(size=2000))
    levels = [0.1, 0.25, 0.5, 0.75, 0.9]
    found = predict(last(objective, rows, control), rows, levels)
    errors = (found - centre[:, None]) / scale[:, None] - normal_score(levels)
    # In standard deviations. The true centre with one scale for all rows is off by 0.4 at 10%.
    assert np.abs(errors).mean(axis=0).max() < 0.25


@each_baseline
def test_weights_steer_a_model_of_no_predictors(objective):
    # Evenly spread around 0, but standard normal around 3 once weighted. The last weight is 0.
    y = np.append(np.linspace(-6, 6, 400), 50)
    rows = sample("y ~ 1", weights=np.exp(-((y - 3) ** 2) / 2), y=y)
    found = predict(last(objective, rows, replace(SMALL, steps=250)), rows, [0.16, 0.5, 0.84])
    assert found[0] == pytest.approx([2, 3, 4], abs=0.35)


def test_factors_have_their_own_quantiles_and_an_average_level():
    y = np.tile([0, 0, 0, 8], 100) + np.random.default_rng(0).normal(size=400)
    rows = sample(g=list("aaab") * 100, y=y)
    network, features = last("interval", rows, SMALL), rows.take(slice(2, 5)).features()
    features.codes[2] = AVERAGE_LEVEL
    a, b, average = QuantileFunction(network.knots, network.quantiles(features, CPU)).at([0.5])
    assert [a[0], b[0]] == pytest.approx([0, 8], abs=0.4)
    assert a + 0.2 < average < (a + b) / 2


def test_targets_of_tied_rows_are_drawn_anew_across_their_range():
    rows = replace(sample("y ~ 1", y=np.arange(200.0) % 2), outcome=Outcome(discrete=True))
    encoding, standardised = standardise(rows, CPU)
    epochs = standardised.blocks(200, 400, np.random.default_rng(0))
    first, second = (encoding.y_centre + encoding.y_spread * next(epochs).y.numpy() for _ in "12")
    assert np.quantile(first, [0, 0.25, 0.75, 1]) == pytest.approx([-0.5, 0, 1, 1.5], abs=0.1)
    assert not set(first) & set(second)


def test_carved_rows_share_no_group_with_the_rest(mixed):
    _, rows = standardise(replace(mixed, groups=np.arange(150) % 10 * 3), CPU)
    rest, carved = rows.carve(0.2, np.random.default_rng(0))
    assert (len(rest), len(carved)) == (120, 30)
    assert set(rest.groups).isdisjoint(carved.groups)


def test_units_offsets_and_constant_columns_change_nothing():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    plain = sample(x=x, c=np.zeros(100), y=y)
    shifted = sample(x=1e9 + x, c=np.full(100, 0.1), y=1e-20 * (1e6 + y))
    elsewhere = sample(x=1e9 + x, c=np.full(100, 7.0), y=y)
    expected = predict(last("pinball", plain, BRIEF), plain, [0.1, 0.9])
    found = predict(last("pinball", shifted, BRIEF), elsewhere, [0.1, 0.9])
    assert found * 1e20 - 1e6 == pytest.approx(expected, abs=1e-4)


@each_objective
def test_checkpoints_are_frozen_sorted_and_as_many_as_planned(objective, mixed):
    run, features = start(objective, mixed, BRIEF), mixed.features()
    seen = [(step, net, net.quantiles(features, CPU)) for step, net in run.checkpoints]
    assert run.planned == 3
    assert [step for step, _, _ in seen] == [2, 4, 6]
    for _, network, quantiles in seen:
        assert b"torch" not in pickle.dumps(network)
        assert (network.quantiles(features, CPU) == quantiles).all()
        assert (np.diff(quantiles) >= 0).all()
        assert network.quantiles(features.take(slice(1)), CPU) == pytest.approx(
            quantiles[:1], abs=1e-12
        )
        assert network.quantiles(features, CPU, exact=False) == pytest.approx(quantiles, abs=1e-4)
        assert network.quantiles(features.take(slice(0)), CPU).shape == (0, len(network.knots))


@pytest.mark.parametrize(
    ("objective", "checkpoints", "steps"),
    # 20 rows make one batch. MAQR passes over 80% of at most 400 examples once in 40 epochs.
    [("pinball", 40, 40), ("calipso", 4, 4), ("maqr", 40, 40)],
)
def test_the_papers_epochs_scale_each_objective(objective, checkpoints, steps, mixed):
    run = start(objective, mixed.take(slice(20)), Control.paper(width=4, depth=1, epochs=40))
    taken = [step for step, _ in run.checkpoints]
    assert (run.planned, len(taken), taken[-1], run.patience) == (checkpoints,) * 2 + (steps, None)


def test_maqr_passes_over_four_fifths_of_its_examples():
    # Without predictors all 100² pairs are examples, and 40 of the paper's epochs are one pass.
    rows = sample("y ~ 1", y=np.arange(100.0))
    *_, (step, _) = start("maqr", rows, Control.paper(width=4, depth=1, epochs=40)).checkpoints
    assert step == 8000 / 64


@each_objective
def test_the_seed_alone_decides_and_global_state_is_left_alone(objective, mixed):
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    one, again, other = (
        predict(last(objective, mixed, BRIEF, seed), mixed, [0.5]) for seed in (1, 1, 2)
    )
    assert (one == again).all()
    assert (one != other).any()
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == pickle.dumps(np.random.get_state())  # noqa: NPY002


@each_objective
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_trains_under_any_gradient_mode_and_hands_it_back(objective, mode, mixed):
    with mode():
        enabled = [torch.is_grad_enabled() for _ in start(objective, mixed, BRIEF).checkpoints]
    assert enabled == [False] * 3


class HostReads(TorchDispatchMode):
    """Counts the operations that would make a GPU wait."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        by_mask = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.count += by_mask or name in {"_local_scalar_dense", "nonzero", "masked_select"}
        return operation(*args, **kwargs or {})


@each_objective
def test_a_step_reads_nothing_back_from_the_device(objective, mixed):
    checkpoints = start(objective, mixed, BRIEF).checkpoints
    next(checkpoints)
    with HostReads() as reads:
        next(checkpoints)
    assert reads.count == 0


class Uploads(TorchFunctionMode):
    """Counts the tensors that are made from values on the host."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        of_numbers = function is torch.where and not all(map(torch.is_tensor, args))
        self.count += of_numbers or function in (torch.tensor, torch.as_tensor)
        return function(*args, **kwargs or {})


@each_baseline
def test_a_step_sends_nothing_to_the_device(objective, mixed):
    checkpoints = start(objective, mixed, replace(BRIEF, steps=60, batch_size=256)).checkpoints
    with Uploads() as first:
        next(checkpoints)
    with Uploads() as later:
        list(checkpoints)
    assert first.count > later.count == 0


@each_objective
def test_autocast_changes_nothing(objective, mixed):
    def quantiles():
        return last(objective, mixed, BRIEF).quantiles(mixed.features(), CPU, exact=False)

    with torch.autocast("cpu"):
        found = quantiles()
        assert torch.is_autocast_enabled("cpu")
    assert (found == quantiles()).all()


def test_the_level_enters_without_an_operation_that_apple_gpus_lack(mixed, monkeypatch):
    monkeypatch.delattr(torch.special, "ndtri")
    assert np.isfinite(predict(last("interval", mixed, BRIEF), mixed, [0.5])).all()


@each_objective
def test_every_tensor_is_made_on_the_tasks_device(objective, mixed):
    with torch.device("meta"):
        assert np.isfinite(predict(last(objective, mixed, BRIEF), mixed, [0.5])).all()


@pytest.mark.gpu
@each_objective
def test_a_gpu_trains_the_same_network(objective, mixed):
    gpu, features = torch.device("cuda"), mixed.features()
    expected = last(objective, mixed, BRIEF).quantiles(features, CPU)
    found = last(objective, mixed, BRIEF, device=gpu).quantiles(features, gpu)
    assert found == pytest.approx(expected, abs=0.02)


@each_baseline
def test_divergence_shows_as_quantiles_that_are_not_finite(objective, mixed):
    network = last(objective, mixed, replace(BRIEF, learning_rate=1e30))
    assert not np.isfinite(network.quantiles(mixed.features(), CPU, exact=False)).all()
