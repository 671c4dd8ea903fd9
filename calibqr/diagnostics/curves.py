"""Observed shares beside the band in which a correct model keeps them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibqr.diagnostics.checks import ALARM, Checks
from calibqr.diagnostics.sampling import Precision
from calibqr.diagnostics.scores import Event, thinned
from calibqr.plain import Floats

_MOST_POINTS = 99
_BY_CELL = ["term", "source", "factor", "named", "cell", "n", "observed", "low", "high"]


def calibration_curve(checks: Checks) -> pd.DataFrame:
    """Return the share of ranks at or below each level, with a simultaneous band."""
    levels = checks.scores.levels[thinned(len(checks.scores.levels), _MOST_POINTS)]
    table = _rank_shares(checks, np.zeros(len(levels)), levels)
    return table.drop(columns="start").rename(columns={"end": "level"})


def pit_histogram(checks: Checks) -> pd.DataFrame:
    """Return the density of the ranks in bins, with a simultaneous band."""
    levels, bins = checks.scores.levels, 20 if checks.size >= 400 else 10
    if len(levels) > bins:
        aims = np.arange(1, bins) / bins
        levels = np.unique(levels[np.abs(levels - aims[:, None]).argmin(axis=1)])
    table = _rank_shares(checks, np.append(0.0, levels), np.append(levels, 1.0))
    shares = ["observed", "low", "high"]
    table[shares] = table[shares].div(table["end"] - table["start"], axis=0)
    return table


def coverage_curve(checks: Checks) -> pd.DataFrame:
    """Return the coverage of central intervals, ends included, with a simultaneous band."""
    scores, mean = checks.scores, checks.sampling.mean
    pairs = scores.central_pairs()
    pairs = [pairs[position] for position in thinned(len(pairs), 25)]
    events = (scores.between(*pair) for pair in {*pairs, scores.ends})
    chance, least, most = np.transpose(
        sorted((event.chance, mean(event.surely), mean(event.possibly)) for event in events)
    )
    tail = ALARM["curve"] / (2 * len(chance))
    return pd.DataFrame({"level": chance, **_banded(checks.precision, chance, tail, least, most)})


def shares_by_cell(checks: Checks, event: Event | None) -> pd.DataFrame:
    """Return an event's share in every cell, with a band that is simultaneous over them all.

    Terms that a finding names for this kind of event come first, then those that stray furthest.
    """
    cuts = checks.partitions
    if event is None or not cuts:
        return pd.DataFrame(columns=_BY_CELL)
    sizes, measured = [len(cut) for cut in cuts], []
    for cut in cuts:
        cells, means = cut.cells.astype(int), checks.sampling.cell_means
        precision = checks.sampling.precision(cells)
        shares = [means(event.surely, cells), means(event.possibly, cells)]
        measured.append([np.bincount(cells), precision.size, precision.shape, *shares])
    count, size, shape, least, most = np.concatenate(measured, axis=1)
    tails = np.repeat([checks.cell_tail(cut) for cut in cuts], sizes)
    is_bias = event is checks.median
    named = {id(f.partition) for f in checks.faults if (f.event is checks.median) == is_bias}
    facts = pd.DataFrame([(cut.term, cut.source, cut.factor, id(cut) in named) for cut in cuts])
    table = facts.loc[facts.index.repeat(sizes)].set_axis(_BY_CELL[:4], axis=1)
    table = table.assign(
        cell=[label for cut in cuts for label in cut.labels],
        n=count.astype(int),
        **_banded(Precision(size, shape), event.chance, tails, least, most),
    )
    gap = np.maximum(event.chance - most, least - event.chance) * np.sqrt(size)
    strays = pd.Series(gap, index=table.index).groupby(level=0).transform("max")
    return table.iloc[np.lexsort([table.index, -strays, ~table["named"]])].reset_index(drop=True)


def _rank_shares(checks: Checks, starts: Floats, ends: Floats) -> pd.DataFrame:
    scores, mean = checks.scores, checks.sampling.mean
    shares = []
    for start, end in zip(starts, ends, strict=True):
        event = scores.ranked_between(start, end)
        readings = [event.surely, event.possibly, scores.drawn_between(start, end)]
        shares.append([mean(event.surely)] * 3 if scores.whole else list(map(mean, readings)))
    tail = ALARM["curve"] / (2 * len(starts))
    band = _banded(checks.precision, ends - starts, tail, *np.transpose(shares))
    return pd.DataFrame({"start": starts, "end": ends, **band})


def _banded(
    precision: Precision,
    chance: ArrayLike,
    tail: ArrayLike,
    least: Floats,
    most: Floats,
    shown: Floats | None = None,
) -> dict[str, Floats]:
    """Widen the band by the ties, so that `shown` leaves it just when every reading would."""
    shown = most if shown is None else shown
    low, high = precision.band(chance, tail)
    return {
        "observed": shown,
        "low": np.maximum(low - (most - shown), 0),
        "high": np.minimum(high + (shown - least), 1),
    }
