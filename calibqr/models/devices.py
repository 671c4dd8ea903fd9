"""Which torch device to use, and how many threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from calibqr.errors import CalibqrError


def training_device(device: Any) -> torch.device:
    """Return the device asked for, or refuse it before training."""
    if isinstance(device, str) and device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise CalibqrError(
            f'device must be "auto", "cpu", "cuda" or another torch device; got {device!r}.'
        ) from error
    if not _works(chosen, torch.float32):
        raise CalibqrError(
            f'device={device!r} is not available to this build of torch. Use device="auto", '
            "which takes a CUDA GPU where there is one and the CPU otherwise."
        )
    return chosen


def prediction_device(name: str) -> torch.device:
    """Return the device that a fit was made for, or the CPU if that cannot predict here."""
    device = training_device(name) if name == "auto" else torch.device(name)
    return device if _works(device, torch.float64) else torch.device("cpu")


def _works(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type == "cpu":
        return True
    try:
        torch.zeros(1, dtype=dtype, device=device).cpu()
    except Exception:  # Each backend fails in its own way.
        return False
    return True


@contextmanager
def threads_at_most(count: int) -> Iterator[None]:
    """Limit torch's threads for a while: small operations lose time on many."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, count))
    try:
        yield
    finally:
        torch.set_num_threads(before)
