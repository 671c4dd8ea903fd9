"""Linear interpolation in a short table, which is most of the work of encoding many rows."""

import numpy as np

from calibqr.models.kernel.library import call, library
from calibqr.models.kernel.structs import Interpolation
from calibqr.plain import Floats

_FEWEST_COMPILED = 1000  # With fewer values, the call to the kernel costs more than it saves.


def interpolate(x: Floats, points: Floats, values: Floats) -> Floats:
    """Return `np.interp` at finite `x`, which the kernel does several times faster."""
    if len(x) < _FEWEST_COMPILED or not 1 < len(points) == len(values) or library() is None:
        return np.asarray(np.interp(x, points, values))
    x, points, values = (np.ascontiguousarray(array, float) for array in (x, points, values))
    out = np.empty(len(x))
    job = Interpolation(x=x, points=points, values=values, out=out, n=len(x), size=len(points))
    call("interpolate", job, work=0)
    return out
