"""The assessment of one set of predictions: its metrics, findings and tables of bounded size."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.calibration.censored_loss import loss_name
from calibqr.calibration.metrics import ece, noise_floor, shares_below
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.sampling import Sampling
from calibqr.diagnostics import timeline
from calibqr.diagnostics.checks import curves, faults, remedies
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.caveats import EXACT, censoring_findings, row_findings
from calibqr.diagnostics.checks.exceedances import exceedance_findings, exceedance_table
from calibqr.diagnostics.checks.local import local_findings
from calibqr.diagnostics.checks.overall import overall_findings
from calibqr.diagnostics.findings import Finding, as_table
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Band, Event, Scores
from calibqr.diagnostics.skill import SKILL_COLUMNS, skill_findings
from calibqr.errors import counted
from calibqr.fitting.interval_table import reported_intervals
from calibqr.phrases import listed
from calibqr.plain import stored

SHOWN_ROWS, _WORST_ROWS = 200, 10
_LEADING = ("interval", "width", "groups")  # These come first among the findings of their verdict.


@stored("assessment")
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
    side: str
    conformal: bool
    exceedances: pd.DataFrame
    inner_coverage_by: pd.DataFrame
    forecast: pd.DataFrame
    rolling: pd.DataFrame
    periods: pd.DataFrame
    censored: bool = False
    series: str = ""
    dependence: str = ""
    floor_from_ties: float = 0.0
    shift: pd.DataFrame = field(default_factory=pd.DataFrame)

    def without_rows(self) -> Self:
        """Return the assessment with its tables of single rows empty."""
        none = pd.DataFrame()
        return replace(self, intervals=none, misses=none, forecast=none, series="")

    @property
    def loss_name(self) -> str:
        """What `metrics["pinball"]` holds: the pinball loss, or the censored loss in its place."""
        return loss_name(self.censored)

    @property
    def conformalized(self) -> bool:
        """Whether these rows calibrated the quantiles in `conformalize`, and so are no evidence."""
        return bool((self.findings["check"] == "rows conformalized").any())

    @property
    def rows(self) -> str:
        """The rows that were scored, as in "448 holdout rows"."""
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
    curve, histogram = curves.calibration_curve(checks), curves.pit_histogram(checks)
    searched, exceedances = faults.search(checks), exceedance_table(checks)
    failing = list(filter(faults.fails, searched))
    causes = [faults.leading(checks, tests) for tests in failing]
    overall = [] if scores.one_sided else overall_findings(checks, causes, curve, histogram)
    overall += [*exceedance_findings(checks, exceedances), *local_findings(checks, failing)]
    # Rows that calibrated the quantiles can still fail a check, but not pass one.
    if rows.used.get("conformalize"):
        overall = [finding for finding in overall if finding.verdict in ("fail", "note")]
    given, has_faults = list(findings), any(each.verdict == "fail" for each in overall)
    is_censored = scores.censored is not None
    found = [
        *(finding for finding in given if finding.check in _LEADING),
        *censoring_findings(checks),
        *([EXACT] if scores.exact else overall),
        *(finding for finding in given if finding.check not in _LEADING),
        *skill_findings(skill, rows.label, has_faults, loss_name(is_censored)),
        *row_findings(rows, scores.crossed),
    ]

    def by_cell(event: Event | None) -> pd.DataFrame:
        tests = [test for tests in searched for test in tests if test.event is event]
        return curves.shares_by_cell(checks, tests)

    coverage_by = by_cell(checks.covered)
    rolling, periods = timeline.rolling_coverage(checks, coverage_by)
    forecast, series = timeline.latest_rows(checks)
    return Assessment(
        label=rows.label,
        response=rows.response,
        raw=scores.raw,
        tied=bool(np.mean((scores.last - scores.first) * ~rows.is_censored) > 0.01),
        weighted=rows.weights is not None,
        groups=None if rows.groups is None else len(pd.unique(rows.groups)),
        levels=tuple(scores.levels.tolist()),
        left_out={reason: count for reason, count in rows.left_out.items() if count},
        metrics=pd.Series(measure(checks) | (metrics or {})),
        findings=as_table(remedies.said_once(checks, found)),
        skill=skill,
        calibration=curve,
        pit=histogram,
        coverage=curves.coverage_curve(checks),
        coverage_by=coverage_by,
        bias_by=by_cell(checks.median),
        intervals=timeline.by_row(
            rows.y, rows.ends, checks.band, rows.index, rows.subsample(SHOWN_ROWS)
        ),
        misses=_worst_misses(rows, checks.band),
        side=("upper" if scores.ends[0] == 0 else "lower") if scores.one_sided else "both",
        conformal=checks.conformal is not None,
        exceedances=exceedances,
        inner_coverage_by=by_cell(next(iter(checks.intervals[1:]), None)),
        forecast=forecast,
        rolling=rolling,
        periods=periods,
        censored=is_censored,
        series=series,
        dependence=dependent_units(checks.sampling),
        floor_from_ties=0.0 if is_censored else _due_to_ties(rows, scores),
    )


def reported(assessment: Assessment, outcome: Outcome) -> Assessment:
    """Return the assessment with its rows' intervals as `interval()` gives them."""
    intervals, misses, forecast = (
        reported_intervals(table, outcome)
        for table in (assessment.intervals, assessment.misses, assessment.forecast)
    )
    return replace(assessment, intervals=intervals, misses=misses, forecast=forecast)


def measure(checks: Checks) -> dict[str, float]:
    """Return the scores, as weighted means over the rows."""
    rows, scores = checks.rows, checks.scores
    mean, size = rows.sampling.mean, float(checks.precision.size[0])
    measured = {
        "n": float(len(rows)),
        "effective_size": checks.size,
        "ece": ece(scores.pit, rows.weights, scores.levels),
        "noise_floor": noise_floor(size, scores.levels) + _due_to_ties(rows, scores),
        "pinball": mean(scores.pinball),
        "crps": mean(scores.crps),
        "level": scores.level,
        "coverage": mean((scores.lower <= rows.y) & (rows.y <= scores.upper)),
        "width": mean(scores.width),
        "interval_score": mean(scores.interval_score(rows.y)),
        "crossing": float(scores.crossed.sum()),
    }
    if (curve := checks.censored_curve) is None:
        return measured
    return measured | {
        "ece": curve.ece(),
        "noise_floor": curve.noise_floor(size),
        "coverage": checks.coverage(checks.intervals[0]),
        "censored": mean(rows.is_censored),
    }


def dependent_units(sampling: Sampling) -> str:
    """Count the groups and the blocks of time within which rows are correlated; "" for none."""
    groups, blocks = (
        0 if codes is None else int(codes.max()) + 1
        for codes in (sampling.groups, sampling.periods)
    )
    counts = [counted(groups, "group")] * bool(groups)
    return listed(counts + [f"{counted(blocks, 'block')} of time"] * bool(blocks))


def _due_to_ties(rows: Observations, scores: Scores) -> float:
    """Return the part of the ECE that breaking the ties differently would remove.

    Quantiles at a few levels do not determine the probability of a tied value, so the randomised
    PIT values are a guess, and even the true quantiles of counts have a positive ECE.
    """
    if scores.settles_ties:
        return 0.0
    taus = scores.levels
    least, most = (shares_below(pit, rows.weights, taus) for pit in (scores.last, scores.first))
    unexplained = np.abs(np.clip(taus, least, most) - taus).mean()
    return max(ece(scores.pit, rows.weights, taus) - float(unexplained), 0.0)


def _worst_misses(rows: Observations, band: Band) -> pd.DataFrame:
    distance = np.abs(timeline.misses(*rows.span, band))
    missed = np.flatnonzero(distance > 0)
    worst = missed[np.argsort(-distance[missed])[:_WORST_ROWS]]
    return timeline.by_row(rows.y, rows.ends, band, rows.index, worst)
