"""Independent jobs through joblib, and a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_QUIET_SECONDS = 2


def with_progress(
    items: Iterable[_Item], total: int, label: str, progress: str | bool
) -> Iterator[_Item]:
    """Yield the items under a bar. "auto" shows it in a terminal or notebook, on long work only."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (watched if progress == "auto" else progress):
        yield from items
        return
    from tqdm import tqdm

    delay = _QUIET_SECONDS if progress == "auto" else 0
    yield from tqdm(items, desc=label, total=total, leave=False, delay=delay)


def worker_count(n_jobs: int | None) -> int:
    """Return how many jobs run at once, under whichever joblib backend is active."""
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


def run_jobs(
    job: Callable[[_Item], _Result],
    items: Sequence[_Item],
    n_jobs: int | None,
    label: str = "",
    progress: str | bool = False,
) -> list[_Result]:
    """Return `job(item)` for each item, in order. A single job runs in this process."""
    if len(items) == 1:
        return [job(items[0])]
    import joblib

    calls = (joblib.delayed(job)(item) for item in items)
    return list(joblib.Parallel(n_jobs)(with_progress(calls, len(items), label, progress)))
