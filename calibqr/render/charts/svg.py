"""Charts as SVG that sits inside a page and takes its colours and font.

Every style is set on the chart itself, since matplotlib's settings belong to the user's process.
"""

import io
import math
import re
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

from calibqr.render.charts import chart
from calibqr.render.charts.chart import Chart
from calibqr.render.text import display_width

_POINTS, _FONT_SIZE = 72, 8.5
# A character's width, and a line's height and descent, in units of the font's size.
_ADVANCE, _HEIGHT, _DESCENT = 0.58, 0.96, 0.21
_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_HASH = re.compile(r'(?<=["#])(?:[mp]|C[0-9a-f]+_[0-9a-f]+_)[0-9a-f]{10}(?=[")])')
_THEMED = {
    getattr(chart, name.upper()): f"var(--{name})"
    for name in ("blue", "red", "ink", "muted", "rule", "band")
}


class Drawing(NamedTuple):
    """An `<svg>`, with its axes' left, top, right and bottom in its own units and in data."""

    markup: Markup
    box: tuple[float, float, float, float]
    limits: tuple[float, float, float, float]


class _Renderer(RendererSVG):
    """Leaves text to the browser, which has fonts for scripts that matplotlib lacks."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        size = prop.get_size_in_points()
        return size * _ADVANCE * display_width(s), size * _HEIGHT, size * _DESCENT

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        # The width is an estimate, so the text is placed by its anchor and not by its start.
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        shift = share * self.get_text_width_height_descent(s, prop, ismath)[0]
        x, y = x + shift * math.cos(math.radians(angle)), y - shift * math.sin(math.radians(angle))
        style = f"font-size: {prop.get_size_in_points():.1f}px; fill: {to_hex(gc.get_rgb())}"
        place = f"translate({x:.2f} {y:.2f})" + f" rotate({-angle:g})" * bool(angle)
        style += f"; text-anchor: {anchor}"
        self.writer.element("text", s, style=style, transform=place)  # type: ignore[no-untyped-call]


def _styled_axes(figure: Figure) -> Axes:
    ax = figure.add_axes((0.2, 0.2, 0.7, 0.7), xmargin=0.05, ymargin=0.05)
    ax.patch.set_visible(False)
    ax.grid(False, which="both")
    ax.minorticks_off()
    ax.spines[:].set(color=chart.RULE, linewidth=0.8, visible=True)
    ax.tick_params(color=chart.RULE, labelcolor=chart.MUTED, labelsize=_FONT_SIZE, pad=3.5)
    ax.tick_params(direction="out", length=2.5, width=0.8, top=False, right=False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.labelpad = 4
        for text in (axis.label, axis.offsetText):
            text.set(color=chart.MUTED, fontsize=_FONT_SIZE)
    return ax


def drawn(picture: Chart, prefix: str) -> Drawing:
    """Draw a chart, with ids that start with `prefix` so that they are unique on the page."""
    width, height = (_POINTS * inches for inches in picture.size)
    figure, text = Figure(picture.size, dpi=_POINTS, frameon=False), io.StringIO()
    figure.set_layout_engine("none")
    renderer = _Renderer(width, height, text)  # type: ignore[no-untyped-call]
    ax = _styled_axes(figure)
    picture.bare(ax)
    for each in figure.findobj(Text):
        each.set_usetex(False)
    for each in box.get_texts() if (box := ax.get_legend()) else ():
        each.set_color(chart.INK)
    # Only the left margin depends on the content. A layout engine would double the time.
    labels = ax.yaxis.get_tightbbox(renderer)
    left = min((0.2 * width - labels.x0 if labels else 0) + 3, 0.55 * width)
    top, right, bottom = 11.0, width - 16, height - 31
    ax.set_position(
        (left / width, 1 - bottom / height, (right - left) / width, (bottom - top) / height)
    )
    figure.draw(renderer)
    renderer.finalize()  # type: ignore[no-untyped-call]
    (x_low, x_high), (y_low, y_high) = ax.get_xlim(), ax.get_ylim()
    name = escape(f"{picture.title}, on {picture.rows}")
    opening = f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{name}">'
    markup = Markup(opening + _inlined(text.getvalue(), prefix))
    return Drawing(markup, (left, top, right, bottom), (x_low, y_high, x_high, y_low))


def _inlined(document: str, prefix: str) -> str:
    body = document[document.index('<g id="figure_1"') :]
    # Text has its angle brackets escaped, so the user's words are never inside a match.
    hashes: dict[str, int] = {}
    body = re.sub(r"<[^>]+>", lambda tag: _rewritten(tag[0], prefix, hashes), body)
    return re.sub(r">\s*\n\s*<", "><", body)


def _rewritten(tag: str, prefix: str, hashes: dict[str, int]) -> str:
    # matplotlib's ids are random, and the same report should be the same file.
    tag = re.sub(_HASH, lambda found: f"i{hashes.setdefault(found[0], len(hashes))}", tag)
    tag = re.sub(r' id="[\w.]+_\d+"', "", tag)
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}-", tag)
    tag = re.sub(r"#[0-9a-f]{6}\b(?!-)", lambda c: _THEMED.get(c[0], c[0]), tag)
    return re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+(?![\de]*[a-f])", r"\1", tag))
