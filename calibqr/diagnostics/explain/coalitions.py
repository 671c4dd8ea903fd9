"""Which mixes of a row and the background to predict, and the Shapley values that follow.

A mix takes some columns, the coalition, from the row and the others from one background row.
The empty and the full coalition are the background rows and the row itself, so no plan lists them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibqr.plain import Flags, Floats, Integers

MOST_EXACT = 6
_FEWEST_ORDERS = 100
# Of more columns than this, the weakest move together, up to this share of all effects' variance.
MOST_UNSCREENED, _MINOR_SHARE = 20, 0.02


@dataclass(frozen=True)
class AllCoalitions:
    """Every coalition against every background row, which gives exact Shapley values."""

    players: int
    rows: int

    @property
    def size(self) -> int:
        """The number of mixes for one explained row."""
        return max(2**self.players - 2, 0) * self.rows

    def _members(self, coalitions: Integers) -> Flags:
        return np.asarray((coalitions[:, None] >> np.arange(self.players)) & 1, dtype=bool)

    def mixes(self, at: Integers) -> tuple[Integers, Flags]:
        """Return the background row and the coalition of the mixes at some positions."""
        return at % self.rows, self._members(at // self.rows + 1)

    @cached_property
    def _weights(self) -> Floats:
        """The weight of each coalition's mean result in each player's value."""
        count, members = self.players, self._members(np.arange(2**self.players))
        # The chance that a given k of the others, and no more, come before a player.
        chances = np.array([1 / (count * math.comb(count - 1, k)) for k in range(count)])
        others = members.sum(axis=1, keepdims=True) - members
        return np.asarray(np.where(members, 1, -1) * chances[others])

    def values(self, of_background: Floats, of_mixes: Floats, of_row: float) -> Floats:
        """Return one row's Shapley values from the predicted results."""
        if not self.players:
            return np.zeros(0)
        gains = (of_mixes.reshape(-1, self.rows) - of_background).mean(axis=1)
        return np.asarray(np.r_[0.0, gains, (of_row - of_background).mean()] @ self._weights)


@dataclass(frozen=True)
class SampledOrders:
    """Random orders in which the row's columns replace a background row's, with their reverses.

    Every background row starts equally many orders. So the values of an additive model are exact,
    and the reverses make those of interactions between two columns exact too.

    `ranks[i, j]` is the place of column j in order i, which starts from background row i % `rows`.
    """

    ranks: Integers
    rows: int

    @property
    def size(self) -> int:
        """The number of mixes for one explained row."""
        return int(self.ranks.size) - len(self.ranks)

    def mixes(self, at: Integers) -> tuple[Integers, Flags]:
        """Return the background row and the coalition of the mixes at some positions."""
        order, step = np.divmod(at, self.ranks.shape[1] - 1)
        return order % self.rows, self.ranks[order] <= step[:, None]

    def values(self, of_background: Floats, of_mixes: Floats, of_row: float) -> Floats:
        """Return one row's Shapley values from the predicted results."""
        orders = len(self.ranks)
        starts, ends = np.resize(of_background, orders), np.full(orders, of_row)
        steps = np.diff(np.column_stack([starts, of_mixes.reshape(orders, -1), ends]))
        return np.asarray(np.take_along_axis(steps, self.ranks, axis=1).mean(axis=0))


@dataclass(frozen=True)
class MinorsAsOne:
    """A plan whose last player is all the `minor` columns, so that weak columns cost little.

    Their `effects` are what each adds to each background row, over its value in its `typical` one.
    One more mix for each gives the same for the explained row, and they share their joint value by
    that. So an additive model's values stay exact, and a rare, large one is found.
    """

    inner: AllCoalitions | SampledOrders
    minor: Flags
    effects: Floats
    typical: Integers

    @property
    def size(self) -> int:
        """The number of mixes for one explained row."""
        return self.inner.size + int(self.minor.sum())

    @cached_property
    def _players(self) -> Integers:
        return np.where(self.minor, -1, np.cumsum(~self.minor) - 1)

    def mixes(self, at: Integers) -> tuple[Integers, Flags]:
        """Return the background row and the coalition of the mixes at some positions."""
        others, is_own = self.inner.mixes(at.clip(max=self.inner.size - 1))
        is_own, extra = is_own[:, self._players], np.flatnonzero(at >= self.inner.size)
        which = at[extra] - self.inner.size
        others[extra], is_own[extra] = self.typical[which], True
        is_own[extra, np.flatnonzero(self.minor)[which]] = False
        return others, is_own

    def values(self, of_background: Floats, of_mixes: Floats, of_row: float) -> Floats:
        """Return one row's Shapley values from the predicted results."""
        inner, extra = np.split(of_mixes, [self.inner.size])
        values = self.inner.values(of_background, inner, of_row)[self._players]
        own = of_row - extra - self.effects.mean(axis=0)
        sizes = own**2 + self.effects.var(axis=0) + np.finfo(float).tiny
        values[self.minor] = own + (values[self.minor] - own.sum()) * (sizes / sizes.sum())
        return values


Plan = AllCoalitions | SampledOrders | MinorsAsOne


def screened_plan(effects: Floats, typical: Integers, seed: int) -> Plan:
    """Return the plan for columns with these `effects` on the background, as (rows, columns)."""
    (rows, columns), variances = effects.shape, effects.var(axis=0)
    order = np.argsort(variances, kind="stable")  # A column whose swap is undefined comes last.
    is_weak = variances[order].cumsum() <= _MINOR_SHARE * np.nansum(variances)
    minor = np.isin(np.arange(columns), order[is_weak][: columns - MOST_UNSCREENED + 1])
    if minor.sum() < 2:
        return plan_for(columns, rows, seed)
    inner = plan_for(int((~minor).sum()) + 1, rows, seed)
    return MinorsAsOne(inner, minor, effects[:, minor], typical[minor])


def plan_for(players: int, rows: int, seed: int) -> AllCoalitions | SampledOrders:
    """Return the plan for so many background `rows`. Every explained row gets the same one."""
    if players <= MOST_EXACT:
        return AllCoalitions(players, rows)
    orders = rows * math.ceil(_FEWEST_ORDERS / rows)
    ranks = np.random.default_rng([seed, 41]).permuted(
        np.tile(np.arange(players), (orders, 1)), axis=1
    )
    return SampledOrders(np.vstack([ranks, players - 1 - ranks]), rows)
