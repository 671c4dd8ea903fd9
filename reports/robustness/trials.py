"""Running many cases, with the forest's losses kept from one run to the next."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from reports import harness
from reports.robustness.blunders import FAR, forest_losses, trial
from reports.robustness.cases import Case
from reports.robustness.copies import copied_case
from reports.robustness.frames import real_case
from reports.robustness.gaps import gappy_case
from reports.robustness.panels import panel_trial
from reports.robustness.plateaus import plateau_case
from reports.robustness.processes import Process

HERE = Path(__file__).parent
_FEWEST_TEST_ROWS = 10
_OWN_CASES = {"copies": copied_case, "gaps": gappy_case, "plateau": plateau_case}

Key = tuple[str, int]


def keys(
    processes: Iterable[int],
    frames: Iterable[int],
    censored: Iterable[int] = (),
    variants: Sequence[int] = (),
    awkward: Sequence[int] = (),
) -> list[Key]:
    """Name the cases with these seeds and these places in the catalogue."""
    numbers = {"process": processes, "frame": frames, "censored": censored}
    numbers |= dict.fromkeys(("grouped", "timed", "monotone"), variants)
    numbers |= dict.fromkeys((*_OWN_CASES, "panel"), awkward)
    return [(kind, number) for kind, each in numbers.items() for number in each]


# Estimates are tuned on seeds and places below 300. The published run uses none of those.
QUICK = keys(range(120), range(100), range(60), range(40), range(28))
FULL = keys(
    range(1000, 1400), range(600, 900), range(1000, 1200), range(1000, 1100), range(3010, 3094)
)


def case_of(key: Key) -> Case | None:
    """Return a case, or None if it leaves too few rows to fit or to test."""
    kind, number = key
    if kind == "frame":
        case = real_case(number)
    elif kind in _OWN_CASES:
        case = _OWN_CASES[kind](number)
    elif kind == "monotone":
        case = Process(number).monotone_case()
    elif kind in ("grouped", "timed"):
        case = Process(number, most_rows=5000).dependent_case(by_time=kind == "timed")
    else:
        case = Process(number).case() if kind == "process" else Process(number).censored_case()
    return case if case and len(case.test) >= _FEWEST_TEST_ROWS else None


def run_case(key: Key) -> dict[str, Any] | None:
    """Score one case beside the forest."""
    if key[0] == "panel":
        return {"kind": key[0], "number": key[1]} | panel_trial(key[1])
    if (case := case_of(key)) is None:
        return None
    # The forest has no constraint, so it is that of the plain process.
    name = f"forest-{'process' if key[0] == 'monotone' else key[0]}-{key[1]}"
    forest = harness.resumable(HERE, name, forest_losses, case)
    return {"kind": key[0], "number": key[1]} | trial(case, np.array(forest))


def in_parallel(job: Callable[..., Any], items: Iterable[Any]) -> list[Any]:
    """Return the results of a job that are not None, with one process and thread for each core."""
    done = joblib.Parallel(n_jobs=-1)(joblib.delayed(job)(item) for item in items)
    return [result for result in done if result is not None]


def standings(runs: pd.DataFrame) -> dict[str, float]:
    """Sum up the trials of one kind."""
    flexible = runs[runs.method != "linear"]
    return {
        "fits": len(runs),
        "blunders, %": 100 * (runs.blunders != "").mean(),
        "silent, %": 100 * runs.silent.mean(),
        "absurd sizes, %": 100 * runs.blunders.str.contains("absurd").mean(),
        "blunders in the whole loss, %": 100 * runs.blunders.str.contains("forest|marginal").mean(),
        "loss over the forest's": harness.geometric_mean(flexible.forest),
        "90% coverage, %": 100 * runs.coverage.mean(),
        "0.1% tails, over their rate": (runs.below + runs.above).sum(min_count=1)
        / runs.tested.sum()
        / 2
        / FAR,
        "the same, as a mean over fits": ((runs.below + runs.above) / runs.tested).mean() / 2 / FAR,
    }
