"""Tracked intervals on a real panel, and the cost of a term for groups on many rows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import cgqr
from reports import harness

_FIRST_TRACKED_YEAR = 2010


def tracked_coverage(directory: Path, by: str | None) -> dict[str, float]:
    """Return how each city's tracked 90% intervals cover, with a fit to the earlier years."""
    data = pd.read_csv(directory / "txhousing.csv.gz").dropna()
    data["t"] = data.year + (data.month - 1) / 12
    past, later = (data[(data.year >= _FIRST_TRACKED_YEAR) == each] for each in (False, True))
    fit = cgqr("sales ~ month + (1 | city)", past, time="t", progress=False)
    covered = fit.track(later, 0.9, by=by)["covered"].groupby(later.city).mean().astype(float)
    return {
        "cities": len(covered),
        "covering 82% to 97%": int(covered.between(0.82, 0.97).sum()),
        "lowest, %": round(100 * covered.min()),
        "highest, %": round(100 * covered.max()),
    }


def cost(term: str, rows: int = 1_000_000) -> dict[str, float]:
    """Return the seconds and the peak memory of a fit to rows in groups of 10."""
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=(rows, 10)), rng.integers(rows // 10, size=rows)
    noise = np.exp(0.3 * x[:, 3]) * rng.normal(size=rows)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(size=rows // 10)[g] + noise
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, g=g)
    start = time.perf_counter()
    cgqr(f"y ~ . {term}", data, device="cpu", progress=False)
    return {"seconds": time.perf_counter() - start, "peak MB": harness.peak_megabytes()}
