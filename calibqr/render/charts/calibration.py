"""Charts of one assessment: calibration overall, in the tails, and cell by cell."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from calibqr.diagnostics.assessment import Assessment
from calibqr.errors import CalibqrError, suggestion
from calibqr.phrases import nominal
from calibqr.render.charts import chart
from calibqr.render.charts.chart import BAND, BLUE, MEDIUM, MUTED, RED, Chart
from calibqr.render.check_tables import interval_name, most_uneven

_MOST_CELLS, _FEW_LEVELS = 12, 7


def draw_marks(ax: Axes, x: ArrayLike, y: ArrayLike, verdicts: pd.Series, size: float = 7) -> None:
    """Mark the points that fail with a cross, and those that have a note with a ring."""
    x, y = np.asarray(x), np.asarray(y)
    failed, noted = ((verdicts == verdict).to_numpy() for verdict in ("fail", "note"))
    ax.plot(x[failed], y[failed], "X", color=RED, markersize=size, mew=0)
    ax.plot(x[noted], y[noted], "o", color=MUTED, markersize=min(size, 5), mfc="none", mew=0.8)


def _ring_note(table: pd.DataFrame) -> str:
    has_rings = (table["verdict"] == "note").any()
    return " A ring is outside the band, but is no failure: see the notes." * bool(has_rings)


def draw_band(ax: Axes, table: pd.DataFrame, as_bars: bool = False) -> None:
    """Shade the acceptance band of the shares, as differences from their nominal levels."""
    level = table["level"]
    low, high = table["low"] - level, table["high"] - level
    if len(table) > _FEW_LEVELS and not as_bars:
        ax.fill_between(level, low, high, color=BAND, linewidth=0)
    else:
        ax.bar(
            level, high - low, width=0.035 if len(table) <= 12 else 0.022, bottom=low, color=BAND
        )
    ax.axhline(0, color=MUTED, linewidth=0.7)
    ax.use_sticky_edges = False
    ax.set_xlim(-0.02, 1.02)
    chart.percent_axis(ax.xaxis, ax.yaxis)


def _draw_gaps(ax: Axes, table: pd.DataFrame, as_bars: bool = False) -> None:
    draw_band(ax, table, as_bars)
    gap, inside = table["observed"] - table["level"], table["verdict"] == "pass"
    many = len(table) > _FEW_LEVELS
    if many and not as_bars:
        ax.plot(table["level"], gap, color=BLUE, linewidth=1.5)
    else:
        ax.plot(table["level"][inside], gap[inside], "o", color=BLUE, markersize=3 if many else 4.5)
    draw_marks(ax, table["level"], gap, table["verdict"], 3.5 if len(table) > 30 else 7 - many)


def calibration(assessment: Assessment) -> Chart:
    """Chart the calibration curve, as its gap from the diagonal."""

    def draw(ax: Axes) -> None:
        _draw_gaps(ax, assessment.calibration)
        chart.label(ax, "Quantile level", "Share below, minus level")

    reading = (
        "A correct model stays in the grey band at every level at once. "
        "Above it the quantiles are too high; below it, too low."
    ) + _ring_note(assessment.calibration)
    return Chart("Calibration curve", assessment.rows, reading, draw)


def pit(assessment: Assessment) -> Chart:
    """Chart the histogram of the responses' PIT values."""
    table = assessment.pit

    def draw(ax: Axes) -> None:
        edges = [*table["start"], table["end"].iloc[-1]]
        ax.stairs(table["high"], edges, baseline=table["low"], fill=True, color=BAND)
        widths = table["end"] - table["start"]
        middles = table["start"] + widths / 2
        ax.bar(middles, table["observed"], widths - 0.15 * widths.min(), color=BLUE, alpha=0.55)
        ax.axhline(1, color=MUTED, linewidth=0.7)
        draw_marks(ax, middles, table["observed"], table["verdict"], 6)
        ax.set(xlim=(0, 1), ylim=(0, None))
        chart.percent_axis(ax.xaxis)
        chart.number_axis(ax.yaxis)
        chart.label(ax, "PIT: predicted chance of a lower response", "Density")

    reading = "Flat within the band is right. A U means too narrow, a hump too wide, a slope bias."
    return Chart("PIT histogram", assessment.rows, reading + _ring_note(table), draw)


def coverage(assessment: Assessment, term: str | None = None) -> Chart:
    """Chart coverage against the nominal level, or along one term."""
    if term is not None:
        return coverage_along(assessment, _cells_of(assessment.coverage_by, term))

    def draw(ax: Axes) -> None:
        _draw_gaps(ax, assessment.coverage, as_bars=True)
        chart.label(ax, "Nominal coverage", "Coverage, minus nominal")

    reading = (
        f"Below the bars the {'raw ' * assessment.raw}intervals are too narrow; above, too wide."
    )
    if assessment.tied:
        reading += " A response on an end counts as covered, which raises the dots and their bars."
    reading += _ring_note(assessment.coverage)
    return Chart("Coverage at each level", assessment.rows, reading, draw)


def exceedances(assessment: Assessment) -> Chart:
    """Chart the exceedances of each outer quantile, as a multiple of those expected."""
    table = assessment.exceedances
    if table.empty:
        raise CalibqrError(
            "The exceedances plot needs levels in one tail, or a level as far out as 0.01 or 0.99."
        )
    ratios = table[["observed", "low", "high"]].div(table["expected"], axis=0)

    def draw(ax: Axes) -> None:
        place, inside = np.arange(len(table)), table["verdict"].isin(["pass", "unknown"]).to_numpy()
        ax.hlines(place, ratios["low"], ratios["high"], color=BAND, linewidth=8)
        ax.axvline(1, color=MUTED, linewidth=0.7)
        ax.plot(ratios["observed"][inside], place[inside], "o", color=BLUE, markersize=4.5)
        draw_marks(ax, ratios["observed"], place, table["verdict"])
        chart.name_rows(ax, [f"{row.side} {nominal(row.level)}" for row in table.itertuples()])
        chart.number_axis(ax.xaxis)
        chart.label(ax, "Exceedances, observed over expected")

    reading = "A correct model stays in the grey bars. To their right, the risk is understated."
    size = (MEDIUM[0], chart.height_for(len(table)))
    return Chart("Exceedances", assessment.rows, reading + _ring_note(table), draw, size)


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
    level = cells["level"].iloc[0]
    reading = (
        f"Each dot is the coverage of the {interval_name(assessment, level)} in a slice of the "
        "rows, with uneven counts in brackets. The line is the stated level. The grey bars allow "
        "for chance, and for what the overall coverage and stronger faults explain. A cross lies "
        "outside its bar, and the findings name it."
    )
    return _along(assessment, cells, "Coverage", reading)


def bias_along(assessment: Assessment, cells: pd.DataFrame) -> Chart:
    """Chart the share at or below the median in the cells of one term."""
    reading = (
        "Half of each slice should lie below the predicted median. "
        "Left of the grey bar the predictions are too low; right of it, too high."
    )
    if assessment.tied:
        reading += " The bars allow for responses that equal the median."
    along = _along(assessment, cells, "At or below the median", reading)
    return replace(along, title=f"Bias along {along.title}")


def _along(assessment: Assessment, cells: pd.DataFrame, measure: str, reading: str) -> Chart:
    title = cells["term"].iloc[0]
    if len(cells) > _MOST_CELLS:
        title += f" (worst {_MOST_CELLS} of {len(cells)})"
        cells = most_uneven(cells, _MOST_CELLS).sort_index()
    uneven = cells["n"].max() > 2 * cells["n"].min()

    def draw(ax: Axes) -> None:
        place, outside = np.arange(len(cells)), (cells["verdict"] == "fail").to_numpy()
        ax.hlines(place, cells["low"], cells["high"], color=BAND, linewidth=8)
        ax.axvline(cells["level"].iloc[0], color=MUTED, linewidth=0.7)
        ax.plot(cells["observed"][~outside], place[~outside], "o", color=BLUE, markersize=4.5)
        draw_marks(ax, cells["observed"], place, cells["verdict"])
        chart.name_rows(ax, list(cells["cell"]), list(cells["n"]) if uneven else None)
        chart.percent_axis(ax.xaxis, most=4)
        chart.label(ax, measure)

    return Chart(title, assessment.rows, reading, draw, (3.4, chart.height_for(len(cells))))
