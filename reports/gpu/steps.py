"""The time of one training step by the kernel, by torch on the CPU, and on any GPU."""

import math
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from calibqr.calibration.outcome import Outcome
from calibqr.design.draft import read_formula
from calibqr.models.encoder.preparation import prepare
from calibqr.models.ensemble.capture import CAPTURES
from calibqr.models.ensemble.kernel.step import KernelStep
from calibqr.models.ensemble.plan import Plan, make_plan
from calibqr.models.ensemble.recipe import default_recipe
from calibqr.models.ensemble.torch_step import TorchStep
from calibqr.models.ensemble.trainer import Step
from calibqr.models.sample import Sample
from calibqr.models.threads import thread_count
from reports import datasets, harness

ROWS, STEPS, ROUNDS = 20_000, 8, 30
SIZES = [(8, 32, 64), (8, 32, 256), (35, 64, 512)]  # Predictors, width and batch size.


def plan_for(predictors: int, width: int, batch_size: int) -> Plan:
    """Plan a run of eight members on simulated rows."""
    draft, everyone = read_formula("y ~ .", datasets.friedman(ROWS, predictors)), np.arange(ROWS)
    rows = Sample(
        design=draft.fit(everyone),
        outcome=Outcome(),
        frame=draft.clean,
        positions=everyone,
        y=draft.y,
    )
    sizes = {"width": width, "batch_size": batch_size, "steps": STEPS * (ROUNDS + 1)}
    recipe = replace(default_recipe(ROWS, predictors, "default"), **sizes)
    return make_plan(prepare(rows, np.random.default_rng(0)), recipe, 0, range(8))


def milliseconds(plan: Plan) -> dict[str, float]:
    """Return each step's least time. They take turns, so that other load falls on all alike."""
    steps: dict[str, Step] = {"kernel": KernelStep(plan), "torch": TorchStep(plan, "cpu")}
    if torch.cuda.is_available():
        steps |= {"CUDA": TorchStep(plan, "cuda"), "CUDA graph": TorchStep(plan, "cuda")}
        with patch.dict(CAPTURES, clear=True):
            steps["CUDA"].advance(STEPS)
    # One thread's CPU time leaves out the waits for other programs.
    alone = thread_count() == 1 and not torch.cuda.is_available()
    clock = time.process_time if alone else time.perf_counter
    least = dict.fromkeys(steps, math.inf)
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start = clock()
            step.advance(STEPS)
            step.averaged()  # A GPU has finished only once its weights are on the host.
            least[name] = min(least[name], 1000 * (clock() - start) / STEPS)
    return {f"{name}, ms": round(value, 2) for name, value in least.items()}


def main() -> None:
    """Print the table, and write it into the page."""
    label = "{} predictors, width {}, batch {}"
    table = pd.DataFrame({label.format(*size): milliseconds(plan_for(*size)) for size in SIZES}).T
    print(table)
    machine = f"Threads: {thread_count()}, on {harness.hardware()}, torch {torch.__version__}."
    harness.publish(Path(__file__).parent, steps=table, steps_hardware=machine)


if __name__ == "__main__":
    main()
