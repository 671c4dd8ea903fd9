"""Random draws seeded by each row, so that its result does not depend on the other rows."""

import zlib

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from calibqr.plain import Floats, Integers

_ODD = np.uint64(0x9E3779B97F4A7C15)  # Its multiples are spread evenly over the 64-bit numbers.


def hashed_labels(index: pd.Index) -> Integers:
    """Return a hash of each label."""
    if index.dtype == object and not isinstance(index, pd.MultiIndex):
        index = pd.Index(map(str, index))  # The labels may be of mixed types.
    return np.asarray(hash_pandas_object(index))


def fingerprint(call: str, *columns: Floats | None) -> int:
    """Return a checksum of a call and its data, which tells one fit's draws from another's."""
    checksum = zlib.crc32(call.encode(errors="replace"))
    for column in columns:
        if column is not None:  # NaN and zero each have several patterns of bits.
            checksum = zlib.crc32((np.nan_to_num(column) + 0.0).astype("<f8").data, checksum)
    return checksum


def row_keys(seed: int | list[int], index: pd.Index, *tables: pd.DataFrame | pd.Series) -> Integers:
    """Return a key for each row, from its label and its values in the tables.

    Rows that are alike in all of these are told apart by their order.
    """
    keys = hashed_labels(index) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for table in tables:
        if table.size:
            keys = keys * _ODD + hash_pandas_object(table, index=False).to_numpy()
    if not index.is_unique:
        keys = keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
    return np.asarray(hash_array(keys))


def row_draws(keys: Integers, size: int) -> Floats:
    """Return `size` uniform draws for each key, strictly between 0 and 1."""
    counters = keys[:, None] + _ODD * np.arange(1, size + 1, dtype=np.uint64)
    bits = hash_array(counters.ravel(), categorize=False) >> np.uint64(12)
    return np.asarray((bits + 0.5) / 2**52).reshape(counters.shape)
