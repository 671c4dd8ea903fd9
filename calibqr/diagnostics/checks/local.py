"""Findings on where the predictions fail: for a level, a region, a period or a width."""

from calibqr.diagnostics.checks import remedies
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.faults import CellTest, Tests, leading
from calibqr.diagnostics.checks.partitions import MOST_LEVELS, Partition
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, too_few
from calibqr.errors import counted
from calibqr.phrases import listed, percent
from calibqr.plain import Flags

_MOST_FAULTS = 5


def local_findings(checks: Checks, faults: list[Tests]) -> list[Finding]:
    """Return a finding for each local fault, or one saying that none was found."""
    findings = [_fault(checks, fault) for fault in faults[:_MOST_FAULTS]] or _no_fault(checks)
    if others := [_subject(tests[0].partition) for tests in faults[_MOST_FAULTS:]]:
        message = f"Calibration also fails along {listed(others, most=12)}."
        findings.append(Finding("local coverage", None, "fail", message))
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
    columns = [cut.term for cut in checks.partitions if cut.source == "predictor"]
    named = columns if len(columns) <= 2 else [counted(len(columns), "predictor")]
    others = [_subject(cut) for cut in checks.partitions if cut.source != "predictor"]
    along = listed([*named, *others], most=5)
    if checks.size < 2 * ENOUGH_ROWS:
        rows = checks.rows.phrase + checks.size_in_words
        detail = f"that takes about {2 * ENOUGH_ROWS} independent rows, and there are {rows}"
        return [too_few("local coverage", f"calibration holds along {along}", detail)]
    message = f"No group or region stands out from the rest, along {along}."
    return [Finding("local coverage", None, "pass", message)]


def _subject(cut: Partition) -> str:
    return {"predictor": cut.term, "period": "time"}.get(cut.source, f"the {cut.term}")


def _fault(checks: Checks, tests: Tests) -> Finding:
    fault = leading(checks, tests)
    partition, is_bias = fault.partition, fault.event is checks.median
    ways = (-1, fault.rare), (1, fault.common)
    clauses = [_clause(checks, fault, cells, way) for way, cells in ways if cells.any()]
    subject = "Predictions" if is_bias else f"The {checks.name(fault.event)}"
    advice = remedies.local(checks, fault)
    if tests[0].fails and fault is not tests[0]:
        advice = f"That upsets the coverage of the {checks.name(checks.covered)} too. {advice}"
    check = "local bias" if is_bias else "local coverage"
    return Finding(
        "drift" if partition.source == "period" else check,
        partition.term if partition.is_column else None,
        "fail",
        f"{subject} are {', and '.join(clauses)}. {advice}",
    )


def _clause(checks: Checks, fault: CellTest, cells: Flags, direction: int) -> str:
    event = fault.event
    inside, where = cells[fault.partition.cells], fault.partition.describe(cells)
    rows = counted(int(inside.sum()), f"{checks.rows.label} row")
    least, most = checks.share(event, inside)
    if event is not checks.median:
        words = ("narrow", "wide")
        if checks.scores.one_sided:
            words = ("low", "high") if event.start == 0 else ("high", "low")
        fit = words[direction > 0]
        return f"too {fit} for {where} ({percent(most)} of {rows} are covered)"
    if direction < 0:
        return f"too low for {where} ({percent(1 - most)} of {rows} lie above the median)"
    return f"too high for {where} ({percent(least)} of {rows} lie below the median)"
