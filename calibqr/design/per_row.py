"""Filling a result with a row per input row, in bounded memory."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from calibqr.data.chunks import chunks
from calibqr.plain import Floats


def per_row(
    tidy: pd.DataFrame, width: int, columns: int, compute: Callable[[pd.DataFrame, slice], Floats]
) -> Floats:
    """Stack `compute(chunk, rows)` over chunks of rows whose features have this width."""
    result = np.empty((len(tidy), columns), order="F")
    for rows in chunks(len(tidy), width + columns) if len(tidy) else ():
        chunk = tidy if rows.stop - rows.start == len(tidy) else tidy.iloc[rows]
        result[rows] = compute(chunk, rows).reshape(-1, columns)
    return result
