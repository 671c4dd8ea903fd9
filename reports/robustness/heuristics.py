"""Switch off each heuristic in turn, and measure what it buys."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from calibqr.conformal.families import Family
from calibqr.models.ensemble.recipe import default_recipe
from reports import datasets, harness
from reports.contenders import measure
from reports.robustness.blunders import trial
from reports.robustness.cases import Case
from reports.robustness.processes import Process
from reports.robustness.trials import HERE, QUICK, case_of, in_parallel, run_case

_MOST_ROWS = 3000  # Most heuristics are for few rows, and larger cases would take all the time.
_MISTYPED_SEEDS = range(120, 128)


def _recipe_with(**changes: Any) -> Any:
    return lambda *arguments: replace(default_recipe(*arguments), **changes)


# For each heuristic, the names under `calibqr` to replace so that it has no effect.
SWITCHES: dict[str, dict[str, Any]] = {
    "nothing": {},
    "Start: Huber's loss": {"models.encoder.ridge._HUBER": 1e9},
    "Start: penalties pooled among terms": {"models.encoder.ridge._POOLING": 1e-6},
    "Start: outlying inputs count for less": {"models.encoder.preparation._OUTLYING_PENALTY": 0},
    "Start: slopes go on past the limits": {"models.encoder.start.with_trends": lambda e, *_: e},
    "Start: few rows are cross-validated": {"models.encoder.start._ROWS_PER_INPUT": 0},
    "Start: leave-one-out residuals": {
        "models.encoder.ridge.Ridge.leverage": lambda _, weights: 0 * weights
    },
    "Start: a censored scale allows for the coefficients": {
        "models.encoder.ridge.Ridge.freedom": property(lambda _: 0.0, lambda *_: None)
    },
    "Start: a model of the spread": {"models.encoder.start.fit_spread": lambda e, *_: e},
    "Start: the spread is shrunk": {"models.encoder.start._SPREAD_SHRINKAGE": 0},
    "Start: the centre is reweighted": {"models.encoder.preparation._REWEIGHTING": 0},
    "Start: quantiles are inflated": {"models.encoder.preparation._INFLATION": 0},
    "A unit for each level": {"models.encoder.units._LEAST_DISPARITY": np.inf},
    "A smooth first run": {"models.ensemble.recipe._MOST_ADDITIVE_CHECKPOINTS": 0},
    "The second run must beat a penalty": {"models.network.history._PENALTY_ROWS": 0},
    "The second run goes on while it gains": {"models.stopping._FAST_FALL": 0},
    "Narrow jitter in the second run": {"models.ensemble.trainer._NARROW_JITTER": 1},
    "Members' spread is added": {
        "models.ensemble.trainer.default_recipe": _recipe_with(spread_factor=0.0)
    },
    "Outliers earn no slack": {"models.scoring._OUTLIER_FACTOR": 1e300},
    "Recalibration is damped by its evidence": {"models.network.method.evidence": lambda *_: 1.0},
    "Recalibration may add little loss": {"models.network.method._WEAKENINGS": (1,)},
    "Pool: the kernel machine": {"models.pool.learners._MOST_KERNEL_ROWS": 0},
    "Pool: a run goes on while learners know more": {"models.pool.contest._MORE_TO_FIND": np.inf},
    "Point masses": {"calibration.detection._MOST_MASSES": 0},
    "A network for their chances": {"models.masses.fitting._FEWEST_EVENTS": np.inf},
    "Floors and caps are spread smoothly": {
        "models.sample._beyond": lambda low, _, at_end, spread: low - at_end * spread / 2
    },
    "Whole numbers get a smooth density": {
        "models.sample._tilted": lambda low, high, *_: (low, high)
    },
    "A link for censored times and amounts": {
        "fitting.stages.with_chosen_link": lambda d, *_, **__: d
    },
    "Rare gaps are imputed": {"design.draft.ENOUGH_GAPS": 0},
    "Tails: validation residuals": {"calibration.tails.Tails.widened_to": lambda own, _: own},
    "Tails: a least slope": {"calibration.tails._LEAST_SLOPE": 1e-6},
    "Tails: a limit from the largest residual": {"calibration.tails._BEYOND_LARGEST": 1e300},
    "Tails: mistyped responses": {"calibration.peaks_over_threshold._MISTYPED": 1e-100},
    "Intervals: a common margin": {"conformal.families.Margin.of": lambda *_: Family()},
    "Intervals: slower beyond all responses": {"conformal.families._FREE_UNITS": 1e9},
}


def _mistyped(seed: int) -> Case:
    """Return a process with one fitted value in a hundred a thousand times too large."""
    case = Process(seed, _MOST_ROWS).case()
    numbers = case.train.select_dtypes("number").drop(columns="w", errors="ignore")
    is_wrong = np.random.default_rng(seed).random(numbers.shape) < 0.01
    return replace(case, train=case.train.assign(**numbers.mask(is_wrong, 1000 * numbers)))


def _score(directory: Path, switch: str, job: tuple[str, Any]) -> dict[str, Any] | None:
    kind, which = job
    with ExitStack() as patches:
        for name, value in SWITCHES[switch].items():
            patches.enter_context(mock.patch(f"calibqr.{name}", value))
        if kind == "accuracy":
            frame = datasets.load(which[0], directory)
            found = measure("calibqr", *datasets.standard_split(frame, which[1]), which[1])
        else:
            found = trial(_mistyped(which)) if kind == "mistyped" else run_case(job)
            found = found | {"pinball": found.get("marginal")}
    return found | {"job": f"{kind} {which}", "kind": kind}


def _jobs(directory: Path) -> list[tuple[str, Any]]:
    cases = {key: case_of(key) for key in QUICK if key[1] % 5 == 0 and key[0] != "panel"}
    sizes = {name: len(datasets.load(name, directory)) for name in datasets.MAIN + datasets.SMALL}
    return [
        *(
            key
            for key, case in cases.items()
            if case and case.arguments.get("method") != "clear"
            if (case.units or len(case.train)) <= _MOST_ROWS
        ),
        *(("mistyped", seed) for seed in _MISTYPED_SEEDS),
        *(("accuracy", (name, 10)) for name, rows in sizes.items() if rows <= _MOST_ROWS),
    ]


def table(runs: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return what switching each heuristic off does, against switching off nothing."""
    base, rows = runs["nothing"], {}
    kinds = base.kind.replace({"process": "random", "frame": "random"})
    # A censored response's interval may have an infinite end, which gives no ratio.
    bounded = np.isfinite(pd.concat([run.interval_score for run in runs.values()], axis=1))
    interval_base = base.interval_score.where(bounded.all(axis=1))
    for name, run in runs.items():
        losses, random = run.pinball / base.pinball, run[kinds == "random"]
        ratios = {f"loss, {kind}": losses[kinds == kind] for kind in kinds.unique()}
        ratios["interval score"] = (run.interval_score + 1e-6) / (interval_base + 1e-6)
        rows[name] = {key: f"{harness.geometric_mean(each):.3f}" for key, each in ratios.items()}
        rows[name] |= {
            "worst loss": f"{losses.max():.2f}",
            "0.1% tails": f"{((random.below + random.above) / random.tested).mean() / 0.002:.2f}",
            "blunders": (run.blunders.fillna("") != "").sum(),
        }
    return pd.DataFrame(rows).T.rename_axis("switched off")


def main() -> None:
    """Run whichever switches have not been run, and rewrite the table."""
    directory = harness.parser(__doc__).parse_args().data
    jobs, runs = _jobs(directory), {}
    for name in SWITCHES:
        key = "without " + "".join(filter(str.isalnum, name.title()))
        found = harness.resumable(HERE, key, in_parallel, partial(_score, directory, name), jobs)
        runs[name] = pd.DataFrame(found).set_index("job")
    harness.publish(HERE, heuristics=table(runs))


if __name__ == "__main__":
    main()
