"""Loading the compiled library, and calling it."""

import ctypes
from functools import cache

from calibqr.models.kernel.build import library_path
from calibqr.models.kernel.structs import Descent, Interpolation, Job, Prediction, Sizes, Training
from calibqr.models.threads import thread_count

# Work is counted in parameters times rows, and a core does about ten billion units a second.
WORK_PER_CALL = 2 * 10**9  # Python sees Ctrl-C only between calls.
_WORK_PER_THREAD = 2 * 10**6

MISSING_KERNEL = (
    "calibqr's compiled kernel is missing, or older than its source. In a checkout, run "
    "`make kernel`, and otherwise install calibqr again."
)


@cache
def library() -> ctypes.CDLL | None:
    """Return the fastest variant that this processor runs, or None if none was built."""
    try:
        lanes = ctypes.CDLL(str(library_path(4))).most_lanes()
        compiled = ctypes.CDLL(str(library_path(lanes)))
    except OSError:
        return None
    for struct in (Sizes, Training, Prediction, Interpolation, Descent):
        size = getattr(compiled, f"size_of_{struct.__name__.lower()}")()
        if size != ctypes.sizeof(struct):
            raise ImportError(
                f"{struct.__name__} has {size} bytes in calibqr's compiled kernel, and "
                f"{ctypes.sizeof(struct)} in structs.py. Give it the same fields there and in "
                "kernel.c, and run `make kernel`."
            )
    return compiled


def padded_size(size: int) -> int:
    """Round a number of floats up to whole vectors, as the library in use does."""
    compiled = library()
    assert compiled is not None, MISSING_KERNEL
    lanes: int = compiled.padding()
    return -(-size // lanes) * lanes


def call(function: str, job: Job, work: int) -> None:
    """Run a function of the library, on more threads the more work there is."""
    threads = min(work // _WORK_PER_THREAD, thread_count()) if work >= 2 * _WORK_PER_THREAD else 1
    if not getattr(library(), function)(ctypes.byref(job), threads):
        raise MemoryError("There is no memory left for the network's working space.")
