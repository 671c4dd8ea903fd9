"""The torch step in the form that a GPU needs, on stand-ins for one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from calibqr import CalibqrWarning
from calibqr.models.ensemble import capture as module
from calibqr.models.ensemble.capture import CAPTURES, checked_replay
from calibqr.models.ensemble.plan import make_plan
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.torch_layers import moments
from calibqr.models.ensemble.torch_step import TorchStep
from calibqr.models.ensemble.trainer import Trainer

RECIPE = replace(default_recipe(300, 6, "quick"), members=3, width=8, steps=40, batch_size=16)


@pytest.fixture(autouse=True)
def _no_earlier_failure(monkeypatch):
    monkeypatch.setattr(module, "_failed", set())


def weights(data, device="cpu"):
    step = TorchStep(make_plan(data, RECIPE, 0, range(3)), device)
    step.block_steps = 2
    for steps in (1, 7, 4):
        step.advance(steps)
    return step.average


def test_a_recorded_block_goes_on_where_the_last_one_ended(data, monkeypatch):
    expected, replays = weights(data), []

    def record(block, device):
        # Like a CUDA graph, a trace keeps the operations and tensors, and freezes all Python.
        graph = make_fx(lambda: block())()
        return lambda: replays.append(graph())

    monkeypatch.setitem(CAPTURES, "cpu", record)
    assert torch.equal(weights(data), expected)
    assert len(replays) == 1 + 3 + 2


def does_nothing(block, device):
    block()
    return lambda: None


def fails(block, device):
    block()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(("capture", "why"), [(does_nothing, "other weights"), (fails, "permit")])
def test_a_faulty_capture_gives_way_to_the_plain_steps(data, monkeypatch, capture, why):
    expected = weights(data)
    monkeypatch.setitem(CAPTURES, "cpu", capture)
    with pytest.warns(CalibqrWarning, match=why) as warned:
        assert torch.equal(weights(data), expected)
    assert len(warned) == 1
    assert torch.equal(weights(data), expected)  # Another warning would be an error.


@pytest.mark.filterwarnings("ignore:Training steps")
@pytest.mark.parametrize(
    ("error", "expected"), [(None, 2), (RuntimeError, 1), (KeyboardInterrupt, 1)]
)
def test_nothing_is_captured_after_a_failure(error, expected):
    state, attempts = torch.zeros(1), []

    def capture(block, device):
        attempts.append(device)
        if error:
            raise error
        return block

    for _ in range(2):
        with suppress(KeyboardInterrupt):
            checked_replay(lambda: state.add_(1), [state], capture)
    assert (len(attempts), state.item()) == (expected, 0)


def test_threads_capture_one_at_a_time():
    both_inside, met = threading.Barrier(2), []

    def capture(block, device):
        try:
            both_inside.wait(timeout=0.2)
        except threading.BrokenBarrierError:
            met.append(False)
        else:
            met.append(True)
        return block

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: checked_replay(lambda: None, [torch.zeros(1)], capture), range(2)))
    assert met == [False, False]


@pytest.mark.gpu
def test_fits_in_several_threads_each_get_their_cuda_graph(data):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: weights(data, "cuda").cpu(), range(8)))
    assert not module._failed
    for each in found:
        torch.testing.assert_close(each, weights(data), rtol=0, atol=1e-3)


@pytest.mark.gpu
def test_a_cuda_graph_takes_the_steps_of_the_cpu(data, recwarn):
    torch.testing.assert_close(weights(data, "cuda").cpu(), weights(data), rtol=0, atol=1e-3)
    assert not recwarn


def test_no_two_live_graphs_share_a_stream(monkeypatch):
    pool = cycle([SimpleNamespace(device_index=-1, cuda_stream=at) for at in range(32)])
    monkeypatch.setattr(torch.cuda, "Stream", lambda: next(pool))
    graphs = [torch.zeros(1) for _ in range(33)]
    streams = [module._own_stream(graph) for graph in graphs]
    assert len({stream.cuda_stream for stream in streams[:32]}) == 32
    assert streams[32] is None
    del graphs[5]
    assert module._own_stream(graphs[-1]) is streams[5]


def test_checkpoints_share_one_upload_of_the_rows_that_score_them(data):
    trainer, uploads = Trainer(data, RECIPE, 0, range(3), "cpu"), {}
    x, kept = torch.randn(data.encoder.width, 20).numpy(), []
    for _, network in trainer.checkpoints([1, 2]):
        moments(network._layers, x, "cpu", False, uploads)
        kept += uploads.values()
    assert kept[0] is kept[1]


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
        trainer = Trainer(data, RECIPE, 0, range(3), "meta")
        trainer.advance(2)
        assert trainer.step.flat.device.type == "meta"
        with pytest.raises(RuntimeError, match="device"):
            trainer.step.flat + torch.zeros(len(trainer.step.flat))
