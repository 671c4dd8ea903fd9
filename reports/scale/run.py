"""Time and memory from one row to ten million, with 35 predictors."""

import compileall
import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import calibqr
from reports import datasets, harness

HERE = Path(__file__).parent
SIZES = [10**4, 10**5, 10**6, 10**7]
WIDTH = 35


def seconds(call: Callable[[], object]) -> float:
    """Return the time that a call takes."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def stages(rows: int) -> dict[str, float]:
    """Time a default fit, predictions for all its rows and for one, and the report."""
    importlib.import_module("calibqr.models.network.method")  # Loading modules is not timed.
    data, start = datasets.friedman(rows, WIDTH), time.perf_counter()
    fit = calibqr.cgqr("y ~ .", data, device="cpu", progress=False)
    result = {"fit": time.perf_counter() - start, "predict": seconds(partial(fit.predict, data))}
    with tempfile.TemporaryDirectory() as folder:
        result["report"] = seconds(partial(fit.report, Path(folder) / "fit.html"))
    one_row = statistics.median(seconds(partial(fit.predict, data[:1])) for _ in range(200))
    return result | {
        "one row, ms": 1000 * one_row,
        "holdout pinball": fit.summary().scores.loc["pinball", "holdout"],
        "frame, MB": data.memory_usage().sum() / 1e6,
        "peak, MB": harness.peak_megabytes(),
    }


def over_importing_pandas(code: str) -> float:
    """Return the time of some code in a fresh process over `import pandas`'s, as a median."""

    def timed(code: str) -> float:
        script = f"from time import time; start = time(); {code}; print(time() - start)"
        return float(subprocess.check_output([sys.executable, "-c", script]))

    # An installed package has bytecode, as pandas does; a checkout may have none.
    compileall.compile_dir(Path(calibqr.__file__).parent, quiet=1)
    return statistics.median(timed(code) / timed("import pandas") for _ in range(9))


def cold_start() -> float:
    """Return the time from a fresh process to a saved fit's first interval, over pandas's."""
    data = datasets.friedman(SIZES[0], WIDTH)
    with tempfile.TemporaryDirectory() as folder:
        path = calibqr.cgqr("y ~ .", data, progress=False).save(Path(folder) / "fit")
        row = data.iloc[0].to_dict()
        return over_importing_pandas(f"import calibqr; calibqr.load({str(path)!r}).interval({row})")


def main() -> None:
    """Run whatever has not been run, and rewrite the results."""
    harness.parser(__doc__).parse_args()
    run = partial(harness.resumable, HERE)
    sizes = pd.DataFrame(
        {f"{n:,}": run(f"stages-{n}", harness.in_own_process, stages, n) for n in SIZES}
    ).T
    imported = run("import", over_importing_pandas, "import calibqr")
    start = (
        f"`import calibqr` takes {imported:.1f} times as long as `import pandas`. Loading a saved "
        f"fit and giving a first interval takes {run('cold', cold_start):.1f} times as long."
    )
    harness.publish(HERE, hardware=harness.hardware(), sizes=sizes.rename_axis("rows"), start=start)


if __name__ == "__main__":
    main()
