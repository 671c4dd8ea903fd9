"""The columns that the trees and the kernel machine learn from."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from calibqr.data.folds import time_ticks
from calibqr.models.encoder.additive import Additive
from calibqr.models.encoder.encoder import Encoder, Inputs
from calibqr.models.encoder.preparation import Preparation
from calibqr.models.ensemble.layers import knots_z
from calibqr.models.ensemble.recipe import Recipe
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers

KNOTS = knots_z(Recipe.knots)
_FEWEST_GROUPS, _CLEAR_TREND = 8, 0.001


class Columns(NamedTuple):
    """Two views of the same inputs, each as (rows, columns).

    `ranked` spreads crowded values apart, and `natural` keeps their distances but for outliers.
    """

    ranked: Floats
    natural: Floats

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        """Rearrange a network's inputs."""
        if not len(inputs.straight):  # No predictor varies, which leaves the constant.
            return cls(inputs.dense.T, inputs.dense.T)
        dense = inputs.dense[:-1]
        return cls(np.vstack([dense, inputs.straight[len(dense) :]]).T, inputs.straight.T)


class Table(NamedTuple):
    """Training rows with their encoder, their columns, their targets and weights of mean 1.

    The targets `y` are less the `drift`, which is the numeric features times the `slopes`.
    """

    rows: Sample
    encoder: Encoder
    columns: Columns
    y: Floats
    weights: Floats
    slopes: Floats
    drift: Floats

    @classmethod
    def of(cls, rows: Sample, seed: int) -> Self:
        """Encode some rows. No row's own response is in its columns."""
        work, y = Preparation(rows, np.random.default_rng([seed, 30])), point_targets(rows)
        features = rows.features()
        slopes = _slopes_in_time(rows, features.numeric, y)
        y = y - (drift := features.numeric @ slopes)
        if work.many_levelled:
            # Ranks keep apart the levels whose responses are small beside those of others.
            ranks, flat = pd.Series(y).rank().to_numpy(), np.zeros(work.encoder.width - 1)
            work.rows = rows.with_targets(ranks, ranks)
            work.encoder = replace(work.encoder, centre=Additive(ranks.mean(), flat))
            work.target_encode(is_event=False)
        inputs = work.encode(np.arange(len(rows)), features)
        return cls(rows, work.encoder, Columns.of(inputs), y, work.weights, slopes, drift)


def _slopes_in_time(rows: Sample, numeric: Floats, y: Floats) -> Floats:
    """Return the slope on a column that runs with the rows' time, if it is clear; 0 on the others.

    Trees would spend their splits on a trend, and predict all later rows from the latest leaves.
    """
    slopes = np.zeros(numeric.shape[1])
    if rows.time is not None:
        from scipy import stats

        ordered = numeric[np.argsort(time_ticks(rows.time), kind="stable")]
        for j in np.flatnonzero(
            (np.diff(ordered, axis=0) >= 0).all(axis=0) & (ordered[-1] > ordered[0])
        )[:1]:
            line = stats.linregress(numeric[:, j], y)
            slopes[j] = line.slope * (line.pvalue < _CLEAR_TREND)
    return slopes


def units_of(rows: Sample) -> Integers:
    """Return what is left out together to predict a row: its group, if there are several."""
    if rows.groups is None or len(np.unique(rows.groups)) < _FEWEST_GROUPS:
        return np.arange(len(rows))
    return rows.groups


def point_targets(rows: Sample) -> Floats:
    """Return one target for each row, on the link's scale."""
    return rows.outcome.link.forward(rows.y) if rows.targets is None else rows.middle_targets()
