"""Random intercepts for one or two groupings, by Gaussian belief propagation.

Each value is a mean, plus an effect for each of its levels, plus noise. Rows that share all their
levels form a cell, and the groupings pass messages through the cells. That is exact for one
grouping or nested ones, and gives exact means for crossed ones. Leaving out a message gives each
row's effect as the other rows estimate it, at no further cost.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from calibqr.calibration.sampling import crossed
from calibqr.plain import Floats, Integers, stored

Case = tuple[bool, ...]  # For each grouping, whether a row's level is known.
_ROUNDS, _SWEEPS, _SCORING_STEPS = 4, 5, 5
_HUBER = 3.0  # In standard deviations. A residual beyond it counts as this large.


class Normal(NamedTuple):
    """A normal distribution for each row, level or cell."""

    mean: Floats
    variance: Floats


def cases_of(groupings: int) -> list[Case]:
    """Return every case, from all levels known to none."""
    return list(product((True, False), repeat=groupings))


@stored("intercepts")
@dataclass(frozen=True)
class Intercepts:
    """For each grouping, a table of each level's posterior mean and variance as two columns.

    The last row of a table is the prior, which serves a new level. The first table holds the
    overall mean too. The variances of the second are what they add to those of the first.
    """

    tables: tuple[Floats, ...]

    def of(self, levels: Integers) -> Normal:
        """Return each row's total effect. A level of −1 is new."""
        mean, variance = sum(table[levels[:, at]] for at, table in enumerate(self.tables)).T  # type: ignore[union-attr]
        return Normal(mean, variance.clip(0))

    def with_priors_of(self, other: Self) -> Self:
        """Return these levels' effects, with the other's for a new level."""
        pairs = zip(self.tables, other.tables, strict=True)
        return replace(self, tables=tuple(np.vstack([own[:-1], new[-1]]) for own, new in pairs))


class Posterior(NamedTuple):
    """Fitted intercepts, the factor on the noise's variance, and the effects without each row.

    `left_out` has each row's total effect in each case. With every level known it leaves out that
    row. With only some known it leaves out the row's whole cell, which is then new.
    """

    intercepts: Intercepts
    dispersion: float
    left_out: dict[Case, Normal]


class _Cells:
    """The state of the messages. `cavities` are each cell's effects as the other cells see them."""

    def __init__(self, levels: Integers, counts: tuple[int, ...], variance: float) -> None:
        # A row with no level is a group of its own.
        codes = np.where(levels < 0, np.add(counts, (levels < 0).cumsum(axis=0) - 1), levels)
        self.of_row = crossed(codes[:, 0], codes[:, -1])
        self.codes = np.empty((size := self.of_row.max() + 1, len(counts)), dtype=int)
        self.codes[self.of_row] = codes
        self.counts, self.least = counts, 1e-12 * variance
        self.mean, self.variances = 0.0, [variance / len(counts)] * len(counts)
        self.cavities = [Normal(np.zeros(size), np.full(size, each)) for each in self.variances]
        self.levels = list(self.cavities)

    def update(self, at: int, observed: Normal) -> None:
        """Pass one grouping's messages, and estimate its variance and the overall mean."""
        others, code = self.cavities[:at] + self.cavities[at + 1 :], self.codes[:, at]
        value = observed.mean - sum(each.mean for each in others)
        precision = 1 / (observed.variance + sum(each.variance for each in others))
        mass, total = (
            np.bincount(code, w, self.counts[at]) for w in (precision, precision * value)
        )
        seen, variance = mass > 0, self.variances[at]
        means, noise, count = total[seen] / mass[seen], 1 / mass[seen], max(seen.sum(), 2)
        for _ in range(_SCORING_STEPS):
            weights = 1 / (variance + noise)
            self.mean = float(np.average(means, weights=weights))
            excess = np.square(means - self.mean) * count / (count - 1) - noise
            variance = max(float(np.average(excess, weights=weights**2)), self.least)
        self.variances[at], total = variance, total - mass * self.mean
        self.levels[at] = Normal(total / (mass + 1 / variance), 1 / (mass + 1 / variance))
        rest = (mass[code] - precision).clip(0) + 1 / variance
        self.cavities[at] = Normal((total[code] - precision * (value - self.mean)) / rest, 1 / rest)

    def prior(self, case: Case) -> Normal:
        """Return each cell's total effect, from the other cells of the levels that are known."""
        mean, variance = np.full(len(self.codes), self.mean), np.zeros(len(self.codes))
        for is_known, cavity, new in zip(case, self.cavities, self.variances, strict=True):
            mean += cavity.mean * is_known
            variance += cavity.variance if is_known else new
        return Normal(mean, variance)

    def of_rows(self, cells: Normal) -> Normal:
        """Give each row its cell's distribution."""
        return Normal(cells.mean[self.of_row], cells.variance[self.of_row])

    def intercepts(self, observed: Normal) -> Intercepts:
        """Return the tables. A new level's variance includes the error of the overall mean."""
        tables = [np.column_stack(each) for each in self.levels]
        if len(tables) > 1:
            # The effects of nested levels are negatively correlated, so their variances do not add.
            whole = 1 / (1 / self.prior((True, True)).variance + 1 / observed.variance)
            added, code = whole - tables[0][self.codes[:, 0], 1], self.codes[:, 1]
            cells = np.bincount(code, minlength=len(tables[1]))
            np.divide(np.bincount(code, added, len(cells)), cells, tables[1][:, 1], where=cells > 0)
        for at, (count, variance) in enumerate(zip(self.counts, self.variances, strict=True)):
            groups = np.count_nonzero(np.bincount(self.codes[:, at]))
            tables[at] = np.vstack([tables[at][:count], [0, variance * (1 + 1 / groups)]])
        tables[0][:, 0] += self.mean
        return Intercepts(tuple(tables))


def fit_intercepts(
    levels: Integers, counts: tuple[int, ...], values: Floats, noise: Floats, is_exact: bool = False
) -> Posterior:
    """Estimate the effects of some levels, whose numbers are `counts`, by empirical Bayes.

    `noise` is each value's variance. Unless it `is_exact`, it is known only up to a factor, which
    is estimated too, and outliers get Huber's weights.
    """
    cells = _Cells(levels, counts, float(values.var()) or 1.0)
    row, known = cells.of_row, (True,) * len(counts)
    means = np.bincount(row, values / noise) / np.bincount(row, 1 / noise)
    within = np.sum(np.square(values - means[row]) / noise) / max(len(values) - len(means), 1)
    dispersion, weights = 1.0 if is_exact else within or np.mean(values.var() / noise) or 1.0, 1.0
    for _ in range(1 if is_exact else _ROUNDS):
        precision = weights / (dispersion * noise)
        mass, total = np.bincount(row, precision), np.bincount(row, precision * values)
        observed = Normal(total / mass, 1 / mass)
        for at in [*range(len(counts))] * (_SWEEPS if len(counts) > 1 else 1):
            cells.update(at, observed)
        prior = cells.of_rows(cells.prior(known))
        variance = 1 / ((mass[row] - precision).clip(0) + 1 / prior.variance)
        mean = variance * (total[row] - precision * values + prior.mean / prior.variance)
        if not is_exact:
            whole = dispersion * noise + variance
            squares = np.square(values - mean) / whole
            weights = _HUBER / np.sqrt(squares.clip(_HUBER**2))
            # A step of Fisher scoring, in which a row counts by the noise's share of its variance.
            share = dispersion * noise / whole
            step = share @ (squares.clip(max=_HUBER**2) - 1) / (share @ share)
            dispersion *= float(np.clip(1 + step, 0.1, 10))
    left_out = {case: cells.of_rows(cells.prior(case)) for case in cases_of(len(counts))[1:]}
    left_out[known] = Normal(mean, variance)
    return Posterior(cells.intercepts(observed), float(dispersion), left_out)
