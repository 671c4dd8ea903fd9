"""One training run under the paper's protocol, reduced to its front's scores on the test rows."""

import time
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch

from calibqr.calibration import metrics
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.pareto import on_front
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.recalibration import Recalibration
from calibqr.design.draft import read_formula
from calibqr.models.control import Control
from calibqr.models.network.history import quick_forecast
from calibqr.models.objectives import OBJECTIVES
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.models.training import Network, Run, Task
from reports import datasets

MEASURES = list(metrics.SHARPNESS_NAMES)
LARGEST_EPS = 0.15
CPU = torch.device("cpu")

Scores = dict[str, float]


def split(frame: pd.DataFrame, seed: int) -> list[Sample]:
    """Return 72% of the rows for training, 18% for validation and 10% for testing.

    As in the paper, the response is taken as continuous: nothing is jittered, rounded or clipped.
    """
    order = np.random.default_rng(seed).permutation(len(frame))
    parts = np.split(order, [round(0.72 * len(frame)), round(0.9 * len(frame))])
    draft = read_formula(datasets.formula_for(frame), frame)
    design = draft.fit(parts[0])
    return [
        Sample(design=design, outcome=Outcome(), frame=draft.clean, positions=part, y=draft.y[part])
        for part in parts
    ]


class Judge:
    """Scores checkpoints on some rows, with sharpness as a share of the response's range."""

    def __init__(self, task: Task, rows: Sample, y_range: float) -> None:
        self._task, self._range = task, y_range
        self._scorer = Scorer([rows], "interval", task.seed)

    def score(self, network: Network, recalibration: Recalibration | None = None) -> Scores:
        """Return the ECE, the pinball loss, the 95% coverage and each measure of sharpness."""
        functions = [replace(f, recalibration=recalibration) for f in self._functions(network)]
        card = self._scorer.score(functions)
        scores = {"ece": card.ece, "pinball": card.pinball, "coverage": card.coverage}
        for measure in MEASURES:
            spreads = np.concatenate([metrics.sharpness(f, measure) for f in functions])
            scores[measure] = spreads.mean() / self._range
        return scores

    def recalibration(self, network: Network) -> Recalibration:
        """Return the map that calibrates a checkpoint on these rows."""
        return self._scorer.recalibration(self._functions(network))

    def _functions(self, network: Network) -> list[QuantileFunction]:
        return self._scorer.functions([partial(quick_forecast, self._task, network)])


def _follow(run: Run, validation: Judge) -> tuple[list[tuple[int, Network, Scores]], float]:
    """Return the checkpoints on some measure's validation front, and the least ECE of all."""
    kept: list[tuple[int, Network, Scores]] = []
    history: list[Scores] = []
    for step, network in chain(*run.legs):
        history.append(scores := validation.score(network))
        if scores["ece"] <= LARGEST_EPS:
            kept.append((step, network, scores))
            fronts = [
                on_front(np.array([(s["ece"], s[measure]) for *_, s in kept]))
                for measure in MEASURES
            ]
            kept = [kept[i] for i in np.flatnonzero(np.any(fronts, axis=0))]
    return kept, min(s["ece"] for s in history)


def trial(frame: pd.DataFrame, objective: str, control: Control, seed: int) -> dict[str, Any]:
    """Train one objective, and score its front on the test rows, raw and recalibrated."""
    began = time.process_time()
    train, *others = split(frame, seed)
    task = Task(train, control, "default", seed, CPU)
    validation, test = (Judge(task, rows, np.ptp(frame.iloc[:, -1])) for rows in others)
    kept, least_ece = _follow(OBJECTIVES[objective](task), validation)
    front = [
        {
            "step": step,
            "validation": scores,
            "raw": test.score(network),
            "recalibrated": test.score(network, validation.recalibration(network)),
        }
        for step, network, scores in kept
    ]
    return {"front": front, "least_ece": least_ece, "seconds": time.process_time() - began}
