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


Plan = AllCoalitions | SampledOrders


def plan_for(players: int, rows: int, seed: int) -> Plan:
    """Return the plan for so many background `rows`. Every explained row gets the same one."""
    if players <= MOST_EXACT:
        return AllCoalitions(players, rows)
    orders = rows * math.ceil(_FEWEST_ORDERS / rows)
    ranks = np.random.default_rng([seed, 41]).permuted(
        np.tile(np.arange(players), (orders, 1)), axis=1
    )
    return SampledOrders(np.vstack([ranks, players - 1 - ranks]), rows)
