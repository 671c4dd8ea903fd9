"""Values to impute for a predictor that few training rows lacked, or none.

A row that lacks such a predictor is predicted once for each of `DRAWS` values of it, and its
distribution is the mixture of those. That takes the value as missing completely at random.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.plain import Flags, Floats, Integers

DRAWS = 64
# A flag is enough for a column that this many training rows lack.
ENOUGH_GAPS = 200
_SAMPLE_ROWS = 2000


def _ticks_per_second(values: Any) -> float:
    return float(np.timedelta64(1, "s") / np.timedelta64(1, values.unit))


def _as_numbers(values: Any) -> Floats:
    """Return numbers as they are, a factor's codes, or the seconds of dates and spans."""
    if isinstance(values, pd.Categorical):
        return np.where(values.codes < 0, np.nan, values.codes)
    if isinstance(values, np.ndarray):
        return values
    return np.where(values.isna(), np.nan, values.asi8 / _ticks_per_second(values))


def _filled(values: Any, gaps: Flags, numbers: Floats) -> Any:
    """Return a column with some numbers, in the units of `_as_numbers`, in its gaps."""
    if isinstance(values, pd.Categorical):
        codes = np.where(gaps, numbers.astype(int), values.codes)
        return pd.Categorical.from_codes(codes, dtype=values.dtype, validate=False)
    if isinstance(values, np.ndarray):
        return np.where(gaps, numbers, values)
    ticks = np.where(gaps, np.round(numbers * _ticks_per_second(values)).astype(int), values.asi8)
    return pd.Series(ticks).astype(values.dtype).array


def learn_imputations(names: Iterable[str], values: Values, train: Integers) -> dict[str, Floats]:
    """Return `DRAWS` quantiles of each column, in the order of draws from a Gaussian copula.

    So columns that are missing together keep their rank correlation, and no draw is a user's row.
    """
    rng = np.random.default_rng(0)
    some = train if len(train) <= _SAMPLE_ROWS else rng.choice(train, _SAMPLE_ROWS, replace=False)
    noise, levels = rng.normal(size=(DRAWS, len(some))), (np.arange(DRAWS) + 0.5) / DRAWS
    imputations = {}
    for name in names:
        x = _as_numbers(values[name][some])
        if len(known := np.sort(x[~np.isnan(x)])):
            ranks = (known.searchsorted(x) + known.searchsorted(x, "right") - len(known)) / 2
            order = (noise @ np.where(np.isnan(x), 0, ranks)).argsort().argsort()
            imputations[name] = known[(levels * len(known)).astype(int)][order].astype(float)
    return imputations


class Gaps(NamedTuple):
    """The raw columns of some rows, and for each column the rows in which to impute it."""

    values: Values
    missing: dict[str, Flags]
    imputations: dict[str, Floats]
    encode: Callable[[Values, int], Any]

    @property
    def rows(self) -> Integers:
        """The positions of the rows that have a gap."""
        return np.flatnonzero(np.any(list(self.missing.values()), axis=0))

    def take(self, which: slice | Integers | Flags) -> "Gaps":
        """Return some of the rows."""
        values, missing = ({k: v[which] for k, v in x.items()} for x in (self.values, self.missing))
        return self._replace(values=values, missing=missing)

    def imputed(self, rows: Integers) -> Any:
        """Return the features of each of some rows `DRAWS` times, with its gaps filled."""
        values, missing, *_ = self.take(rows.repeat(DRAWS))
        for name, gaps in missing.items():
            values[name] = _filled(values[name], gaps, np.tile(self.imputations[name], len(rows)))
        return self.encode(values, DRAWS * len(rows))
