"""Recognising rows that a fit has already used, since their scores would be optimistic."""

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from calibqr.data.dataset import Dataset
from calibqr.plain import Integers

_PROBED_ROWS = 20_000


def _hashes(table: Dataset, positions: Integers) -> tuple[Integers, Integers]:
    """Hash the rows' values, and their labels."""
    values = hash_pandas_object(table.frame.take(positions), index=False)
    labels = table.index[positions]
    if labels.dtype == object and not isinstance(labels, pd.MultiIndex):
        labels = pd.Index(map(str, labels))  # They may be of mixed kinds.
    return values.to_numpy(), hash_pandas_object(labels).to_numpy()


def count_reused(new: Dataset, rows: Integers, old: Dataset, used: Integers) -> int:
    """Count the `rows` of `new` that are `used` rows of `old`; from a sample if they are many.

    Equal rows also arise by chance, as in ratings, so matches count only well beyond that.
    """
    probed = rows[:: max(1, len(rows) // _PROBED_ROWS)]
    alike = used[pd.Series(old.y[used]).isin(new.y[probed]).to_numpy()]
    if not len(alike):
        return 0
    (values, labels), (old_values, old_labels) = _hashes(new, probed), _hashes(old, alike)
    # The share of old rows that repeat another is the chance that a fresh row does.
    repeats = pd.Series(old_values).duplicated(keep=False).sum() / len(used)
    is_match = np.isin(values, old_values)
    # Old rows may have been cleared of repeats. Those among rows known to be fresh show chance too.
    fresh_repeats = pd.Series(values[~is_match]).duplicated(keep=False).sum()
    by_value = int(is_match.sum())
    if by_value > 2 * max(repeats * len(probed), fresh_repeats) + 3:
        return round(by_value * len(rows) / len(probed))
    by_label, by_chance = (
        int(np.isin(values + np.roll(labels, shift), old_values + old_labels).sum())
        for shift in (0, 1)
    )
    is_clear = by_label > (2 * by_chance + 5 if repeats > 0.01 else 0)
    return round(by_label * len(rows) / len(probed)) if is_clear else 0
