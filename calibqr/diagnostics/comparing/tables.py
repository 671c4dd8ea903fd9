"""Several sets of predictions on the same rows: paired differences, and the pooled front."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import loss_name
from calibqr.calibration.pareto import front_metrics, on_front
from calibqr.diagnostics.assessment import Assessment, assess, measure
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.comparing.shortfall import Intervals, shortfall
from calibqr.diagnostics.findings import ENOUGH_ROWS, Finding, as_table, is_unsure, records, too_few
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores
from calibqr.diagnostics.skill import EQUIVALENT
from calibqr.phrases import listed, number, percent

_CAVEATS = (
    "left out",
    "rows used",
    "rows conformalized",
    "crossing",
    "unfitted levels",
    "censoring",
)
_BEYOND_CHANCE = 2  # In noise floors, which is about five standard deviations of one ECE.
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


def differ_in_ece(table: pd.DataFrame) -> bool:
    """Tell whether the models' ECEs lie further apart than chance would put them."""
    return bool(np.ptp(table["ece"]) > _BEYOND_CHANCE * table["noise_floor"].max())


def compare_scores(
    entries: dict[str, tuple[Observations, Scores]],
    remarks: Sequence[Finding] = (),
    intervals: Mapping[str, Intervals] | None = None,
    repeats: Mapping[str, Sequence[Scores]] | None = None,
) -> ComparisonTables:
    """Assess each model, and compare it with the one of lowest pinball loss.

    `intervals` has the fits whose `interval()` these rows can test. `repeats` has further scores
    of the same rows. They are averaged within each row, so they never count as more rows.
    """
    assessments = {name: assess(Checks(rows, scores)) for name, (rows, scores) in entries.items()}
    metrics, losses = [], {}
    for name, (rows, scores) in entries.items():
        further = repeats[name] if repeats else ()
        measured = [assessments[name].metrics, *(measure(Checks(rows, s)) for s in further)]
        metrics.append(pd.DataFrame(map(dict, measured)).mean(skipna=False))
        losses[name] = {
            "pinball": np.mean([s.pinball for s in (scores, *further)], axis=0),
            "interval_score": np.mean([s.interval_score(rows.y) for s in (scores, *further)], 0),
        }
    table = pd.DataFrame(metrics, index=list(entries)).round({"n": 0, "crossing": 0})
    table = table.astype({"n": int, "crossing": int}).rename_axis("model")
    best = table["pinball"].idxmin()
    rows, leader = entries[best]
    # The best model is chosen from the data, so the Bonferroni correction counts every pair.
    confidence, margins = 1 - 0.05 / max(len(table) * (len(table) - 1) // 2, 1), []
    for name, own in losses.items():
        for score, loss in own.items():
            gap = loss - losses[best][score]
            sampling = rows.sampling.judged_from([gap] if np.isfinite(gap).all() else [])
            table.loc[name, f"{score}_diff"] = sampling.mean(gap)
            table.loc[name, f"{score}_se"] = error = sampling.standard_error(gap)
            if score == "pinball":
                margins.append(error * sampling.margin(1, confidence))
    table["pinball_margin"] = margins
    # A one-sided bound has no width, so its loss stands for its sharpness.
    points = table[["ece", "pinball" if leader.one_sided else "width"]].to_numpy()
    table["pareto"] = on_front(points)
    position = front_metrics(dict(zip(entries, points[:, None], strict=True)))
    table = table.join(pd.DataFrame.from_dict(position, orient="index"))
    short = {name: found for name, each in (intervals or {}).items() if (found := shortfall(each))}
    # Users rely on interval(), so its shortfalls lead, whatever their verdict.
    leading = [found._replace(message=f"{name}: {found.message}") for name, found in short.items()]
    others = [*_ranking(table, best, rows), *_failures(assessments, short), *remarks]
    findings = [*records(as_table(leading)), *records(as_table(others))]
    return ComparisonTables(table, pd.DataFrame(findings, columns=Finding._fields), assessments)


def _ranking(table: pd.DataFrame, best: str, rows: Observations) -> list[Finding]:
    findings, least = [], table.loc[best, "pinball"]
    for row in table.drop(best).sort_values("pinball").itertuples():
        share = f"{percent(row.pinball_diff / least)}, " if least else ""
        facts = (
            f"its {loss_name(rows.ends is not None)} is higher by {number(row.pinball_diff)} "
            f"({share}paired standard error {number(row.pinball_se, 2)}) on {rows.phrase}"
        )
        most = (row.pinball_diff + row.pinball_margin) / (least or 1.0)
        if row.pinball_diff > row.pinball_margin:
            message = f"{row.Index} predicts worse than {best}: {facts}."
            findings.append(Finding("ranking", None, "note", message))
        elif len(rows) < ENOUGH_ROWS or not most <= EQUIVALENT:
            facts += f", and the gap could be {percent(most)}" * bool(least and most > EQUIVALENT)
            findings.append(too_few("ranking", f"{row.Index} is worse than {best}", facts))
        else:
            message = f"{row.Index} is as good as {best}, to within {percent(most)}: {facts}."
            findings.append(Finding("ranking", None, "pass", message))
    return findings


def _failures(assessments: dict[str, Assessment], short: Container[str]) -> list[Finding]:
    """Gather the models' failures and caveats, merging a finding that several models share."""
    said: dict[Finding, list[str]] = {}
    for name, each in assessments.items():
        for finding in records(each.findings):
            if finding.verdict == "fail" or finding.check in _CAVEATS:
                said.setdefault(finding, []).append(name)
        if name not in short and "fail" not in set(each.findings["verdict"]):
            said.setdefault(_UNSURE if is_unsure(each.findings) else _SOUND, []).append(name)
    findings = []
    for finding, names in said.items():
        subject = "All models" if len(names) == len(assessments) > 1 else listed(names, most=8)
        findings.append(finding._replace(message=f"{subject}: {finding.message}"))
    return findings
