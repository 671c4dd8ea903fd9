"""The structs of kernel.c, which refuse an array that the C code would misread."""

import ctypes
from typing import Any, ClassVar

import numpy as np


def _counts(names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.c_int64) for name in names.split()]


def _arrays(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.POINTER(kind)) for name in names.split()]


class Sizes(ctypes.Structure):
    """The size of the networks. `fourier` and `plain` count the first layer's inputs."""

    _fields_ = _counts("members continuous fourier plain width depth knots")


class Job(ctypes.Structure):
    """A struct that is given every field but its `OPTIONAL` arrays. It keeps its arrays alive."""

    OPTIONAL: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, **values: Any) -> None:
        kinds: dict[str, Any] = {field[0]: field[1] for field in self._fields_}
        # ctypes would leave a missing array NULL, and take an unknown name for a new attribute.
        if odd := sorted((values.keys() ^ kinds.keys()) - self.OPTIONAL):
            raise TypeError(f"The kernel's {type(self).__name__} lacks or does not know {odd}.")
        self._kept_alive = values
        for name, value in values.items():
            is_array = issubclass(kinds[name], ctypes._Pointer)
            setattr(self, name, _pointer(name, value, kinds[name]) if is_array else value)


def _pointer(name: str, array: object, kind: Any) -> Any:
    dtype = np.dtype(kind._type_)
    if isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous:
        return ctypes.cast(array.ctypes.data, kind)
    raise TypeError(f"The kernel needs {name!r} as a contiguous array of {dtype}.")


class Training(Job):
    """The arguments of the kernel's `train`."""

    OPTIONAL = frozenset({"ends", "weights", "log_odds"})
    _fields_ = (
        ("sizes", Sizes),
        *_arrays(ctypes.c_float, "state stairs stairs_back sharing sharing_back taus schedule"),
        *_arrays(ctypes.c_float, "dense low high ends weights log_odds draws frequency"),
        *_arrays(ctypes.c_float, "indicator_size"),
        *_arrays(ctypes.c_int32, "codes factor level pools order"),
        *_counts("dense_width factors pool_size batch_size first_step steps"),
    )


class Prediction(Job):
    """The arguments of the kernel's `predict`."""

    _fields_ = (
        ("sizes", Sizes),
        *_arrays(ctypes.c_float, "parameters stairs"),
        *_arrays(ctypes.c_double, "x mean medians"),
        *_counts("rows"),
    )


class Interpolation(Job):
    """The arguments of the kernel's `interpolate`."""

    _fields_ = (*_arrays(ctypes.c_double, "x points values out"), *_counts("n size"))


class Descent(Job):
    """The arguments of the kernel's `descend`."""

    _fields_ = (
        *_arrays(ctypes.c_float, "x"),
        *_arrays(ctypes.c_double, "thresholds"),
        *_arrays(ctypes.c_int32, "roots columns children leaves"),
        *_counts("rows width trees"),
    )
