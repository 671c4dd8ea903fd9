"""A finding: a verdict and a plain sentence, with its numbers and what to try."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

VERDICTS = ("fail", "note", "unknown", "pass")
# Fewer independent rows than this would usually miss a shift of 0.3 standard deviations.
ENOUGH_ROWS = 100


class Finding(NamedTuple):
    """The outcome of one check. `term` names the column it concerns, if any."""

    check: str
    term: str | None
    verdict: str
    message: str


def too_few(check: str, question: str, detail: str) -> Finding:
    """Return the finding that the rows cannot answer a question."""
    return Finding(check, None, "unknown", f"Too few rows to tell whether {question}: {detail}.")


def as_table(findings: Iterable[Finding]) -> pd.DataFrame:
    """Return the findings as a table, the gravest first."""
    ordered = sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict))
    return pd.DataFrame(ordered, columns=list(Finding._fields))
