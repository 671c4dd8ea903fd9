"""Tables of the checks of predictions, for one model or several."""

import math
from collections.abc import Iterable

import pandas as pd

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.comparing.tables import ComparisonTables, any_assessment, differ_in_ece
from calibqr.diagnostics.skill import BASELINES
from calibqr.errors import counted
from calibqr.phrases import fixed, listed, nominal, number, numbers, p_value, percent
from calibqr.render.blocks import Table

CENSORED_LOSS = "from the log-likelihood per event"
HIDDEN_END = "censoring hides an end"
_MOST_GROUPS = 15
_VERDICTS = {"pass": "within chance", "unknown": "too few rows"}


def interval_name(assessment: Assessment, level: float | None = None) -> str:
    """Name the main interval, or the quantiles' own interval at another level."""
    own = assessment.metrics["level"]
    level = own if level is None else level
    if assessment.conformal and level == own:
        return f"{nominal(level)} prediction interval"
    kind = "interval" if assessment.side == "both" else f"{assessment.side} bound"
    return f"{'raw ' * assessment.raw}{nominal(level)} {kind}"


def noise_floor(assessment: Assessment) -> str:
    """Describe a perfect model's expected ECE. With dependence or ties it is an upper bound."""
    floor = fixed(assessment.metrics["noise_floor"])
    if assessment.conformalized:
        return "low by construction on these rows"
    causes = ["these ties"] * (fixed(assessment.floor_from_ties) != fixed(0))
    causes += [f"rows in {assessment.dependence}"] * bool(assessment.dependence)
    if causes:
        return f"with {listed(causes)}, a perfect model scores up to {floor}"
    return f"by chance alone, a perfect model scores about {floor}"


def metrics(assessment: Assessment) -> Table:
    """Return the scores of one set of predictions, those of a fit's `interval()` first."""
    values, level = assessment.metrics, nominal(assessment.metrics["level"])
    raw, count = ", raw" * assessment.raw, counted(len(assessment.levels), "level")
    rows = []
    if assessment.conformal:
        name = interval_name(assessment)
        if math.isfinite(values["interval_coverage"]):
            rows.append([f"Coverage of {name}", fixed(values["interval_coverage"]), ""])
        rows.append([f"Width of {name}", number(values["interval_width"], 4), ""])
    rows += [
        ["ECE", fixed(values["ece"]), noise_floor(assessment)],
        [
            assessment.loss_name.capitalize(),
            number(values["pinball"], 4),
            CENSORED_LOSS if assessment.censored else f"the mean over {count}",
        ],
    ]
    if assessment.side == "both":
        between = "" if assessment.raw else f"interpolated from the {count}"
        score = number(values["interval_score"], 4)
        more = [
            ["CRPS", number(values["crps"], 4), between],
            [
                f"{level} coverage{raw}",
                fixed(values["coverage"]),
                (HIDDEN_END if math.isnan(values["coverage"]) else "estimated")
                * assessment.censored,
            ],
            [f"{level} width{raw}", number(values["width"], 4), ""],
            [f"Interval score{raw}", score, "width, plus a penalty for misses"],
        ]
        rows += more[1:3] if assessment.censored else more
    for row in assessment.skill.itertuples():
        remark = f"of its loss saved; s.e. {percent(row.std_error)} on {counted(row.n)}"
        rows.append([f"Skill over {BASELINES[row.Index]}", percent(row.skill), remark])
    return Table(f"Scores on {assessment.rows}", [], rows, "lrl")


def exceedances(assessment: Assessment) -> list[Table]:
    """Return the exceedances of each outer quantile against those expected, if there are any."""
    table = assessment.exceedances
    if table.empty:
        return []

    def counts(name: str) -> list[str]:
        return [number(count) for count in table[name]]

    columns = {
        "Quantile": [f"{row.side} {nominal(row.level)}" for row in table.itertuples()],
        "Expected": counts("expected"),
        "Observed": counts("observed"),
        "Verdict": [
            _VERDICTS.get(row.verdict, "too often" if row.observed > row.expected else "too seldom")
            for row in table.itertuples()
        ],
        "Tied": counts("tied"),
        "Chance allows": map("{} to {}".format, counts("low"), counts("high")),
        "p": map(p_value, table["p_value"]),
        "Clustering p": map(p_value, table["clustering_p_value"]),
    }
    if not table["tied"].any():
        del columns["Tied"]
    if table["clustering_p_value"].isna().all():
        del columns["Clustering p"]
    is_exact = not (assessment.dependence or assessment.weighted or assessment.censored)
    test = "exact" if is_exact else "approximate"
    note = (
        f"p is from the {test} two-sided binomial test of one level. The range and the verdict "
        "allow for the number of tests."
        + " Since rows are censored, the observed counts are estimates."
        * assessment.censored
    )
    return [_of_columns(f"Exceedances among {assessment.rows}", columns, note)]


def shift(table: pd.DataFrame) -> list[Table]:
    """Return how the columns that moved most differ from the fitted rows, if that was checked."""
    if table.empty:
        return []
    rows = [
        [row.term, row.measure, row.fitted, row.new, "moved" * (row.verdict == "fail")]
        for row in table.head(_MOST_GROUPS).itertuples()
    ]
    note = f"These are the {len(rows)} of {len(table):,} that moved most." * (
        len(rows) < len(table)
    )
    header = ["", "", "Fitted", "New", ""]
    return [Table("The new rows beside the fitted ones", header, rows, "llrrl", note)]


def most_uneven(cells: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return the cells that fail, and then those furthest from their stated share."""
    order = cells.assign(sound=cells["verdict"] != "fail", nearness=-cells["departure"].abs())
    return cells.loc[order.sort_values(["sound", "nearness"], kind="stable").index[:most]]


def coverage_by_group(assessment: Assessment, cells: pd.DataFrame) -> Table:
    """Return the coverage in each level of one column, the least covered first."""
    shown = most_uneven(cells, _MOST_GROUPS).sort_values("observed", kind="stable")
    term = cells["term"].iloc[0]
    columns = {
        "Group": shown["cell"],
        "Rows": [f"{count:,}" for count in shown["n"]],
        "Coverage": map(percent, shown["observed"]),
        "Verdict": [
            _VERDICTS.get(row.verdict, "UNDER-COVERED" if row.departure < 0 else "OVER-COVERED")
            for row in shown.itertuples()
        ],
        "Chance allows": map("{:.0%} to {:.0%}".format, shown["low"], shown["high"]),
    }
    if assessment.side == "both" and shown["width"].lt(math.inf).any():
        columns["Mean width"] = numbers(shown["width"])
    note = ""
    if len(shown) < len(cells):
        note = f"The {len(shown)} most uneven of {len(cells):,} groups."
    if (cells["verdict"] == "unknown").all():
        del columns["Verdict"], columns["Chance allows"]
        note += " No group has enough independent rows for a test."
    if assessment.censored:
        note += " Since rows are censored, each coverage is an estimate."
    if assessment.conformalized:
        note += " These rows calibrated the fit, so a good coverage here is no evidence."
    title = f"Coverage of the {interval_name(assessment)} by {term}, on {assessment.rows}"
    return _of_columns(title, columns, note.strip())


def misses(assessment: Assessment) -> Table:
    """Return the rows that lie furthest outside their intervals."""
    centre = "Median" if 0.5 in assessment.levels else "Centre"
    names = {"observed": "Observed", "fit": centre, "lower": "Lower", "upper": "Upper"}
    if assessment.side != "both":
        names = {"observed": "Observed", assessment.side: "Bound"}
    table = assessment.misses[[*names, "miss"]]
    cells, width = numbers(table.to_numpy().ravel().tolist()), table.shape[1]
    rows = [
        [str(label), *cells[i * width : (i + 1) * width]] for i, label in enumerate(table.index)
    ]
    header = ["Row", *names.values(), "Missed by"]
    note = "Look for errors in the data, or for something that these rows share."
    note += " A censored row is listed only if it surely misses." * assessment.censored
    title = f"The worst misses among {assessment.rows}"
    return Table(title, header, rows, "l" + "r" * width, note if rows else "There are none.")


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
    """Return the models' scores, and their differences from the best and the Pareto front."""
    table, first = result.table, any_assessment(result)
    loss = "Censored loss" if first.censored else "Pinball"
    scores = {
        "": table.index,
        "ECE": map(fixed, table["ece"]),
        f"{nominal(first.metrics['level'])} coverage": map(fixed, table["coverage"]),
        "Adjusted": map(fixed, table["interval_coverage"]),
        loss: numbers(table["pinball"]),
        "CRPS": numbers(table["crps"]),
        "Width": numbers(table["width"]),
        "Interval score": numbers(table["interval_score"]),
    }
    places = {
        "": table.index,
        f"{loss} (s.e.)": map(_gap, table["pinball_diff"], table["pinball_se"]),
        "Interval score (s.e.)": map(
            _gap, table["interval_score_diff"], table["interval_score_se"]
        ),
    }
    title, reading = f"Against the model of lowest {first.loss_name}", "Standard errors are paired."
    # Among equally calibrated models, a place on the front is luck.
    if differ_in_ece(table):
        places["On front"] = ["yes" if is_on else "no" for is_on in table["pareto"]]
        title += ", and the pooled Pareto front"
        # The axes are scaled to the models' range, which puts two models in the corners.
        if len(table) > 2:
            places |= {name.upper(): map(fixed, table[name]) for name in ("hv", "gd", "igd")}
            reading += (
                " HV is the share of the front's area that a model dominates; GD is its distance "
                "to the front, and IGD the front's distance to it."
            )
    if first.side != "both" or first.censored:
        del scores["CRPS"], scores["Interval score"], places["Interval score (s.e.)"]
    if first.side != "both":
        del scores["Width"]
    note = f"For the ECE, {noise_floor(first)}."
    if table["interval_coverage"].isna().all():
        del scores["Adjusted"]
    else:
        note += (
            ' "Adjusted" is the coverage of the prediction intervals, and the rest is for raw ones.'
        )
    return [
        _of_columns(
            f"Scores on {first.rows}, at {len(first.levels):,} shared levels",
            scores,
            note,
        ),
        _of_columns(title, places, reading),
    ]


def _gap(difference: float, error: float) -> str:
    return (
        f"{'+' * (difference > 0)}{number(difference)} ({number(error, 2)})" if difference else "0"
    )


def _of_columns(title: str, columns: dict[str, Iterable[str]], note: str) -> Table:
    rows = list(zip(*columns.values(), strict=True))
    return Table(title, list(columns), rows, "l".ljust(len(columns), "r"), note)
