"""Cutting rows into chunks, so that memory stays bounded."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from calibqr.plain import Floats

_CHUNK_ROWS, _CHUNK_CELLS = 16_384, 4_000_000


def chunks(rows: int, width: int = 1) -> Iterator[slice]:
    """Cut `rows` rows of `width` numbers into slices of bounded size; no rows give one slice."""
    size = max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // max(width, 1)))
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def per_row(
    clean: pd.DataFrame, width: int, columns: int, compute: Callable[[pd.DataFrame, slice], Floats]
) -> Floats:
    """Return `compute(chunk, rows)` for all rows, in chunks sized for `width` features a row."""
    result = np.empty((len(clean), columns), order="F")
    for rows in chunks(len(clean), width + columns) if len(clean) else ():
        chunk = clean if rows.stop - rows.start == len(clean) else clean.iloc[rows]
        result[rows] = compute(chunk, rows).reshape(-1, columns)
    return result
