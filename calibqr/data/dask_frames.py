"""Dask data frames: a uniform sample to fit on, and lazy predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError, check_count, is_number

DASK_ROWS = 1_000_000


def is_dask(data: object) -> bool:
    """Tell whether `data` is a Dask frame, without importing Dask."""
    return type(data).__module__.startswith("dask") and hasattr(data, "map_partitions")


def sample_partitions(
    data: Any, roles: dict[str, Any], max_rows: int, parts: tuple[Any, Any], seed: int
) -> tuple[pd.DataFrame, dict[str, Any], int]:
    """Collect a uniform sample that leaves `max_rows` after the validation and holdout `parts`.

    Return it with the `roles` (weights, groups and time) of its rows, and the number of rows that
    it was drawn from.
    """
    import dask
    from dask.base import tokenize

    if data.ndim != 2:
        raise CalibqrError("data must be a data frame, got a Dask Series. Use .to_frame().")
    roles, carried = dict(roles), {}
    for role, given in roles.items():
        if is_dask(given) and given.ndim == 1:
            if given.name in data.columns and tokenize(given) == tokenize(data[given.name]):
                roles[role] = given.name
            else:  # As a column, it is sampled with its rows whatever the index is.
                carried[role] = f"calibqr {role}"
                data = data.assign(**{carried[role]: given})
    partitions = data.to_delayed()
    starts = np.cumsum([0, *dask.compute(*map(dask.delayed(len), partitions))])
    total = int(starts[-1])
    # An "auto" part takes at most a quarter; the split trims any surplus rows.
    held = sum(part if is_number(part) else 0.25 * isinstance(part, str) for part in parts)
    size = min(total, int(check_count("max_rows", max_rows) / max(1 - held, 0.01)) + 2)
    chosen = np.sort(np.random.default_rng([seed, 7]).choice(total, size, replace=False))
    shares = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    taken = [
        part.take(rows - at) for part, rows, at in zip(partitions, shares, starts, strict=False)
    ]
    pieces = dask.compute(*taken)
    frame = pd.concat(pieces)
    # Partitions may each know other categories, which concat would turn into plain values.
    factors = [name for name, kind in pieces[0].dtypes.items() if kind == "category"]
    frame = frame.astype(dict.fromkeys(factors, "category"))
    for role, given in roles.items():
        if role in carried:
            roles[role] = frame.pop(carried[role]).rename(given.name)
        elif isinstance(given, np.ndarray | list) and len(given) == total:
            roles[role] = np.asarray(given)[chosen]
    return frame, roles, total


def map_partitions(function: Callable[[pd.DataFrame], Any], data: Any) -> Any:
    """Apply a function to each partition, lazily. Bad arguments and columns fail at once."""
    return data.map_partitions(function, meta=function(data._meta))
