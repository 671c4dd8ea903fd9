"""What the studies share: arguments, resumable jobs, and figures written into a page."""

import argparse
import json
import multiprocessing
import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the option that every study takes."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=Path("../shared/data"), metavar="DIR")
    return arguments


def resumable(folder: Path, key: str, job: Callable[..., Any], *arguments: Any) -> Any:
    """Return the job's result from `folder/work`, running it first if it is not there."""
    path = folder / "work" / f"{key}.json"
    if not path.exists():
        result = json.dumps(job(*arguments), default=float)
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(result)
        partial.replace(path)
        print("finished", key, flush=True)
    return json.loads(path.read_text())


def in_own_process(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job in a fresh interpreter, so that its memory and threads are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def peak_megabytes() -> float:
    """Return the most memory that this process has held, on Linux.

    `getrusage` would count the parent's peak too.
    """
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak[1]) / 1000


def geometric_mean(values: pd.Series) -> float:
    """Return the geometric mean of the values that are not missing."""
    return float(np.exp(np.log(values).mean()))


def hardware() -> str:
    """Describe the machine in a phrase."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores ({processor}), Python {platform.python_version()}"


def publish(folder: Path, **blocks: pd.DataFrame | str) -> None:
    """Put each block between `<!-- name -->` and `<!-- /name -->` in the study's README."""
    page = folder / "README.md"
    text = page.read_text()
    for name, block in blocks.items():
        if isinstance(block, pd.DataFrame):
            cells = block.map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell)
            block = cells.replace("nan", "").to_markdown(disable_numparse=True)
        before, _, rest = text.partition(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{block}\n{rest[rest.index(f'<!-- /{name} -->') :]}"
    page.write_text(text)
