"""A chart of marginal effects across the quantile levels, with their confidence bands."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from calibqr.diagnostics.columns import written
from calibqr.phrases import nominal
from calibqr.render.charts import chart
from calibqr.render.charts.chart import MUTED, Chart

_MOST_CURVES = 7
_READING = (
    "A flat line shifts the whole distribution; a sloping one changes its spread. "
    "It describes the model, and is causal only under assumptions of your own."
)


def marginal_effect(table: pd.DataFrame, response: str, confidence: float, rows: str) -> Chart:
    """Chart one term, with a curve for each contrast and each level of any `by`."""
    term, contrasts, by = table["term"].iloc[0], table["contrast"], table.columns[2]
    names = contrasts
    if by != "quantile":
        levels = pd.Series([f"{by} = {name}" for name in written(table[by])], table.index)
        names = levels if contrasts.nunique() == 1 else contrasts + ", " + levels
    curves = list(table.groupby(names, sort=False))

    def draw(ax: Axes) -> None:
        entries: dict[str, Artist] = {}
        for position, (name, curve) in enumerate(curves[:_MOST_CURVES]):
            curve, style = curve.sort_values("quantile"), chart.series_style(position)
            limits = (curve["quantile"], curve["lower"], curve["upper"])
            if len(curve) > 1:
                ax.fill_between(*limits, color=style["color"], alpha=0.18, linewidth=0)
            else:
                ax.vlines(*limits, color=style["color"], alpha=0.18, linewidth=8)
            [entries[name]] = ax.plot(curve["quantile"], curve["estimate"], markersize=3.5, **style)
        ax.set(xlim=(0, 1), ylim=ax.get_ylim())
        ax.axhline(0, color=MUTED, linewidth=0.7)
        if len(curves) > 1:
            chart.legend(ax, entries)
        chart.percent_axis(ax.xaxis)
        chart.number_axis(ax.yaxis)
        chart.label(ax, "Quantile level", f"Effect on {response}")

    title = f"Average effect of {term}" + f" ({contrasts.iloc[0]})" * (contrasts.nunique() == 1)
    if len(curves) > _MOST_CURVES:
        title += f" ({_MOST_CURVES} of {len(curves)})"
    return Chart(
        title, f"pointwise {nominal(confidence)} confidence bands, from {rows}", _READING, draw
    )
