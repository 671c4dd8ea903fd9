"""The waterfall of one row: from the baseline, through each predictor's share, to its result."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from calibqr.diagnostics.explain.shapley import Waterfall
from calibqr.errors import counted
from calibqr.phrases import number, shortened
from calibqr.render.charts import chart
from calibqr.render.charts.chart import BLUE, INK, MEDIUM, MUTED, ORANGE, RULE, Chart

_MOST_BARS, _LONGEST_LABEL, _SHORTEST_VALUE = 10, 32, 14
# Beside each bar is its number, for which this share of the axis is kept free.
_ROOM = 0.28


def _written(column: pd.Series) -> str:
    value = column.iloc[0]
    if pd.isna(value):
        return "NA"
    if column.dtype.kind == "f":
        return number(value, 4)
    if column.dtype.kind == "M":
        return str(value.strftime("%Y-%m-%d" + " %H:%M" * (value != value.normalize())))
    return str(value)


def _label(name: str, column: pd.Series) -> str:
    """Write "name = value", shortening each apart so that a long one never hides the other."""
    value = shortened(_written(column), max(_LONGEST_LABEL - 3 - len(name), _SHORTEST_VALUE))
    return f"{shortened(name, _LONGEST_LABEL - 3 - len(value))} = {value}"


def _bars(explained: Waterfall) -> tuple[list[str], list[float]]:
    """Return the labels and lengths of the bars, the longest first and the smallest as one."""
    order = np.argsort(-np.abs(explained.values), kind="stable")
    shown = order if len(order) <= _MOST_BARS else order[: _MOST_BARS - 1]
    labels = [_label(explained.row.columns[at], explained.row.iloc[:, at]) for at in shown]
    lengths = explained.values[shown].tolist()
    if len(others := order[len(shown) :]):
        labels.append(counted(len(others), "other predictor"))
        lengths.append(float(explained.values[others].sum()))
    return labels, lengths


def _amounts(lengths: list[float], ends: tuple[float, float]) -> list[str]:
    """Write the baseline, the bars and the result, with decimals enough for the longest bar."""
    size = max(map(abs, lengths), default=0.0)
    if size <= 1e-9 * max(map(abs, ends)):  # The bars are rounding errors.
        return [number(ends[0], 4), *["0"] * len(lengths), number(ends[1], 4)]
    form = f",.{max(2 - int(np.floor(np.log10(size))), 0)}f" if 1e-4 < size < 1e12 else ".3g"
    first, last = (format(end, f"z{form}") for end in ends)
    return [first, *(format(length, f"+z{form}") for length in lengths), last]


def waterfall(explained: Waterfall, response: str, kind_of_rows: str = "background") -> Chart:
    """Chart how each predictor moves one row's result away from the baseline."""
    (labels, lengths), name = _bars(explained), explained.target.name
    ends = explained.baseline, explained.result
    totals = ends[0] + np.cumsum([0.0, *lengths])

    def draw(ax: Axes) -> None:
        places = np.arange(len(lengths) + 2)
        ax.vlines(totals, places[:-1], places[1:], color=RULE, linewidth=0.8, zorder=0.5)
        colours = [ORANGE if length > 0 else BLUE for length in lengths]
        ax.barh(places[1:-1], lengths, 0.62, left=totals[:-1], color=colours)
        ax.plot(ends[0], 0, "o", color=MUTED, markersize=4.5)
        ax.plot(ends[1], places[-1], "D", color=INK, markersize=4.5)
        rights = [ends[0], *np.maximum(totals[:-1], totals[1:]), ends[1]]
        style: dict[str, Any] = {
            "fontsize": chart.small(ax),
            "color": INK,
            "va": "center",
            "ha": "left",
        }
        for place, right, text in zip(places, rights, _amounts(lengths, ends), strict=True):
            ax.annotate(text, (right, place), (6, 0), textcoords="offset points", **style)
        span = max(float(np.ptp(totals)), 1e-6 * abs(ends[0])) or 1.0
        ax.set_xlim(totals.min() - 0.05 * span, totals.max() + _ROOM * span)
        names = ["Baseline", *labels, "This row"]
        chart.name_rows(ax, names)
        chart.name_ticks(ax.yaxis, dict(enumerate(names)))  # They are shortened already.
        chart.number_axis(ax.xaxis, most=4)
        chart.label(ax, response)

    reading = (
        "The baseline is the average result. Each bar shows how far one of this row's values moves "
        "the result from there. The bars describe the model, and not causes."
    )
    title = f"{name.capitalize()}, row {shortened(str(explained.label), 24)}"
    rows = f"a baseline of {counted(explained.background_rows, f'{kind_of_rows} row')}"
    return Chart(title, rows, reading, draw, (MEDIUM[0], chart.height_for(len(lengths) + 2)))
