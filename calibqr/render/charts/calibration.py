"""Charts of one assessment: calibration overall, cell by cell, and row by row."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from calibqr.diagnostics.assessment import Assessment
from calibqr.errors import CalibqrError, suggestion
from calibqr.phrases import nominal
from calibqr.render.charts import chart
from calibqr.render.charts.chart import BAND, BLUE, MEDIUM, MUTED, RED, Chart

_MOST_CELLS, _FEW_LEVELS = 12, 7


def _outside(table: pd.DataFrame) -> pd.Series:
    return (table["observed"] < table["low"]) | (table["observed"] > table["high"])


def _interval(assessment: Assessment) -> str:
    return f"{'raw ' * assessment.raw}{nominal(assessment.metrics['level'])} interval"


def draw_band(ax: Axes, table: pd.DataFrame) -> None:
    """Shade where a correct model's shares fall, as gaps from their nominal levels."""
    level = table["level"]
    low, high = table["low"] - level, table["high"] - level
    if len(table) > _FEW_LEVELS:
        ax.fill_between(level, low, high, color=BAND, linewidth=0)
    else:
        ax.bar(level, high - low, width=0.035, bottom=low, color=BAND)
    ax.axhline(0, color=MUTED, linewidth=0.7)
    ax.use_sticky_edges = False
    ax.set_xlim(-0.02, 1.02)
    chart.percent_axis(ax.xaxis, ax.yaxis)


def _draw_gaps(ax: Axes, table: pd.DataFrame) -> None:
    draw_band(ax, table)
    gap, outside = table["observed"] - table["level"], _outside(table)
    if len(table) > _FEW_LEVELS:
        ax.plot(table["level"], gap, color=BLUE)
    else:
        ax.plot(table["level"][~outside], gap[~outside], "o", color=BLUE, markersize=4.5)
    size = 3.5 if len(table) > 30 else 7
    ax.plot(table["level"][outside], gap[outside], "X", color=RED, markersize=size, mew=0)


def calibration(assessment: Assessment) -> Chart:
    """Chart the calibration curve, as its gap from the diagonal."""

    def draw(ax: Axes) -> None:
        _draw_gaps(ax, assessment.calibration)
        chart.label(ax, "Quantile level", "Share below, minus level")

    reading = (
        "A correct model stays in the grey band at every level at once. "
        "Above it the quantiles are too high; below it, too low."
    )
    return Chart("Calibration curve", assessment.rows, reading, draw)


def pit(assessment: Assessment) -> Chart:
    """Chart the histogram of the responses' PIT values."""
    table = assessment.pit

    def draw(ax: Axes) -> None:
        edges, outside = [*table["start"], 1.0], _outside(table)
        ax.stairs(table["high"], edges, baseline=table["low"], fill=True, color=BAND)
        widths = table["end"] - table["start"]
        middles = table["start"] + widths / 2
        ax.bar(middles, table["observed"], widths - 0.15 * widths.min(), color=BLUE, alpha=0.55)
        ax.axhline(1, color=MUTED, linewidth=0.7)
        ax.plot(middles[outside], table["observed"][outside], "X", color=RED, markersize=6, mew=0)
        ax.set(xlim=(0, 1), ylim=(0, None))
        chart.percent_axis(ax.xaxis)
        chart.number_axis(ax.yaxis)
        chart.label(ax, "PIT: predicted chance of a lower response", "Density")

    reading = "Flat within the band is right. A U means too narrow, a hump too wide, a slope bias."
    return Chart("PIT histogram", assessment.rows, reading, draw)


def coverage(assessment: Assessment, term: str | None = None) -> Chart:
    """Chart coverage against the nominal level, or along one term."""
    if term is not None:
        return coverage_along(assessment, _cells_of(assessment.coverage_by, term))

    def draw(ax: Axes) -> None:
        _draw_gaps(ax, assessment.coverage)
        chart.label(ax, "Nominal coverage", "Coverage, minus nominal")

    reading = (
        f"Below the band the {'raw ' * assessment.raw}intervals are too narrow; above, too wide."
    )
    if assessment.tied:
        reading += " A response on an end counts as covered, which raises the curve and its band."
    return Chart("Coverage at each level", assessment.rows, reading, draw)


def bias(assessment: Assessment, term: str | None = None) -> Chart:
    """Chart the share at or below the median along one term, by default the most uneven."""
    if assessment.bias_by.empty:
        raise CalibqrError("The bias plot needs the 0.5 quantile, and something that varies.")
    term = assessment.bias_by["term"].iloc[0] if term is None else term
    return bias_along(assessment, _cells_of(assessment.bias_by, term))


def by_term(cells: pd.DataFrame) -> list[pd.DataFrame]:
    """Split a table of cells into one for each term, in its order."""
    return [table for _, table in cells.groupby(["source", "term"], sort=False)]


def _cells_of(cells: pd.DataFrame, term: str) -> pd.DataFrame:
    if not isinstance(term, str) or term not in set(cells["term"]):
        known = list(cells["term"].unique())
        raise CalibqrError(
            f"Nothing was checked along {term!r}.{suggestion(term, known)} "
            "The terms are in coverage_by['term']."
        )
    return by_term(cells[cells["term"] == term])[0]


def coverage_along(assessment: Assessment, cells: pd.DataFrame) -> Chart:
    """Chart the coverage in the cells of one term."""
    reading = (
        f"Each dot is the coverage of the {_interval(assessment)} in a slice of the rows, with "
        "uneven counts in brackets. A correct model stays in the grey bars; left of them is too "
        "narrow. The solid line is the stated level, and the dashed one the overall coverage."
    )
    level, overall = assessment.metrics[["level", "coverage"]]
    return _along(assessment, cells, level, "Coverage", reading, overall)


def bias_along(assessment: Assessment, cells: pd.DataFrame) -> Chart:
    """Chart the share at or below the median in the cells of one term."""
    reading = (
        "Half of each slice should lie below the predicted median. "
        "Left of the grey bar the predictions are too low; right of it, too high."
    )
    if assessment.tied:
        reading += " The bars allow for responses that equal the median."
    along = _along(assessment, cells, 0.5, "At or below the median", reading)
    return replace(along, title=f"Bias along {along.title}")


def _along(
    assessment: Assessment,
    cells: pd.DataFrame,
    target: float,
    measure: str,
    reading: str,
    overall: float | None = None,
) -> Chart:
    title = cells["term"].iloc[0]
    if len(cells) > _MOST_CELLS:
        title += f" (worst {_MOST_CELLS} of {len(cells)})"
        edge = cells["low"].where(cells["observed"] < target, cells["high"])
        reach = (cells["observed"] - target).abs() / (edge - target).abs().clip(lower=1e-9)
        # A small cell that is wholly covered is on its band's edge, yet unremarkable.
        reach = reach.where(_outside(cells) | (cells["observed"] < 1), 0)
        cells = cells.loc[reach.nlargest(_MOST_CELLS).index.sort_values()]

    uneven = cells["n"].max() > 2 * cells["n"].min()

    def draw(ax: Axes) -> None:
        place, outside = np.arange(len(cells)), _outside(cells).to_numpy()
        ax.hlines(place, cells["low"], cells["high"], color=BAND, linewidth=8)
        ax.axvline(target, color=MUTED, linewidth=0.7)
        if overall is not None:
            ax.axvline(overall, color=BLUE, linewidth=0.7, linestyle="--")
        ax.plot(cells["observed"][~outside], place[~outside], "o", color=BLUE, markersize=4.5)
        ax.plot(cells["observed"][outside], place[outside], "X", color=RED, markersize=7, mew=0)
        chart.name_rows(ax, list(cells["cell"]), list(cells["n"]) if uneven else None)
        chart.percent_axis(ax.xaxis, most=4)
        chart.label(ax, measure)

    return Chart(title, assessment.rows, reading, draw, (3.4, chart.height_for(len(cells))))


def intervals(assessment: Assessment) -> Chart:
    """Chart the intervals against the observed values, for a sample of the rows."""
    table = assessment.intervals.sort_values("fit", kind="stable")

    def draw(ax: Axes) -> None:
        place, missed = np.arange(1, len(table) + 1), (table["miss"] != 0).to_numpy()
        width = min(4, 220 / len(table))
        bars = ax.vlines(place, table["lower"], table["upper"], color=BLUE, alpha=0.3, lw=width)
        (inside,) = ax.plot(place[~missed], table["observed"][~missed], "o", color=BLUE, ms=1.8)
        (outside,) = ax.plot(
            place[missed], table["observed"][missed], "X", color=RED, ms=5.5, mew=0
        )
        chart.legend(ax, {"Interval": bars, "Covered": inside, "Missed": outside}, loc="upper left")
        ax.set_xticks([])
        chart.number_axis(ax.yaxis)
        chart.label(ax, "Rows, from the lowest prediction to the highest", assessment.response)

    sampled = len(table) < assessment.metrics["n"]
    rows = f"{len(table)} of {assessment.rows}" if sampled else assessment.rows
    reading = (
        f"{'At most' if assessment.tied else 'About'} {nominal(1 - assessment.metrics['level'])} "
        f"of the rows should miss their {_interval(assessment)}, evenly from left to right."
    )
    return Chart("Intervals and observed values", rows, reading, draw, MEDIUM)


KINDS = {
    "calibration": calibration,
    "pit": pit,
    "coverage": coverage,
    "bias": bias,
    "intervals": intervals,
}
