"""Tables of a fit: its scores, bounds, candidates and terms."""

import math

import pandas as pd

from calibqr.calibration.censored_loss import loss_name
from calibqr.calibration.selection import rounded_up
from calibqr.diagnostics.explain.importance import MOST_TERMS
from calibqr.diagnostics.overview import Overview, by_objective, by_tolerance
from calibqr.errors import counted
from calibqr.phrases import fixed, nominal, number, numbers, percent
from calibqr.render.blocks import Prose, Table
from calibqr.render.check_tables import CENSORED_LOSS, HIDDEN_END

_MOST_TERMS = 12
_TERMS = (
    "ECE, the calibration error, is the mean gap between a quantile's level and the share of rows "
    'below it. "Raw" means the quantiles of predict(), before interval() adjusts them.'
)


def row_counts(overview: Overview) -> str:
    """Say how many rows were used for what, and how many were dropped."""
    counts = overview.rows
    parts = {"train": "training", "validation": "validation", "holdout": "holdout"}
    losses = {
        "missing": "dropped for missing values",
        "weightless": "dropped for zero weight",
        "totals": "dropped as a row of totals",
        "unsampled": "not sampled",
        "copies": "repeat another row and count once",
    }
    used = ", ".join(f"{counts[key]:,} {name}" for key, name in parts.items() if counts.get(key))
    total = sum(counts.get(key, 0) for key in parts)
    if counts.get("folds"):
        used = used.replace(" training", f" cross-fitted in {counts['folds']:,} folds")
        used = f"all{used.removeprefix(f'{total:,}')}" if counts["train"] == total else used
    lost = "".join(f"; {counts[key]:,} {why}" for key, why in losses.items() if counts.get(key))
    return f"{total:,} ({used}){lost}"


def selection_rows(overview: Overview) -> str:
    """Name the rows on which the candidates were scored."""
    if overview.scores.columns.empty:
        return counted(0, "validation row")
    part = overview.scores.columns[0]
    return counted(int(overview.scores.loc["n", part]), f"{part} row")


def scores(overview: Overview) -> list[Table]:
    """Return the scores on the held-out rows, if there are any."""
    table, level = overview.scores, nominal(overview.level)
    if table.columns.empty:
        return []
    last = table.columns[-1]
    floor = f"(a perfect model scores about {fixed(table.loc['noise_floor', last])})"
    change, widening = overview.widening - 1, ""
    if math.isfinite(change):
        size = f"{abs(change):.0%} {'wider' if change > 0 else 'narrower'}"
        widening = f"(interval() is {'as wide' if abs(change) < 0.005 else size})"
    is_hidden = "censored" in table.index and math.isnan(table.loc["coverage", last])
    lines = {
        "ECE": [*map(fixed, table.loc["ece"]), floor],
        f"{level} width": [*numbers(table.loc["width"]), ""],
        overview.sharpness: [*numbers(table.loc["sharpness"]), ""],
    }
    if is_hidden:
        widening = f"({HIDDEN_END})"
    losses = numbers(table.loc["pinball"])
    kinds = table.reindex(["censored"]).iloc[0].notna().tolist()
    for kind in dict.fromkeys(kinds):
        own = [loss * (each == kind) for loss, each in zip(losses, kinds, strict=True)]
        lines[loss_name(kind).capitalize()] = [*own, f"({CENSORED_LOSS})" * kind]
    lines[f"{level} coverage, raw"] = [*map(fixed, table.loc["coverage"]), widening]
    rows = [[name, *cells] for name, cells in lines.items()]
    return [Table("Scores", ["", *table.columns, ""], rows, f"l{'r' * table.shape[1]}l", _TERMS)]


def groups(overview: Overview) -> list[Table]:
    """Return the scores for known and for new groups, if the fit has effects of groups."""
    if "groups" not in overview.tables:
        return []
    terms, cases, level = (
        overview.tables["groups"],
        overview.tables["cases"],
        nominal(overview.level),
    )
    rows = [[str(row.Index), f"{row.levels:,}", number(row.std)] for row in terms.itertuples()]
    note = "group_effects() gives each level's effect. The importances leave these terms out."
    tables = [Table("Group effects", ["", "levels", "standard deviation"], rows, "lrr", note)]
    if cases.empty:
        return tables
    columns = {
        "rows": [f"{n:,.0f}" for n in cases["n"]],
        "effective": [f"{n:,.0f}" for n in cases["effective_size"]],
        "ECE": map(fixed, cases["ece"]),
        f"{level} width": numbers(cases["width"]),
        "coverage": map(fixed, cases["coverage"]),
    }
    rows = [list(row) for row in zip(cases.index, *columns.values(), strict=True)]
    note = (
        'The rows are as informative as the "effective" number of independent ones. The scores '
        "are of the raw quantiles, and interval() is sized for each case apart."
    )
    return [*tables, Table("Known and new groups", ["", *columns], rows, "lrrrrr", note)]


def bounds(overview: Overview) -> Table | Prose:
    """Return the bounds on the true ECE, the tightest first, or say why there is none."""
    if overview.bounds["bound"].isna().all():
        reasons = "; ".join(overview.bounds["note"].unique())
        return Prose("Bounds", [f"There is no bound on the true ECE: {reasons}."])
    ordered = overview.bounds.sort_values("bound", kind="stable")
    rows = [[fixed(row.bound), row.Index, row.note] for row in ordered.itertuples()]
    return Table("With 95% confidence the true ECE is at most", [], rows, "rll")


def parameters(overview: Overview) -> list[Table]:
    """Return the method's own numbers, if it has any."""
    rows = [[name, number(value, 4)] for name, value in overview.parameters.items()]
    return [Table("Parameters", [], rows, "lr")] if rows else []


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
    elif shown["loss"].isna().any():
        note += " A term that does not vary in these rows cannot be measured."
    measured = counted(int(shown["n"].iloc[0]), f"{label} row")
    title = f"Permutation importance: the loss added by shuffling each term, on {measured}"
    return [Table(title, ["", "in all", "centre", "spread"], rows, "lrrr", note.strip())]


def effects(ranges: pd.DataFrame) -> list[Table]:
    """Return how far each of the leading predictors moves the median."""
    if ranges.empty:
        return []
    ends = numbers([*ranges["lowest"], *ranges["highest"]])
    ends = ["not reached" if text.endswith("inf") else text for text in ends]
    columns = ranges.assign(lowest=ends[: len(ranges)], highest=ends[len(ranges) :])
    rows = columns[["term", "lowest", "lowest_at", "highest", "highest_at"]].to_numpy().tolist()
    title = "Partial dependence: the median along each predictor, averaged over the others"
    return [Table(title, ["", "lowest", "at", "highest", "at"], rows, "lrlrl")]


def choices(overview: Overview) -> Table:
    """Return what each tolerance selects, and its width beside the present choice's."""
    rows = [
        [
            *(rounded_up(row.eps), row.name, fixed(row.ece), number(row.sharpness, 4)),
            "" if math.isnan(row.change) else f"{row.change:+.1%}",
        ]
        for row in by_tolerance(overview).itertuples()
    ]
    header = ["From eps", "Candidate", "ECE", overview.sharpness, "Change"]
    note = f"Where no candidate qualifies, {overview.fallback}."
    return Table("What each tolerance selects", header, rows, "rlrrr", note)


def objectives(overview: Overview) -> list[Table]:
    """Return what each objective gave, if several were pooled."""
    table = by_objective(overview)
    if len(table) < 2:
        return []
    rows = [
        [
            str(row.Index),
            *(f"{count:,}" for count in (row.candidates, row.feasible, row.pareto)),
            *(fixed(row.ece), number(row.pinball, 4), "selected" * row.selected),
        ]
        for row in table.itertuples()
    ]
    header = ["", "candidates", "feasible", "on front", "least ECE", "least loss", ""]
    return [Table(f"Objectives, on {selection_rows(overview)}", header, rows, "lrrrrrl")]
