"""Recognising Dask data frames, and predicting them lazily."""

from collections.abc import Callable
from typing import Any

import pandas as pd

DASK_ROWS = 1_000_000


def is_dask(data: object) -> bool:
    """Tell whether `data` is a Dask frame, without importing Dask."""
    return type(data).__module__.startswith("dask") and hasattr(data, "map_partitions")


def map_partitions(function: Callable[[pd.DataFrame], Any], data: Any) -> Any:
    """Apply a function to each partition, lazily. Bad arguments and columns fail at once."""
    return data.map_partitions(function, meta=function(data._meta))
