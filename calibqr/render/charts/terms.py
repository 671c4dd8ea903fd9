"""Charts of what drives a fit: importance, effects, coefficients, and the parts of the width."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from calibqr.diagnostics.columns import is_factor, written
from calibqr.diagnostics.scores import thinned
from calibqr.errors import CalibqrError, check_choice, counted
from calibqr.phrases import listed, nominal, percent
from calibqr.render.charts import chart
from calibqr.render.charts.chart import BLUE, MEDIUM, MUTED, ORANGE, SMALL, Chart

_MOST_ROWS, _LEAST_SCALE = 12, 0.05
_PARTS = {"centre": (BLUE, "Centre (upper bar)"), "spread": (ORANGE, "Spread (lower bar)")}
_HORIZON: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": "--"}
_READINGS = {
    "both": "A long bar marks a term that the model relies on.",
    "centre": "A long bar marks a term that the median relies on. Correlated terms share credit.",
    "spread": "A long bar marks a term that tells how uncertain a row is. Mind the scale.",
}


def importance(table: pd.DataFrame, label: str, part: str = "both") -> Chart:
    """Chart the loss that shuffling each term adds, through the centre, the spread or both."""
    check_choice("part", part, ["both", "centre", "spread"])
    if table.empty:
        raise CalibqrError("The formula has no predictors, so there is no importance to plot.")
    parts = list(_PARTS) if part == "both" else [part]
    ranked = table.sort_values("loss" if part == "both" else part, ascending=False)
    shown = ranked.head(_MOST_ROWS)

    def draw(ax: Axes) -> None:
        height, entries = 0.72 / len(parts), dict[str, Artist]()
        for position, name in enumerate(parts):
            colour, entry = _PARTS[name]
            place = np.arange(len(shown)) + height * (position + 0.5) - 0.36
            entries[entry] = ax.barh(place, shown[name], height, color=colour)[0]
        ax.axvline(0, color=MUTED, linewidth=0.7)
        # Without a least range for the axis, mere noise would look like a finding.
        ax.set_xlim(right=max(ax.get_xlim()[1], _LEAST_SCALE))
        chart.name_rows(ax, list(shown["term"]))
        if part == "both":
            chart.legend(ax, entries, loc="lower right")
        chart.percent_axis(ax.xaxis, most=4)
        chart.label(ax, "Loss added")

    title = "Importance" if part == "both" else f"Importance for the {part}"
    if len(table) > len(shown):
        title += f" ({len(shown)} of {len(table):,})"
    rows = counted(int(table["n"].iloc[0]), f"{label} row")
    size = (SMALL[0], max(1.4, 0.6 + 0.24 * len(shown)))
    return Chart(title, rows, _READINGS[part], draw, size)


def effect(
    table: pd.DataFrame,
    response: str,
    rows: str,
    signs: Mapping[str, float],
    horizon: tuple[float, float],
) -> Chart:
    """Chart a fan of quantiles along one predictor, with a colour for each level of any `by`.

    `signs` are those of any monotone constraints, and `horizon` is where censored responses end.
    """
    if table.empty:
        raise CalibqrError("This predictor is missing in every row, so it has no effect to plot.")
    term, count, by = table["term"].iloc[0], table["quantile"].nunique(), table.columns[2]
    groups = (
        [""] if by == "quantile" else [f"{by} = {n}" for n in written(table[by].drop_duplicates())]
    )
    order = np.argsort(table["quantile"].to_numpy()[:count])
    fans = table["estimate"].to_numpy().reshape(len(groups), -1, count)[:, :, order]
    values, levels = (
        table["value"].iloc[: fans[0].size : count],
        table["quantile"].to_numpy()[order],
    )
    pairs, middle = [(low, count - 1 - low) for low in range(count // 2)], count // 2
    title = f"Effect of {term}"
    if term in signs:
        title += f", constrained to {'rise' if signs[term] > 0 else 'fall'}"
    passed = [end for end, side in zip(horizon, (-np.inf, np.inf), strict=True) if side in fans]
    fans = fans.clip(*horizon)
    # Nothing lies between the two values of an indicator.
    as_levels = is_factor(values) or len(values) <= 2
    if as_levels and len(values) > _MOST_ROWS:
        title += f" ({_MOST_ROWS} of {len(values)})"
    styles = [chart.series_style(position) for position in range(len(groups))]

    def name_groups(ax: Axes) -> None:
        if len(groups) > 1:
            keys = (Line2D([], [], markersize=4, **style) for style in styles)
            chart.legend(ax, dict(zip(groups, keys, strict=True)))

    def draw_levels(ax: Axes) -> None:
        ranked = np.argsort(-fans[:, :, middle].mean(axis=0), kind="stable")
        shown = ranked[thinned(len(ranked), _MOST_ROWS)]
        for position, (fan, style) in enumerate(zip(fans[:, shown], styles, strict=True)):
            place = np.arange(len(shown)) + 0.6 * ((position + 0.5) / len(groups) - 0.5)
            bar = {"color": style["color"], "alpha": 0.22, "linewidth": 8 / len(groups) ** 0.5}
            for low, high in pairs:
                ax.hlines(place, fan[:, low], fan[:, high], **bar)
            if count % 2:
                ax.plot(fan[:, middle], place, linestyle="", markersize=4, **style)
        for end in passed:
            ax.axvline(end, **_HORIZON)
        name_groups(ax)
        chart.name_rows(ax, written(values.iloc[shown]))
        chart.number_axis(ax.xaxis, most=3)
        chart.label(ax, response)

    def draw_curve(ax: Axes) -> None:
        x, name = chart.positions(values), chart.axis_name(values, term)
        marked: int | list[int] = 1 if len(x) <= 10 else 8 if len(groups) > 1 else []
        for fan, style in zip(fans, styles, strict=True):
            band = {"color": style["color"], "alpha": 0.18 / len(groups) ** 0.5, "linewidth": 0}
            for low, high in pairs:
                ax.fill_between(x, fan[:, low], fan[:, high], **band)
            if count % 2:
                ax.plot(x, fan[:, middle], markersize=3.5, markevery=marked, **style)
        for end in passed:
            ax.axhline(end, **_HORIZON)
        name_groups(ax)
        chart.value_axis(ax.xaxis, values)
        chart.number_axis(ax.yaxis)
        chart.label(ax, name, response)

    reading = (
        f"The predicted quantiles at {listed([nominal(level) for level in levels], most=9)}, "
        "averaged over the other predictors. They show what the model learned, not causes."
    )
    if passed:
        ends = listed([f"{end:.6g}" for end in passed])
        reading += (
            f" A quantile on the dashed line at {ends} is not reached in the recorded values."
        )
    return Chart(title, rows, reading, draw_levels if as_levels else draw_curve, (3.4, 2.4))


def curve(table: pd.DataFrame, name: str, rows: str) -> Chart:
    """Chart an average along one predictor with its confidence band. `name` says of what."""
    term, values = table["term"].iloc[0], table["value"]

    def draw_levels(ax: Axes) -> None:
        shown = table.sort_values("estimate", ascending=False).iloc[thinned(len(table), _MOST_ROWS)]
        place = np.arange(len(shown))
        ax.hlines(place, shown["lower"], shown["upper"], color=BLUE, alpha=0.25, linewidth=7)
        ax.plot(shown["estimate"], place, "o", color=BLUE, markersize=4)
        chart.name_rows(ax, written(shown["value"]))
        chart.number_axis(ax.xaxis, most=4)
        chart.label(ax, name)

    def draw_line(ax: Axes) -> None:
        x = chart.positions(values)
        ax.fill_between(x, table["lower"], table["upper"], color=BLUE, alpha=0.18, linewidth=0)
        ax.plot(x, table["estimate"], color=BLUE)
        chart.value_axis(ax.xaxis, values)
        chart.number_axis(ax.yaxis)
        chart.label(ax, chart.axis_name(values, term), name)

    reading = (
        "Each panel sets one predictor to a value, and averages over the others. The shading is a "
        "95% confidence band, so a bend that stays within it may be chance. These are "
        "associations, and need not be causes."
    )
    as_levels = is_factor(values) or len(values) <= 2
    title = term + f" ({_MOST_ROWS} of {len(values)})" * (as_levels and len(values) > _MOST_ROWS)
    return Chart(title, rows, reading, draw_levels if as_levels else draw_line, (3.4, 2.3))


def coefficient(table: pd.DataFrame, rows: str) -> Chart:
    """Chart one term's coefficient across the levels."""
    table = table.sort_values("level")

    def draw(ax: Axes) -> None:
        limits = (table["level"], table["lower"], table["upper"])
        if len(table) > 1:
            ax.fill_between(*limits, color=BLUE, alpha=0.18, linewidth=0)
        else:
            ax.vlines(*limits, color=BLUE, alpha=0.18, linewidth=8)
        ax.plot(table["level"], table["estimate"], "o-", color=BLUE, markersize=2.6)
        ax.set(xlim=(0, 1), ylim=ax.get_ylim())
        ax.axhline(0, color=MUTED, linewidth=0.7)
        chart.percent_axis(ax.xaxis)
        chart.number_axis(ax.yaxis)
        chart.label(ax, "Quantile level", "Coefficient")

    reading = (
        "Estimates with pointwise 95% confidence bands. "
        "A flat line shifts the whole distribution; a sloping one changes its spread."
    )
    title = f"Coefficient of {table['term'].iloc[0]}"
    return Chart(title, rows, reading, draw, (3.4, 2.3))


def components(widths: pd.DataFrame, level: float, rows: str) -> Chart:
    """Chart the two parts of each row's width."""
    parts = widths[["aleatoric", "epistemic"]]
    parts = parts[np.isfinite(parts).all(axis=1)]
    parts = parts.iloc[np.argsort(parts.sum(axis=1).to_numpy())]

    def draw(ax: Axes) -> None:
        edges, noise, whole = np.arange(len(parts) + 1), parts["aleatoric"], parts.sum(axis=1)
        entries: dict[str, Artist] = {}
        if len(parts):
            entries["Epistemic: too little data (top)"] = ax.stairs(
                whole, edges, baseline=noise, fill=True, color=ORANGE
            )
            entries["Aleatoric: noise (bottom)"] = ax.stairs(noise, edges, fill=True, color=BLUE)
            ax.set_ylim(0, 1.2 * whole.max() or 1.0)  # Room for the legend.
        chart.legend(ax, entries, loc="upper left")
        ax.set_xticks([])
        chart.number_axis(ax.yaxis)
        chart.label(
            ax, "Rows, from the narrowest to the widest", f"Width of the {nominal(level)} interval"
        )

    share = parts["epistemic"].sum() / (parts.to_numpy().sum() or 1.0)
    reading = (
        f"More training rows would shrink the epistemic part, which is {percent(share)} of the "
        "width. The rest needs better predictors."
    )
    return Chart("Where the width comes from", rows, reading, draw, MEDIUM)
