"""Calibration curves, PIT histograms and coverage tables, with acceptance bands and verdicts."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from calibqr.calibration.precision import Precision
from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.exceedances import exceedance_tail
from calibqr.diagnostics.checks.faults import CellTest
from calibqr.diagnostics.findings import ENOUGH_ROWS
from calibqr.diagnostics.scores import Event, thinned
from calibqr.plain import Floats

_MOST_POINTS, _MOST_INTERVALS = 99, 25
_BY_CELL = [
    *["term", "source", "named", "cell", "n", "observed", "low", "high"],
    *["verdict", "level", "width", "departure", "is_group"],
]


def calibration_curve(checks: Checks) -> pd.DataFrame:
    """Return the share of PIT values at or below each level, with a simultaneous band."""
    scores, curve = checks.scores, checks.censored_curve
    levels = scores.levels if curve is None else curve.levels
    levels = levels[shown := thinned(len(levels), _MOST_POINTS)]
    tail = exceedance_tail(checks) if scores.one_sided else ALARM["curve"] / (2 * len(levels))
    if curve is not None:
        shares, precision = curve.shares[shown], checks.precision.times(curve.information[shown])
        fitted = list(map(scores.was_fitted, levels))
        band = _banded(precision, levels, tail, shares, shares, shares, fitted)
        return pd.DataFrame({"level": levels, **band})
    table = _pit_shares(checks, np.zeros(len(levels)), levels, tail)
    return table.drop(columns="start").rename(columns={"end": "level"})


def pit_histogram(checks: Checks) -> pd.DataFrame:
    """Return the density of the PIT values in bins, with a simultaneous band."""
    levels, bins = checks.scores.levels, 20 if checks.size >= 400 else 10
    if len(levels) > bins:
        aims = np.arange(1, bins) / bins
        levels = np.unique(levels[np.abs(levels - aims[:, None]).argmin(axis=1)])
    tail = ALARM["histogram"] / (2 * (len(levels) + 1))
    table = _pit_shares(checks, np.append(0.0, levels), np.append(levels, 1.0), tail)
    if (curve := checks.censored_curve) is not None:
        table = table[
            (table["start"] <= curve.levels[-1]) & (table["end"] >= curve.levels[0])
        ].copy()
    shares = ["observed", "low", "high"]
    table[shares] = table[shares].div(table["end"] - table["start"], axis=0)
    # If the levels lie in one tail, only the test of exceedances can fail.
    return table.replace({"verdict": {"fail": "note"}}) if checks.scores.one_sided else table


def interval_tests(checks: Checks) -> list[tuple[Event, float]]:
    """Return the intervals whose coverage is tested, each with its significance level."""
    scores, main = checks.scores, checks.intervals
    if scores.one_sided:
        return [(scores.within(tau), 2 * exceedance_tail(checks)) for tau in scores.levels.tolist()]
    every = scores.central_pairs()
    pairs = {every[position] for position in thinned(len(every), _MOST_INTERVALS)}
    if scores.fitted is not None:
        pairs |= {pair for pair in every if scores.was_fitted(*pair)}
    others = sorted(pairs - {(event.start, event.end) for event in main})
    return [
        *((event, ALARM["coverage"] / len(main)) for event in main),
        *((scores.between(*pair), ALARM["other intervals"] / len(others)) for pair in others),
    ]


def coverage_curve(checks: Checks) -> pd.DataFrame:
    """Return the coverage of central intervals, ends included, with a simultaneous band."""
    tests = sorted(interval_tests(checks), key=lambda t: t[0].chance)
    chance, alarm = np.transpose([(event.chance, alarm) for event, alarm in tests])
    least, most, precision = checks.overall(event for event, _ in tests)
    fitted = [checks.scores.was_fitted(event.start, event.end) for event, _ in tests]
    band = _banded(precision, chance, alarm / 2, least, most, most, fitted)
    table = pd.DataFrame({"level": chance, **band})
    return table[[checks.reaches(event) for event, _ in tests]].reset_index(drop=True)


def shares_by_cell(checks: Checks, tests: Sequence[CellTest]) -> pd.DataFrame:
    """Return one event's share in every cell, with the band and the verdict of its test.

    Terms that a finding names come first, then the most uneven.
    """
    if not tests:
        return pd.DataFrame(columns=_BY_CELL).astype({"named": bool, "is_group": bool})
    tests = sorted(tests, key=lambda test: (not test.fails, -_unevenness(test)))
    cuts, event = [test.partition for test in tests], tests[0].event
    measured = [
        [*astuple(t.precision), t.least, t.most, t.floor, t.ceiling, t.rare | t.common]
        for t in tests
    ]
    size, shape, least, most, floor, ceiling, failed = np.concatenate(measured, axis=1)
    owner = np.repeat(np.arange(len(cuts)), [len(cut) for cut in cuts])
    precision, tails = Precision(size, shape), np.array([checks.cell_tail(c) for c in cuts])[owner]
    low = precision.lowest(floor, tails)
    high = np.minimum(precision.highest(ceiling, tails) + most - least, 1)
    facts = [(c.term, c.source, t.fails, c.has_levels) for c, t in zip(cuts, tests, strict=True)]
    table = pd.DataFrame(facts, columns=[*_BY_CELL[:3], "is_group"]).take(owner)
    gap = np.clip(event.chance, least, most) - event.chance
    widths: Floats | float = np.nan
    if event is checks.covered and not checks.scores.one_sided:
        width = checks.band.upper - checks.band.lower
        widths = np.concatenate([checks.sampling.cell_means(width, cut.cells) for cut in cuts])
    table = table.assign(
        cell=[label for cut in cuts for label in cut.labels],
        n=np.concatenate([np.bincount(cut.cells) for cut in cuts]),
        observed=most,
        low=low,
        high=high,
        verdict=np.select([failed > 0, size < ENOUGH_ROWS], ["fail", "unknown"], "pass"),
        level=event.chance,
        width=widths,
        departure=gap * np.sqrt(size / (event.chance * (1 - event.chance))),
    )
    return table[_BY_CELL].reset_index(drop=True)


def _unevenness(test: CellTest) -> float:
    """Return the G statistic of homogeneity, standardised by its degrees of freedom."""
    from scipy.special import rel_entr

    shares, sizes = np.clip(test.most, 0, 1), test.precision.size
    common, freedom = np.average(shares, weights=sizes), len(shares) - 1
    statistic = 2 * sizes @ (rel_entr(shares, common) + rel_entr(1 - shares, 1 - common))
    return float((statistic - freedom) / np.sqrt(2 * freedom))


def _pit_shares(checks: Checks, starts: Floats, ends: Floats, tail: float) -> pd.DataFrame:
    scores, mean = checks.scores, checks.sampling.mean
    bins, precision = list(zip(starts, ends, strict=True)), checks.precision
    least = most = shown = np.array([mean(scores.drawn_between(*each)) for each in bins])
    if scores.censored is not None or not scores.settles_ties:
        least, most, precision = checks.overall(scores.between(*each) for each in bins)
        shown = shown if scores.censored is None else most
    fitted = [scores.was_fitted(*each) for each in bins]
    band = _banded(precision, ends - starts, tail, least, most, shown, fitted)
    return pd.DataFrame({"start": starts, "end": ends, **band})


def _banded(
    precision: Precision,
    chance: ArrayLike,
    tail: ArrayLike,
    least: Floats,
    most: Floats,
    shown: Floats,
    fitted: Sequence[bool],
) -> dict[str, np.ndarray]:
    """Widen the band so that `shown` leaves it only if it would however ties are counted."""
    low, high = precision.band(chance, tail)
    outside = np.minimum(precision.at_most(most, chance), precision.at_least(least, chance)) < tail
    return {
        "observed": shown,
        "low": np.maximum(low - (most - shown), 0),
        "high": np.minimum(high + (shown - least), 1),
        "verdict": np.where(outside, np.where(fitted, "fail", "note"), "pass"),
    }
