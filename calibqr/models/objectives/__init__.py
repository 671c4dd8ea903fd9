"""What a network is trained to minimise: the CGQR paper's objective and its five baselines.

An objective is a function from a `Task` to a lazy `Run`, in a file of its own and named here.
They share the paper's network (`perceptron`), its rows (`rows`), its settings (`schedule`), its
optimiser (`descent`) and its checkpoints (`frozen`).
"""

from collections.abc import Callable

from calibqr.models.objectives import cali, calipso, interval, maqr, pinball, qrt
from calibqr.models.training import Run, Task

OBJECTIVES: dict[str, Callable[[Task], Run]] = {
    "pinball": pinball.start,
    "cali": cali.start,
    "interval": interval.start,
    "maqr": maqr.start,
    "calipso": calipso.start,
    "qrt": qrt.start,
}
