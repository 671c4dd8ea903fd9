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
# With more players than this, fewer orders are drawn, so that a row takes no more mixes.
_MOST_AT_FULL_SIZE, _FEWEST_STARTS = 20, 10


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

    Where every background row starts equally many orders, the values of an additive model are
    exact, and the reverses make those of interactions between two columns exact too. Where only
    some do, `for_unused_rows` keeps those of an additive model exact.

    `ranks[i, j]` is the place of column j in order i, which starts from background row `starts[i]`.
    """

    ranks: Integers
    starts: Integers

    @property
    def size(self) -> int:
        """The number of mixes for one explained row."""
        return int(self.ranks.size) - len(self.ranks)

    def mixes(self, at: Integers) -> tuple[Integers, Flags]:
        """Return the background row and the coalition of the mixes at some positions."""
        order, step = np.divmod(at, self.ranks.shape[1] - 1)
        return self.starts[order], self.ranks[order] <= step[:, None]

    def values(self, of_background: Floats, of_mixes: Floats, of_row: float) -> Floats:
        """Return one row's Shapley values from the predicted results."""
        orders = len(self.ranks)
        starts, ends = of_background[self.starts], np.full(orders, of_row)
        steps = np.diff(np.column_stack([starts, of_mixes.reshape(orders, -1), ends]))
        return np.asarray(np.take_along_axis(steps, self.ranks, axis=1).mean(axis=0))

    def for_unused_rows(self, of_background: Floats, effects: Floats) -> Floats:
        """Return what to add to any row's values, so that they refer to the whole background.

        `effects` is what each column adds to each background row. It serves as a control variate,
        and the columns share what it leaves unexplained by the variance of their effects.
        """
        shifts = effects[self.starts].mean(axis=0) - effects.mean(axis=0)
        left = of_background[self.starts].mean() - of_background.mean() - shifts.sum()
        variances = effects.var(axis=0) + np.finfo(float).tiny
        return np.asarray(shifts + left * (variances / variances.sum()))


Plan = AllCoalitions | SampledOrders


def plan_for(players: int, rows: int, seed: int) -> Plan:
    """Return the plan for so many background `rows`. Every explained row gets the same one."""
    if players <= MOST_EXACT:
        return AllCoalitions(players, rows)
    starts = np.resize(np.arange(rows), rows * math.ceil(_FEWEST_ORDERS / rows))
    orders = min(max(len(starts) * _MOST_AT_FULL_SIZE // players, _FEWEST_STARTS), len(starts))
    starts = starts[:orders] if orders >= rows else np.arange(orders) * rows // orders
    ranks = np.random.default_rng([seed, 41]).permuted(
        np.tile(np.arange(players), (orders, 1)), axis=1
    )
    return SampledOrders(np.vstack([ranks, players - 1 - ranks]), np.tile(starts, 2))
