"""Findings on calibration over all the rows: bias, coverage, and the shape of the curve."""

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import weighted_quantile
from calibqr.diagnostics.checks import remedies
from calibqr.diagnostics.checks.calibration_tests import ALARM, Checks
from calibqr.diagnostics.checks.curves import interval_tests
from calibqr.diagnostics.checks.faults import CellTest, accounts_for
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, hidden, too_few
from calibqr.diagnostics.scores import Event
from calibqr.phrases import nominal, number, percent

# A significant gap is called slight below this many standard deviations of one row.
_SLIGHT = 0.05
_NOTABLE_TIES = 0.005
_UNFITTED = "unfitted levels"
_LOCAL = "That comes from the groups or regions named in these findings."


def overall_findings(
    checks: Checks, faults: list[CellTest], curve: pd.DataFrame, histogram: pd.DataFrame
) -> list[Finding]:
    """Return the findings on bias and coverage, and on the shape unless those explain it."""
    bias = _bias(checks, faults)
    findings = [*_coverage(checks, faults, biased=bias.verdict == "fail"), bias]
    shape = _shape(checks, curve, histogram)
    explained = faults or any(finding.verdict == "fail" for finding in findings)
    if shape.verdict != "fail" or not explained:
        findings.append(shape)
    # One note is enough for all that is wrong between the fitted levels.
    unfitted = [finding for finding in findings if finding.check == _UNFITTED]
    return [finding for finding in findings if finding not in unfitted[1:]]


def _unfitted(checks: Checks, facts: str) -> Finding:
    return Finding(_UNFITTED, None, "note", f"{facts} {remedies.more_levels(checks)}")


def _slightly(share: float, chance: float) -> str:
    return "slightly " if abs(share - chance) < _SLIGHT * np.sqrt(chance * (1 - chance)) else ""


def _coverage(checks: Checks, faults: list[CellTest], biased: bool) -> list[Finding]:
    notes: list[Finding] = []
    tests = interval_tests(checks)
    for event, alarm in tests:
        direction = checks.direction(event, alarm)
        if not direction:
            continue
        facts = f"The {_covers(checks, event)}."
        if not checks.scores.was_fitted(event.start, event.end):
            notes.append(_unfitted(checks, facts))
            continue
        if accounts_for(faults, checks, event, alarm, direction):
            return [Finding("coverage", None, "note", f"{facts} {_LOCAL}")]
        if biased and _is_shifted(checks, event):
            return [Finding("coverage", None, "note", f"{facts} The bias accounts for that.")]
        degree = _slightly(checks.share(event)[1], event.chance)
        fault = f"{degree}too {'narrow' if direction < 0 else 'wide'}"
        message = (
            f"Intervals are {fault}: the {_covers(checks, event)}. {_width_advice(checks, event)}"
        )
        return [Finding("coverage", None, "fail", message)]
    if notes:
        return notes
    event = checks.intervals[0]
    if not checks.reaches(event):
        return [hidden("coverage", f"an end of the {checks.name(event)}")]
    if (size := checks.size_for(event)) < ENOUGH_ROWS or size * (1 - event.chance) < 5 - 1e-9:
        facts = f"the {_covers(checks, event)}{checks.size_in_words}"
        return [too_few("coverage", "coverage is right", facts)]
    message = f"Coverage is as stated, within chance: the {_covers(checks, event)}."
    return [Finding("coverage", None, "pass", message)]


def _covers(checks: Checks, event: Event) -> str:
    least, most = checks.share(event)
    ties = f" ({percent(least)} without those on an end)" if most - least >= _NOTABLE_TIES else ""
    return f"{checks.name(event)} cover {percent(most)} of {checks.rows.phrase}{ties}"


def _is_shifted(checks: Checks, event: Event) -> bool:
    """Tell whether both ends of the interval err in the same direction, as under a shift."""
    scores, mean = checks.scores, checks.sampling.mean

    def gap(level: float) -> float:
        if scores.censored is None:
            return mean(scores.drawn_between(0, level)) - level
        return checks.share(scores.between(0, level))[0] - level

    return gap(event.start) * gap(event.end) > 0


def _width_advice(checks: Checks, event: Event) -> str:
    scores = checks.scores
    if scores.raw:
        return f"This is before the intervals are sized: {remedies.recalibration(checks)}"
    advice = "Conformalize them on rows that the model has not seen"
    if scores.censored is not None:
        return f"{advice}."
    miss = checks.rows.y - scores.centre
    reach = np.where(miss < 0, scores.lower, scores.upper) - scores.centre
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch = np.where(miss == 0, 0, np.abs(miss / reach))
    factor = float(weighted_quantile(stretch, scores.level, checks.rows.weights))
    if event is checks.intervals[0] and event.start < 0.5 < event.end and 0 < factor < np.inf:
        return f"{advice}; here they need {number(factor)} times their width."
    return f"{advice}."


def _bias(checks: Checks, faults: list[CellTest]) -> Finding:
    scores, rows, event = checks.scores, checks.rows, checks.median
    if event is not None:
        direction = checks.direction(event, ALARM["bias"])
        least, most = checks.share(event)
        facts = (
            f"{percent(1 - most)} of {rows.phrase} lie above the predicted median "
            f"and {percent(least)} below it"
        )
        if most - least >= _NOTABLE_TIES:
            facts += ", and the rest equal it"
    else:
        low, high = (scores.between(0, level) for level in scores.ends)
        event, direction = _shifted_ends(checks, low, high)
        facts = (
            f"{percent(checks.share(low)[0])} of {rows.phrase} lie below the interval and "
            f"{percent(1 - checks.share(high)[1])} above it, against {nominal(low.chance)} and "
            f"{nominal(1 - high.chance)} stated"
        )
    if not direction:
        if not checks.reaches(event):
            return hidden("bias", "the centre of most rows' distributions")
        if checks.size_for(event) < ENOUGH_ROWS:
            return too_few("bias", "the predictions are centred", facts + checks.size_in_words)
        return Finding("bias", None, "pass", f"The predictions are centred: {facts}.")
    if not scores.was_fitted(event.start, event.end):
        return _unfitted(checks, f"Overall, {facts}.")
    if accounts_for(faults, checks, event, ALARM["bias"], direction):
        return Finding("bias", None, "note", f"Overall, {facts}. {_LOCAL}")
    degree = _slightly(checks.share(event)[direction < 0], event.chance)
    message = f"Predictions are biased, {degree}too {'low' if direction < 0 else 'high'}: {facts}."
    offset = float(weighted_quantile(rows.y - scores.centre, 0.5, rows.weights))
    if scores.has_median and offset and scores.censored is None:
        message += f" The median is off by about {number(abs(offset))}."
    advice = "Check that these rows resemble the training rows, then refit."
    if scores.raw:
        advice = f"interval() does not recentre, but {remedies.recalibration(checks)}"
        advice += f" If the data drift, {remedies.TRACK}." * (rows.time is not None)
    return Finding("bias", None, "fail", f"{message} {advice}")


def _shifted_ends(checks: Checks, low: Event, high: Event) -> tuple[Event, int]:
    """Return an end and its direction if it errs significantly and the other end errs that way."""
    for event, other in [(low, high), (high, low)]:
        direction = checks.direction(event, ALARM["bias"] / 2)
        if direction and direction == checks.direction(other, 0.4):
            return event, direction
    return low, 0


def _shape(checks: Checks, curve: pd.DataFrame, histogram: pd.DataFrame) -> Finding:
    for verdict in ("fail", "note"):
        if facts := _departure(checks, curve, histogram, verdict):
            message = f"The predicted distribution has the wrong shape: {facts}."
            if verdict == "note":
                return _unfitted(checks, message)
            return Finding(
                "calibration", None, "fail", f"{message} {remedies.recalibration(checks)}"
            )
    if checks.size < ENOUGH_ROWS:
        margin = 100 * (curve["high"] - curve["level"]).max()
        rows = checks.rows.phrase + checks.size_in_words
        detail = f"on {rows}, chance alone allows errors of {margin:.0f} points"
        return too_few("calibration", "the quantiles are calibrated", detail)
    message = f"The calibration curve stays within chance at all {len(curve)} levels checked."
    return Finding("calibration", None, "pass", message)


def _departure(checks: Checks, curve: pd.DataFrame, histogram: pd.DataFrame, verdict: str) -> str:
    """Describe the point with this verdict that is furthest from its band, if there is one."""
    for table in (curve, histogram):
        beyond = np.maximum(table["low"] - table["observed"], table["observed"] - table["high"])
        if (marked := table["verdict"] == verdict).any():
            worst = table.loc[beyond[marked].idxmax()]
            if table is curve:
                share, place = worst["observed"], f"below its {nominal(worst['level'])} quantile"
            else:
                share = worst["observed"] * (worst["end"] - worst["start"])
                place = (
                    f"between its {nominal(worst['start'])} and {nominal(worst['end'])} quantiles"
                )
            return f"{percent(share)} of {checks.rows.phrase} lie {place}"
    return ""
