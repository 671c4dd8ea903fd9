"""Randomised quantile trees, which find the steps and lookups that a network smooths over."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.data.folds import deal
from calibqr.models.encoder.numeric import robust_scale
from calibqr.models.kernel.library import call, library
from calibqr.models.kernel.structs import Descent
from calibqr.models.pool.inputs import KNOTS, Table, units_of
from calibqr.plain import Floats, Integers, stored

_TREES_PER_ROUND = 4
_LEAST_LEAF = 5
_SCORES = normal_score((np.arange(5) + 0.5) / 5)
_SCORES = (_SCORES / _SCORES.std()).astype(np.float32)
_LEAST_SPREAD = 1e-7  # In the response's spreads. Intervals cannot stretch a width of zero.
_FEWEST_SEARCHED = 500
_WORK_PER_DESCENT = 300


class Growth(NamedTuple):
    """How to grow a forest: its `rounds` of four trees, and how many cells each searches."""

    splitter: str
    rounds: int
    cells: int


@stored("forest")
@dataclass(frozen=True)
class Forest:
    """The nodes of all the trees, in one table.

    Attributes
    ----------
    roots : ndarray of shape (trees,)
    columns, thresholds : ndarray of shape (splits,)
        A row takes the second of a split's `children` if its value is above the threshold.
    children : ndarray of shape (splits, 2)
        A later split, or the complement `~i` of a leaf's position.
    leaves : ndarray of shape (leaves, 3)
        The mean of five rows or more, less `middle`, and their spread below and above it.
    """

    roots: Integers
    columns: Integers
    thresholds: Floats
    children: Integers
    leaves: Floats
    middle: float
    unit: float

    def __post_init__(self) -> None:
        """Check that every descent ends, since the arrays may come from a file."""
        splits, nodes = len(self.children), np.append(self.children, self.roots)
        shapes = self.children.shape, self.columns.shape, self.thresholds.shape
        if shapes != ((splits, 2), (splits,), (splits,)) or nodes.max(initial=-1) >= splits:
            raise ValueError("the tables of its forest do not fit together")
        if ((self.children >= 0) & (self.children <= np.arange(len(self.children))[:, None])).any():
            raise ValueError("a tree of its forest has a loop")

    def _descend(self, x: Floats) -> Integers:
        """Return the leaf of each row in each tree."""
        if not 0 <= self.columns.min(initial=0) <= self.columns.max(initial=0) < x.shape[1]:
            raise ValueError("its forest splits on a column that the rows lack")
        values, children = np.ascontiguousarray(x, np.float32).ravel(), self.children.ravel()
        if library() is not None:
            leaves = np.empty((len(self.roots), len(x)), np.int32)
            tables = {"roots": self.roots, "columns": self.columns, "children": children}
            job = Descent(
                x=values,
                thresholds=np.require(self.thresholds, float, ["C", "ALIGNED"]),
                **{name: np.require(a, np.int32, ["C", "ALIGNED"]) for name, a in tables.items()},
                leaves=leaves,
                rows=len(x),
                width=x.shape[1],
                trees=len(self.roots),
            )
            call("descend", job, _WORK_PER_DESCENT * leaves.size)
            return leaves.T
        found = np.repeat(self.roots, len(x))
        going = np.flatnonzero(found >= 0)
        nodes, starts = found[going], going % max(len(x), 1) * x.shape[1]
        while len(going):
            is_above = values.take(starts + self.columns.take(nodes)) > self.thresholds.take(nodes)
            nodes = children.take(2 * nodes + is_above)
            if nodes.min() < 0:
                found[going], still = nodes, np.flatnonzero(nodes >= 0)
                going, nodes, starts = going.take(still), nodes.take(still), starts.take(still)
        return ~found.reshape(len(self.roots), len(x)).T

    @cached_property
    def _points(self) -> Floats:
        """A few values that stand for the responses in each leaf."""
        return self.leaves[:, :1] + _SCORES * self.leaves[:, 1 + (_SCORES > 0)]

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Return each row's mean, and its quantiles in the mixture of its leaves."""
        found = np.ascontiguousarray(self._descend(x))
        points = self._points.take(found, axis=0).reshape(len(x), found.shape[1] * len(_SCORES))
        points.sort(axis=1)
        places = (normal_level(KNOTS) * points.shape[1] - 0.5).clip(0, points.shape[1] - 1)
        below, above = points[:, places.astype(int)], points[:, np.ceil(places).astype(int)]
        quantiles = below + places % 1 * (above - below) + _LEAST_SPREAD * KNOTS
        means = self.leaves[:, 0].take(found).mean(axis=1, dtype=float)
        return self.middle + self.unit * means, self.middle + self.unit * quantiles


def _summaries(leaf: Integers, y: Floats, weights: Floats) -> Floats:
    def mean(values: Floats) -> Floats:
        return np.bincount(leaf, weights * values) / np.bincount(leaf, weights)

    means = mean(y)
    gaps = y - means[leaf]
    sides = (np.sqrt(2 * mean(np.square(side))) for side in (gaps.clip(max=0), gaps.clip(0)))
    return np.column_stack([means, *sides])


def _tree(x: Floats, y: Floats, weights: Floats, splitter: str, seed: int) -> Any:
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(splitter=splitter, min_samples_leaf=_LEAST_LEAF, random_state=seed)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return tree.fit(x, y, weights, check_input=False).tree_


def grow_forest(table: Table, x: Floats, growth: Growth, seed: int) -> tuple[Forest, Floats]:
    """Return the forest, and each row's mean in the trees that left it out, one in each round."""
    rng, x = np.random.default_rng([seed, 32]), x.astype(np.float32, order="C")
    middle, unit = float(np.median(table.y)), robust_scale(table.y) or 1.0
    y, units = ((table.y - middle) / unit).clip(-1e15, 1e15), units_of(table.rows)
    # Ranks find structure among crowded responses, and the values find it among the large ones.
    target = y.clip(-6, 6) + 3.5 * pd.Series(y).rank(pct=True).to_numpy()
    most, left_out = max(_FEWEST_SEARCHED, growth.cells // x.shape[1]), np.zeros(len(y))
    trees, splits, leaves = list[tuple[Any, ...]](), 0, 0
    for turns in [deal(units, _TREES_PER_ROUND, rng) for _ in range(growth.rounds)]:
        for kept in (turns != turn for turn in range(_TREES_PER_ROUND)):
            some, seed = rng.permutation(np.flatnonzero(kept))[:most], int(rng.integers(2**31))
            tree = _tree(x[some], target[some], table.weights[some], growth.splitter, seed)
            is_split = tree.children_left >= 0
            leaf_of = np.cumsum(~is_split) - 1
            leaf = leaf_of[tree.apply(x)]
            summaries = _summaries(leaf[kept], y[kept], table.weights[kept])
            left_out[~kept] += summaries[leaf[~kept], 0] / growth.rounds
            names = np.where(is_split, splits + np.cumsum(is_split) - 1, ~(leaves + leaf_of))
            children = names[np.column_stack([tree.children_left, tree.children_right])[is_split]]
            own = names[:1], tree.feature[is_split], children, tree.threshold[is_split], summaries
            trees.append(own)
            splits, leaves = splits + len(children), leaves + len(summaries)
    *integers, thresholds, summaries = map(np.concatenate, zip(*trees, strict=True))
    roots, columns, children = (each.astype(np.int32) for each in integers)
    forest = Forest(roots, columns, thresholds, children, summaries.astype("f4"), middle, unit)
    return forest, middle + unit * left_out
