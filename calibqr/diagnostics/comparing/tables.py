"""Several sets of predictions on the same rows: paired differences, and the pooled front."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from calibqr.calibration.censored_loss import loss_name
from calibqr.calibration.pareto import front_metrics, on_front
from calibqr.diagnostics.assessment import Assessment, assess
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, as_table, is_unsure, records, too_few
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores
from calibqr.phrases import listed, number, percent

_CAVEATS = (
    "left out",
    "rows used",
    "rows conformalized",
    "crossing",
    "unfitted levels",
    "censoring",
)
_SOUND = Finding("calibration", None, "pass", "No check of calibration fails.")
_UNSURE = Finding(
    "calibration", None, "unknown", "Too few rows to tell on some checks; none fails."
)


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonTables:
    """The tables of a comparison; `calibqr.Comparison` describes them."""

    table: pd.DataFrame
    findings: pd.DataFrame
    diagnoses: Mapping[str, Assessment]


def any_assessment(comparison: ComparisonTables) -> Assessment:
    """Return one model's assessment, for the rows and levels that all share."""
    return next(iter(comparison.diagnoses.values()))


def compare_scores(
    entries: dict[str, tuple[Observations, Scores]], remarks: Sequence[Finding] = ()
) -> ComparisonTables:
    """Assess each model, and compare it with the one of lowest pinball loss."""
    assessments = {name: assess(Checks(rows, scores)) for name, (rows, scores) in entries.items()}
    table = pd.DataFrame([each.metrics for each in assessments.values()], index=list(entries))
    table = table.astype({"n": int, "crossing": int}).rename_axis("model")
    best = table["pinball"].idxmin()
    rows, leader = entries[best]
    sampling = rows.sampling
    for name, (_, scores) in entries.items():
        gaps = {
            "pinball": scores.pinball - leader.pinball,
            "interval_score": scores.interval_score(rows.y) - leader.interval_score(rows.y),
        }
        for score, gap in gaps.items():
            table.loc[name, f"{score}_diff"] = sampling.mean(gap)
            table.loc[name, f"{score}_se"] = sampling.standard_error(gap)
    # The best model is chosen from the data, so the Bonferroni correction counts every pair.
    pairs = max(len(table) * (len(table) - 1) // 2, 1)
    table["pinball_margin"] = table["pinball_se"] * sampling.margin(1, 1 - 0.05 / pairs)
    # A one-sided bound has no width, so its loss stands for its sharpness.
    points = table[["ece", "pinball" if leader.one_sided else "width"]].to_numpy()
    table["pareto"] = on_front(points)
    position = front_metrics(dict(zip(entries, points[:, None], strict=True)))
    table = table.join(pd.DataFrame.from_dict(position, orient="index"))
    findings = [*_ranking(table, best, rows), *_failures(assessments), *remarks]
    return ComparisonTables(table, as_table(findings), assessments)


def _ranking(table: pd.DataFrame, best: str, rows: Observations) -> list[Finding]:
    findings, least = [], table.loc[best, "pinball"]
    for row in table.drop(best).sort_values("pinball").itertuples():
        share = f"{percent(row.pinball_diff / least)}, " if least else ""
        facts = (
            f"its {loss_name(rows.ends is not None)} is higher by {number(row.pinball_diff)} "
            f"({share}paired standard error {number(row.pinball_se, 2)}) on {rows.phrase}"
        )
        if row.pinball_diff > row.pinball_margin:
            message = f"{row.Index} predicts worse than {best}: {facts}."
            findings.append(Finding("ranking", None, "note", message))
        elif len(rows) < ENOUGH_ROWS or not row.pinball_margin <= 0.1 * least:
            findings.append(too_few("ranking", f"{row.Index} is worse than {best}", facts))
        else:
            message = f"{row.Index} is as good as {best}, within chance: {facts}."
            findings.append(Finding("ranking", None, "pass", message))
    return findings


def _failures(assessments: dict[str, Assessment]) -> list[Finding]:
    """Gather the models' failures and caveats, merging a finding that several models share."""
    said: dict[Finding, list[str]] = {}
    for name, each in assessments.items():
        for finding in records(each.findings):
            if finding.verdict == "fail" or finding.check in _CAVEATS:
                said.setdefault(finding, []).append(name)
        if "fail" not in set(each.findings["verdict"]):
            said.setdefault(_UNSURE if is_unsure(each.findings) else _SOUND, []).append(name)
    findings = []
    for finding, names in said.items():
        subject = "All models" if len(names) == len(assessments) > 1 else listed(names, most=8)
        findings.append(finding._replace(message=f"{subject}: {finding.message}"))
    return findings
