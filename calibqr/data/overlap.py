"""Recognising rows that a fit has already used, since their scores would be optimistic."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from calibqr.data.dataset import Dataset
from calibqr.data.draws import hashed_labels
from calibqr.plain import Integers

_PROBED_ROWS = 20_000


class Reuse(NamedTuple):
    """How many rows are surely ones that were used before, and how many more are likely to be."""

    exact: int = 0
    likely: int = 0


def _hashes(data: Dataset, positions: Integers, columns: pd.Index) -> tuple[Integers, Integers]:
    """Hash the rows' values, and their labels."""
    values = hash_pandas_object(data.frame.take(positions)[columns], index=False)
    return values.to_numpy(), hashed_labels(data.index[positions])


def count_reused(new: Dataset, rows: Integers, old: Dataset, used: Integers) -> Reuse:
    """Count the `rows` of `new` that are `used` rows of `old`. Many rows are sampled first.

    Rows are matched by their values, and by their values and labels. Equal rows also arise by
    chance, as in ratings. Matches are exact if chance explains under a fifth of them, and
    otherwise likely if they are significantly more than chance.
    """
    from scipy.special import pdtrc

    probed = rows[:: max(1, len(rows) // _PROBED_ROWS)]
    alike = used[pd.Series(old.y[used]).isin(new.y[probed]).to_numpy()]
    if not len(alike):
        return Reuse()
    columns = new.frame.columns.intersection(old.frame.columns)
    values, labels = _hashes(new, probed, columns)
    old_values, old_labels = _hashes(old, alike, columns)
    is_match = np.isin(values, old_values)
    # The share of duplicates among old rows estimates the chance that a fresh row matches one. Old
    # rows may have been deduplicated, so duplicates among the unmatched new rows count too.
    repeats = pd.Series(old_values).duplicated(keep=False).sum()
    fresh_repeats = pd.Series(values[~is_match]).duplicated(keep=False).sum()
    by_chance = max((repeats + 1) / len(used) * len(probed), fresh_repeats)
    by_label, by_wrong_label = (
        np.isin(values + np.roll(labels, shift), old_values + old_labels).sum() for shift in (0, 1)
    )
    tests = [
        (is_match.sum(), by_chance),
        (by_label, by_wrong_label + min(by_chance / len(probed), 1)),
    ]
    # Two rows can share all their values by a rare chance, but hardly their label as well.
    exact = max(
        n * (n > 5 * chance + spare) for (n, chance), spare in zip(tests, (2, 0), strict=True)
    )
    likely = max(
        (found - chance) * (found > 0 and pdtrc(found - 1, 2 * chance + 1) < 1e-3)
        for found, chance in tests
    )
    scale = len(rows) / len(probed)
    return Reuse(round(exact * scale), 0 if exact else round(likely * scale))
