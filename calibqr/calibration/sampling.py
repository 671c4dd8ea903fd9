"""How rows depend on each other, and the sampling error that this gives a share or a mean.

Rows are correlated if they share a group or a period of time, and otherwise independent. Groups
are declared. Periods are chosen from the data by `Sampling.judged_from`, and there are none where
the data show no dependence over time.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import effective_size
from calibqr.calibration.normal import normal_score, t_margin
from calibqr.calibration.periods import (
    detrended,
    is_one_step,
    period_length,
    periods_of,
    trend_terms,
)
from calibqr.calibration.precision import Precision
from calibqr.data.rows import Rows
from calibqr.plain import Flags, Floats, Integers

# The quantiles of the normal distribution near which the checks' tests work, and the bounds.
TESTS, BOUNDS = 0.999, 0.975
_NO_SPREAD = 1e-12
# The number of times in a period, and the correlation of the rows within one.
Periods = tuple[int, float]


def pit_variables(pit: Floats) -> list[Floats]:
    """Return the variables that show a shared shift and a shared scale in some PIT values."""
    return [pit, np.abs(pit - 0.5)]


def crossed(first: Integers, second: Integers) -> Integers:
    """Return codes from 0 that are equal where both of two other codes are."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0])


@dataclass(frozen=True)
class Sampling:
    """The weights, groups and times of n rows, and what is known of their correlation.

    Time counts only after `judged_from` or `in_periods`. So the margin of error of a mean is
    ``judged.margin(judged.standard_error(values))``, with ``judged = judged_from([values])``.

    Attributes
    ----------
    groups, times : ndarray or None
        Each row's group, and the rank of its time. Both count from 0, with none unused.
    length : int
        The number of distinct times in a period, or 0 for no periods.
    group_correlation, period_correlation : float
        Conservative intraclass correlations, which are 1 until they are estimated.
    ceilings : ndarray or None
        The most that each row can be correlated with the others of its group.
    """

    n: int
    weights: Floats | None = None
    groups: Integers | None = None
    times: Integers | None = None
    length: int = 0
    group_correlation: float = 1.0
    period_correlation: float = 1.0
    ceilings: Floats | None = None

    @classmethod
    def of(
        cls,
        n: int,
        weights: Floats | None,
        groups: Integers | None,
        time: pd.Series | Integers | None = None,
    ) -> Self:
        """Describe rows, with the weights, the groups' codes and the times in a standard form."""
        return cls(
            n,
            weights / weights.max() if weights is not None and n else None,
            None if groups is None else pd.factorize(groups)[0],
            None if time is None else pd.factorize(time, sort=True, use_na_sentinel=False)[0],
        )

    @classmethod
    def of_rows(cls, rows: Rows) -> Self:
        """Describe some rows by their own weights, groups and times."""
        return cls.of(len(rows), rows.weights, rows.groups, rows.time)

    def in_periods(self, length: int, correlation: float = 1.0) -> Self:
        """Return a copy with periods of this many times, if the rows have times."""
        if self.times is None:
            return self
        return replace(self, length=length, period_correlation=correlation)

    def judged_from(
        self, variables: Iterable[Floats | Flags], ignores_drift: bool = False, tail: float = TESTS
    ) -> Self:
        """Return a copy with the periods, and the largest correlations, that any variable shows.

        A rare event alone would not do: if the few groups that miss are absent from the sample, its
        variance is underestimated just when its share is furthest off. With `ignores_drift`, a slow
        trend or a single step does not count as correlation, or any drift would excuse itself.

        A variance from few clusters is inflated by (t / z)² at the quantile `tail`, so that a
        normal approximation holds out to there.
        """
        if not self.n or (self.groups is None and self.times is None):
            return self
        # Each variable is scaled to at most 1, so that its units play no part.
        scaled = [values / float(np.abs(values).max() or 1) for values in variables]
        judged, centred = self, [values - self.mean(values) for values in scaled]
        centred = [values for values in centred if self.mean(values**2) > _NO_SPREAD]
        if self.groups is not None:
            judged = replace(self, group_correlation=self._correlation(centred, self.groups, tail))
        if self.times is None:
            return judged
        times, weights, terms, left = self.times, self._weights, 1, centred
        if ignores_drift:
            terms = trend_terms(times)
            left = [detrended(values, times, weights, terms) for values in centred]
        length = period_length(left, times, weights, terms)
        periods = periods_of(times, length)
        if periods is None or (ignores_drift and is_one_step(centred, times, weights)):
            return judged.in_periods(0)
        return judged.in_periods(length, self._correlation(left, periods, tail, terms))

    def knowing(self, earlier: Periods | None) -> Self:
        """Return a copy with the periods of earlier rows, if those leave a smaller `size`.

        A short stretch of time cannot show a correlation that lasts about as long as it does.
        """
        if earlier is None:
            return self
        return min(self, self.in_periods(*earlier), key=lambda sampling: sampling.size)

    def _correlation(
        self, residuals: list[Floats], clusters: Integers, tail: float, terms: int = 1
    ) -> float:
        """Return a high estimate of the intraclass correlation; 1 if the rows cannot show it."""
        weights, count = self._weights, effective_size(self.n, self.weights, clusters)
        alone = weights @ weights
        shared = np.square(np.bincount(clusters, weights)).sum() - alone
        if shared <= 1e-12 * alone or count <= terms:
            return 1.0
        inflation = (t_margin(1, max(count - terms, 1), 2 * tail - 1) / normal_score(tail)) ** 2
        correlation = 0.0
        for values in residuals:
            if (spread := self.mean(values**2)) > _NO_SPREAD:
                totals = np.bincount(clusters, weights * values)
                variance = inflation * (totals @ totals) * count / (count - terms)
                correlation = max(correlation, float(variance / spread - alone) / shared)
        return min(correlation, 1.0)

    @property
    def periods(self) -> Integers | None:
        """Each row's period of time, from 0."""
        return None if self.times is None else periods_of(self.times, self.length)

    @property
    def clusterings(self) -> list[Integers]:
        """The groups and then the periods, of which the rows may have both, one or neither."""
        return [codes for codes in (self.groups, self.periods) if codes is not None]

    @property
    def fewest_clusters(self) -> int | None:
        """The number of groups or of periods, whichever is smaller; None with neither."""
        return min((int(codes.max()) + 1 for codes in self.clusterings), default=None)

    @property
    def size(self) -> float:
        """The number of independent, equally weighted rows whose mean is as precise."""
        if not self.n or not self.clusterings:
            return effective_size(self.n, self.weights)
        return float(self.precision().size[0])

    @property
    def _weights(self) -> Floats:
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a `standard_error`."""
        units: list[Integers | None] = [*self.clusterings] or [None]
        return min(effective_size(self.n, self.weights, codes) for codes in units) - 1

    def margin(self, std_error: float, confidence: float = 0.95) -> float:
        """Return half the width of a confidence interval, given a `standard_error`."""
        return float(t_margin(std_error, max(self.freedom, 1), confidence))

    def mean(self, values: Floats | Flags) -> float:
        """Return the weighted mean."""
        return float(np.average(values, weights=self.weights))

    def standard_error(self, values: Floats | Flags) -> float:
        """Return the cluster-robust standard error of `mean`; NaN for one row or one cluster."""
        if (freedom := self.freedom) <= 0:
            return np.nan
        squares = self.sum_of_squares(self._weights * (values - self.mean(values)))
        return float(np.sqrt(squares * (1 + 1 / freedom)) / self._weights.sum())

    def sum_of_squares(self, parts: Floats) -> float:
        """Estimate the variance of the sum of some terms of mean zero, from the clusters' totals.

        With groups and periods it is the two-way estimate, and at least that of either alone.
        """
        if not (clusterings := self.clusterings):
            return float(parts @ parts)
        each = [float(np.square(np.bincount(codes, parts)).sum()) for codes in clusterings]
        if len(each) == 1:
            return each[0]
        twice = float(np.square(np.bincount(crossed(*clusterings), parts)).sum())
        return max(sum(each) - twice, *each)

    def cell_means(self, values: Floats | Flags, cells: Integers) -> Floats:
        """Return the weighted mean in each cell. Cells are numbered from 0 with none empty."""
        weighted = values if self.weights is None else values * self.weights
        return np.asarray(np.bincount(cells, weighted) / np.bincount(cells, self.weights))

    def precision(self, cells: Integers | None = None) -> Precision:
        """Return the precision of a share in each cell, or in all rows as one cell."""
        cells = np.zeros(self.n, dtype=int) if cells is None else cells
        mass = squares = cubes = np.bincount(cells, self.weights).astype(float)
        if self.weights is not None:
            squares, cubes = (np.bincount(cells, self.weights**power) for power in (2, 3))
        variance = squares
        for clusters, correlation in self._correlated():
            pair, pairs = pd.factorize(clusters * len(mass) + cells)
            weights, alone = self.weights, squares
            if self.ceilings is not None and clusters is self.groups and correlation:
                # The rows that have no ceiling may hold all of the estimated correlation.
                most = 1 / (self.mean(self.ceilings >= 1) or 1)
                weights = self._weights * np.sqrt(np.minimum(self.ceilings / correlation, most))
                alone = np.bincount(cells, weights**2)
            together = np.bincount(pairs % len(mass), np.bincount(pair, weights) ** 2)
            variance = variance + correlation * (together - alone)
        return Precision(mass**2 / variance, (squares**2 / cubes) ** 2 / variance)

    def design_effects(self, columns: Floats) -> Floats:
        """Return by how much correlation multiplies the variance of each column's coefficient.

        It is near 1 for a column that varies freely within the clusters, and never less.
        """
        if not (correlated := self._correlated()):
            return np.ones(columns.shape[1])
        effects = []
        for column in columns.T:
            parts = self._weights * column
            alone = float(parts @ parts) or 1.0
            shared = (
                correlation * (np.square(np.bincount(clusters, parts)).sum() / alone - 1)
                for clusters, correlation in correlated
            )
            effects.append(max(1 + sum(shared), 1))
        return np.array(effects)

    def _correlated(self) -> list[tuple[Integers, float]]:
        """Return clusterings, and what each adds to the correlation of the rows that it joins."""
        both = (self.groups, self.group_correlation), (self.periods, self.period_correlation)
        found = [(codes, correlation) for codes, correlation in both if codes is not None]
        if len(found) == 2:
            # Both estimates include the rows that share a group and a period, so count them once.
            least = 1.0 if self.ceilings is None else float(self.ceilings.min())
            overlap = -min(self.group_correlation, self.period_correlation, least)
            found.append((crossed(*self.clusterings), overlap))
        return found
