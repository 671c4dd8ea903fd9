"""What a printout holds and in which order, whether it is shown as text or as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables, any_assessment
from calibqr.diagnostics.findings import folded, headline
from calibqr.diagnostics.inspection import PredictorTables, TermTable
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.terms import LEADING_TERMS
from calibqr.errors import counted
from calibqr.phrases import effective, percent
from calibqr.render import check_tables, fit_tables, methods, verdicts
from calibqr.render.blocks import Prose, Table
from calibqr.render.terms import terms_table

_SAID_ELSEWHERE = "groups", "censor", "hidden"
_LONGEST_CALL, _SHORT_CALL, _MOST_RANKED = 600, 180, 12
_MOST_LINES, _OTHER_LINES, _LINE, _MOST_NOTES = 30, 9, 82, 2


@dataclass(frozen=True)
class Outline:
    """A title, facts by name, the findings, the evidence, and last some `verdicts` by name."""

    title: str
    facts: dict[str, str]
    findings: pd.DataFrame
    blocks: Sequence[Table | Prose]
    verdicts: dict[str, list[str]] = field(default_factory=dict)
    details: Sequence[Table | Prose] = ()


def of_fit(overview: Overview, checked: Assessment, terms: TermTable) -> Outline:
    """Outline a fit's summary, which fits on a screen unless checks have failed."""
    findings, facts = checked.findings, fit_facts(overview, _SHORT_CALL)
    if facts["Response"] == checked.response:
        del facts["Response"]
    notes = findings.query("verdict == 'note'")
    notes = [*overview.caveats, *notes["message"][~notes["check"].str.startswith(_SAID_ELSEWHERE)]]
    lines = verdicts.of_fit(overview, checked)
    failed = findings[findings["verdict"] == "fail"]
    # A note gets two lines. The table gets the rest, and at least one for each leading term.
    texts = [*facts.values(), *(line for each in lines.values() for line in each)]
    room = _MOST_LINES - _OTHER_LINES - sum(1 + len(text) // _LINE for text in texts)
    for at, note in enumerate(notes[:_MOST_NOTES]):
        first = textwrap.shorten(note.partition(". ")[0].removesuffix("."), 2 * _LINE - 12)
        if not at or room - 1 - len(first) // _LINE >= LEADING_TERMS:
            lines.setdefault("Notes", []).append(f"{first}.")
            room -= 1 + len(first) // _LINE
    table = terms_table(terms, checked.response, max(room, LEADING_TERMS))
    return Outline(overview.title, facts, failed, table, lines)


def of_fit_in_detail(
    overview: Overview, checked: Assessment, terms: TermTable, tables: PredictorTables
) -> Outline:
    """Outline all that a summary knows."""
    blocks: list[Table | Prose] = [
        *(table for view in methods.views(overview) for table in view.printed()),
        Prose("Selection", overview.selection),
        *fit_tables.objectives(overview),
        *fit_tables.parameters(overview),
        *fit_tables.groups(overview),
        *fit_tables.scores(overview),
        fit_tables.bounds(overview),
        *fit_tables.importance(tables.importance, checked.label),
        *fit_tables.effects(tables.ranges),
        Prose("Notes", overview.notes + tables.notes),
    ]
    shown = [block for block in blocks if isinstance(block, Table) or block.sentences]
    findings = folded(checked.findings, sized_rows(checked))
    lines = verdicts.of_fit(overview, checked) if overview.choice else {}
    leading = terms_table(terms, checked.response)
    return Outline(overview.title, fit_facts(overview), findings, leading, lines, shown)


def sized_rows(checked: Assessment) -> str:
    """Name the rows that were scored, with their effective sample size if that is smaller."""
    return checked.rows + effective(checked.metrics["n"], checked.metrics["effective_size"])


def fit_facts(overview: Overview, longest: int = _LONGEST_CALL) -> dict[str, str]:
    """Return the call, the rows and the response."""
    call, half = overview.call, longest // 2
    call = call if len(call) <= longest else f"{call[:half]} ... {call[-half:]}"
    return {"Call": call, "Rows": fit_tables.row_counts(overview), "Response": overview.scale}


def of_assessment(assessment: Assessment) -> Outline:
    """Outline a diagnosis."""
    title, scores = "Diagnosis of predicted quantiles", check_tables.metrics(assessment)
    tails = check_tables.exceedances(assessment)
    blocks = [scores, *tails] if assessment.side == "both" else [*tails, scores]
    if not assessment.shift.empty:
        blocks += check_tables.shift(assessment.shift.query("verdict == 'fail'"))
    facts = _facts(assessment) | {"Verdict": headline(assessment.findings)}
    return Outline(title, facts, folded(assessment.findings, sized_rows(assessment)), blocks)


def of_shift(findings: pd.DataFrame, table: pd.DataFrame, rows: int) -> Outline:
    """Outline a check for shift."""
    facts = {"Rows": f"{counted(rows, 'new row')} with no responses, so coverage is not checked"}
    return Outline("Check for shift", facts, findings, check_tables.shift(table))


def of_comparison(comparison: ComparisonTables) -> Outline:
    """Outline a comparison."""
    ranked = list(comparison.table.sort_values("pinball", kind="stable").index)
    order = ", then ".join(ranked[:_MOST_RANKED]) + ", ..." * (len(ranked) > _MOST_RANKED)
    facts = {"By lowest loss": order, **_facts(any_assessment(comparison))}
    return Outline(
        "Comparison of quantile models",
        facts,
        comparison.findings,
        check_tables.comparison(comparison),
    )


def rows_checked(assessment: Assessment) -> str:
    """Describe the rows measured, with their weights and groups, and count those left out."""
    text = assessment.rows + ", weighted" * assessment.weighted
    if assessment.groups is not None:
        text += f", in {counted(assessment.groups, 'group')}"
    if assessment.censored:
        text += f", {percent(assessment.metrics['censored'])} censored"
    text += effective(assessment.metrics["n"], assessment.metrics["effective_size"])
    lost = sum(assessment.left_out.values())
    return f"{text}; {lost:,} left out" if lost else text


def _facts(assessment: Assessment) -> dict[str, str]:
    levels = [f"{level:g}" for level in assessment.levels]
    spread = f"{len(levels):,} from {levels[0]} to {levels[-1]}"
    return {
        "Response": assessment.response,
        "Rows": rows_checked(assessment),
        "Levels": ", ".join(levels) if len(levels) <= 7 else spread,
    }
