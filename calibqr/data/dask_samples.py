"""A uniform sample of a Dask frame, drawn in one pass.

Every row gets a random key, and the rows with the least keys are the sample. After a shuffle or a
merge, a partition's rows come in another order each time. So the keys are dealt in the order of
the rows' contents, which gives the same sample every time.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.data.dask_frames import is_dask
from calibqr.data.frames import with_unread_columns
from calibqr.data.names import bare
from calibqr.errors import CalibqrError, check_count, is_number
from calibqr.plain import Floats, Integers

_MERGED_AT_ONCE = 8


class _Drawn(NamedTuple):
    """A bottom-k sample of `total` consecutive rows, with their random keys and positions."""

    rows: pd.DataFrame
    keys: Floats
    positions: Integers
    total: int

    def least(self, size: int) -> "_Drawn":
        """Keep the rows with the least keys, in the order of those keys if any are left out."""
        if self.total <= size:
            return self
        kept = np.argsort(self.keys)[:size]
        return _Drawn(self.rows.take(kept), self.keys[kept], self.positions[kept], self.total)


def sample_size(max_rows: int, parts: tuple[Any, Any]) -> int:
    """Return a number of rows that leaves `max_rows` after the validation and holdout `parts`."""
    # An "auto" part takes at most a quarter; the split trims any surplus rows.
    held = sum(part if is_number(part) else 0.25 * isinstance(part, str) for part in parts)
    return int(check_count("max_rows", max_rows) / max(1 - held, 0.01)) + 2


def sample_partitions(
    data: Any,
    roles: dict[str, Any],
    size: int,
    used: Collection[str] | None,
    response: Collection[str],
    seed: int,
) -> tuple[pd.DataFrame, dict[str, Any], int]:
    """Collect the `used` columns, or else all, of a sample of `size` rows.

    Return it with the `roles` (weights, groups and time) of its rows, and the number of rows that
    it was drawn from. `response` has the names on the left of the formula.
    """
    import dask
    from dask.base import tokenize

    if data.ndim != 2:
        raise CalibqrError("data must be a data frame, got a Dask Series. Use .to_frame().")
    roles, carried, every = dict(roles), {}, list(data.columns)
    for role, given in roles.items():
        if is_dask(given) and given.ndim == 1:
            if given.name in every and tokenize(given) == tokenize(data[given.name]):
                roles[role] = given.name
            else:  # As a column, it is sampled with its rows whatever the index is.
                carried[role] = f"calibqr {role}"
                data = data.assign(**{carried[role]: given})
    if used is not None:
        named = [str(given) for given in roles.values() if np.isscalar(given)]
        data = data[_among(data.columns, [*used, *named, *carried.values()]) or every]
    leading = _among(data.columns, response)
    drawn = [
        dask.delayed(_draw)(partition, leading, size, (seed, 7, number))
        for number, partition in enumerate(data.to_delayed())
    ]
    while len(drawn) > 1:
        starts = range(0, len(drawn), _MERGED_AT_ONCE)
        drawn = [dask.delayed(_merge)(drawn[at : at + _MERGED_AT_ONCE], size) for at in starts]
    frame, _, positions, total = drawn[0].compute()
    for role, given in roles.items():
        if role in carried:
            roles[role] = frame.pop(carried[role]).rename(given.name)
        elif isinstance(given, np.ndarray | list) and len(given) == total:
            roles[role] = np.asarray(given)[positions]
    return with_unread_columns(frame, every, used), roles, total


def _among(columns: Collection[Any], names: Collection[str]) -> list[Any]:
    wanted = set(map(bare, names))
    return [label for label in columns if bare(str(label)) in wanted]


def _draw(rows: pd.DataFrame, leading: list[Any], size: int, seed: tuple[int, ...]) -> _Drawn:
    """Deal keys by the `leading` columns first, so that other predictors get the same sample."""
    hashes = [_hashes(each) for each in (rows, rows[leading]) if each.shape[1]]
    keys = np.empty(len(rows))
    keys[np.lexsort(hashes)] = np.random.default_rng(seed).random(len(rows))
    return _Drawn(rows, keys, np.arange(len(rows)), len(rows)).least(size)


def _hashes(rows: pd.DataFrame) -> Integers:
    # A column of objects may hold values with no hash, such as lists.
    as_text = {name: str for name, kind in rows.dtypes.items() if kind.kind in "OV"}
    return np.asarray(pd.util.hash_pandas_object(rows.astype(as_text), index=False))


def _merge(runs: list[_Drawn], size: int) -> _Drawn:
    rows, keys, positions, totals = zip(*runs, strict=True)
    # Partitions may each know other categories, which concat would turn into plain values.
    factors = [name for name, kind in rows[0].dtypes.items() if kind == "category"]
    frame, starts = pd.concat(rows).astype(dict.fromkeys(factors, "category")), np.cumsum(totals)
    shifted = [own + start for own, start in zip(positions, starts - totals, strict=True)]
    return _Drawn(frame, np.concatenate(keys), np.concatenate(shifted), int(starts[-1])).least(size)
