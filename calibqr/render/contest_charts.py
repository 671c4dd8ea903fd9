"""Charts of several models on the same rows."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from calibqr.diagnostics.contest import Contest, any_assessment
from calibqr.diagnostics.phrases import nominal
from calibqr.render import chart
from calibqr.render.calibration_charts import draw_band
from calibqr.render.chart import BAND, BLUE, INK, MEDIUM, MUTED, Chart


def _overlaid(contest: Contest, ax: Axes, curve: str) -> None:
    tables = {name: getattr(each, curve) for name, each in contest.diagnoses.items()}
    draw_band(ax, max(tables.values(), key=lambda table: (table["high"] - table["low"]).sum()))
    lines: dict[str, Artist] = {}
    for position, (name, table) in enumerate(tables.items()):
        style = chart.series_style(position, markevery=1 + len(table) // 10, markersize=4)
        gaps = table["observed"] - table["level"]
        (lines[name],) = ax.plot(table["level"], gaps, linewidth=1.2, **style)
    chart.legend(ax, lines)


def calibration(contest: Contest) -> Chart:
    """Chart the calibration curves, one over another."""

    def draw(ax: Axes) -> None:
        _overlaid(contest, ax, "calibration")
        chart.label(ax, "Quantile level", "Share below, minus level")

    reading = "A correct model stays in the grey band, the widest of the models' own bands."
    return Chart("Calibration curves", any_assessment(contest).rows, reading, draw, MEDIUM)


def coverage(contest: Contest) -> Chart:
    """Chart coverage against the nominal level for each model."""

    def draw(ax: Axes) -> None:
        _overlaid(contest, ax, "coverage")
        chart.label(ax, "Nominal coverage", "Coverage, minus nominal")

    reading = "Below the band a model's intervals are too narrow; above it, too wide."
    return Chart("Coverage at each level", any_assessment(contest).rows, reading, draw, MEDIUM)


def pareto(contest: Contest) -> Chart:
    """Chart each model by ECE and width, with the front that they make together."""
    table = contest.table

    def draw(ax: Axes) -> None:
        ax.axvspan(0, table["noise_floor"].iloc[0], color=BAND, linewidth=0)
        front = table[table["pareto"]].sort_values("ece")
        ax.step(front["ece"], front["width"], where="post", color=INK, linewidth=0.9)
        points: dict[str, Artist] = {}
        for position, row in enumerate(table.itertuples()):
            style = chart.series_style(position)
            (points[row.Index],) = ax.plot(row.ece, row.width, linestyle="", markersize=7, **style)
        ax.margins(0.12)
        ax.set_xlim(left=0)
        chart.legend(ax, points)
        chart.number_axis(ax.xaxis, ax.yaxis)
        chart.label(ax, "ECE", f"{nominal(table['level'].iloc[0])} width")

    reading = (
        "Lower left is better, and the line joins the models that no other beats in both. "
        "The grey strip ends at a perfect model's average ECE."
    )
    return Chart("Pooled Pareto front", any_assessment(contest).rows, reading, draw, MEDIUM)


def loss(contest: Contest) -> Chart:
    """Chart each model's pinball loss above the lowest."""
    table = contest.table.sort_values("pinball")

    def draw(ax: Axes) -> None:
        gap, margin, place = table["pinball_diff"], 2 * table["pinball_se"], range(len(table))
        ax.axvline(0, color=MUTED, linewidth=0.7)
        ax.hlines(place, gap - margin, gap + margin, color=BLUE, alpha=0.25, linewidth=8)
        ax.plot(gap, place, "o", color=BLUE, markersize=5)
        chart.name_rows(ax, list(table.index))
        chart.number_axis(ax.xaxis)
        chart.label(ax, "Pinball loss above the lowest")

    reading = "Bars span two paired standard errors each way. One that reaches zero may be a tie."
    size = (MEDIUM[0], max(MEDIUM[1], chart.height_for(len(table))))
    return Chart("Loss against the best model", any_assessment(contest).rows, reading, draw, size)


KINDS = {"calibration": calibration, "coverage": coverage, "pareto": pareto, "loss": loss}
