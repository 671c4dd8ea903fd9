"""Recording a block of steps as a CUDA graph, which is then launched as one operation."""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from calibqr.errors import warn

Block = Callable[[], None]
Capture = Callable[[Block, torch.device], Block]

# torch hands out these many streams in turn. Destroying a graph frees its stream's workspace for
# matrix products, so no two live graphs may share one.
_STREAMS = 32
_graphs: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()


def _own_stream(graph: object) -> Any:
    """Return a stream that no live graph uses, reserved while this one lives; None if all are."""
    for _ in range(_STREAMS):
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        if _graphs.setdefault((stream.device_index, stream.cuda_stream), graph) is graph:
            return stream
    return None


def cuda_graph(block: Block, device: torch.device) -> Block:
    """Return a replay of the block. Capturing runs the block once."""
    with torch.cuda.device(device):
        if (stream := _own_stream(graph := torch.cuda.CUDAGraph())) is None:
            return block
        # Libraries allocate on their first use of a stream, which a capture must not see.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            block()
            # Entering waits for the whole device. In this mode, other threads' allocations and
            # copies do not spoil the capture.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                block()
        torch.cuda.current_stream().wait_stream(stream)
    return graph.replay


CAPTURES: dict[str, Capture] = {"cuda": cuda_graph}

# torch allows one capture at a time in a process, and a failed one can leave it in a bad state.
_one_at_a_time = threading.Lock()
_failed: set[Capture] = set()


def checked_replay(block: Block, state: Sequence[Tensor], capture: Capture) -> Block:
    """Return the captured block if it does what the plain one does, and else the plain one.

    `state` is every tensor that one block hands to the next. It is left as it was found.
    A way of capturing that has failed once is not tried again in this process.
    """
    with _one_at_a_time:
        if capture in _failed:
            return block
        _failed.add(capture)  # It stays there if anything raises, even Ctrl-C.
        replay = _verified(block, state, capture)
        if replay is not None:
            _failed.remove(capture)
        return replay or block


def _verified(block: Block, state: Sequence[Tensor], capture: Capture) -> Block | None:
    start = [tensor.clone() for tensor in state]

    def rewind() -> list[Tensor]:
        reached = [tensor.clone() for tensor in state]
        for tensor, value in zip(state, start, strict=True):
            tensor.copy_(value)
        return reached

    block()
    expected = rewind()
    try:
        replay = capture(block, state[0].device)
        rewind()
        replay()
        pairs = zip(state, expected, strict=True)
        if all(torch.allclose(*pair, rtol=1e-4, atol=1e-6, equal_nan=True) for pair in pairs):
            return replay
        problem = "gave other weights than the plain steps"
    except RuntimeError as error:
        problem = f"failed ({error}). If torch's random numbers on it now fail too, restart Python"
    finally:
        rewind()
    warn(
        f"Training steps that were captured as a graph on {state[0].device} {problem}. "
        "This fit and later ones train with the plain steps, which are slower."
    )
    return None
