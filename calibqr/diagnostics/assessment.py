"""Everything that is found out about one set of predictions, as tables of bounded size."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import ece, effective_size, noise_floor
from calibqr.diagnostics.checks import curves
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.caveats import row_findings
from calibqr.diagnostics.checks.faults import find_faults
from calibqr.diagnostics.checks.local import local_findings
from calibqr.diagnostics.checks.overall import overall_findings
from calibqr.diagnostics.findings import Finding, as_table
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores
from calibqr.diagnostics.skill import SKILL_COLUMNS, skill_findings
from calibqr.errors import counted
from calibqr.plain import Integers

SHOWN_ROWS, _WORST_ROWS = 200, 10


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The tables of a diagnosis; `calibqr.Diagnosis` describes them."""

    label: str
    response: str
    raw: bool
    tied: bool
    weighted: bool
    groups: int | None
    levels: tuple[float, ...]
    left_out: dict[str, int]
    metrics: pd.Series
    findings: pd.DataFrame
    skill: pd.DataFrame
    calibration: pd.DataFrame
    pit: pd.DataFrame
    coverage: pd.DataFrame
    coverage_by: pd.DataFrame
    bias_by: pd.DataFrame
    intervals: pd.DataFrame
    misses: pd.DataFrame

    @property
    def rows(self) -> str:
        """The rows measured, in words."""
        return counted(int(self.metrics["n"]), f"{self.label} row")


def assess(
    checks: Checks,
    skill: pd.DataFrame | None = None,
    findings: Iterable[Finding] = (),
    metrics: dict[str, float] | None = None,
) -> Assessment:
    """Run every check, and add the caller's own findings and metrics."""
    rows, scores = checks.rows, checks.scores
    skill = pd.DataFrame(columns=SKILL_COLUMNS) if skill is None else skill
    curve, faults = curves.calibration_curve(checks), find_faults(checks)
    found = [
        *overall_findings(checks, faults, curve),
        *local_findings(checks, faults),
        *findings,
        *skill_findings(skill, rows.label),
        *row_findings(rows, scores.crossed),
    ]
    return Assessment(
        label=rows.label,
        response=rows.response,
        raw=scores.raw,
        tied=bool(np.mean(scores.last - scores.first) > 0.01),
        weighted=rows.weights is not None,
        groups=None if rows.groups is None else len(pd.unique(rows.groups)),
        levels=tuple(scores.levels.tolist()),
        left_out={reason: count for reason, count in rows.left_out.items() if count},
        metrics=pd.Series(_measure(rows, scores) | (metrics or {})),
        findings=as_table(found),
        skill=skill,
        calibration=curve,
        pit=curves.pit_histogram(checks),
        coverage=curves.coverage_curve(checks),
        coverage_by=curves.shares_by_cell(checks, faults, checks.intervals[0]),
        bias_by=curves.shares_by_cell(checks, faults, checks.median),
        intervals=_intervals(rows, scores, rows.subsample(SHOWN_ROWS)),
        misses=_worst_misses(rows, scores),
    )


def _measure(rows: Observations, scores: Scores) -> dict[str, float]:
    """Return the scores, as weighted means over the rows."""
    mean, size = rows.sampling.mean, effective_size(len(rows), rows.weights, rows.groups)
    return {
        "n": float(len(rows)),
        "ece": ece(scores.pit, rows.weights, scores.levels),
        "noise_floor": noise_floor(size, scores.levels),
        "pinball": mean(scores.pinball),
        "crps": mean(scores.crps),
        "level": scores.level,
        "coverage": mean((scores.lower <= rows.y) & (rows.y <= scores.upper)),
        "width": mean(scores.width),
        "interval_score": mean(scores.interval_score(rows.y)),
        "crossing": float(scores.crossed.sum()),
    }


def _intervals(rows: Observations, scores: Scores, which: Integers) -> pd.DataFrame:
    y, lower, upper = rows.y[which], scores.lower[which], scores.upper[which]
    columns = {"observed": y, "fit": scores.centre[which], "lower": lower, "upper": upper}
    return pd.DataFrame(columns | {"miss": y - np.clip(y, lower, upper)}, index=rows.index[which])


def _worst_misses(rows: Observations, scores: Scores) -> pd.DataFrame:
    distance = np.maximum(scores.lower - rows.y, rows.y - scores.upper)
    missed = np.flatnonzero(distance > 0)
    return _intervals(rows, scores, missed[np.argsort(-distance[missed])[:_WORST_ROWS]])
