"""What to try against each kind of fault, for the kind of model that shows it."""

from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.faults import CellTest
from calibqr.diagnostics.checks.partitions import has_one_width
from calibqr.diagnostics.findings import Finding
from calibqr.phrases import as_typed, listed

TRACK = "fit.track(data) gives intervals that adapt as responses arrive"


def recalibration(checks: Checks) -> str:
    """Say how to mend quantiles that are off over all the rows."""
    if not checks.scores.raw:
        return "Recalibrate the quantiles on rows that the model has not seen."
    if checks.rows.used.get("train") or checks.rows.used.get("conformalize"):
        return (
            "fit.conformalize(data) recalibrates every quantile on rows that the fit has not seen."
        )
    data = "data" * (not checks.rows.are_own)
    return f"fit.conformalize({data}) recalibrates every quantile on these rows."


def more_levels(checks: Checks) -> str:
    """Say how to mend quantiles that were interpolated or extrapolated from the fitted levels."""
    fitted = [f"{tau:g}" for tau in checks.scores.fitted or ()]
    named = f"the levels {listed(fitted, most=7)}" if len(fitted) <= 7 else f"{len(fitted)} levels"
    return (
        f"Lines were fitted at {named}, and other quantiles are only interpolated or extrapolated. "
        "Add the levels that you use to quantiles=."
    )


def said_once(checks: Checks, findings: list[Finding]) -> list[Finding]:
    """Leave `more_levels` in the first finding that gives it, and shorten it in the others."""
    advice, brief = more_levels(checks), "That too rests on levels that were not fitted."
    again = [finding for finding in findings if finding.message.endswith(advice)][1:]
    return [
        each._replace(message=each.message.removesuffix(advice) + brief) if each in again else each
        for each in findings
    ]


def local(checks: Checks, fault: CellTest) -> str:
    """Say what is wrong in the cells at fault, and how to mend it."""
    cut, scores, is_bias = fault.partition, checks.scores, fault.event is checks.median
    if cut.source == "period":
        if scores.raw:
            return f"The data drift over time: {TRACK}. Or add a trend or a season to the formula."
        return "The data drift over time: refit on recent rows, or add a trend or season."
    if is_bias:
        cause = "The centre is off there"
    elif scores.one_sided:
        cause = "The bound does not follow the tail there"
    elif has_one_width(scores):
        cause = "The width is constant though the noise varies"
    else:
        cause = "The width does not follow the noise there"
    if not scores.raw:
        if cut.source != "predictor":
            return f"{cause}: try a more flexible model, or less of one if it overfits."
        part = "centre" if is_bias else "spread"
        return f"{cause}: let the model's {part} depend more freely on {cut.term}."
    if cut.has_levels:
        call = f"fit.conformalize(by={as_typed(cut.term)})"
        data = " Give it rows like these as its data." * (not checks.rows.are_own)
        return f"{cause}: {call} calibrates each level by itself.{data}"
    remedy = "try more rows, or further predictors."
    if scores.is_linear:
        curve = f"a spline of {cut.term}" if cut.source == "predictor" else "splines"
        remedy = f'add {curve} with ns() or an interaction, or try method="network".'
    if is_bias and cut.source == "predictor" and checks.rows.groups is not None:
        remedy += f" If the groups differ in {cut.term}, add its mean in each group as a predictor."
    return f"{cause}: {remedy}"
