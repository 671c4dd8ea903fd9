"""Whether exceedances come in clusters over time, as when a model misses changes in volatility."""

import numpy as np
import pandas as pd

from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.columns import as_numbers
from calibqr.diagnostics.findings import Finding, too_few
from calibqr.diagnostics.scores import Event, thinned
from calibqr.phrases import listed, nominal, p_value
from calibqr.plain import Flags, Floats, Integers

_MOST_LEVELS, _PERMUTATIONS, _ENOUGH_AS_EXTREME = 4, 1999, 30
_ENOUGH_EXCEEDANCES, _FEW_TIES = 10, 0.1


def clustering_p_value(exceeded: Flags, times: Integers | None = None) -> float:
    """Return the p-value of a permutation test that exceedances fall at random along the rows.

    The statistic is the sum of the log durations between them, which clusters make small. Sampling
    stops once enough permutations are as extreme, and the p-value stays exact (Besag and Clifford).
    Given the rows' increasing `times`, whole times are permuted, so that their rows stay together.
    """
    n, places = len(exceeded), np.flatnonzero(exceeded)

    def spacing(ordered: Integers) -> float:
        return float(np.log(np.diff(ordered, append=ordered[0] + n)).sum())

    def permuted() -> Integers:
        if times is None:
            return np.sort(random.choice(n, len(places), replace=False, shuffle=False))
        order, moved = random.permutation(len(sizes)), np.empty_like(sizes)
        moved[order] = sizes[order].cumsum() - sizes.cumsum()[order]
        return np.sort(places + moved[times[places]])

    sizes = np.zeros(0, dtype=int) if times is None else np.bincount(times)
    observed, as_extreme, random = spacing(places), 0, np.random.default_rng(0)
    for tried in range(1, _PERMUTATIONS + 1):
        as_extreme += spacing(permuted()) <= observed + 1e-9
        if as_extreme == _ENOUGH_AS_EXTREME:
            return as_extreme / tried
    return (as_extreme + 1) / (_PERMUTATIONS + 1)


def _is_applicable(checks: Checks) -> bool:
    return checks.rows.time is not None and not checks.scores.raw and checks.rows.ends is None


def clustering_p_values(checks: Checks, events: list[Event]) -> Floats:
    """Test the exceedances at up to four of the levels; NaN where there is no valid test."""
    rows, values = checks.rows, np.full(len(events), np.nan)
    if not _is_applicable(checks) or rows.groups is not None:
        return values
    # Rows of one time come in random order, so that the order of the table plays no part.
    order = np.lexsort([np.random.default_rng(0).random(len(rows)), as_numbers(rows.time)])
    # Rows that share a time's shock exceed together, which no forecast could prevent.
    times = checks.sampling.times if checks.sampling.length else None
    times = None if times is None or times.max() + 1 == len(rows) else times[order]
    for position in thinned(len(events), _MOST_LEVELS):
        event = events[position]
        exceeded, tied = ~event.possibly, event.possibly & ~event.surely
        # With ties, even a correct model's chance of an exceedance varies from row to row.
        if exceeded.sum() >= 2 and tied.sum() <= _FEW_TIES * exceeded.sum():
            values[position] = clustering_p_value(exceeded[order], times)
    return values


def clustering_findings(checks: Checks, table: pd.DataFrame) -> list[Finding]:
    """Say whether the exceedances cluster, or why that could not be tested."""
    if not _is_applicable(checks):
        return []
    tested = table.dropna(subset="clustering_p_value").sort_values("clustering_p_value")
    has_ties = (table["tied"] > _FEW_TIES * table["observed"]).any()
    if checks.rows.groups is not None or (tested.empty and has_ties):
        why = "rows of a group are not independent"
        why = "responses often equal their quantiles" if checks.rows.groups is None else why
        message = f"Clustering of exceedances in time is not tested, since {why}."
        return [Finding("clustering", None, "note", message)]
    if len(tested) and tested["clustering_p_value"].iloc[0] <= ALARM["clustering"] / len(tested):
        worst = tested.iloc[0]
        message = (
            f"Exceedances of the {nominal(worst['level'])} quantile cluster in time (permutation "
            f"test, {p_value(worst['clustering_p_value'], named=True)}). After one, the next is "
            "likelier than stated: let the quantiles respond to recent errors or volatility."
        )
        return [Finding("clustering", None, "fail", message)]
    enough = tested[tested["observed"] >= _ENOUGH_EXCEEDANCES]
    if enough.empty:
        detail = f"that takes about {_ENOUGH_EXCEEDANCES} of them at one level"
        return [too_few("clustering", "exceedances cluster in time", detail)]
    levels = listed([nominal(tau) for tau in sorted(enough["level"])])
    message = f"Exceedances are scattered over time as chance would have it, at {levels}."
    return [Finding("clustering", None, "pass", message)]
