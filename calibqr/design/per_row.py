"""Filling a result with a row per input row, in bounded memory."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from calibqr.data.chunks import chunks
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.plain import Floats


def per_row(
    design: Design, tidy: pd.DataFrame, columns: int, compute: Callable[[Features, slice], Floats]
) -> Floats:
    """Stack `compute(features, rows)` over chunks, with NaN for rows that cannot be predicted."""
    result = np.empty((len(tidy), columns), order="F")
    for rows in chunks(len(tidy), design.width + columns) if len(tidy) else ():
        features = design.encode(tidy.iloc[rows])
        result[rows] = compute(features, rows).reshape(-1, columns)
        result[rows][~features.valid] = np.nan
    return result
