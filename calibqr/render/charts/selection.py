"""Charts of how a fit was chosen: its candidates, the front, and the loss along λ."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from calibqr.diagnostics.overview import Overview
from calibqr.errors import CalibqrError, check_choice
from calibqr.render.charts import chart
from calibqr.render.charts.chart import BLUE, GREEN, INK, MEDIUM, MUTED, RED, Chart
from calibqr.render.fit_tables import selection_rows

# The slider hides the artists with these ids, and draws its own.
MOVING = ("feasible-region", "eps-line", "selected-ring")


def _trained(overview: Overview) -> pd.DataFrame:
    return overview.candidates[~overview.candidates["recalibrated"]]


def _are_blends(candidates: pd.DataFrame) -> pd.Series:
    return candidates.get("blend", pd.Series("", candidates.index)) != ""


def _selected(overview: Overview) -> pd.Series:
    return overview.candidates[overview.candidates["selected"]].iloc[0]


def _ring(ax: Axes, x: float, y: float) -> Artist:
    return ax.plot([x], [y], "o", color=RED, ms=11, mfc="none", mew=1.6, zorder=5, gid=MOVING[2])[0]


def _limits(values: pd.Series, kept: list[float]) -> tuple[float, float]:
    """Return axis limits for `kept` and most values, which the first checkpoints would dwarf."""
    values = values[np.isfinite(values)]
    low, middle = min(values.min(), *kept), values.median()
    high = max(values[values <= middle + 8 * (middle - low)].max(), *kept)
    margin = 0.08 * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin


def _mention_hidden(ax: Axes, x: pd.Series, y: pd.Series) -> None:
    hidden = int(((x > ax.get_xlim()[1]) | (y > ax.get_ylim()[1])).sum())
    if hidden:
        text = f"{hidden} off the scale"
        ax.text(
            1,
            1,
            text,
            transform=ax.transAxes,
            ha="right",
            va="bottom",
            size=chart.small(ax),
            c=MUTED,
        )


def pareto(overview: Overview) -> Chart:
    """Chart the candidates by ECE and sharpness, with the front and the feasible region."""
    candidates, chosen, trained = overview.candidates, _selected(overview), _trained(overview)
    if candidates["ece"].isna().all():
        raise CalibqrError("The Pareto plot needs validation rows. Fit with validation=0.2.")
    is_own_scale = "groups" in overview.tables or "offset" in overview.call
    choosable = candidates.iloc[[p for p in overview.choices["candidate"] if p >= 0]]

    def draw(ax: Axes) -> None:
        ax.axvspan(0, overview.eps, color=GREEN, alpha=0.1, linewidth=0, gid=MOVING[0])
        ax.axvline(overview.eps, color=GREEN, linewidth=1, linestyle="--", gid=MOVING[1])
        front = candidates[candidates["pareto"]].sort_values("ece")
        steps = ax.step(front["ece"], front["sharpness"], where="post", color=INK, linewidth=0.9)
        entries: dict[str, Artist] = {}
        kinds = trained["objective"]
        if (are_blends := _are_blends(trained)).any():
            kinds = are_blends.map({False: "Network", True: "Blend"})
        groups = trained.groupby(kinds, sort=False, dropna=False)
        for position, (name, own) in enumerate(groups):
            style = chart.series_style(position, markersize=4, mew=0, alpha=0.8)
            key = str(name) if len(groups) > 1 else "Candidate"
            (entries[key],) = ax.plot(own["ece"], own["sharpness"], linestyle="", **style)
        if len(trained) < len(candidates):
            extra = candidates[candidates["recalibrated"]]
            (entries["Recalibrated"],) = ax.plot(extra["ece"], extra["sharpness"], "*", color=MUTED)
        entries |= {"Front": steps[0], "Selected": _ring(ax, chosen["ece"], chosen["sharpness"])}
        right = _limits(trained["ece"], [overview.eps, chosen["ece"], *choosable["ece"]])[1]
        ax.set_xlim(0, right)
        ax.set_ylim(_limits(trained["sharpness"], [chosen["sharpness"], *choosable["sharpness"]]))
        _mention_hidden(ax, candidates["ece"], candidates["sharpness"])
        chart.legend(ax, entries, ncols=1 + len(entries) // 6)
        chart.number_axis(ax.xaxis, ax.yaxis)
        chart.label(
            ax,
            "Calibration error (ECE)",
            overview.sharpness + ", in the model's units" * is_own_scale,
        )

    reading = (
        "Each dot is a candidate for the final model, and lower left is better. Those in the "
        "green region have a calibration error within the tolerance, and are called feasible."
    )
    if len(trained) < len(candidates):
        reading += " The recalibrated one's ECE is low here by construction, and is no evidence."
    return Chart("Pareto position", selection_rows(overview), reading, draw, MEDIUM)


def _runs(trained: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the checkpoints of each run of training, by its name in a legend."""
    is_pooled, runs = trained["objective"].nunique() > 1, {}
    for (objective, run), own in trained.groupby(["objective", "run"], sort=False):
        name = f"{objective}, run {run + 1}" if run else str(objective)
        runs[name if is_pooled else f"Run {run + 1}"] = own
    return runs


def training(overview: Overview, measure: str = "ece") -> Chart:
    """Chart the checkpoints' ECE, sharpness or pinball loss along training."""
    names = {
        "ece": "ECE",
        "sharpness": overview.sharpness,
        "pinball": overview.loss_name.capitalize(),
    }
    readings = {
        "ece": "Checkpoints under the dashed tolerance are feasible. The ring is the one chosen.",
        "sharpness": "Narrower is better only while the loss does not rise.",
        "pinball": "A rise after the lowest point is overfitting.",
    }
    check_choice("measure", measure, names)
    if not overview.has_steps:
        raise CalibqrError("This fit has no training steps to plot. Try kind='pareto'.")
    trained, chosen = _trained(overview), _selected(overview)
    trained = trained[~_are_blends(trained)]
    # A blend or a recalibrated choice is marked at the checkpoint that it came from.
    place = ["objective", "run", "step"]
    origin = trained[(trained[place] == chosen[place]).all(axis=1)]
    mark = origin.iloc[0] if len(origin) else chosen
    runs, reading = _runs(trained), readings[measure]
    if trained["run"].any():
        reading += " Training starts again with a more flexible network, which has its own curve."

    def draw(ax: Axes) -> None:
        lines: dict[str, Artist] = {}
        for position, (name, own) in enumerate(runs.items()):
            style = chart.series_style(position, markersize=2.6, mew=0, linewidth=1.1)
            (lines[name],) = ax.plot(own["step"], own[measure], **style)
        kept = [mark[measure]]
        if measure == "ece":
            ax.axhline(overview.eps, color=GREEN, linewidth=1, linestyle="--")
            kept += [overview.eps, 0.0]
        _ring(ax, mark["step"], mark[measure])
        ax.set_ylim(_limits(trained[measure], kept))
        _mention_hidden(ax, trained["step"], trained[measure])
        if len(lines) > 1:
            chart.legend(ax, lines, ncols=2)
        chart.number_axis(ax.xaxis, ax.yaxis)
        chart.label(ax, "Training step", names[measure])

    title = f"{names[measure]} along training"
    return Chart(title, selection_rows(overview), reading, draw)


def loss_along_lambda(table: pd.DataFrame, rows: str) -> Chart:
    """Chart the loss for each weight of the epistemic part."""
    chosen = table[table["selected"]].iloc[0]

    def draw(ax: Axes) -> None:
        ax.plot(table["lambda"], table["loss"], color=BLUE)
        _ring(ax, chosen["lambda"], chosen["loss"])
        ax.set_xscale("symlog", linthresh=0.1, linscale=0.5)
        chart.name_ticks(ax.xaxis, {tick: f"{tick:g}" for tick in (0, 0.1, 1, 10, 100)})
        ax.set_xlim(-0.02, 1.4 * max(table["lambda"].max(), 1))
        ax.minorticks_off()
        chart.number_axis(ax.yaxis)
        chart.label(ax, "Lambda, the weight of the epistemic part", "Quantile loss")

    reading = "The ring is the lambda chosen. A flat curve means that the mix matters little."
    return Chart("Loss along lambda", rows, reading, draw, MEDIUM)
