"""Which device to use. torch loads only for a device other than the CPU."""

import importlib.util
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from calibqr.errors import CalibqrError, warn

if TYPE_CHECKING:
    import torch

Device: TypeAlias = Union[str, "torch.device"]

# With fewer rows, a CPU is expected to finish in about the time that a GPU takes to start.
_FEWEST_GPU_ROWS = 500_000


def has_torch() -> bool:
    """Tell whether torch is installed, without loading it."""
    return importlib.util.find_spec("torch") is not None


def require_torch(what: str) -> None:
    """Refuse `what` if torch is not installed."""
    if not has_torch():
        raise ModuleNotFoundError(
            f"{what} needs torch, which is not installed. Run: pip install 'torch>=2.4'. It has no "
            "build for Intel Macs, where the default network, CLEAR and the linear method run "
            "on the CPU without it.",
            name="torch",
        )


def device_type(device: Device) -> str:
    """Return the name of a device without its number."""
    return str(device).partition(":")[0]


def is_cpu(device: Device) -> bool:
    """Tell whether a device is the CPU."""
    return device_type(device) == "cpu"


def training_device(device: Any, rows: int | None = None) -> str:
    """Return the name of the device asked for, or refuse it before training.

    "auto" is a CUDA GPU that works, unless the training `rows` are given and are few.
    """
    if isinstance(device, str) and device == "auto":
        is_small = rows is not None and rows < _FEWEST_GPU_ROWS
        return "cpu" if is_small or not has_torch() else _gpu_or_cpu()
    if isinstance(device, str) and device == "cpu":
        return device
    require_torch(f"device={device!r}")
    import torch

    try:
        name = _name(device)
    except (RuntimeError, TypeError) as error:
        raise CalibqrError(
            f'device must be "auto", "cpu", "cuda" or another torch device; got {device!r}.'
        ) from error
    if _failure(name, torch.float32):
        raise CalibqrError(
            f'device={device!r} is not available to this build of torch. Use device="auto", '
            "which takes a CUDA GPU for large data where there is one, and the CPU otherwise."
        )
    return name


def checked_device(device: Any) -> str:
    """Return the name under which a fit stores a device, or refuse one that is unavailable."""
    return "auto" if isinstance(device, str) and device == "auto" else training_device(device)


def prediction_device(name: str) -> str:
    """Return the device that a fit named, if it can predict here, and otherwise the CPU.

    "auto" is the CPU, so that serving a fit loads no torch and a worker opens no CUDA context.
    """
    if name == "auto" or is_cpu(name) or not has_torch():
        return "cpu"
    import torch

    try:
        name = _name(name)
    except RuntimeError:
        return "cpu"
    return "cpu" if _failure(name, torch.float64) else name


def _name(device: Any) -> str:
    import torch

    # A bare number is a CUDA device's. A fit stores it as text.
    return str(torch.device(f"cuda:{device}" if str(device).isdecimal() else device))


def _gpu_or_cpu() -> str:
    import torch

    if not torch.cuda.is_available():
        return "cpu"
    if failure := _failure("cuda", torch.float32):
        warn(
            f"A CUDA GPU is visible but does not work ({failure}), so the CPU is used. "
            'Pass device="cpu" to leave the GPU alone.'
        )
        return "cpu"
    return "cuda"


def _failure(name: str, dtype: "torch.dtype") -> str | None:
    """Return why a device cannot multiply matrices of this type, or None if it can."""
    import torch

    try:
        ones = torch.ones(2, 2, dtype=dtype, device=name)
        (ones @ ones).cpu()
    except Exception as error:  # Each backend fails in its own way.
        return str(error).partition("\n")[0] or type(error).__name__
    return None


@contextmanager
def full_precision(device: Device) -> Iterator[None]:
    """Compute in full float32 within the block, even if the caller set autocast or TF32."""
    import torch

    from calibqr.models.matmul_precision import exact_products

    kind = device_type(device)
    with exact_products(), ExitStack() as stack:
        if torch.amp.is_autocast_available(kind):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
