"""Charts of several models on the same rows."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from calibqr.diagnostics.comparing.tables import ComparisonTables, any_assessment
from calibqr.phrases import nominal
from calibqr.render.charts import chart
from calibqr.render.charts.calibration import draw_band
from calibqr.render.charts.chart import BAND, BLUE, INK, MEDIUM, MUTED, Chart


def _overlaid(
    comparison: ComparisonTables, curve: str, title: str, labels: tuple[str, str], reading: str
) -> Chart:
    tables = {name: getattr(each, curve) for name, each in comparison.diagnoses.items()}

    def draw(ax: Axes) -> None:
        draw_band(ax, max(tables.values(), key=lambda table: (table["high"] - table["low"]).sum()))
        lines: dict[str, Artist] = {}
        for position, (name, table) in enumerate(tables.items()):
            style = chart.series_style(position, markevery=1 + len(table) // 10, markersize=4)
            gaps = table["observed"] - table["level"]
            (lines[name],) = ax.plot(table["level"], gaps, linewidth=1.2, **style)
        chart.legend(ax, lines)
        chart.label(ax, *labels)

    return Chart(title, any_assessment(comparison).rows, reading, draw, MEDIUM)


def calibration(comparison: ComparisonTables) -> Chart:
    """Chart the calibration curves, one over another."""
    labels = "Quantile level", "Share below, minus level"
    reading = "A correct model stays in the grey band, the widest of the models' own bands."
    return _overlaid(comparison, "calibration", "Calibration curves", labels, reading)


def coverage(comparison: ComparisonTables) -> Chart:
    """Chart coverage against the nominal level for each model."""
    labels = "Nominal coverage", "Coverage, minus nominal"
    reading = "Below the band a model's intervals are too narrow; above it, too wide."
    return _overlaid(comparison, "coverage", "Coverage at each level", labels, reading)


def pareto(comparison: ComparisonTables) -> Chart:
    """Chart each model by ECE and width, with the front that they make together."""
    table = comparison.table
    measure, label = "width", f"{nominal(table['level'].iloc[0])} width"
    if any_assessment(comparison).side != "both":
        measure, label = "pinball", any_assessment(comparison).loss_name.capitalize()

    def draw(ax: Axes) -> None:
        ax.axvspan(0, table["noise_floor"].iloc[0], color=BAND, linewidth=0)
        front = table[table["pareto"]].sort_values("ece")
        ax.step(front["ece"], front[measure], where="post", color=INK, linewidth=0.9)
        points: dict[str, Artist] = {}
        for position, (name, x, y) in enumerate(table[["ece", measure]].itertuples()):
            style = chart.series_style(position)
            (points[name],) = ax.plot(x, y, linestyle="", markersize=7, **style)
        ax.margins(0.12)
        ax.set_xlim(left=0)
        chart.legend(ax, points)
        chart.number_axis(ax.xaxis, ax.yaxis)
        chart.label(ax, "ECE", label)

    reading = (
        "Lower left is better, and the line joins the models that no other beats in both. "
        "The grey strip ends at a perfect model's average ECE."
    )
    return Chart("Pooled Pareto front", any_assessment(comparison).rows, reading, draw, MEDIUM)


def loss(comparison: ComparisonTables) -> Chart:
    """Chart each model's pinball loss above the lowest."""
    table = comparison.table.sort_values("pinball")

    def draw(ax: Axes) -> None:
        gap, margin, place = table["pinball_diff"], table["pinball_margin"], range(len(table))
        ax.axvline(0, color=MUTED, linewidth=0.7)
        ax.hlines(place, gap - margin, gap + margin, color=BLUE, alpha=0.25, linewidth=8)
        ax.plot(gap, place, "o", color=BLUE, markersize=5)
        chart.name_rows(ax, list(table.index))
        chart.number_axis(ax.xaxis)
        chart.label(ax, f"{any_assessment(comparison).loss_name.capitalize()} above the lowest")

    reading = (
        "Bars are paired 95% confidence intervals, corrected for the number of models. "
        "A model whose bar reaches zero may be as good as the best."
    )
    size = (MEDIUM[0], max(MEDIUM[1], chart.height_for(len(table))))
    return Chart(
        "Loss against the best model", any_assessment(comparison).rows, reading, draw, size
    )


KINDS = {"calibration": calibration, "coverage": coverage, "pareto": pareto, "loss": loss}
