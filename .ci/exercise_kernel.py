"""Train and predict through the kernel at awkward sizes, and print a checksum of each result.

The inputs are uniform draws, which are the same on every platform. So are the checksums, wherever
the kernel has a fused multiply-add. Some whole fits follow.
"""

import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

import calibqr
from calibqr.models.ensemble.kernel.prediction import KernelNetwork
from calibqr.models.ensemble.kernel.step import KernelStep
from calibqr.models.ensemble.layers import Layers
from calibqr.models.ensemble.parameters import Parameters
from calibqr.models.ensemble.plan import Plan, schedule
from calibqr.models.kernel import library
from calibqr.models.pool.forest import Forest

MEMBERS, ROWS, STEPS = 3, 401, 5
# Continuous inputs, indicators, frequencies, width, depth, knots, batch size and optional arrays.
CASES = [
    (5, 3, 4, 32, 3, 21, 96, []),
    (3, 17, 3, 13, 2, 3, 55, ["weights"]),
    (17, 0, 11, 41, 4, 9, 7, ["weights", "ends"]),
    (1, 1, 1, 1, 1, 1, 1, ["log_odds"]),
    (0, 2, 4, 50, 2, 17, 49, []),
]


def checksum(continuous, indicators, frequencies, width, depth, knots, batch, optional) -> str:
    """Return a checksum of the trained weights and of their predictions."""
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.random(shape, np.float32) - np.float32(0.5)

    def integers(end, *shape):
        return rng.integers(end, size=shape, dtype=np.int32)

    inputs = continuous * (frequencies + 1) + indicators
    shapes = [(frequencies, continuous, 1)] * 2 + [(1, inputs), (width, inputs)]
    shapes += [(depth - 1, width, width), (knots, width), (knots, 1)]
    start = Parameters(*(floats(MEMBERS, *shape) for shape in shapes))
    rate = Parameters(*(np.full_like(array, 0.01) for array in start))
    extras = {"weights": 1 + floats(ROWS), "log_odds": floats(ROWS), "ends": floats(ROWS, 2)}
    arrays = {name: extras[name] for name in optional} | {
        "dense": floats(ROWS, continuous),
        "low": floats(ROWS),
        "high": 1 + floats(ROWS),
        "codes": integers(4, ROWS, 2) - 1,
        "factor": integers(2, indicators),
        "level": integers(3, indicators),
        "frequency": floats(indicators),
        "pools": integers(ROWS, MEMBERS, ROWS),
        "order": integers(ROWS, STEPS * batch),
        "draws": floats(STEPS * batch),
        "schedule": schedule(STEPS).astype(np.float32),
    }
    step = KernelStep(Plan(start, rate, rate, batch, arrays))
    step.advance(STEPS)
    layers = Layers(*(getattr(step.averaged(), name) for name in Layers._fields))
    predicted = KernelNetwork(layers).moments(floats(continuous + indicators, ROWS))
    found = np.concatenate([array.ravel() for array in (*step.averaged(), *predicted)])
    assert np.isfinite(found).all()
    return f"{zlib.crc32(found.tobytes()):08x}"


def print_checksums() -> None:
    """Print the checksums on one line. Three threads compute them, whatever the machine."""
    library._WORK_PER_THREAD, library.thread_count = 1, lambda: 3
    check_descent()
    print("checksums:", *(checksum(*case) for case in CASES))


def check_descent() -> None:
    """Send rows down a tree of two splits, and down one that is only a leaf."""
    children, x = np.array([[~0, 1], [~1, ~2]]), np.array([[0, 0], [1, 0], [1, 1]] * 7)
    trees = Forest(np.array([0, ~3]), np.arange(2), np.full(2, 0.5), children, np.eye(4, 3), 0, 1)
    assert trees._descend(x).tolist() == [[0, 3], [1, 3], [2, 3]] * 7


def check_fits() -> None:
    """Fit a network and CLEAR, and check that they learn and that their files open."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 4, 600), "g": rng.choice(list("abc"), 600)})
    truth = np.maximum(0, 2 * np.sin(1.5 * data.x) + (data.g == "b"))
    data["y"] = np.maximum(0, 2 * np.sin(1.5 * data.x) + (data.g == "b") + rng.normal(0, 0.3, 600))
    small = calibqr.Control(width=8, depth=2, steps=150, checkpoints=3)
    for arguments in ({}, {"method": "clear", "bootstraps": 4, "effort": "quick"}):
        with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
            warnings.filterwarnings("error", "calibqr's compiled kernel")
            fit = calibqr.cgqr("y ~ x + g", data, control=small, **arguments)
            medians = calibqr.load(fit.save(Path(folder, "fit"))).predict(data, quantiles=[0.5])
        error = np.abs(np.ravel(medians) - truth).mean()
        assert error < 0.25, error  # A constant's is 0.9.
        print(f"{arguments.get('method', 'network')}: the medians are off by {error:.3f}")


if __name__ == "__main__":
    print(f"{library.library().most_lanes()} lanes, from {library.library()._name}")
    print_checksums()
    check_fits()
