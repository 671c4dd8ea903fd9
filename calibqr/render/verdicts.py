"""The lines that end a summary: its loss, intervals, calibration, selection and checks."""

import math

import pandas as pd

from calibqr.calibration.bounds import LOOSE_BOUND
from calibqr.calibration.selection import rounded_up
from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.overview import Overview
from calibqr.errors import counted
from calibqr.phrases import fixed, listed, nominal, number
from calibqr.render.check_tables import HIDDEN_END

Lines = dict[str, list[str]]
_BASELINES = {"marginal": "with no predictors", "linear": "a straight line"}


def loss(checked: Assessment) -> list[str]:
    """Compare the loss with those of simpler models, if there are any."""
    parts = []
    for row in checked.skill.dropna(subset="skill").itertuples():
        change = f"{abs(row.skill):,.0%} {'lower' if row.skill > 0 else 'higher'} than"
        parts.append(
            f"{'the same as' if abs(row.skill) < 0.005 else change} {_BASELINES[row.Index]}"
        )
    return [", ".join(parts)] if parts else []


def widths(overview: Overview, checked: Assessment) -> str:
    """Give the mean width of the intervals; with effects of groups, for known and new ones."""
    if overview.widths:
        return listed([f"{number(width)} for a {case}" for case, width in overview.widths.items()])
    width = checked.metrics["interval_width"]
    return "unbounded" if math.isinf(width) else number(width)


def _intervals(overview: Overview, checked: Assessment) -> list[str]:
    level, measured = nominal(overview.level), checked.metrics["interval_coverage"]
    coverage = f"at least {level} coverage (proven)"
    if not overview.is_proven:
        coverage = f"about {level} coverage (approximate)"
    if overview.scores.columns.empty and math.isnan(measured):
        coverage = f"{level} by the model alone, since no rows were held out"
    elif checked.censored and math.isnan(measured):
        coverage = f"{level} is not checked, since {HIDDEN_END}"
    lines = [f"{coverage}; mean width {widths(overview, checked)}"]
    return lines + [overview.assumption] * bool(overview.assumption)


def _calibration(overview: Overview) -> list[str]:
    scores, bounds = overview.scores, overview.bounds
    if scores.columns.empty:
        return [
            "not measured, since no rows were held out",
            "Theorem 3.2: it needs validation rows",
        ]
    part = scores.columns[-1]
    line = f"ECE {fixed(scores.loc['ece', part])} on the {part} rows"
    usable = bounds.reindex(["holdout", "uniform"]).query(f"bound <= {LOOSE_BOUND}")
    if usable.empty:
        line += f", where a perfect model scores about {fixed(scores.loc['noise_floor', part])}"
    else:
        best = usable.sort_values(["proven", "bound"], ascending=[False, True]).iloc[0]
        proof = "proven" if best["proven"] else "approximate"
        if "conformal" in best["note"]:
            line = f"ECE of the quantiles, which are calibrated on the {part} rows"
        line += f"; with 95% confidence at most {fixed(best['bound'])} ({proof})"
    return [line, f"Theorem 3.2: {_theorem(overview)}"]


def _theorem(overview: Overview) -> str:
    own, part = overview.bounds.loc["feasible"], overview.scores.columns[0]
    if math.isfinite(own["bound"]):
        rows = counted(int(overview.scores.loc["n", part]), f"{part} row")
        models = counted(int(own["models"]), "feasible candidate")
        return f"{fixed(own['bound'])}, from {rows} and {models} (approximate)"
    choices = overview.choices.query("candidate >= 0")
    if "feasible" not in own["note"] and "recalibrated" not in own["note"]:
        return str(own["note"])
    which = "no candidate is feasible" if not own["models"] else "the selected one is not feasible"
    if choices.empty or choices["eps"].iloc[0] <= overview.eps:
        return which
    return f"{which}; the least eps for that is {rounded_up(choices['eps'].iloc[0])}"


def _selected(overview: Overview) -> list[str]:
    chosen = overview.candidates[overview.candidates["selected"]].iloc[0]
    if len(overview.candidates) == 1:
        return [overview.choice]
    return [f"{overview.choice}; {'on' if chosen['pareto'] else 'behind'} the Pareto front"]


def checks(findings: pd.DataFrame) -> str:
    """Count the checks by their verdicts."""
    counts = findings["verdict"].value_counts()
    words = {"fail": "failed", "pass": "passed", "unknown": "had too few rows to tell"}
    parts = [f"{counts[key]:,} {word}" for key, word in words.items() if key in counts]
    return ", ".join(parts) or "none could be made"


def of_fit(overview: Overview, checked: Assessment) -> Lines:
    """Return the lines under each of their names."""
    lines = {
        "Loss": loss(checked),
        "Intervals": _intervals(overview, checked),
        "Calibration": _calibration(overview),
        "Selected": _selected(overview),
        "Checks": [checks(checked.findings)],
    }
    return {name: own for name, own in lines.items() if own}
