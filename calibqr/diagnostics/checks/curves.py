"""Observed shares beside the band in which a correct model keeps them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.faults import Fault
from calibqr.diagnostics.sampling import Precision
from calibqr.diagnostics.scores import Event, thinned
from calibqr.plain import Floats

_MOST_POINTS = 99
_BY_CELL = ["term", "source", "named", "cell", "n", "observed", "low", "high"]


def calibration_curve(checks: Checks) -> pd.DataFrame:
    """Return the share of PIT values at or below each level, with a simultaneous band."""
    levels = checks.scores.levels[thinned(len(checks.scores.levels), _MOST_POINTS)]
    table = _pit_shares(checks, np.zeros(len(levels)), levels)
    return table.drop(columns="start").rename(columns={"end": "level"})


def pit_histogram(checks: Checks) -> pd.DataFrame:
    """Return the density of the PIT values in bins, with a simultaneous band."""
    levels, bins = checks.scores.levels, 20 if checks.size >= 400 else 10
    if len(levels) > bins:
        aims = np.arange(1, bins) / bins
        levels = np.unique(levels[np.abs(levels - aims[:, None]).argmin(axis=1)])
    table = _pit_shares(checks, np.append(0.0, levels), np.append(levels, 1.0))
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


def shares_by_cell(checks: Checks, faults: list[Fault], event: Event | None) -> pd.DataFrame:
    """Return an event's share in every cell, with a band that is simultaneous over them all.

    Terms that a finding names for this kind of event come first, then the most uneven.
    """
    cuts = checks.partitions
    if event is None or not cuts:
        return pd.DataFrame(columns=_BY_CELL).astype({"named": bool})
    is_bias = event is checks.median
    named = {id(f.partition) for f in faults if (f.event is checks.median) == is_bias}
    measured, unevenness = [], []
    for cut in cuts:
        cells = cut.cells.astype(int)
        precision, (least, most) = checks.sampling.precision(cells), checks.shares(event, cells)
        measured.append([np.bincount(cells), precision.size, precision.shape, least, most])
        unevenness.append(_unevenness(most, precision.size))
    count, size, shape, least, most = np.concatenate(measured, axis=1)
    owner = np.repeat(np.arange(len(cuts)), [len(cut) for cut in cuts])
    tails = np.array([checks.cell_tail(cut) for cut in cuts])[owner]
    facts = [(cut.term, cut.source, id(cut) in named) for cut in cuts]
    table = pd.DataFrame(facts, columns=_BY_CELL[:3]).take(owner)
    table = table.assign(
        cell=[label for cut in cuts for label in cut.labels],
        n=count.astype(int),
        **_banded(Precision(size, shape), event.chance, tails, least, most),
    )
    order = np.lexsort([owner, -np.array(unevenness)[owner], ~table["named"]])
    return table.take(order).reset_index(drop=True)


def _unevenness(shares: Floats, sizes: Floats) -> float:
    """Return the G statistic for one common share, standardised by its degrees of freedom."""
    from scipy.special import rel_entr

    shares = np.clip(shares, 0, 1)
    common, freedom = np.average(shares, weights=sizes), len(shares) - 1
    statistic = 2 * sizes @ (rel_entr(shares, common) + rel_entr(1 - shares, 1 - common))
    return float((statistic - freedom) / np.sqrt(2 * freedom))


def _pit_shares(checks: Checks, starts: Floats, ends: Floats) -> pd.DataFrame:
    scores, mean = checks.scores, checks.sampling.mean
    shares = []
    for start, end in zip(starts, ends, strict=True):
        least = most = drawn = mean(scores.drawn_between(start, end))
        # Drawn PIT values settle ties exactly only where the whole quantile function is known.
        if not scores.whole:
            event = scores.between(start, end)
            least, most = mean(event.surely), mean(event.possibly)
        shares.append([least, most, drawn])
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
