"""Values to impute for a predictor that few training rows lacked, or none.

A row that lacks such a predictor is predicted for `DRAWS` values of it, and its distribution is the
mixture of those. They are drawn given its other predictors, from a Gaussian copula. That takes the
value as missing at random.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.plain import Flags, Floats, Integers, stored

DRAWS = 32
# A flag is enough for a column that this many training rows lack.
ENOUGH_GAPS = 200
_SAMPLE_ROWS, _MOST_COLUMNS = 2000, 500
_SCORES = np.linspace(-3, 3, 201)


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


def _normal_scores(quantiles: Floats, x: Floats) -> Floats:
    """Return the normal score of each value's middle rank in a column; NaN if it is missing."""
    from scipy.special import ndtr, ndtri

    levels = ndtr(np.concatenate([[-3.5], (_SCORES[1:] + _SCORES[:-1]) / 2, [3.5]]))
    middles = (levels[quantiles.searchsorted(x)] + levels[quantiles.searchsorted(x, "right")]) / 2
    return np.where(np.isnan(x), np.nan, ndtri(middles))


@cache
def _normal_draws(columns: int) -> Floats:
    """Return `DRAWS` evenly spread points of a standard normal distribution."""
    from scipy.stats import norm, qmc

    points = norm.ppf(qmc.Sobol(columns, scramble=False).random(DRAWS) + 0.5 / DRAWS)
    if columns < DRAWS / 2:  # So few points are uncorrelated only if they are made so.
        points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points)).T
    return np.asarray(points / points.std(axis=0))


@stored("copula")
@dataclass(frozen=True)
class Copula:
    """The `quantiles` of some columns, and the inverse correlation of their normal scores."""

    names: tuple[str, ...]
    quantiles: Floats
    precision: Floats

    def __post_init__(self) -> None:
        if (self.quantiles.shape, self.precision.shape) != (
            (len(self.names), len(_SCORES)),
            (len(self.names),) * 2,
        ):
            raise ValueError("its copula does not fit its columns")

    @classmethod
    def of(cls, columns: dict[str, Floats]) -> Self:
        """Estimate the copula of some columns, each of which has a value in some row."""
        from scipy.special import ndtr

        known = (np.sort(x[~np.isnan(x)]) for x in columns.values())
        quantiles = np.array([x[(ndtr(_SCORES) * len(x)).astype(int)] for x in known], dtype=float)
        z = np.nan_to_num([*map(_normal_scores, quantiles, columns.values())])
        # Shrunk, so that many columns in few rows do not seem to fix each other.
        correlation = z @ z.T / sum(z.shape)
        np.fill_diagonal(correlation, np.maximum(1, 1.001 * correlation.diagonal()))
        return cls(tuple(columns), quantiles, np.linalg.inv(correlation))

    def drawn(self, values: Values) -> dict[str, Floats]:
        """Return (rows, draws) values of each column that some row lacks, given the others."""
        numbers = (_as_numbers(values[name]) for name in self.names)
        z = np.column_stack([*map(_normal_scores, self.quantiles, numbers)])
        patterns, codes = np.unique(np.isnan(z), axis=0, return_inverse=True)
        found = {at: np.zeros((len(z), DRAWS)) for at in np.flatnonzero(patterns.any(axis=0))}
        for code, lacked in enumerate(map(np.flatnonzero, patterns)):
            if not len(lacked):
                continue
            rows = np.flatnonzero(codes.ravel() == code)
            covariance = np.linalg.inv(self.precision[np.ix_(lacked, lacked)])
            means = -np.nan_to_num(z[rows]) @ self.precision[:, lacked] @ covariance
            # The first coordinate of the draws is the most even, so it gets the widest direction.
            variances, directions = np.linalg.eigh(covariance)
            noise = _normal_draws(len(lacked))[:, ::-1] @ (directions * variances.clip(0) ** 0.5).T
            for at, mean, own in zip(lacked, means.T, noise.T, strict=True):
                places = np.interp(mean[:, None] + own, _SCORES, np.arange(len(_SCORES)))
                found[at][rows] = self.quantiles[at, places.round().astype(int)]
        return {self.names[at]: draws for at, draws in found.items()}


def learn_copulas(names: Sequence[str], values: Values, train: Integers) -> tuple[Copula, ...]:
    """Return the copula of the predictors; of very many, one for each block of them."""
    rng = np.random.default_rng(0)
    some = train if len(train) <= _SAMPLE_ROWS else rng.choice(train, _SAMPLE_ROWS, replace=False)
    columns = [(name, _as_numbers(values[name][some])) for name in names]
    columns = [(name, x) for name, x in columns if not np.isnan(x).all()]
    starts = range(0, len(columns), _MOST_COLUMNS)
    return tuple(Copula.of(dict(columns[start : start + _MOST_COLUMNS])) for start in starts)


class Gaps(NamedTuple):
    """The raw columns of some rows, and for each column the rows in which to impute it."""

    values: Values
    missing: dict[str, Flags]
    copulas: tuple[Copula, ...]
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
        # A view of the design may have set other columns in place of some, which are then unknown.
        unknown = {x: np.full(len(rows), np.nan) for each in self.copulas for x in each.names}
        once = unknown | self.take(rows).values
        values, missing, *_ = self.take(rows.repeat(DRAWS))
        for name, draws in (pair for each in self.copulas for pair in each.drawn(once).items()):
            if name in missing:
                values[name] = _filled(values[name], missing[name], draws.ravel())
        return self.encode(values, DRAWS * len(rows))
