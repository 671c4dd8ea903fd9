"""Plain data: array types, and the register of records that a saved file may hold."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

RECORDS: dict[str, type] = {}
_Class = TypeVar("_Class", bound=type)


def stored(name: str) -> Callable[[_Class], _Class]:
    """Let a dataclass be saved under `name`.

    Its fields may hold None, booleans, numbers, text, tuples, lists, dicts, numeric arrays,
    data frames and other stored records. Loading calls the constructor, so `__post_init__` is
    the place to check what a file claims. The name and the fields are part of the file format.
    """

    def register(record: _Class) -> _Class:
        RECORDS[name] = record
        return record

    return register
