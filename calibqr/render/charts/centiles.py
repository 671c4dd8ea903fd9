"""A centile chart: labelled quantile curves over the rows."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from calibqr.diagnostics.explain.centiles import Centiles
from calibqr.plain import Floats
from calibqr.render.charts import chart
from calibqr.render.charts.chart import INK, MUTED, RULE, Chart

_SIZE, _PANEL_COLUMNS = (4.7, 3.0), 3
_DASHES = ("-", "--", "-.", ":")
_READING = "Each curve has its labelled share of the responses below it, if the model is right."


def _ordinal(tau: float) -> str:
    text = f"{100 * tau:.10g}"
    is_teen = "." not in text and text[-2:-1] == "1"
    return text + ("th" if is_teen else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th"))


def centiles(
    groups: Sequence[Centiles], response: str, rows: str, among: Sequence[Centiles] = ()
) -> Chart:
    """Chart the groups on one pair of axes, a colour each. The y axis covers all of `among`."""
    term, is_one = str(groups[0].x.name), len(groups) == 1

    def draw(ax: Axes) -> None:
        entries: dict[str, Artist] = {}
        for position, group in enumerate(groups):
            style = chart.series_style(position) if not is_one else {"color": MUTED}
            size = np.clip(70 / len(group.y) ** 0.4, 2, 10)
            at, hidden = chart.positions(group.x).to_numpy(), group.censored
            ax.scatter(at[~hidden], group.y[~hidden], size, alpha=0.5, linewidths=0, **style)
            if hidden.any():
                entries["Censored"] = ax.scatter(
                    at[hidden], group.y[hidden], 2 * size, linewidths=0.4, **style | {"marker": "+"}
                )
            colour, dashes = style["color"] if not is_one else INK, _DASHES[position % 4]
            x = chart.positions(group.values)
            for tau, curve in group.curves.items():
                width = 1.8 if tau == 0.5 else 0.9
                [entries[group.group]] = ax.plot(x, curve, dashes, color=colour, linewidth=width)
        heights = np.concatenate([[*g.y, *g.curves.to_numpy().ravel()] for g in among or groups])
        low, high = np.nanmin(heights), np.nanmax(heights)
        if high > low:
            ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
        ax.margins(x=0.015)
        if not is_one or "Censored" in entries:
            chart.legend(ax, {"Censored": entries["Censored"]} if is_one else entries)
        for position, group in enumerate(groups):
            colour = chart.series_style(position)["color"] if not is_one else INK
            _label_curves(ax, group, position, colour)
        chart.value_axis(ax.xaxis, groups[0].values, most=7)
        chart.number_axis(ax.yaxis, most=7)
        chart.label(ax, chart.axis_name(groups[0].values, term), response)

    title = f"Centiles of {response}" + (
        f", {groups[0].group}" if is_one and groups[0].group else ""
    )
    return Chart(title, rows, _READING, draw, _SIZE)


def panels(count: int) -> list[Axes]:
    """Return axes on a new figure, for groups that are drawn side by side."""
    from matplotlib import pyplot

    columns = 2 if count == 4 else min(count, _PANEL_COLUMNS)
    lines = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(4.2 * columns, 3.9 * lines), layout="constrained")
    axes = [figure.add_subplot(lines, columns, 1)]
    return axes + [
        figure.add_subplot(lines, columns, at + 1, sharex=axes[0]) for at in range(1, count)
    ]


def _label_curves(ax: Axes, group: Centiles, column: int, colour: str) -> None:
    """Name the curves in the right margin, moved apart where their ends are close."""
    ends = group.curves.dropna(how="all").tail(1).dropna(axis=1)
    if ends.empty:
        return
    size, (low, high) = chart.small(ax), ax.get_ylim()
    line = 1.15 * size / (72 * ax.bbox.height / ax.figure.dpi) * (high - low)
    heights = _spaced(ends.to_numpy()[0], line, low + line / 2, high - line / 2)
    shift = ScaledTranslation((9 + 3.2 * size * column) / 72, 0, ax.figure.dpi_scale_trans)
    last = chart.positions(group.values).iloc[ends.index[0]]
    leader = {"arrowstyle": "-", "color": RULE, "linewidth": 0.6, "relpos": (0, 0.5), "shrinkA": 0}
    for tau, end, height in zip(ends.columns, ends.to_numpy()[0], heights, strict=True):
        ax.annotate(
            _ordinal(tau),
            (last, end),
            (1, height),
            textcoords=ax.get_yaxis_transform() + shift,
            arrowprops=None if column else leader,
            va="center",
            color=colour,
            fontsize=size,
        )


def _spaced(heights: Floats, gap: float, low: float, high: float) -> Floats:
    """Return the nearest increasing heights that are a `gap` apart, from `low` to `high`."""
    from scipy.optimize import isotonic_regression

    steps = gap * np.arange(len(heights))
    return np.asarray(isotonic_regression(heights - steps).x.clip(low, high - steps[-1]) + steps)
