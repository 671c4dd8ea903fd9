"""A finding: a verdict and a plain sentence, with its numbers and what to try."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from calibqr.errors import counted
from calibqr.phrases import listed

VERDICTS = ("fail", "note", "unknown", "pass")
# Fewer independent rows than this would usually miss a shift of 0.3 standard deviations.
ENOUGH_ROWS = 100
# These checks need many more rows than the others, or are not about calibration.
_FURTHER_CHECKS = ("skill", "ranking", "tails", "mean", "clustering", "monotone")
_PLAIN_NAMES = {
    "skill over marginal": "the gain from the predictors",
    "skill over linear": "the gain over a straight line",
    "interval": "the prediction intervals",
    "monotone": "the monotone constraint",
}


class Finding(NamedTuple):
    """The outcome of one check. `term` names the column it concerns, if any."""

    check: str
    term: str | None
    verdict: str
    message: str


def too_few(check: str, question: str, detail: str) -> Finding:
    """Return the finding that the rows cannot answer a question."""
    return Finding(check, None, "unknown", f"Too few rows to tell whether {question}: {detail}.")


def hidden(check: str, what: str) -> Finding:
    """Return the finding that censoring hides some of what a check needs."""
    message = f"Censoring hides {what}, so the {check} is not checked there."
    return Finding(f"hidden {check}", None, "note", message)


def checks_in_words(checks: Iterable[str], most: int) -> str:
    """List some checks, each once."""
    return listed([_PLAIN_NAMES.get(check, check) for check in dict.fromkeys(checks)], most)


def passed_in_words(findings: pd.DataFrame) -> list[str]:
    """Return one sentence for all the checks that passed; none if there are none."""
    passed = findings[findings["verdict"] == "pass"]
    # A comparison passes the same check more than once, and only the sentences say for what.
    if passed["check"].isin(["ranking"]).any() or list(passed["check"]) == ["shift"]:
        return list(passed["message"])
    return [f"Passed the checks of {checks_in_words(passed['check'], most=12)}."] * len(passed[:1])


def as_table(findings: Iterable[Finding]) -> pd.DataFrame:
    """Return the findings as a table, the gravest first."""
    ordered = sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict))
    return pd.DataFrame(ordered, columns=list(Finding._fields))


def records(findings: pd.DataFrame) -> list[Finding]:
    """Undo `as_table`."""
    return [
        Finding(row.check, row.term if isinstance(row.term, str) else None, *row[2:])
        for row in findings.itertuples(index=False)
    ]


def is_unsure(findings: pd.DataFrame) -> bool:
    """Tell whether the rows are too few for one of the main checks of calibration."""
    unsure = findings.loc[findings["verdict"] == "unknown", "check"]
    return not all(check.startswith(_FURTHER_CHECKS) for check in unsure)


def folded(findings: pd.DataFrame, rows: str) -> pd.DataFrame:
    """Return the findings with all those of verdict "unknown" merged into one."""
    unsure = [each for each in records(findings) if each.verdict == "unknown"]
    others = [each for each in records(findings) if each.verdict != "unknown"]
    if not unsure:
        return findings
    message = unsure[0].message
    if len(unsure) > 1:
        checks = checks_in_words((each.check for each in unsure), most=12)
        message = f"Too few rows to tell: {rows} cannot decide the checks of {checks}."
    return as_table([*others, Finding("rows", None, "unknown", message)])


def headline(findings: pd.DataFrame) -> str:
    """Sum up the findings in a few words."""
    failures, checks = int((findings["verdict"] == "fail").sum()), set(findings["check"])
    if set(findings["check"][findings["verdict"] == "fail"]) == {"shift"}:
        return "The new rows differ from the fitted ones"
    if failures:
        is_poor = (
            findings["check"][findings["verdict"] == "fail"]
            .str.startswith(("skill", "monotone"))
            .any()
        )
        return f"{counted(failures, 'fault')} found in the {'model' if is_poor else 'calibration'}"
    if "shortfall" in checks:
        return "The intervals fell short on these rows, which are too few to be sure"
    if "rows conformalized" in checks:
        return "No fault found, but these rows calibrated the fit and are no evidence"
    if is_unsure(findings):
        return "No fault found, but too few rows to be sure"
    if any(check.startswith("hidden") for check in checks):
        return "No fault found, but censoring hides part of what there is to check"
    if "rows used" in checks:
        return "No fault found, but on rows that were used in fitting"
    if "unfitted levels" in checks:
        return "No fault found at the fitted levels"
    return "No fault found in the calibration"
