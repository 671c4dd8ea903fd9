"""Charts of intervals against their responses: by the size of the prediction, and along time."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from calibqr.diagnostics.assessment import Assessment
from calibqr.diagnostics.series import FIRST_ROWS
from calibqr.errors import CalibqrError, counted
from calibqr.phrases import nominal
from calibqr.render.charts import chart
from calibqr.render.charts.calibration import draw_marks
from calibqr.render.charts.chart import BAND, BLUE, INK, MEDIUM, MUTED, RED, Chart
from calibqr.render.check_tables import interval_name


def _finite(values: pd.Series) -> pd.Series:
    return values.where(np.isfinite(values))


def _responses(ax: Axes, x: ArrayLike, table: pd.DataFrame) -> dict[str, Artist]:
    """Draw the known responses. A miss is no failure, so it gets no cross."""
    x, y, missed = np.asarray(x), table["observed"].to_numpy(), (table["miss"].abs() > 0).to_numpy()
    if np.isnan(y).all():
        return {}
    size = float(np.clip(30 / np.sqrt(len(y)), 0.8, 3.5))
    hidden = table["censored"].to_numpy() & ~missed if "censored" in table else missed & False
    covered = ~missed & ~hidden
    (inside,) = ax.plot(x[covered], y[covered], "o", color=INK, ms=size, mew=0)
    (outside,) = ax.plot(x[missed], y[missed], "D", color=RED, ms=1.2 + size, mew=0)
    entries: dict[str, Artist] = {"Covered": inside, "Missed": outside}
    if hidden.any():
        [entries["Censored"]] = ax.plot(
            x[hidden], y[hidden], "+", color=MUTED, ms=1 + size, mew=0.6
        )
    return entries


def _bound(ax: Axes, x: ArrayLike, table: pd.DataFrame, side: str) -> dict[str, Artist]:
    return {f"{side.capitalize()} bound": ax.plot(x, table[side], color=BLUE, linewidth=1)[0]}


def _bars(ax: Axes, x: ArrayLike, table: pd.DataFrame) -> dict[str, Artist]:
    ends, width = (
        [_finite(table["lower"]), _finite(table["upper"])],
        min(4, max(220 / len(table), 0.5)),
    )
    if "censored" in table:  # An end far beyond the recorded values would squash them.
        low, high = table["observed"].min(), table["observed"].max()
        limits = low - 0.3 * (high - low), high + 0.3 * (high - low)
        ends = [table[end].clip(*limits) for end in ("lower", "upper")]
    return {"Interval": ax.vlines(x, *ends, color=BLUE, alpha=0.3, lw=width)}


def _top_legend(ax: Axes, entries: dict[str, Artist]) -> None:
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * (high - low))
    chart.legend(ax, entries, loc="upper left", ncols=4, columnspacing=1, borderaxespad=0.1)


def intervals(assessment: Assessment) -> Chart:
    """Chart the intervals against the observed values, for a sample of the rows."""
    table, side = assessment.intervals.sort_values(["fit", "upper", "lower"]), assessment.side

    def draw(ax: Axes) -> None:
        place = np.arange(1, len(table) + 1)
        entries = _bars(ax, place, table) if side == "both" else _bound(ax, place, table, side)
        _top_legend(ax, entries | _responses(ax, place, table))
        ax.set_xticks([])
        chart.number_axis(ax.yaxis)
        chart.label(ax, "Rows, from the lowest prediction to the highest", assessment.response)

    sampled = len(table) < assessment.metrics["n"]
    rows = f"{len(table)} of {assessment.rows}" if sampled else assessment.rows
    title = f"{'Intervals' if side == 'both' else 'Bounds'} and observed values"
    about = "At most" if assessment.tied else "About"
    share, name = nominal(1 - assessment.metrics["level"]), interval_name(assessment)
    reading = f"{about} {share} of the rows should miss the {name}, evenly from left to right."
    if assessment.censored:
        reading += (
            " A censored row is drawn at its recorded value, and may yet miss. An open end is "
            "drawn to a little beyond the recorded values."
        )
    return Chart(title, rows, reading, draw, MEDIUM)


def along_time(
    table: pd.DataFrame, name: str, response: str, rows: str, series: str, side: str = "both"
) -> Chart:
    """Chart rows that are in order of time. `name` is that of their intervals."""
    is_mixed = series.endswith(FIRST_ROWS)

    def draw(ax: Axes) -> None:
        x = chart.positions(table["time"])
        if side != "both":
            entries = _bound(ax, x, table, side)
        elif len(x) > 1 and x.is_unique and not is_mixed and "censored" not in table:
            ends = map(_finite, (table["lower"], table["upper"]))
            entries = {"Interval": ax.fill_between(x, *ends, color=BLUE, alpha=0.25, linewidth=0)}
            (entries["Median"],) = ax.plot(x, table["fit"], color=BLUE, linewidth=0.7)
        else:
            # These rows may be of different series, or have open ends, so no line joins them.
            entries = _bars(ax, x, table)
        _top_legend(ax, entries | _responses(ax, x, table))
        chart.value_axis(ax.xaxis, table["time"])
        chart.number_axis(ax.yaxis)
        chart.label(ax, chart.axis_name(table["time"], "Time"), response)

    reading = "Misses should be scattered. A run of them, or many on one side, means drift."
    if is_mixed:
        reading += " Rows share times. If they are several series, name their column as groups=."
    elif series:
        reading += " This is one series of several."
    rows = f"{series}: {rows}" if series else rows
    return Chart(f"Forecast: {name}", rows, reading, draw, MEDIUM)


def forecast(assessment: Assessment) -> Chart:
    """Chart the latest rows' intervals and responses against time."""
    table, rows = assessment.forecast, assessment.rows
    if table.empty:
        raise CalibqrError('The forecast plot needs the time of each row. Pass time="column".')
    if len(table) < assessment.metrics["n"]:
        rows = f"the latest {len(table)} of {rows}"
    if assessment.series:
        rows = f"the latest {counted(len(table), f'{assessment.label} row')}"
    name = interval_name(assessment)
    return along_time(table, name, assessment.response, rows, assessment.series, assessment.side)


def rolling(assessment: Assessment) -> Chart:
    """Chart the coverage in a moving window, over the periods that the check of drift tests."""
    table, periods = assessment.rolling, assessment.periods
    if table.empty:
        raise CalibqrError('The rolling plot needs rows of several times. Pass time="column".')

    def draw(ax: Axes) -> None:
        start, end = (chart.positions(periods[edge]) for edge in ("start", "end"))
        middle, inside = start + (end - start) / 2, periods["verdict"] != "fail"
        ax.vlines(middle, periods["low"], periods["high"], color=BAND, linewidth=11)
        ax.axhline(assessment.metrics["level"], color=MUTED, linewidth=0.7)
        ax.plot(chart.positions(table["time"]), table["coverage"], color=BLUE, linewidth=1)
        ax.plot(middle[inside], periods["observed"][inside], "o", color=BLUE, markersize=4.5)
        draw_marks(ax, middle, periods["observed"], periods["verdict"])
        chart.value_axis(ax.xaxis, table["time"])
        chart.percent_axis(ax.yaxis)
        chart.label(ax, chart.axis_name(table["time"], "Time"), "Coverage")

    reading = (
        f"The curve is the coverage of the {interval_name(assessment)} in a moving window of "
        f"{table['n'].iloc[0]:,} rows. The dots are the periods that are tested: a correct model "
        "keeps them in the grey bars, and a cross is drift."
    )
    return Chart("Rolling coverage", assessment.rows, reading, draw, MEDIUM)
