"""False alarms and power of the findings, and the time and size of the report."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from reports import datasets, harness
from reports.diagnostics import scenarios

HERE = Path(__file__).parent
CORRECT_RUNS, FAULT_RUNS, PREDICTORS = 200, 100, 25


def false_alarms(name: str) -> float:
    """Return the share of samples in which the true model fails any check."""
    tables = map(scenarios.CORRECT[name], range(CORRECT_RUNS))
    return float(np.mean([(table["verdict"] == "fail").any() for table in tables]))


def detection(name: str, setting: str) -> list[float]:
    """Return the shares of samples in which a fault is named, and in which anything else fails."""
    options = scenarios.SETTINGS[setting]
    runs = [scenarios.planted(seed, name, **options) for seed in range(FAULT_RUNS)]
    return np.mean(runs, axis=0).tolist()


def simulate() -> None:
    """Run both simulations."""
    alarms = {
        name: f"{harness.resumable(HERE, f'correct {name}', false_alarms, name):.1%}"
        for name in scenarios.CORRECT
    }
    power = {
        setting: {
            name: "{:.0%} ({:.0%})".format(
                *harness.resumable(HERE, f"fault {name} {setting}", detection, name, setting)
            )
            for name in scenarios.FAULTS
        }
        for setting in scenarios.SETTINGS
    }
    harness.publish(
        HERE,
        alarms=pd.DataFrame({"any fail": alarms}).rename_axis("true model"),
        power=pd.DataFrame(power).rename_axis("fault"),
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
    only = parser.parse_args().only
    if only != "benchmark":
        simulate()
    if only != "simulations":
        benchmark()
