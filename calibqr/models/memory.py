"""Refusing a fit that needs more memory than there is."""

from collections.abc import Iterator
from contextlib import contextmanager

from calibqr.errors import CalibqrError, counted

_MOST_WEIGHTS = 250_000_000  # Training keeps some ten copies of each, of four bytes.
_LANES = 16  # A layer is padded to whole vectors of the processor.
_UNITS_PER_WEIGHT = 3  # A hidden unit's value for one row is kept about three times.
_SIZES = "width, depth, batch_size or members (for CLEAR, bootstraps)"


def check_network_size(
    members: int, width: int, square_layers: int, inputs: int, rows: int = 0
) -> None:
    """Refuse networks that would fill the memory, before any of it is taken.

    `rows` is how many rows have their hidden units in memory at once.
    """
    padded = -(-width // _LANES) * _LANES
    weights = padded * (max(inputs, _LANES) + square_layers * padded)
    size = members * (weights + rows * width * (square_layers + 1) // _UNITS_PER_WEIGHT)
    if size > _MOST_WEIGHTS:
        raise CalibqrError(
            f"The networks are too large: {counted(members, 'network')} of width {width:,} would "
            f"take the memory of about {size:,} weights, where the limit is {_MOST_WEIGHTS:,}. "
            f"Lower {_SIZES}, or leave them out."
        )


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Say what to change when a fit within the limits is too large for this machine."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch raises a RuntimeError on any device.
        signs = ("out of memory", "DefaultCPUAllocator")
        if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in signs):
            raise
        raise CalibqrError(
            "The fit is too large for the free memory. Set max_rows=, use fewer terms, or lower a "
            f"network's {_SIZES}."
        ) from error
