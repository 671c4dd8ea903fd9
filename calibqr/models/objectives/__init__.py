"""What a network is trained to minimise: the CGQR paper's objective and its five baselines.

An objective is a function from a `Task` to a lazy `Run`, in a file of its own and named here.
Those files share the paper's network in `models.mlp`. They need torch, so they load on first use.
"""

import importlib
from collections.abc import Callable
from functools import partial

from calibqr.models.devices import require_torch
from calibqr.models.ensemble import trainer
from calibqr.models.training import Run, Task


def _start(module: str, task: Task) -> Run:
    require_torch(f"Training the paper's network with objective={module!r}")
    run: Run = importlib.import_module(f"{__name__}.{module}").start(task)
    return run


def _start_pinball(task: Task) -> Run:
    """Train the default ensemble, or the paper's network if `Control` asks for it."""
    return trainer.start(task) if task.control.architecture == "knots" else _start("pinball", task)


OBJECTIVES: dict[str, Callable[[Task], Run]] = {"pinball": _start_pinball} | {
    name: partial(_start, name) for name in ("cali", "interval", "maqr", "calipso", "qrt")
}
