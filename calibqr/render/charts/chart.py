"""A chart: a drawing with its title, its rows and a line on how to read it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FixedLocator, Formatter, FuncFormatter, MaxNLocator

from calibqr.errors import CalibqrError
from calibqr.phrases import shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
INK, MUTED, RULE, BAND = "#1c2430", "#5d6878", "#c5ccd6", "#e3e7ed"
_SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, MUTED)
_MARKERS = "osD^vPX*"
SMALL, MEDIUM = (3.4, 2.6), (4.7, 3.1)


@dataclass(frozen=True)
class Chart:
    """What `plot` and the report both draw. `size` is in inches, on the page."""

    title: str
    rows: str
    reading: str
    draw: Callable[[Axes], None]
    size: tuple[float, float] = SMALL

    def on(self, ax: Axes | None) -> Axes:
        """Draw on the axes, or on a new pyplot figure, under a title that names the rows."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(6.4, 1.4 * self.size[1] + 0.4), layout="constrained")[1]
        elif not isinstance(ax, Axes):
            raise CalibqrError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
        self.bare(ax)
        title = f"{shortened(self.title, 60)}\n{self.rows}"
        ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
        return ax

    def bare(self, ax: Axes) -> None:
        """Draw with no title."""
        ax.spines[["top", "right"]].set_visible(False)
        self.draw(ax)


def label(ax: Axes, x: str, y: str = "") -> None:
    """Name the axes, reading no `$` as mathematics."""
    ax.set_xlabel(shortened(x, 48), parse_math=False)
    ax.set_ylabel(shortened(y, 36), parse_math=False)


def name_ticks(axis: Axis, names: Mapping[Any, str]) -> None:
    """Put ticks at the given places, with their names as typed."""
    # Not set_ticklabels, which changes the warnings filters for a moment.
    axis.set_major_locator(FixedLocator(list(names)))
    axis.set_major_formatter(FuncFormatter(lambda place, _: names.get(place, "")))
    for tick in axis.get_major_ticks(len(names)):
        tick.label1.set_parse_math(False)


def small(ax: Axes) -> float:
    """Return the size of small print on these axes."""
    return 0.84 * float(ax.xaxis.label.get_fontsize())


def name_rows(ax: Axes, names: Sequence[str], counts: Sequence[int] | None = None) -> None:
    """Write names down the left side, the first at the top, with any counts in brackets."""
    labels = [shortened(name, 24) for name in names]
    if counts is not None:
        labels = [f"{name} ({count:,})" for name, count in zip(labels, counts, strict=True)]
    name_ticks(ax.yaxis, dict(enumerate(labels)))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def height_for(rows: int) -> float:
    """Return the height in inches of a chart with this many labelled rows."""
    return 0.62 + 0.185 * max(rows, 2)


def legend(ax: Axes, entries: Mapping[str, Artist], **placement: Any) -> None:
    """Add a legend whose names are shown as typed."""
    # matplotlib hides a label that starts with an underscore, so the names are set afterwards.
    names, placement = ["name"] * len(entries), {"loc": "best", **placement}
    box = ax.legend(
        list(entries.values()),
        names,
        frameon=False,
        fontsize=small(ax),
        handlelength=1.4,
        **placement,
    )
    for text, name in zip(box.get_texts(), entries, strict=True):
        text.set(text=shortened(name, 34), parse_math=False)


def series_style(position: int, **style: Any) -> dict[str, Any]:
    """Add a series' colour to a line style, and a marker so that colour is not the only cue."""
    colour, marker = _SERIES[position % len(_SERIES)], _MARKERS[position % len(_MARKERS)]
    return {"color": colour, "marker": marker, **style}


def percent_axis(*axes: Axis, most: int = 6) -> None:
    """Mark shares as percentages."""
    for axis in axes:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(
            FuncFormatter(lambda share, _: f"{round(100 * share, 6) + 0.0:g}%")
        )


class _Plain(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        # Rounding to twelve digits of the largest tick hides the locator's floating-point errors.
        largest = max(map(abs, values), default=0)
        values = [0 if abs(value) < 1e-12 * largest else value for value in values]
        return [f"{value:,.12g}" if largest >= 10_000 else f"{value:.12g}" for value in values]


def number_axis(*axes: Axis, most: int = 5) -> None:
    """Mark a few round numbers in full, with no offset or multiplier to overlook."""
    for axis in axes:
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(_Plain())


def positions(values: pd.Series) -> pd.Series:
    """Return numbers, dates or time spans in a form that can be drawn."""
    if values.dtype.kind == "m":
        return values / pd.Timedelta(days=1)
    return values.dt.tz_localize(None) if values.dtype.kind == "M" else values


def axis_name(values: pd.Series, name: str) -> str:
    """Return the label of an axis that shows the `positions` of these values."""
    return f"{name}, in days" if values.dtype.kind == "m" else name


def value_axis(axis: Axis, values: pd.Series, most: int = 5) -> None:
    """Set the ticks of an axis that shows the `positions` of these values."""
    if values.dtype.kind != "M":
        number_axis(axis, most=most)
        return
    locator = AutoDateLocator("UTC", minticks=2, maxticks=most + 1)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator, "UTC"))  # type: ignore[no-untyped-call]
