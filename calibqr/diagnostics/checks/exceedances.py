"""Exceedances of outer quantiles: the backtest of one tail, and the check of a fit's far tails."""

import numpy as np
import pandas as pd

from calibqr.diagnostics.checks import remedies
from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.clustering import clustering_findings, clustering_p_values
from calibqr.diagnostics.findings import Finding, too_few
from calibqr.phrases import listed, nominal, number, p_value

COLUMNS = ["level", "side", "expected", "observed", "tied", "low", "high", "p_value", "verdict"]
_FAR, _DECADES = 0.01, 6
# A level can pass once this many exceedances are expected.
_ENOUGH_EXPECTED = 5 - 1e-9


def _levels(checks: Checks) -> list[float]:
    """Return all the levels of one tail, or else the far levels on both sides."""
    scores = checks.scores
    if scores.one_sided:
        return list(scores.levels.tolist())
    if not scores.whole:
        far = [tau for tau in scores.levels.tolist() if min(tau, 1 - tau) < _FAR + 1e-9]
        return _reached(checks, far)
    # Go out to a tenth of an expected exceedance, since two or three there are already evidence.
    chances = [_FAR / 10**power for power in range(_DECADES)]
    chances = [chance for chance in chances if chance == _FAR or chance * checks.size >= 0.1]
    return _reached(
        checks, sorted(round(t, 12) for chance in chances for t in (chance, 1 - chance))
    )


def _reached(checks: Checks, far: list[float]) -> list[float]:
    """Leave out the far levels on a side that censoring hides."""
    if (curve := checks.censored_curve) is None:
        return far
    low, high = curve.levels[[0, -1]]
    return [tau for tau in far if (low <= _FAR if tau < 0.5 else high >= 1 - _FAR)]


def exceedance_tail(checks: Checks) -> float:
    """Return the significance level of the one-sided test of exceedances at one quantile."""
    # Levels in one tail have no tests of an interval or a curve, so their error rates go here too.
    families = ("tails", "coverage", "curve", "bias") if checks.scores.one_sided else ("tails",)
    return sum(ALARM[family] for family in families) / (2 * len(_levels(checks)))


def exceedance_table(checks: Checks) -> pd.DataFrame:
    """Count the responses beyond each outer quantile, and test each count.

    The test is the exact binomial one, with the smaller tail doubled. With weights, the counts
    are weighted shares times the number of rows, and under censoring they are estimates.
    """
    scores, n = checks.scores, len(checks.rows)
    if not (levels := _levels(checks)):
        return pd.DataFrame(columns=[*COLUMNS, "clustering_p_value"])
    events = list(map(scores.within, levels))
    tail, (surely, possibly, precision) = exceedance_tail(checks), checks.overall(events)
    chance, least, most = np.round([[1 - e.chance for e in events], 1 - possibly, 1 - surely], 12)
    often, seldom = precision.at_least(least, chance), precision.at_most(most, chance)
    low, high = precision.band(chance, tail)
    is_held = np.array([scores.has_tails or scores.was_fitted(tau) for tau in levels])
    # Far tails that are too heavy err on the safe side.
    failed = ((often < tail) & is_held) | ((seldom < tail) & scores.one_sided)
    cases = [failed, np.minimum(often, seldom) < tail, precision.size * chance < _ENOUGH_EXPECTED]
    columns = [
        levels,
        ["above" if event.start == 0 else "below" for event in events],
        *np.round(n * np.array([chance, least, most - least]), 9),
        n * np.maximum(low - (most - least), 0),
        n * high,
        np.minimum(2 * np.minimum(often, seldom), 1),
        np.select(cases, ["fail", "note", "unknown"], "pass"),
    ]
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    if checks.rows.weights is None and scores.censored is None:
        table = table.assign(low=np.ceil(table["low"]), high=np.floor(table["high"]))
    return table.assign(clustering_p_value=clustering_p_values(checks, events))


def exceedance_findings(checks: Checks, table: pd.DataFrame) -> list[Finding]:
    """Return a finding for each miscalibrated tail, or one for both, and one on clustering."""
    if table.empty:
        return []
    check = "exceedances" if checks.scores.one_sided else "tails"
    off = table[table["verdict"].isin(["fail", "note"])].sort_values(["verdict", "p_value"])
    findings = [_miss(checks, check, row) for row in off.drop_duplicates("side").itertuples()]
    return [*(findings or [_no_miss(checks, check, table)]), *clustering_findings(checks, table)]


def _facts(checks: Checks, row: pd.Series) -> str:
    rows = checks.rows.phrase + ", counted by weight," * (checks.rows.weights is not None)
    count = "an estimated " * (checks.scores.censored is not None) + number(row.observed)
    return (
        f"{count} of {rows} lie {row.side} the {nominal(row.level)} "
        f"quantile, where {number(row.expected)} are expected"
    )


def _miss(checks: Checks, check: str, row: pd.Series) -> Finding:
    scores, is_upper, is_often = checks.scores, row.side == "above", row.observed > row.expected
    facts = f"{_facts(checks, row)} ({p_value(row.p_value, named=True)})"
    if scores.one_sided:
        fault = f"The quantiles are too {'low' if is_often == is_upper else 'high'}"
        return Finding(check, None, "fail", f"{fault}: {facts}. {remedies.recalibration(checks)}")
    side, weight = "upper" if is_upper else "lower", "light" if is_often else "heavy"
    fault = f"The predicted {side} tail is too {weight}"
    advice = "Levels that far out err on the safe side."
    if is_often:
        advice = (
            "Levels that far out understate the risk. Look at the worst misses for data errors."
        )
    if is_often and row.verdict == "note":
        advice = remedies.more_levels(checks)
    return Finding(check, None, row.verdict, f"{fault}: {facts}. {advice}")


def _no_miss(checks: Checks, check: str, table: pd.DataFrame) -> Finding:
    passed = table[table["verdict"] == "pass"]
    if passed.empty:
        row = next(table.iloc[::-1].nlargest(1, "expected").itertuples())
        subject = "the quantiles" if checks.scores.one_sided else "the far tails"
        return too_few(check, f"{subject} are right", _facts(checks, row))
    levels = listed([nominal(tau) for tau in passed["level"]], most=8)
    message = f"Exceedances are as frequent as stated, within chance, at {levels}."
    if len(passed) < len(table):
        message += " Levels further out need more rows."
    return Finding(check, None, "pass", message)
