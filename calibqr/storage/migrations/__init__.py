"""Older formats, which no other part of the package reads.

What an old file never had arrives empty, and the summary, plots and checks then say so or go
without. One rule of format 2 lives on in `Tails.most_raise`, since its predictions depend on it.

`MIGRATIONS[v]` changes the plain tree of format v, in place, into that of format v + 1. It calls
no code that may change later, since an old file must go on giving its old results.
"""

from collections.abc import Callable
from typing import Any

from calibqr.storage.migrations import format1, format2, format3

FORMAT_VERSION = 4
MIGRATIONS: dict[int, Callable[[Any], None]] = {
    1: format1.upgrade,
    2: format2.upgrade,
    3: format3.upgrade,
}


def migrate(tree: Any, version: int) -> None:
    """Bring the tree of a file of this version up to the current format."""
    for older in range(version, FORMAT_VERSION):
        MIGRATIONS[older](tree)
