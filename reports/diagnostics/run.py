"""False alarms and power of the findings, and the time and size of the report."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reports import datasets, harness
from reports.diagnostics import scenarios

HERE = Path(__file__).parent
PREDICTORS = 25


def false_alarms(name: str, runs: int) -> float:
    """Return the share of samples in which the true model fails any check."""
    tables = map(scenarios.CORRECT[name], range(runs))
    return float(np.mean([(table["verdict"] == "fail").any() for table in tables]))


def detection(name: str, setting: str, runs: int) -> list[float]:
    """Return the shares of samples in which a fault is named, and in which anything else fails."""
    options = scenarios.SETTINGS[setting]
    found = [scenarios.planted(seed, name, **options) for seed in range(runs)]
    return np.mean(found, axis=0).tolist()


def tail_detection(name: str, runs: int) -> float:
    """Return the share of samples in which a fault of the tails fails its check."""
    check, findings = scenarios.TAIL_FAULTS[name]
    return float(np.mean([scenarios.fails(findings(seed), check) for seed in range(runs)]))


def simulate(runs: int) -> None:
    """Run the simulations, with half as many samples for each fault as for each true model."""

    def result(function: Callable[..., Any], *arguments: Any) -> Any:
        key = " ".join(map(str, [function.__name__, *arguments]))
        return harness.resumable(HERE, key, function, *arguments)

    half = runs // 2
    alarms = {name: f"{result(false_alarms, name, runs):.1%}" for name in scenarios.CORRECT}
    power = {
        setting: {
            name: "{:.0%} ({:.0%})".format(*result(detection, name, setting, half))
            for name in scenarios.FAULTS
        }
        for setting in scenarios.SETTINGS
    }
    tails = {
        name: {"check": check, "fails": f"{result(tail_detection, name, half):.0%}"}
        for name, (check, _) in scenarios.TAIL_FAULTS.items()
    }
    harness.publish(
        HERE,
        alarms=pd.DataFrame({f"any fail, of {runs} samples": alarms}).rename_axis("true model"),
        power=pd.DataFrame(power).rename_axis(f"fault, in {half} samples"),
        tails=pd.DataFrame(tails).T.rename_axis(f"fault, in {half} samples"),
    )


def time_report(rows: int, checked_on_all: bool) -> dict[str, str]:
    """Fit, then time the first report of the process, which also imports matplotlib."""
    from calibqr import cgqr

    data = datasets.friedman(rows, PREDICTORS)
    formula = f"{data.columns[-1]} ~ ."
    fit = cgqr(formula, datasets.friedman(50_001, PREDICTORS) if checked_on_all else data)
    with tempfile.TemporaryDirectory() as folder:
        wall, processor = time.perf_counter(), time.process_time()
        path = fit.report(Path(folder) / "report.html", data if checked_on_all else None)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        size = path.stat().st_size
    return {
        "seconds": f"{wall:.1f}",
        "processor seconds": f"{processor:.1f}",
        "size": f"{size / 1e6:.2f} MB",
        "peak memory, with the fit": f"{harness.peak_megabytes():,.0f} MB",
    }


def benchmark() -> None:
    """Time the report afresh, each case in a process of its own."""
    cases = {
        "`report(path)`, fit on 50,000 rows": (50_000, False),
        "`report(path, data)`, 50,000 new rows": (50_000, True),
        "`report(path)`, fit on 1,000,000 rows": (1_000_000, False),
        "`report(path, data)`, 1,000,000 new rows": (1_000_000, True),
    }
    timings = {name: harness.in_own_process(time_report, *case) for name, case in cases.items()}
    harness.publish(
        HERE, timings=pd.DataFrame(timings).T.rename_axis("call"), hardware=harness.hardware()
    )


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=["simulations", "benchmark"])
    parser.add_argument("--runs", type=int, default=200, help="samples of each true model")
    arguments = parser.parse_args()
    if arguments.only != "benchmark":
        simulate(arguments.runs)
    if arguments.only != "simulations":
        benchmark()
