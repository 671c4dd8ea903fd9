"""How many threads may compute."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _cores_within(affinity: frozenset[int]) -> int:
    """Return the cores within a container's quota. That is slow, so each affinity asks once."""
    import joblib

    return int(joblib.cpu_count())


def _cores() -> int:
    return _cores_within(frozenset(os.sched_getaffinity(0) if sys.platform == "linux" else ()))


@cache
def _thread_pools() -> list[Any]:
    """Return the BLAS and OpenMP libraries, among them numpy's. Finding them is slow."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


def thread_count() -> int:
    """Return how many threads may compute: the cores, within the limits of BLAS, OpenMP and torch.

    `threadpool_limits` sets those of BLAS and OpenMP.
    """
    limits = [_cores(), *filter(None, (pool.num_threads for pool in _thread_pools()))]
    if (asked := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()).isdecimal():
        limits.append(max(1, int(asked)))
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        limits.append(torch_threads())
    return min(limits)


@contextmanager
def threads_at_most(count: int) -> Iterator[None]:
    """Limit torch's threads within the block, since small operations are slower on many."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(before, count))
    try:
        yield
    finally:
        torch.set_num_threads(before)
