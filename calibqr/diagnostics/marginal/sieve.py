"""A sieve: basis functions for the errors of a fitted model that would bias an effect."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from calibqr.design.features import Features
from calibqr.design.variables import product
from calibqr.diagnostics.columns import as_numbers, is_factor
from calibqr.plain import Floats, Integers

MOST_LEVELS = 200
_MOST_CURVES, _MOST_PRODUCTS = 200, 150
_DEGREES = np.arange(2, 9)
_AMPLITUDES = np.sqrt(2 * _DEGREES + 1) * (2 / _DEGREES) ** 3
_Columns = Callable[[Floats], Floats]


class Sieve:
    """Columns of about unit variance, in blocks that each share a penalty.

    Block 0 is all but unpenalised: the formula's own columns, and the term's within each level of
    `by`. A curve of each predictor follows, then the products of pairs of predictors. The
    numeric features at the positions `unused` are left out.
    """

    def __init__(
        self,
        clean: pd.DataFrame,
        features: Features,
        names: Sequence[str],
        term: str | None,
        by: str | None,
        unused: Sequence[int] = (),
    ) -> None:
        self._term, self._by = term, None if by == term else by
        self._used = np.setdiff1d(np.arange(features.numeric.shape[1]), unused)
        self._numeric = _standardiser(features.numeric[:, self._used])
        self._factors = [_dummies(codes.astype(float)) for codes in features.codes.T]
        numbers = {name: as_numbers(clean[name]) for name in names}
        as_levels = {name: is_factor(clean[name]) or name == self._by for name in names}
        self._lines = {
            name: _dummies(x) if as_levels[name] else _line(x) for name, x in numbers.items()
        }
        distinct = {n: pd.Series(x).nunique() for n, x in numbers.items() if not as_levels[n]}
        curved = [name for name, count in distinct.items() if count > 2]
        room = max(_MOST_CURVES // max(len(curved), 1), 2)
        self._curves = {
            name: _curve(numbers[name], len(_DEGREES) if name == term else room) for name in curved
        }
        widths = {name: line(numbers[name][:1]).shape[1] for name, line in self._lines.items()}
        self._pairs = _affordable_pairs(widths, term, self._by)
        first = list(self._blocks(clean.iloc[:1], features.take(slice(1))))
        self.blocks: Integers = np.repeat(np.arange(len(first)), [b.shape[1] for b in first])

    def columns(self, clean: pd.DataFrame, features: Features) -> Floats:
        """Return the columns for some rows."""
        return np.hstack(list(self._blocks(clean, features)))

    def _blocks(self, clean: pd.DataFrame, features: Features) -> Iterator[Floats]:
        numbers = {name: as_numbers(clean[name]) for name in self._lines}
        lines = {name: line(numbers[name]) for name, line in self._lines.items()}
        curves = {name: curve(numbers[name]) for name, curve in self._curves.items()}
        free = [np.ones((len(clean), 1)), self._numeric(features.numeric[:, self._used])]
        free += [each(codes) for each, codes in zip(self._factors, features.codes.T, strict=True)]
        if self._by is not None:
            free.append(lines[self._by])
        if self._by is not None and self._term is not None:
            free.append(product([lines[self._term], lines[self._by]]))
        yield np.hstack(free)
        yield from curves.values()
        if self._by is not None and self._term in curves:
            yield product([curves[self._term], lines[self._by]])
        for first, second in self._pairs:
            yield product([lines[first], lines[second]])


def _affordable_pairs(
    widths: dict[str, int], term: str | None, by: str | None
) -> list[tuple[str, str]]:
    """Return the interactions that fit in `_MOST_PRODUCTS` columns, those of the term first.

    Those of `by` come next, and then the smallest.
    """
    pairs = [pair for pair in combinations(widths, 2) if set(pair) != {term, by}]
    sizes = {pair: widths[pair[0]] * widths[pair[1]] for pair in pairs}
    kept, room = [], _MOST_PRODUCTS
    for pair in sorted(pairs, key=lambda pair: (term not in pair, by not in pair, sizes[pair])):
        if 0 < sizes[pair] <= room:
            kept.append(pair)
            room -= sizes[pair]
    return kept


def _standardiser(columns: Floats) -> _Columns:
    means, deviations = columns.mean(axis=0), columns.std(axis=0)
    deviations[np.ptp(columns, axis=0) == 0] = np.inf
    return lambda values: (values - means) / deviations


def _dummies(codes: Floats) -> _Columns:
    """Return standardised indicators of the commonest levels, with the mode as the reference."""
    levels, counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
    kept = np.argsort(-counts, kind="stable")[1:MOST_LEVELS]
    shares = counts[kept] / len(codes)
    return lambda x: ((x[:, None] == levels[kept]) - shares) / np.sqrt(shares * (1 - shares))


def _line(numbers: Floats) -> _Columns:
    known = numbers[np.isfinite(numbers)]
    standardised = _standardiser(known[:, None] if len(known) else np.zeros((1, 1)))
    return lambda x: np.nan_to_num(standardised(x[:, None]))


def _curve(numbers: Floats, count: int) -> _Columns:
    """Return Legendre polynomials in a blend of the value and its rank, damped at high degrees.

    An average slope depends on the curve near the ends of the range, where these can still bend.
    """
    known = numbers[np.isfinite(numbers)]
    shares = np.linspace(0, 1, 21)
    knots, places = np.unique(np.quantile(known, shares), return_inverse=True)
    ranks = np.bincount(places, shares) / np.bincount(places)
    along = sum((each - each[0]) / (each[-1] - each[0]) for each in (ranks, knots)) / 2
    count = min(count, len(_DEGREES), len(np.unique(known)) - 2)

    def columns(x: Floats) -> Floats:
        positions = 2 * np.interp(x, knots, along) - 1
        polynomials = np.polynomial.legendre.legvander(positions, count + 1)[:, 2:]
        return np.asarray(np.nan_to_num(polynomials) * _AMPLITUDES[:count])

    return columns
