"""Findings on where the predictions fail: for a level, a region, a period or a width."""

from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.faults import Fault
from calibqr.diagnostics.checks.overall import interval_name
from calibqr.diagnostics.checks.partitions import MOST_LEVELS, Partition, has_one_width
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, too_few
from calibqr.errors import counted
from calibqr.phrases import listed, percent
from calibqr.plain import Flags


def local_findings(checks: Checks, faults: list[Fault]) -> list[Finding]:
    """Return a finding for each local fault, or one saying that none was found."""
    findings = [_fault(checks, fault) for fault in faults] or _no_fault(checks)
    capped = [cut.term for cut in checks.partitions if len(cut.spans) == MOST_LEVELS < len(cut)]
    if capped:
        message = (
            f"Only the {MOST_LEVELS} commonest levels of {listed(capped)} are checked one by one; "
            "the others are checked together."
        )
        findings.append(Finding("levels", None, "note", message))
    return findings


def _no_fault(checks: Checks) -> list[Finding]:
    if not checks.partitions:
        return []
    along = _subjects(checks.partitions)
    if checks.size < 2 * ENOUGH_ROWS:
        effective = round(checks.size)
        rows = checks.rows.phrase
        if effective < len(checks.rows):
            rows += f" (effective sample size {effective:,})"
        detail = f"that takes about {2 * ENOUGH_ROWS} rows, and there are {rows}"
        return [too_few("local coverage", f"calibration holds along {along}", detail)]
    message = f"No group or region stands out from the rest, along {along}."
    return [Finding("local coverage", None, "pass", message)]


def _subject(cut: Partition) -> str:
    return {"predictor": cut.term, "period": "time"}.get(cut.source, f"the {cut.term}")


def _subjects(partitions: list[Partition]) -> str:
    columns = [cut.term for cut in partitions if cut.source == "predictor"]
    named = columns if len(columns) <= 2 else [counted(len(columns), "predictor")]
    others = [_subject(cut) for cut in partitions if cut.source != "predictor"]
    return listed([*named, *others], most=5)


def _fault(checks: Checks, fault: Fault) -> Finding:
    partition, is_bias = fault.partition, fault.event is checks.median
    clauses = [_clause(checks, fault, way) for way in (-1, 1) if fault.cells(way).any()]
    subject = "Predictions" if is_bias else f"The {interval_name(checks, fault.event)}"
    advice = _advice(checks, partition, is_bias)
    check = "local bias" if is_bias else "local coverage"
    return Finding(
        "drift" if partition.source == "period" else check,
        partition.term if partition.is_column else None,
        "fail",
        f"{subject} are {', and '.join(clauses)}. {advice}",
    )


def _clause(checks: Checks, fault: Fault, direction: int) -> str:
    cells, event = fault.cells(direction), fault.event
    inside, where = cells[fault.partition.cells], fault.partition.describe(cells)
    rows = counted(int(inside.sum()), f"{checks.rows.label} row")

    def share(hits: Flags) -> str:
        return percent(float(checks.sampling.cell_means(hits, (~inside).astype(int))[0]))

    if event is not checks.median:
        fit = "narrow" if direction < 0 else "wide"
        return f"too {fit} for {where} ({share(event.possibly)} of {rows} are covered)"
    if direction < 0:
        return f"too low for {where} ({share(~event.possibly)} of {rows} lie above the median)"
    return f"too high for {where} ({share(event.surely)} of {rows} lie below the median)"


def _advice(checks: Checks, partition: Partition, is_bias: bool) -> str:
    if partition.source == "period":
        return "The data drift over time: refit on recent rows, or add a trend or season."
    if is_bias:
        advice = "The centre is off there"
    elif has_one_width(checks.scores):
        advice = "The width is constant though the noise varies"
    else:
        advice = "The width does not follow the noise there"
    if checks.scores.raw:
        return f"{advice}, and interval() cannot mend that: try more rows or a more flexible model."
    if partition.source == "predictor":
        part = "centre" if is_bias else "spread"
        return f"{advice}: let the model's {part} depend more freely on {partition.term}."
    return f"{advice}: try a more flexible model, or less of one if it overfits."
