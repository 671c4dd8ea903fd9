"""Tables of a fit: its scores, bounds, candidates, coefficients and terms."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibqr.calibration.selection import rounded_up
from calibqr.diagnostics.explain.importance import MOST_TERMS
from calibqr.diagnostics.overview import Overview
from calibqr.errors import counted
from calibqr.phrases import fixed, listed, nominal, number, numbers, percent
from calibqr.render.blocks import Table

_MOST_TERMS, _MOST_COEFFICIENTS = 12, 40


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


def scores(overview: Overview) -> list[Table]:
    """Return the scores on validation and holdout rows, if there are any."""
    table, level = overview.scores, nominal(overview.level)
    if table.columns.empty:
        return []
    last = table.columns[-1]
    floor = f"(a perfect model scores about {fixed(table.loc['noise_floor', last])})"
    change, widening = overview.widening - 1, ""
    if math.isfinite(change):
        size = f"{abs(change):.0%} {'wider' if change > 0 else 'narrower'}"
        widening = f"(interval() is {'as wide' if abs(change) < 0.005 else size})"
    lines = {
        "ECE": [*map(fixed, table.loc["ece"]), floor],
        f"{level} width": [*numbers(table.loc["width"]), ""],
        overview.sharpness: [*numbers(table.loc["sharpness"]), ""],
        "Pinball loss": [*numbers(table.loc["pinball"]), ""],
        f"{level} coverage, raw": [*map(fixed, table.loc["coverage"]), widening],
    }
    rows = [[name, *cells] for name, cells in lines.items()]
    return [Table("Scores", ["", *table.columns, ""], rows, f"l{'r' * table.shape[1]}l")]


def bounds(overview: Overview) -> Table:
    """Return the bounds on the true ECE, the tightest first."""
    ordered = overview.bounds.sort_values("bound", kind="stable")
    rows = [[fixed(row.bound), row.Index, row.note] for row in ordered.itertuples()]
    return Table("With 95% confidence the true ECE is at most", [], rows, "rll")


def parameters(overview: Overview) -> list[Table]:
    """Return the method's own numbers, if it has any."""
    rows = [[name, number(value, 4)] for name, value in overview.parameters.items()]
    return [Table("Parameters", [], rows, "lr")] if rows else []


def coefficients(
    overview: Overview, most_levels: int, aims: Sequence[float] = (0.1, 0.5, 0.9)
) -> list[Table]:
    """Return a table as R prints it for each level; if they are many, for those nearest `aims`."""
    if "coefficients" not in overview.tables:
        return []
    by_level = dict(list(overview.tables["coefficients"].groupby("level")))
    levels = np.array(list(by_level))
    if len(levels) > most_levels:
        levels = np.unique(levels[np.abs(levels - np.array(aims)[:, None]).argmin(axis=1)])
    header = ["", "Estimate", "Std. Error", "t value", "Pr(>|t|)"]
    tables = []
    for level in levels:
        rows = list(map(_coefficient, by_level[level].head(_MOST_COEFFICIENTS).itertuples()))
        hidden = []
        if len(rows) < len(by_level[level]):
            hidden.append(counted(len(by_level[level]) - len(rows), "more coefficient"))
        if level == levels[-1] and len(levels) < len(by_level):
            hidden.append(counted(len(by_level) - len(levels), "more level"))
        note = f"See params and conf_int() for {listed(hidden)}." if hidden else ""
        tables.append(Table(f"Coefficients at tau = {level:g}", header, rows, "lrrrr", note))
    return tables


def _coefficient(row: pd.Series) -> list[str]:
    t = "NA" if math.isnan(row.t) else f"{row.t:z.2f}"
    p = "<2e-16" if row.p < 2e-16 else number(row.p, 2)
    return [row.term, number(row.estimate, 5), number(row.std_error, 4), t, p]


def importance(table: pd.DataFrame, label: str) -> list[Table]:
    """Return the loss that shuffling each of the leading terms adds."""
    if table.empty:
        return []
    shown = table.head(_MOST_TERMS)
    rows = [
        [row.term, *map(percent, (row.loss, row.centre, row.spread))] for row in shown.itertuples()
    ]
    note = ""
    if len(table) > len(shown):
        note = f"See importance() for {counted(len(table) - len(shown), 'more term')}."
    if shown["columns"].str.split(", ").explode().duplicated().any():
        note += " A column is shuffled wherever it appears, so terms that share one share its loss."
    if len(table) > MOST_TERMS:
        note += f" Only the {MOST_TERMS} most correlated with the predictions were shuffled."
    measured = counted(int(shown["n"].iloc[0]), f"{label} row")
    title = f"Permutation importance: the loss added by shuffling each term, on {measured}"
    return [Table(title, ["", "in all", "centre", "spread"], rows, "lrrr", note.strip())]


def effects(ranges: pd.DataFrame) -> list[Table]:
    """Return how far each of the leading predictors moves the median."""
    if ranges.empty:
        return []
    ends = numbers([*ranges["lowest"], *ranges["highest"]])
    columns = ranges.assign(lowest=ends[: len(ranges)], highest=ends[len(ranges) :])
    rows = columns[["term", "lowest", "lowest_at", "highest", "highest_at"]].to_numpy().tolist()
    title = "Partial dependence: the median along each predictor, averaged over the others"
    return [Table(title, ["", "lowest", "at", "highest", "at"], rows, "lrlrl")]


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
            name = overview.candidate_names[position]
            rows.append([rounded_up(eps), name, *cells])
    header = ["From eps", "Candidate", "ECE", overview.sharpness, "Change"]
    note = f"Where no candidate qualifies, {overview.fallback}."
    return Table("What each tolerance selects", header, rows, "rlrrr", note)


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
