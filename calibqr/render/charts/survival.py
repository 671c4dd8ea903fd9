"""The chart of predicted survival beside that which the rows show."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from calibqr.render.charts import chart
from calibqr.render.charts.chart import INK, MEDIUM, Chart

_DASHES = (0, (4, 2))


def survival(table: pd.DataFrame, response: str, rows: str, by: str | None) -> Chart:
    """Chart a `survival_table`, with a colour and a marker for each group."""
    estimator = table["estimator"].iloc[0]

    def draw(ax: Axes) -> None:
        entries: dict[str, Artist] = {}
        for position, (name, own) in enumerate(table.groupby("group", sort=False)):
            style = chart.series_style(position, markevery=0.25, markersize=4)
            ax.step(own["time"], own["observed"], where="post", color=style["color"], lw=1)
            [line] = ax.plot(own["time"], own["predicted"], linestyle=_DASHES, lw=1.4, **style)
            if table["group"].nunique() > 1:
                entries[f"{name} ({own['n'].iloc[0]:,})"] = line
        entries["Predicted"] = Line2D([], [], color=INK, linestyle=_DASHES, lw=1.4)
        entries[estimator] = Line2D([], [], color=INK, lw=1)
        ax.set_ylim(-0.02, 1.02)
        chart.legend(ax, entries)
        chart.number_axis(ax.xaxis)
        chart.percent_axis(ax.yaxis)
        chart.label(ax, response, "Share above")

    curve = "The dashed curve is the" if by is None else "Each dashed curve is a group's"
    reading = (
        f"{curve} mean predicted share of responses above each value, and should follow its "
        f"{estimator} steps. The steps are rough where few rows are left, and can be biased if the "
        "censoring depends on predictors that vary among their rows."
    )
    return Chart("Survival" if by is None else f"Survival by {by}", rows, reading, draw, MEDIUM)
