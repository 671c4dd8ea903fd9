"""Tables of predictions set against responses, for one model or several."""

import math
from collections.abc import Iterable

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables, any_assessment
from calibqr.diagnostics.skill import BASELINES
from calibqr.errors import counted
from calibqr.phrases import fixed, nominal, number, numbers, percent
from calibqr.render.blocks import Table


def noise_floor(assessment: Assessment) -> str:
    """Say what ECE chance alone gives. With groups it is that of rows wholly alike within them."""
    bound = "about" if assessment.groups is None else "up to"
    return f"a perfect model scores {bound} {fixed(assessment.metrics['noise_floor'])}"


def metrics(assessment: Assessment) -> Table:
    """Return the scores of one set of predictions."""
    values, level = assessment.metrics, nominal(assessment.metrics["level"])
    raw, count = ", raw" * assessment.raw, len(assessment.levels)
    between = "" if assessment.raw else f"interpolated from the {count:,} levels"
    rows = [
        ["ECE", fixed(values["ece"]), noise_floor(assessment)],
        ["Pinball loss", number(values["pinball"], 4), f"the mean over {count:,} levels"],
        ["CRPS", number(values["crps"], 4), between],
        [f"{level} coverage{raw}", fixed(values["coverage"]), ""],
        [f"{level} width{raw}", number(values["width"], 4), ""],
        ["Interval score", number(values["interval_score"], 4), "width, plus a penalty for misses"],
    ]
    if math.isfinite(values.get("interval_coverage", math.nan)):
        rows.append(["Coverage of interval()", fixed(values["interval_coverage"]), ""])
    for row in assessment.skill.itertuples():
        remark = f"of its loss saved; s.e. {percent(row.std_error)} on {counted(row.n)}"
        rows.append([f"Skill over {BASELINES[row.Index]}", percent(row.skill), remark])
    return Table(f"Scores on {assessment.rows}", [], rows, "lrl")


def misses(assessment: Assessment) -> Table:
    """Return the rows that lie furthest outside their intervals."""
    table = assessment.misses
    cells, width = numbers(table.to_numpy().ravel().tolist()), table.shape[1]
    rows = [
        [str(label), *cells[i * width : (i + 1) * width]] for i, label in enumerate(table.index)
    ]
    centre = "Median" if 0.5 in assessment.levels else "Centre"
    header = ["Row", "Observed", centre, "Lower", "Upper", "Missed by"]
    note = "Look for errors in the data, or for something that these rows share."
    title = f"The worst misses among {assessment.rows}"
    return Table(title, header, rows, "lrrrrr", note if rows else "There are none.")


def lowest_coverage(cells: Iterable[pd.DataFrame], measured_on: str) -> Table:
    """Return, for each term, the cell that is covered least."""
    worst = (table.loc[table["observed"].idxmin()] for table in cells)
    rows = [
        [row["term"], row["cell"], f"{row['n']:,}", percent(row["observed"]), percent(row["low"])]
        for row in worst
    ]
    header = ["Along", "Slice", "Rows", "Coverage", "Chance allows"]
    return Table(f"The least covered slices, on {measured_on}", header, rows, "llrrr")


def comparison(result: ComparisonTables) -> list[Table]:
    """Return the models' scores, and their places against the best and the front."""
    table, first = result.table, any_assessment(result)
    scores = {
        "": table.index,
        "ECE": map(fixed, table["ece"]),
        f"{nominal(first.metrics['level'])} coverage": map(fixed, table["coverage"]),
        "Pinball": numbers(table["pinball"]),
        "CRPS": numbers(table["crps"]),
        "Width": numbers(table["width"]),
        "Interval score": numbers(table["interval_score"]),
    }
    places = {
        "": table.index,
        "Pinball (s.e.)": map(_gap, table["pinball_diff"], table["pinball_se"]),
        "Interval score (s.e.)": map(
            _gap, table["interval_score_diff"], table["interval_score_se"]
        ),
        "On front": ["yes" if is_on else "no" for is_on in table["pareto"]],
        **{name.upper(): map(fixed, table[name]) for name in ("hv", "gd", "igd")},
    }
    return [
        _of_columns(
            f"Scores on {first.rows}, at {len(first.levels):,} shared levels",
            scores,
            f"For the ECE, {noise_floor(first)}.",
        ),
        _of_columns(
            "Against the model of lowest pinball loss, and the pooled Pareto front",
            places,
            "Standard errors are paired. HV is the share of the front's area that a model "
            "dominates; GD is its distance to the front, and IGD the front's distance to it.",
        ),
    ]


def _gap(difference: float, error: float) -> str:
    return (
        f"{'+' * (difference > 0)}{number(difference)} ({number(error, 2)})" if difference else "0"
    )


def _of_columns(title: str, columns: dict[str, Iterable[str]], note: str) -> Table:
    rows = list(zip(*columns.values(), strict=True))
    return Table(title, list(columns), rows, "l".ljust(len(columns), "r"), note)
