"""Findings on the evidence itself: rows left out or seen before, and extrapolation."""

import math
from collections.abc import Mapping

from calibqr.calibration.outcome import Outcome
from calibqr.design.design import Design
from calibqr.design.extrapolation import outside_range, well_outside_range
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.findings import Finding
from calibqr.diagnostics.observations import Observations
from calibqr.errors import counted
from calibqr.phrases import listed, nominal, percent
from calibqr.plain import Flags

_MOST_COLUMNS = 3
UNKNOWN_REUSE = Finding(
    "rows used",
    None,
    "note",
    "The fit was saved without its rows, so it cannot tell whether it has seen these. If it has, "
    "the figures are optimistic.",
)

EXACT = Finding(
    "exact",
    None,
    "note",
    "The predictions equal the responses but for rounding, so there is no uncertainty to calibrate "
    "and the ECE means nothing. If that is unexpected, a predictor gives the response away.",
)


def row_findings(rows: Observations, crossed: Flags) -> list[Finding]:
    """Report rows that could not be scored, that the fit has seen, or whose quantiles cross."""
    findings = []
    if lost := sum(rows.left_out.values()):
        message = (
            f"{counted(lost)} could not be scored: {rows.losses}. "
            f"Every figure is on the other {len(rows):,}."
        )
        findings.append(Finding("left out", None, "note", message))
    uses = {"train": "to train it", "validation": "to choose it", "holdout": "to size interval()"}
    seen = [f"{rows.used[part]:,} {use}" for part, use in uses.items() if rows.used.get(part)]
    if count := rows.used.get("conformalize"):
        message = (
            f"{count:,} of these rows calibrated the quantiles in conformalize(), so they agree "
            "with them by construction and are no longer evidence. Evaluate on new rows."
        )
        findings.append(Finding("rows conformalized", None, "note", message))
    is_optimistic = rows.used.get("train") or rows.used.get("validation")
    if seen and rows.label != "out-of-fold" and (is_optimistic or rows.label != "holdout"):
        effect = (
            "the figures are optimistic" if is_optimistic else "interval() is not judged on them"
        )
        message = (
            f"These rows were used in fitting the model ({listed(seen)}), so {effect}. "
            "Evaluate on rows it has not seen."
        )
        findings.append(Finding("rows used", None, "note", message))
    if crossed.any():
        message = (
            f"Quantiles cross in {counted(int(crossed.sum()))} of {len(rows):,} "
            f"({percent(float(crossed.mean()))}). They were sorted before scoring; sort them in "
            "use too, which never raises the pinball loss."
        )
        findings.append(Finding("crossing", None, "note", message))
    return findings


def censoring_findings(checks: Checks) -> list[Finding]:
    """Say how censored rows were checked, and which levels they hide."""
    if (curve := checks.censored_curve) is None:
        return []
    rows, levels = checks.rows, checks.scores.levels
    message = (
        f"{percent(rows.sampling.mean(rows.is_censored))} of the {rows.phrase} are censored, so "
        "each share is an estimate."
    )
    if len(curve.levels) < len(levels):
        message += (
            f" They can check only the quantiles from {nominal(curve.levels[0])} to "
            f"{nominal(curve.levels[-1])}, and the ECE is over those. Coverage by group rests on "
            "the end that is seen."
        )
    return [Finding("censoring", None, "note", message)]


def limit_findings(rows: Observations, outcome: Outcome) -> list[Finding]:
    """Report responses beyond a floor or cap that the training rows suggested."""
    (low, high), y = outcome.support, rows.y
    sides = (
        ("below", outcome.floor, (low <= y) & (y < outcome.floor), "(-math.inf, None)"),
        ("above", outcome.cap, (outcome.cap < y) & (y <= high), "(None, math.inf)"),
    )
    return [
        Finding(
            "limit",
            None,
            "note",
            f"The model never predicts {side} {limit:.12g}, which many training responses equal, "
            f"but the response is {side} it in {beyond.sum():,} of {rows.phrase}. If that is no "
            f"real limit, refit with support={fix}.",
        )
        for side, limit, beyond, fix in sides
        if beyond.any()
    ]


def unchecked_findings(columns: Mapping[str, list[str]]) -> list[Finding]:
    """Name the columns that could not be checked. `columns` maps each reason to its names."""
    return [
        Finding("columns", None, "note", f"Not checked, {reason}: {listed(names, most=8)}.")
        for reason, names in columns.items()
        if names
    ]


def range_findings(rows: Observations, design: Design, training_rows: int) -> list[Finding]:
    """Name the variables that leave their training range more often or further than by chance."""
    # A new row from the same source is outside the range with chance 2 / (n + 1).
    expected = 2 * len(rows) / (training_rows + 1)
    usual, clean = 5 * expected + 3 * math.sqrt(expected), rows.table()
    far = {each.name for each in well_outside_range(design, clean)}
    strays = [
        each for each in outside_range(design, clean) if each.rows > usual or each.name in far
    ]
    findings = [
        Finding(
            "extrapolation",
            each.name,
            "note",
            f"{each.name} is outside its training range ({each.limits}) in {each.rows:,} of "
            f"{rows.phrase}. Predictions there are extrapolations, with no guarantee: train on "
            "rows that cover it.",
        )
        for each in strays[:_MOST_COLUMNS]
    ]
    if others := [each.name for each in strays[_MOST_COLUMNS:]]:
        message = f"Also outside the training range: {listed(others, most=8)}."
        findings.append(Finding("extrapolation", None, "note", message))
    return findings
