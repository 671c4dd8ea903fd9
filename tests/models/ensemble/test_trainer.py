"""Training, whichever step does it."""

import _thread
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from calibqr import CalibqrError, CalibqrWarning, Control
from calibqr.models.ensemble import trainer as module
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.trainer import Trainer
from calibqr.models.kernel import library

RECIPE = replace(default_recipe(300, 6, "quick"), members=3, width=8, steps=40, batch_size=16)


def trained(data, recipe=RECIPE, members=range(3), pauses=()):
    trainer = Trainer(data, recipe, 0, members, "cpu")
    for steps in (*pauses, recipe.steps):
        trainer.advance(steps)
    assert trainer.steps_taken == recipe.steps
    return trainer.freeze()


def test_the_kernel_was_built():
    assert library.library(), "Run `make kernel`."


def test_a_member_does_not_depend_on_who_trains_beside_it(data):
    assert (trained(data, members=[2]).first[0] == trained(data).first[2]).all()


def test_neither_threads_nor_pauses_change_the_result(data, rows, monkeypatch):
    monkeypatch.setattr(library, "_WORK_PER_THREAD", 1)
    found = []
    for threads, pauses in [(1, ()), (2, (1, 0, 17)), (7, (39,))]:
        monkeypatch.setattr(library, "thread_count", lambda threads=threads: threads)
        found.append(trained(data, pauses=pauses).quantiles(rows.features(), "cpu"))
    assert (found[0] == found[1]).all()
    assert (found[0] == found[2]).all()


def test_ctrl_c_stops_the_kernel(data, request):
    # A shell starts a background job with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    recipe = replace(RECIPE, width=128, steps=20_000, batch_size=64)
    trainer = Trainer(data, recipe, 0, range(3), "cpu")

    def train_until_interrupted():
        threading.Timer(0.05, _thread.interrupt_main).start()
        trainer.advance(recipe.steps)

    with pytest.raises(KeyboardInterrupt):
        train_until_interrupted()
    assert trainer.step._job.first_step + trainer.step._job.steps < recipe.steps / 2


def test_without_the_kernel_torch_trains_and_says_so_once(data, rows, monkeypatch, recwarn):
    expected = trained(data).quantiles(rows.features(), "cpu")
    monkeypatch.setattr(module, "library", lambda: None)
    module._say_once_that_the_kernel_is_missing.cache_clear()
    with pytest.warns(CalibqrWarning, match="`make kernel`") as warned:
        plain = trained(data)
    for mode in (torch.autocast("cpu"), torch.inference_mode()):
        with mode:
            assert (trained(data).first == plain.first).all()
    assert (len(warned), len(recwarn)) == (1, 0)
    np.testing.assert_allclose(plain.quantiles(rows.features(), "cpu"), expected, atol=0.02)


def test_the_logistic_loss_learns_what_the_offset_misses(data, rows):
    rng, copies = np.random.default_rng(0), 30
    dense, codes = (np.tile(array, (copies, 1)) for array in (data.dense, data.codes))
    missed, log_odds = 1.5 * dense[:, 0] - 1, rng.normal(1, 1, len(dense))
    label = (rng.random(len(dense)) < expit(missed + log_odds)).astype(np.float32)
    labelled = replace(data, dense=dense, codes=codes, low=label, high=label, weights=None)
    recipe = replace(RECIPE, knots=1, steps=300, batch_size=128, learning_rate=0.01)
    ensemble, features = trained(replace(labelled, log_odds=log_odds), recipe), rows.features()
    encoded, logits = data.encoder.encode(features), ensemble.member_medians(features, "cpu")
    outputs = (logits - data.encoder.line(encoded)) / data.encoder.spread(encoded)
    assert np.abs(outputs.mean(axis=0) - missed[:300]).mean() < 0.2


def test_divergence_shows_as_quantiles_that_are_not_finite(data, rows):
    ensemble = trained(data, replace(RECIPE, learning_rate=1e30))
    assert not np.isfinite(ensemble.quantiles(rows.features(), "cpu", exact=False)).all()


@pytest.mark.parametrize("name", ["dense", "codes", "low", "high", "weights"])
def test_rows_of_the_wrong_size_never_reach_the_kernel(data, name):
    with pytest.raises(ValueError, match="do not match"):
        trained(replace(data, **{name: getattr(data, name)[:-1]}))


@pytest.mark.parametrize("setting", [{"width": 10**6}, {"members": 10**7}, {"depth": 10**7}])
def test_control_refuses_networks_that_would_fill_the_memory(setting):
    with pytest.raises(CalibqrError, match="too large"):
        Control(**setting)


@pytest.mark.parametrize("setting", [{"width": 10_000}, {"steps": 10**9}, {"batch_size": 10**9}])
def test_a_run_that_would_fill_the_memory_is_refused(data, setting):
    with pytest.raises(CalibqrError, match=r"too (large|long).*Lower"):
        trained(data, RECIPE.overridden(Control(**setting), 300))
