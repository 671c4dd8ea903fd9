"""Telling copies of one observation from rows that are equal by chance.

Copies share their response and a *key*: all the other columns or, after a join, only some. Separate
observations can be equal too, and four things show that they are:

- they agree no more often than unrelated rows, or rows with neighbouring responses, do;
- they fill a lookup table such as a price list, so new rows will repeat them as well;
- they are replicates at the points of a design, where the responses sometimes differ;
- the response is in bands, as an income is, which rows share with little else in common.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from calibqr.data.limits import FEWEST_ROWS
from calibqr.plain import Floats, Integers

_NOTABLE_SHARE, _FEWEST_TIED = 0.02, 6  # Fewer tied rows move no estimate by more than its noise.
_LEAST_KAPPA, _LEAST_ODDS = 0.6, 20
# A key that was searched for needs stronger evidence.
_JOINED_KAPPA, _JOINED_FACTOR = 0.9, 5
_MOST_SEARCHED, _LONGEST_LIST = 20, 5
_FEWEST_BESIDE_HOLE, _FEWEST_HOLES, _LEAST_HOLE_SHARE, _MOST_SINGLE_SHARE = 4, 4, 0.08, 0.15
_LEAST_LOOKUP_SHARE, _FULL_GRID = 0.65, 0.8


@dataclass(frozen=True)
class Coded:
    """A column as codes from 0. Those of numbers are in the order of their distinct `values`."""

    codes: Integers
    values: Floats | None

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        """Code a column. A missing value has a code of its own."""
        if column.dtype.kind in "Mm":
            column = pd.Series(column.array.asi8, dtype=float).where(column.notna().to_numpy())
        is_number = column.dtype.kind == "f"
        codes, values = pd.factorize(column, sort=is_number, use_na_sentinel=False)
        return cls(codes, values.dropna().to_numpy() if is_number else None)

    @cached_property
    def size(self) -> int:
        """The number of codes."""
        return int(self.codes.max()) + 1

    @cached_property
    def regularity(self) -> float:
        """The share of rows whose value is evenly spaced from its neighbours; 1 for a factor.

        It is about the chance that an observation shares its value with another.
        """
        if self.values is None or len(self.values) < 3:
            return 1.0
        gaps, rows = np.diff(self.values), np.bincount(self.codes)[1 : len(self.values) - 1]
        is_even = np.isclose(gaps[1:], gaps[:-1], rtol=0.01, atol=0)
        return float(np.average(is_even, weights=rows))


def combined(columns: Sequence[Coded], rows: int) -> Integers:
    """Return codes that are equal where those of all the columns are."""
    codes, size = np.zeros(rows, dtype=np.int64), 1
    for column in columns:
        if size * column.size >= 2**62:
            codes, size = pd.factorize(codes)[0], rows
        codes, size = codes * column.size + column.codes, size * column.size
    return np.asarray(pd.factorize(codes)[0])


class Ties:
    """The classes of rows that are equal in their key `x` and their ordered response `y`."""

    def __init__(self, x: Integers, y: Integers) -> None:
        width = int(y.max()) + 2
        self._cells, self.counts = np.unique(x * width + y, return_counts=True)
        self.x, self.y = np.divmod(self._cells, width)
        self.at_x, self.at_y = np.bincount(x)[self.x], np.bincount(y)[self.y]

    @cached_property
    def _agreement(self) -> tuple[float, float, float]:
        """Count the rows that agree with a partner: as seen, by chance, and at most.

        A row's partner is another with the same key or the same response, whichever is rarer.
        Chance is that of unrelated rows or, if more, that of neighbouring responses, since rounded
        values tie about as often as they just miss.
        """
        counts, partners = self.counts, np.minimum(self.at_x, self.at_y) - 1
        is_next = np.diff(self._cells) == 1
        near = np.append(is_next * counts[1:], 0) + np.append(0, is_next * counts[:-1])
        # The commonest response may be a point mass, which has no neighbours.
        rows = counts * (partners > 0) * (self.y != self.y[self.at_y.argmax()])
        partners = partners.clip(1)
        unrelated = (np.maximum(self.at_x, self.at_y) - 1) / counts.sum()
        chance = max(rows @ unrelated, rows @ np.minimum(near / 2 / partners, 1))
        return float(rows @ ((counts - 1) / partners)), float(chance), float(rows.sum())

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the share of the possible agreement beyond chance that is seen."""
        seen, chance, most = self._agreement
        return (seen - chance) / max(most - chance, 1)

    def are_beyond_chance(self, fewest: float) -> bool:
        """Tell whether `fewest` more rows agree than chance explains, and those stand out."""
        seen, chance, _ = self._agreement
        stand_out = self.kappa > _LEAST_KAPPA or seen - chance > _LEAST_ODDS * chance
        return stand_out and seen - chance >= max(fewest, chance / 2, 3 * chance**0.5)

    @property
    def are_stacked(self) -> bool:
        """Whether the counts have a common divisor, which sampling would not give."""
        return len(self.counts) >= FEWEST_ROWS and np.gcd.reduce(self.counts) > 1

    @property
    def are_lumpy(self) -> bool:
        """Whether keys often lack a response that lies between two which they have many times.

        Sampling would fill such a hole, so this shows copies where keys and responses are both few.
        A response with two humps leaves holes too, but also many rows that occur once.
        """
        if np.mean(self.counts == 1) > _MOST_SINGLE_SHARE:
            return False
        totals, rates = np.bincount(self.y, self.counts), self.counts / self.at_y
        above = np.searchsorted(self._cells, self._cells + 2).clip(max=len(self._cells) - 1)
        below = np.flatnonzero((self._cells[above] == self._cells + 2) & (self.x[above] == self.x))
        above = above[below]
        expected = np.minimum(rates[below], rates[above]) * totals[self.y[below] + 1]
        least = np.min([expected, self.counts[below], self.counts[above]], axis=0)
        is_due = least >= _FEWEST_BESIDE_HOLE
        holes = self.y[below[is_due & (above == below + 1)]]
        is_common = len(holes) >= max(_FEWEST_HOLES, _LEAST_HOLE_SHARE * is_due.sum())
        # Holes at every other value are those of a coarser grid, as where some keys count pairs.
        return bool(is_common and 0 < np.mean(holes % 2) < 1)

    @property
    def purity(self) -> float:
        """The chance that two rows of a key have the same response, averaged over the keys."""
        counts, at_x = self.counts, self.at_x
        same = np.bincount(self.x, counts * (counts - 1) / (at_x * (at_x - 1.0)).clip(1))
        is_repeated = np.bincount(self.x, counts) > 1
        return float(same[is_repeated].mean()) if is_repeated.any() else 0.0

    @property
    def have_set_lists(self) -> bool:
        """Whether each key has a few responses, as an item has a usual price and a reduced one.

        Observations that fell on the keys at random would vary more in number, as Poisson counts.
        """
        lists = np.bincount(self.x)
        is_set = 1.5 < lists.mean() < _LONGEST_LIST and lists.var() < 0.4 * lists.mean()
        return bool(is_set and not self.are_stacked)

    @property
    def conflicts(self) -> float:
        """The share of the repeated keys that have several responses."""
        responses = np.bincount(self.x[self.at_x > 1])
        return float(np.mean(responses[responses > 0] > 1)) if len(responses) else 0.0


def _is_continuous(y: Coded) -> bool:
    """Tell whether most responses repeat, though they lie on no grid and heap at no value."""
    counts = np.bincount(y.codes)
    is_spread = np.median(counts) > 1 and counts.max() < 0.02 * counts.sum()
    return y.regularity < 0.1 and bool(is_spread)


def _share_of_grid(key: Sequence[Coded], cells: Integers) -> float:
    """Return the share of the grid of a key's values that the rows fill; 0 if it has no grid."""
    first = np.unique(cells, return_index=True)[1]
    span, shares, by_factors = np.zeros(len(first), dtype=np.int64), np.ones(len(first)), 1
    for column in sorted(key, key=lambda each: (each.values is not None, -each.size)):
        codes = column.codes[first]
        wider = pd.factorize(span * column.size + codes)[0]
        # Factors may fix any column, as an item does its weight.
        is_free = by_factors < len(first)
        has_many = column.size > min(len(first) / 2, FEWEST_ROWS)
        if is_free and has_many and column.regularity < _FULL_GRID:
            return 0.0
        if wider.max() > span.max():
            span, shares = wider, shares * np.bincount(codes)[codes] / len(first)
        by_factors = int(span.max()) + 1 if column.values is None else by_factors
    return float(shares.sum())


def _is_transform(column: Coded, y: Coded) -> bool:
    """Tell whether the response only rises, or only falls, with a number, as its logarithm does."""
    if column.values is None or column.size < y.size / 2:
        return False
    steps = np.diff(y.codes[np.argsort(column.codes, kind="stable")])
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    return min(rises, falls) < 0.05 * max(rises, falls)


def _is_fixed_by(key: Sequence[Coded], ties: Ties, y: Coded) -> bool:
    """Tell whether a key gives the responses of new rows too, by a lookup table or a transform."""
    listed = 1.0 if ties.have_set_lists else ties.purity
    is_table = listed * _share_of_grid(key, combined(key, len(y.codes))) > _LEAST_LOOKUP_SHARE
    return is_table or any(_is_transform(column, y) for column in key)


def _are_replicates(ties: Ties, key: Sequence[Coded], y: Coded) -> bool:
    """Tell whether coarse responses differ within keys more often than keys meet by chance."""
    by_chance = np.prod([column.regularity for column in key])
    return 2 * y.size < ties.x.max() and bool(ties.conflicts > 3 * by_chance + 0.02)


def _candidates(columns: Sequence[Coded], y: Coded) -> Iterator[list[int]]:
    """Yield keys that a join may have left: one column, or a chain of those that tie with `y`."""
    rows, chain, classes = len(y.codes), list[int](), y.codes
    tied = [j for j, column in enumerate(columns) if 1 < column.size <= 0.99 * rows]

    def pairs(codes: Integers) -> float:
        counts = np.bincount(codes).astype(float)
        return float(counts @ (counts - 1) / 2)

    for j in sorted(tied, key=lambda j: -columns[j].size)[:_MOST_SEARCHED]:
        yield [j]
        finer = pd.factorize(classes * columns[j].size + columns[j].codes)[0]
        by_chance = pairs(classes) * pairs(columns[j].codes) / (rows * (rows - 1) / 2)
        if pairs(finer) > 1.05 * by_chance + 3 * by_chance**0.5:
            chain, classes = [*chain, j], finer
            yield from [chain] * (len(chain) > 1)


def _completed(key: list[int], columns: Sequence[Coded], y: Coded) -> list[int]:
    """Add to a key the columns on which nearly all its tied rows agree."""
    classes = combined([y, *(columns[j] for j in key)], len(y.codes))
    first = np.unique(classes, return_index=True)[1][classes]
    later = np.flatnonzero(
        (first != np.arange(len(first))) & (y.codes != np.bincount(y.codes).argmax())
    )
    return [
        j
        for j, column in enumerate(columns)
        if np.count_nonzero(column.codes[later] != column.codes[first[later]]) <= 0.2 * len(later)
    ]


def key_of_copies(columns: Sequence[Coded], y: Coded, is_sample: bool = False) -> list[int] | None:
    """Return the places of the columns that copies share, or None if the rows have no copies.

    In a sample of the rows few copies meet, so there a few are enough.
    """
    rows, every = len(y.codes), list(range(len(columns)))
    fewest = 1 if is_sample else max(_NOTABLE_SHARE * rows, _FEWEST_TIED)

    def ties_of(key: list[int]) -> Ties:
        return Ties(combined([columns[j] for j in key], rows), y.codes)

    tried = [(ties_of(key), key) for key in _candidates(columns, y)]
    found = [(len(ties.counts), key) for ties, key in tried if ties.kappa > _LEAST_KAPPA]
    is_continuous = _is_continuous(y)
    found += [(y.size, [])] * is_continuous
    keys = [*(_completed(key, columns, y) for _, key in sorted(found)), every]
    suspects = [
        (key, ties, [columns[j] for j in key])
        for key, ties in zip(keys, map(ties_of, keys), strict=True)
        if is_continuous or ties.are_stacked or ties.are_beyond_chance(fewest)
    ]
    if any(_is_fixed_by(own, ties, y) for _, ties, own in suspects):
        return None
    for key, ties, own in suspects:
        # Bands: most columns differ among equal responses, and the rest cannot tell those apart.
        if 2 * len(key) < len(columns) - 1 and np.bincount(ties.x).mean() > _LONGEST_LIST:
            is_continuous = False
            continue
        if is_continuous or (key == every and ties.are_stacked):
            return key
        is_joined = ties.kappa > _JOINED_KAPPA and ties.are_beyond_chance(_JOINED_FACTOR * fewest)
        # Observations must meet on a full grid, so a key that its values fix only describes them.
        is_joined &= y.regularity < 0.5 or len(ties.counts) > 2 * y.size
        if (key == every or is_joined) and not _are_replicates(ties, own, y):
            return key
    coarse = [j for j in every if columns[j].size <= rows / _FEWEST_BESIDE_HOLE**2]
    is_whole = y.regularity > 0.5
    return next((key for key in (every, coarse) if is_whole and ties_of(key).are_lumpy), None)
