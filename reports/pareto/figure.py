"""The test points of each entry's front, for the first seed."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from reports.pareto.tables import POOLS, Runs, front_points

# Okabe and Ito's colour-blind-safe palette; a shape repeats each colour.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"]
_SHAPES = "os^vDP*"
_COLUMNS = 4


def draw_fronts(runs: Runs, path: Path) -> None:
    """Write one panel per set."""
    names = list(dict.fromkeys(name for name, _, _ in runs))
    rows = math.ceil(len(names) / _COLUMNS)
    figure = Figure(figsize=(3 * _COLUMNS, 2.8 * rows + 0.6), layout="constrained")
    for position, name in enumerate(names, start=1):
        axes = figure.add_subplot(rows, _COLUMNS, position, title=name)
        for entry, colour, shape in zip(POOLS["seven"], _COLOURS, _SHAPES, strict=True):
            points = front_points(runs[name, 0, entry])
            axes.scatter(*points.T, s=26, color=colour, marker=shape, alpha=0.8, label=entry)
        axes.set(xlim=(0, None), ylim=(0, None))
    figure.supxlabel("Test ECE")
    figure.supylabel("95% width / range of y")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(path, dpi=100)
