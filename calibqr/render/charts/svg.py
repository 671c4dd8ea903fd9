"""Charts as SVG that sits inside a page and takes its colours and font."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from matplotlib import style
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure

from calibqr.render.charts import chart
from calibqr.render.charts.chart import Chart

_POINTS = 72
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "calibqr",
    "font.size": 8.5,
    "text.color": chart.INK,
    "axes.labelcolor": chart.MUTED,
    "axes.edgecolor": chart.RULE,
    "xtick.color": chart.RULE,
    "ytick.color": chart.RULE,
    "xtick.labelcolor": chart.MUTED,
    "ytick.labelcolor": chart.MUTED,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
}
_THEMED = {
    getattr(chart, name.upper()): name for name in ("blue", "red", "ink", "muted", "rule", "band")
}


class Drawing(NamedTuple):
    """An `<svg>`, with its axes' left, top, right and bottom in its own units and in data."""

    markup: Markup
    box: tuple[float, float, float, float]
    limits: tuple[float, float, float, float]


@contextmanager
def page_style() -> Iterator[None]:
    """Draw in the page's style whatever the user's settings are, and then restore those."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The browser draws the text, and has fonts for scripts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def drawn(picture: Chart, prefix: str) -> Drawing:
    """Draw a chart, with ids that start with `prefix` so that they are unique on the page."""
    width, height = (_POINTS * inches for inches in picture.size)
    figure = Figure(picture.size, dpi=_POINTS)
    FigureCanvasSVG(figure)
    ax = figure.add_axes((0.2, 0.2, 0.7, 0.7))
    picture.bare(ax)
    # Only the left margin depends on the content. A layout engine would double the time.
    renderer = RendererSVG(width, height, io.StringIO())  # type: ignore[no-untyped-call]
    labels = ax.yaxis.get_tightbbox(renderer)
    left = min((0.2 * width - labels.x0 if labels else 0) + 3, 0.55 * width)
    top, right, bottom = 11.0, width - 16, height - 31
    ax.set_position(
        (left / width, 1 - bottom / height, (right - left) / width, (bottom - top) / height)
    )
    text = io.StringIO()
    figure.savefig(text, format="svg", transparent=True)
    (x_low, x_high), (y_low, y_high) = ax.get_xlim(), ax.get_ylim()
    name = escape(f"{picture.title}, on {picture.rows}")
    opening = f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{name}">'
    markup = Markup(opening + _inlined(text.getvalue(), prefix))
    return Drawing(markup, (left, top, right, bottom), (x_low, y_high, x_high, y_low))


def _inlined(document: str, prefix: str) -> str:
    body = document[document.index('<g id="figure_1"') :]
    # Text has its angle brackets escaped, so the user's words are never inside a match.
    body = re.sub(r"<[^>]+>", lambda tag: _rewritten(tag[0], prefix), body)
    return re.sub(r">\s*\n\s*<", "><", body)


def _rewritten(tag: str, prefix: str) -> str:
    tag = re.sub(r' id="[\w.]+_\d+"', "", tag)
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}-", tag)
    tag = re.sub(r"#[0-9a-f]{6}\b(?!-)", lambda c: _themed(c[0]), tag)
    tag = re.sub(r"font: ([\d.]+px)[^;\"]*", r"font-size: \1", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    return re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+(?![\de]*[a-f])", r"\1", tag))


def _themed(colour: str) -> str:
    return f"var(--{_THEMED[colour]})" if colour in _THEMED else colour
