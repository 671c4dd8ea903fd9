"""The same fits on the CPU and on a GPU, on simulated rows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from calibqr import cgqr
from calibqr.calibration.metrics import pinball
from reports import datasets, harness

HERE = Path(__file__).parent
WIDTH = 35


def timed(method: str, rows: int, device: str) -> dict[str, float]:
    """Time a fit and 100,001 predictions. Both end on the host, so no work is left in a queue."""
    data, new = (datasets.friedman(n, WIDTH) for n in (rows, 100_001))
    start = time.perf_counter()
    fit = cgqr("y ~ .", data, method=method, device=device, progress=False)
    fitted = time.perf_counter()
    quantiles = np.asarray(fit.predict(new, datasets.LEVELS))
    return {
        "fit, s": fitted - start,
        "predict, s": time.perf_counter() - fitted,
        "pinball": pinball(new.y.to_numpy(), quantiles, datasets.LEVELS).mean(),
    }


def main() -> None:
    """Print the table, and write it into the page if a GPU took part."""
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10**4, 10**5, 10**6])
    sizes = parser.parse_args().rows
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    for device in devices:
        timed("network", 200, device)  # Loading the libraries and kernels is not timed.
    table = pd.DataFrame(
        {
            f"{method}, {rows:,} rows, {device}": timed(method, rows, device)
            for method in ("network", "clear")
            for rows in sizes
            for device in devices
        }
    ).T
    print(table.round(3))
    if "cuda" not in devices:
        print("There is no CUDA device, so the page is left as it is.")
        return
    machine = f"{torch.cuda.get_device_name()}, {harness.hardware()}, torch {torch.__version__}."
    harness.publish(HERE, hardware=machine, results=table)


if __name__ == "__main__":
    main()
