"""The time of the linear method beside R's `rq.fit`, by its methods "fn" and "pfn".

Ours is the whole call on all rows, with the formula and standard errors. R's is the solver alone,
on a ready matrix. Each time is the least of a few runs, after one that warms up.
"""

import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from calibqr import CalibqrWarning, cgqr
from reports import datasets

TAUS = (0.1, 0.5, 0.9)
R_METHODS = ("fn", "pfn")
R_PROGRAM = """
suppressMessages(library(quantreg))
given <- commandArgs(TRUE)
table <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2]))
x <- table[, -1]
y <- table[, 1]
set.seed(0)
fit_all <- function() for (tau in as.numeric(given[-(1:4)])) rq.fit(x, y, tau, method = given[3])
seconds <- replicate(1 + as.integer(given[4]), system.time(fit_all())[["elapsed"]])
cat(min(seconds[-1]))
"""


def wage_survey(rows: int = 28_155) -> pd.DataFrame:
    """Simulate log wages on schooling, experience and its square, and five dummies."""
    rng = np.random.default_rng(rows)
    school, experience = rng.integers(6, 19, rows), rng.integers(0, 46, rows)
    shares = {"minority": 0.08, "city": 0.74, "south": 0.31, "union": 0.2, "part_time": 0.09}
    flags = pd.DataFrame({name: rng.random(rows) < p for name, p in shares.items()}, dtype=float)
    centre = 4.5 + 0.085 * school + 0.055 * experience - 0.0009 * experience**2
    centre += flags @ [-0.22, 0.16, -0.07, 0.12, -0.9]
    wage = np.exp(centre + (0.4 + 0.2 * flags.part_time) * rng.standard_t(6, rows))
    numbers = {"school": school, "experience": experience, "experience2": experience**2}
    return flags.assign(**numbers, log_wage=np.log(wage.round(2)))


def ames_dummies(directory: Path) -> pd.DataFrame:
    """Return the complete columns of the Ames sales as numbers and dummies, without identifiers."""
    frame = datasets.load("ames", directory).drop(columns=["Order", "PID", "split"]).dropna(axis=1)
    predictors = pd.get_dummies(frame.drop(columns="SalePrice"), drop_first=True, dtype=float)
    return (
        predictors.set_axis(range(predictors.shape[1]), axis=1)
        .add_prefix("x")
        .assign(y=frame.SalePrice)
    )


def fit_linear(frame: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    """Return the seconds that one fit takes, and its coefficients."""
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=CalibqrWarning):
        fit = cgqr(datasets.formula_for(frame), frame, method="linear", quantiles=TAUS, holdout=0)
    return time.perf_counter() - start, fit.params


def r_seconds(design: np.ndarray, y: np.ndarray, method: str, repeats: int) -> float:
    """Time `rq.fit` at all the levels; NaN where it fails, with R's message printed."""
    with tempfile.TemporaryDirectory() as folder:
        program, table = Path(folder, "time.R"), Path(folder, "table.bin")
        program.write_text(R_PROGRAM)
        np.column_stack([y, design]).T.tofile(table)
        arguments = map(str, [program, table, len(y), method, repeats, *TAUS])
        done = subprocess.run(["Rscript", *arguments], capture_output=True, text=True)
    if done.returncode:
        print(f'R failed with method "{method}": {done.stderr.strip()}')
        return np.nan
    return float(done.stdout)


def linear_speed(directory: Path, repeats: int = 3) -> pd.DataFrame:
    """Return a row per data set: its shape, each one's seconds, and ours over R's faster."""
    if not (has_r := shutil.which("Rscript") is not None):
        print("There is no Rscript on PATH, so R is not timed.")
    frames = {
        "wage survey": wage_survey(),
        "ca_housing": datasets.load("ca_housing", directory),
        "diamonds": datasets.load("diamonds", directory),
        "ames": ames_dummies(directory),
        "Student t": datasets.linear(200_000, 20, "heavy"),
    }
    rows = {}
    for name, frame in frames.items():
        # R refuses a singular design, so it gets the columns that we kept.
        kept = fit_linear(frame)[1].notna().all(axis=1).to_numpy()
        numbers = frame.to_numpy(float)
        design = np.column_stack([np.ones(len(frame)), numbers[:, :-1]])[:, kept]
        rows[name] = {
            "rows": len(frame),
            "columns": design.shape[1],
            "calibqr": min(fit_linear(frame)[0] for _ in range(repeats)),
        } | {
            method: r_seconds(design, numbers[:, -1], method, repeats) if has_r else np.nan
            for method in R_METHODS
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.assign(ratio=table.calibqr / table[list(R_METHODS)].min(axis=1))


def records(directory: Path) -> dict[str, dict[str, float]]:
    """Return the table of `linear_speed` as plain values."""
    return linear_speed(directory).round(3).to_dict("index")
