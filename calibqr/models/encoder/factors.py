"""Factors as inputs: an indicator for each of a few levels, and target_encodings for many."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from calibqr.plain import Floats, Integers, stored

FOLDS = 10
_MOST_INDICATORS = 1000


def factors_to_indicate(level_counts: tuple[int, ...], rows: int) -> list[int]:
    """Return the factors with levels few enough, for this many rows, to learn one by one."""
    most, order = max(32, min(128, rows // 200)), np.argsort(level_counts, kind="stable")
    totals = np.cumsum(np.sort(level_counts))
    return sorted(
        int(factor)
        for factor, total in zip(order, totals, strict=True)
        if level_counts[factor] <= most and total <= _MOST_INDICATORS
    )


@stored("indicators")
@dataclass(frozen=True)
class Indicators:
    """One input per level, less its frequency, so that an average level is all zeros."""

    factor: Integers
    level: Integers
    frequency: Floats

    @classmethod
    def fit(cls, codes: Integers, factors: list[int], level_counts: tuple[int, ...]) -> Self:
        """List the levels of the given factors."""
        pairs = [(f, level) for f in factors for level in range(level_counts[f])]
        factor, level = np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy()
        frequency = (codes.T[factor] == level[:, None]).mean(axis=1)
        # A level that these rows lack would keep its random starting weights.
        seen = frequency > 0
        return cls(factor[seen], level[seen], frequency[seen])

    def transform(self, codes: Integers) -> Floats:
        """Return an array of shape (levels, rows)."""
        inputs = np.empty((len(self.level), len(codes)))
        for factor, place, table in self._tables:
            table.take(codes[:, factor] + 1, axis=1, out=inputs[place], mode="clip")
        return inputs

    @cached_property
    def _tables(self) -> list[tuple[int, slice, Floats]]:
        """Each factor, the place of its inputs, and their values at the codes from −1 up."""
        tables = []
        for factor, start, count in zip(*np.unique(self.factor, True, False, True), strict=True):
            place = slice(start, start + count)
            matches = self.level[place, None] == np.arange(-1, self.level[place].max() + 2)
            # A level with no indicator is an average one.
            tables.append((factor, place, (matches - self.frequency[place, None]) * matches.any(0)))
        return tables


def _shrunk_means(cells: Integers, levels: int, values: Floats, weights: Floats) -> Floats:
    """Return each level's mean without each fold, and last with all, shrunk by empirical Bayes."""
    values = values - np.average(values, weights=weights)
    mass, total = (
        np.bincount(cells, w, FOLDS * levels).reshape(FOLDS, levels)
        for w in (weights, weights * values)
    )
    all_mass, all_total = mass.sum(axis=0), total.sum(axis=0)
    seen = all_mass > 0
    between = np.sum(all_total[seen] ** 2 / all_mass[seen])
    within = (weights @ values**2 - between) / max(len(values) - seen.sum(), 1)
    excess = (between - within * seen.sum()) / len(values)
    prior = np.clip(within / excess, 0.05, 1000) if excess > 0 else 1000
    return np.asarray(
        np.vstack([all_total - total, all_total]) / (np.vstack([all_mass - mass, all_mass]) + prior)
    )


def target_encode(codes: Integers, levels: int, residual: Floats, weights: Floats) -> Floats:
    """Return each level's shift, excess spread and rarity, as (FOLDS + 1, levels + 1, 3).

    A training row reads the table that left out its fold, or its own response would leak into
    its inputs. New rows read the last table. The last level is the average one, which code −1
    reads.
    """
    fold = np.arange(len(codes)) % FOLDS
    cells = fold * levels + codes
    shift = _shrunk_means(cells, levels, residual, weights)
    spread = _shrunk_means(cells, levels, np.abs(residual - shift[fold, codes]), weights)
    rarity = np.broadcast_to(np.bincount(codes, minlength=levels).clip(1) ** -0.5, shift.shape)
    average = np.broadcast_to([0.0, 0.0, rarity.max()], (FOLDS + 1, 1, 3))
    return np.concatenate([np.stack([shift, spread, rarity], axis=2), average], axis=1)
