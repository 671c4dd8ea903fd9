"""Tables of formatted cells, which the printout and the page both show."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.contest import Contest
from calibqr.diagnostics.importance import MOST_TERMS
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.phrases import counted, listed, nominal, number, percent

_MOST_TERMS, _MOST_COEFFICIENTS = 12, 40


@dataclass(frozen=True)
class Table:
    """Text cells under a header. `align` has an "l" or an "r" for each column."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    note: str = ""


def fixed(value: float) -> str:
    """Write a share or an ECE with three decimals."""
    return "NA" if math.isnan(value) else f"{value:.3f}"


def row_counts(overview: Overview) -> str:
    """Say how many rows were used for what, and how many were dropped."""
    counts = overview.rows
    parts = {"train": "training", "validation": "validation", "holdout": "holdout"}
    losses = {
        "missing": "dropped for missing values",
        "weightless": "dropped for zero weight",
        "unsampled": "not sampled",
    }
    used = ", ".join(f"{counts[key]:,} {name}" for key, name in parts.items() if counts.get(key))
    lost = "".join(f"; {counts[key]:,} {why}" for key, why in losses.items() if counts.get(key))
    return f"{sum(counts.get(key, 0) for key in parts):,} ({used}){lost}"


def fit_scores(overview: Overview) -> list[Table]:
    """Return the scores on validation and holdout rows, if there are any."""
    scores, level = overview.scores, nominal(overview.level)
    if scores.columns.empty:
        return []
    last = scores.columns[-1]
    floor = f"(a perfect model scores about {fixed(scores.loc['noise_floor', last])})"
    change, widening = overview.widening - 1, ""
    if math.isfinite(change):
        size = f"{abs(change):.0%} {'wider' if change > 0 else 'narrower'}"
        widening = f"(interval() is {'as wide' if abs(change) < 0.005 else size}, to reach {level})"
    lines = {
        "ECE": [*map(fixed, scores.loc["ece"]), floor],
        f"{level} width": [*(number(value, 4) for value in scores.loc["width"]), ""],
        overview.sharpness: [*(number(value, 4) for value in scores.loc["sharpness"]), ""],
        "Pinball loss": [*(number(value, 4) for value in scores.loc["pinball"]), ""],
        f"{level} coverage, raw": [*map(fixed, scores.loc["coverage"]), widening],
    }
    rows = [[name, *cells] for name, cells in lines.items()]
    return [Table("Scores", ["", *scores.columns, ""], rows, f"l{'r' * scores.shape[1]}l")]


def bounds(overview: Overview) -> Table:
    """Return the bounds on the true ECE, the tightest first."""
    ordered = overview.bounds.sort_values("bound", kind="stable")
    rows = [[fixed(row.bound), row.Index, row.note] for row in ordered.itertuples()]
    return Table("With 95% confidence the true ECE is at most", [], rows, "rll")


def parameters(overview: Overview) -> list[Table]:
    """Return the method's own numbers, if it has any."""
    rows = [[name, number(value, 4)] for name, value in overview.parameters.items()]
    return [Table("Parameters", [], rows, "lr")] if rows else []


def coefficients(overview: Overview, most_levels: int) -> list[Table]:
    """Return a table as R prints it for each level, or for those nearest an even spread."""
    if "coefficients" not in overview.tables:
        return []
    by_level = dict(list(overview.tables["coefficients"].groupby("level")))
    levels = np.array(list(by_level))
    if len(levels) > most_levels:
        aims = np.linspace(0.1, 0.9, most_levels)
        levels = np.unique(levels[np.abs(levels - aims[:, None]).argmin(axis=1)])
    header = ["", "Estimate", "Std. Error", "t value", "Pr(>|t|)"]
    tables = []
    for level in levels:
        rows = [
            [row.term, number(row.estimate, 5), number(row.std_error, 4), number(row.t), _p(row.p)]
            for row in by_level[level].head(_MOST_COEFFICIENTS).itertuples()
        ]
        hidden = [counted(len(by_level[level]) - len(rows), "more coefficient")]
        hidden = hidden if len(by_level[level]) > len(rows) else []
        if level == levels[-1] and len(levels) < len(by_level):
            hidden.append(counted(len(by_level) - len(levels), "more level"))
        note = f"See params and conf_int() for {listed(hidden)}." if hidden else ""
        tables.append(Table(f"Coefficients at tau = {level:g}", header, rows, "lrrrr", note))
    return tables


def _p(value: float) -> str:
    return "<2e-16" if value < 2e-16 else number(value, 2)


def terms(importance: pd.DataFrame, effects: pd.DataFrame, label: str) -> list[Table]:
    """Return each term's importance, and how far the leading predictors move the median."""
    if importance.empty:
        return []
    shown = importance.head(_MOST_TERMS)
    rows = [
        [row.term, *map(percent, (row.loss, row.centre, row.spread))] for row in shown.itertuples()
    ]
    note = ""
    if len(importance) > len(shown):
        note = f"See importance() for {counted(len(importance) - len(shown), 'more term')}."
    if len(importance) > MOST_TERMS:
        note += f" Only the {MOST_TERMS} most correlated with the predictions were shuffled."
    title = (
        f"Terms: loss added when shuffled, on {counted(int(shown['n'].iloc[0]), f'{label} row')}"
    )
    tables = [Table(title, ["", "in all", "centre", "spread"], rows, "lrrr", note)]
    ranges = [
        [row.term, number(row.lowest, 4), row.lowest_at, number(row.highest, 4), row.highest_at]
        for row in effects.itertuples()
    ]
    if ranges:
        title = "Effects: the predicted median along each predictor, averaged over the others"
        tables.append(Table(title, ["", "lowest", "at", "highest", "at"], ranges, "lrlrl"))
    return tables


def choices(overview: Overview) -> Table:
    """Return what each tolerance selects, and its width beside the present choice's."""
    candidates = overview.candidates
    present = candidates.loc[candidates["selected"], "sharpness"].iloc[0]
    rows = []
    for eps, position in zip(overview.choices["eps"], overview.choices["candidate"], strict=True):
        if position >= 0:
            row = candidates.iloc[position]
            change = f"{row['sharpness'] / present - 1:+.1%}" if present else ""
            cells = [fixed(row["ece"]), number(row["sharpness"], 4), change]
            name = candidate_name(overview, position)
            rows.append([f"{eps:.4f}", name, *cells])
    header = ["From eps", "Candidate", "ECE", overview.sharpness, "Change"]
    note = f"Where no candidate qualifies, {overview.fallback}."
    return Table("What each tolerance selects", header, rows, "rlrrr", note)


def candidate_name(overview: Overview, position: int) -> str:
    """Name a candidate by its step, and by its objective if there are several."""
    candidates = overview.candidates
    row = candidates.iloc[position]
    name = f"step {row['step']:,.0f}" if has_steps(overview) else f"candidate {position}"
    return f"{name} of {row['objective']}" if candidates["objective"].nunique() > 1 else name


def has_steps(overview: Overview) -> bool:
    """Tell whether the candidates are checkpoints along training."""
    return "lambda" not in overview.tables and overview.candidates["step"].nunique() > 1


def objectives(overview: Overview) -> list[Table]:
    """Return what each objective gave, if several were pooled."""
    trained = overview.candidates[~overview.candidates["recalibrated"]]
    if trained["objective"].nunique() < 2:
        return []
    chosen = overview.candidates.loc[overview.candidates["selected"], "objective"].iloc[0]
    rows = [
        [
            str(name),
            *(f"{count:,}" for count in (len(own), own["feasible"].sum(), own["pareto"].sum())),
            fixed(own["ece"].min()),
            number(own["pinball"].min(), 4),
            "selected" if name == chosen else "",
        ]
        for name, own in trained.groupby("objective", sort=False)
    ]
    header = ["", "candidates", "feasible", "on front", "least ECE", "least loss", ""]
    return [Table("Objectives, on the validation rows", header, rows, "lrrrrrl")]


def metrics(assessment: Assessment) -> Table:
    """Return the scores of one set of predictions."""
    values, level = assessment.metrics, nominal(assessment.metrics["level"])
    rows = [
        [
            "ECE",
            fixed(values["ece"]),
            f"a perfect model scores about {fixed(values['noise_floor'])}",
        ],
        ["Pinball loss", number(values["pinball"], 4), f"over {len(assessment.levels):,} levels"],
        ["CRPS", number(values["crps"], 4), "" if assessment.raw else "levels interpolated"],
        [f"{level} coverage{', raw' * assessment.raw}", fixed(values["coverage"]), ""],
        [f"{level} width{', raw' * assessment.raw}", number(values["width"], 4), ""],
        ["Interval score", number(values["interval_score"], 4), "width, plus a penalty for misses"],
    ]
    if math.isfinite(values.get("interval_coverage", math.nan)):
        rows.append(["Coverage of interval()", fixed(values["interval_coverage"]), ""])
    baselines = {"marginal": "ignoring the predictors", "linear": "a straight line"}
    rows += [
        [f"Skill over {baselines[row.Index]}", percent(row.skill), _error_and_rows(row)]
        for row in assessment.skill.itertuples()
    ]
    return Table(f"Scores on {assessment.rows}", [], rows, "lrl")


def _error_and_rows(row: pd.Series) -> str:
    return f"of its loss saved; s.e. {percent(row.std_error)} on {counted(row.n)}"


def misses(assessment: Assessment) -> Table:
    """Return the rows that lie furthest outside their intervals."""
    rows = [
        [str(label), *(number(value, 4) for value in values)]
        for label, *values in assessment.misses.itertuples()
    ]
    header = ["Row", "Observed", "Median", "Lower", "Upper", "Missed by"]
    note = (
        "Look for errors in the data, or something these rows share." if rows else "There are none."
    )
    return Table(f"The worst misses among {assessment.rows}", header, rows, "lrrrrr", note)


def lowest_coverage(cells: Iterable[pd.DataFrame], rows_phrase: str) -> Table:
    """Return, for each term, the cell that is covered least."""
    worst = (table.loc[table["observed"].idxmin()] for table in cells)
    rows = [
        [row["term"], row["cell"], f"{row['n']:,}", percent(row["observed"]), percent(row["low"])]
        for row in worst
    ]
    header = ["Along", "Least covered", "Rows", "Coverage", "Chance allows"]
    return Table(f"The other terms, on {rows_phrase}", header, rows, "llrrr")


def contest(result: Contest) -> list[Table]:
    """Return the models' scores, and their places against the best and the front."""
    level, scores, places = nominal(result.first.metrics["level"]), [], []
    for row in result.table.itertuples():
        losses = (row.pinball, row.crps, row.width, row.interval_score)
        scores.append(
            [row.Index, fixed(row.ece), fixed(row.coverage), *(number(v, 4) for v in losses)]
        )
        gaps = [
            (row.pinball_diff, row.pinball_se),
            (row.interval_score_diff, row.interval_score_se),
        ]
        places.append(
            [
                row.Index,
                *(f"{number(gap)} ({number(error, 2)})" if gap else "0" for gap, error in gaps),
                "yes" if row.pareto else "no",
                *map(fixed, (row.hv, row.gd, row.igd)),
            ]
        )
    return [
        Table(
            f"Scores on {result.first.rows}, at {len(result.first.levels):,} shared levels",
            ["", "ECE", f"{level} coverage", "Pinball", "CRPS", "Width", "Interval score"],
            scores,
            "lrrrrrr",
            f"A perfect model's ECE is about {fixed(result.first.metrics['noise_floor'])}.",
        ),
        Table(
            "Against the model of lowest pinball loss, and the pooled Pareto front",
            ["", "Pinball (s.e.)", "Interval score (s.e.)", "On front", "HV", "GD", "IGD"],
            places,
            "lrrrrrr",
            "Standard errors are paired. HV is the share of the front's area that a model "
            "dominates; GD is its distance to the front, and IGD the front's distance to it.",
        ),
    ]
