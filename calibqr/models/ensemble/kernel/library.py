"""The compiled library, and the structs of kernel.c."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from calibqr.models.devices import thread_count
from calibqr.models.ensemble.kernel.build import library_path

# Work is counted in parameters times rows, and a core does about ten billion units a second.
WORK_PER_CALL = 2 * 10**9  # Python sees Ctrl-C only between calls.
_WORK_PER_THREAD = 2 * 10**6


def _fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Sizes(ctypes.Structure):
    """The size of the networks. `fourier` and `plain` count the first layer's inputs."""

    _fields_ = _fields(ctypes.c_int64, "members continuous fourier plain width depth knots")


class Training(ctypes.Structure):
    """The arguments of the kernel's `train`."""

    _fields_ = (
        ("sizes", Sizes),
        *_fields(ctypes.c_void_p, "state stairs stairs_back sharing sharing_back taus schedule"),
        *_fields(ctypes.c_void_p, "dense low high ends weights log_odds draws frequency"),
        *_fields(ctypes.c_void_p, "indicator_size codes factor level pools order"),
        *_fields(ctypes.c_int64, "dense_width factors pool_size batch_size first_step steps"),
    )


class Prediction(ctypes.Structure):
    """The arguments of the kernel's `predict`."""

    _fields_ = (
        ("sizes", Sizes),
        *_fields(ctypes.c_void_p, "parameters stairs x mean medians"),
        ("rows", ctypes.c_int64),
    )


@cache
def library() -> ctypes.CDLL | None:
    """Return the fastest variant that this processor runs, or None if none was built."""
    try:
        lanes = ctypes.CDLL(str(library_path(4))).most_lanes()
        return ctypes.CDLL(str(library_path(lanes)))
    except OSError:
        return None


def padded_size(size: int) -> int:
    """Round a number of floats up to whole vectors, as the library in use does."""
    compiled = library()
    assert compiled is not None
    lanes: int = compiled.padding()
    return -(-size // lanes) * lanes


def addresses(arrays: dict[str, np.ndarray]) -> dict[str, int]:
    """Return where each array starts. The caller keeps the arrays alive."""
    return {name: array.ctypes.data for name, array in arrays.items()}


def call(function: str, job: Training | Prediction, work: int) -> None:
    """Run a function of the library, on more threads the more work there is."""
    threads = min(work // _WORK_PER_THREAD, thread_count()) if work >= 2 * _WORK_PER_THREAD else 1
    if not getattr(library(), function)(ctypes.byref(job), threads):
        raise MemoryError("There is no memory left for the network's working space.")
