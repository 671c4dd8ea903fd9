"""The pieces that printouts and pages are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart

COLUMNS = 100  # The width of a printout.


@dataclass(frozen=True)
class Table:
    """Text cells under a header. `align` has an "l" or an "r" for each column."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    note: str = ""


@dataclass(frozen=True)
class Prose:
    """Sentences under a title."""

    title: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Row:
    """Charts, each with its own caption, and tables, side by side."""

    items: Sequence["Chart | Table | Prose"]
    columns: int = 2


@dataclass(frozen=True)
class Panels:
    """Charts of one kind, which share a caption."""

    charts: Sequence["Chart"]
    note: str = ""


@dataclass(frozen=True)
class Folded:
    """Blocks that open on a click."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Heading:
    """The start of a part of a section."""

    heading: str


@dataclass(frozen=True)
class Slider:
    """The Pareto chart, the settings of its `eps` slider, and the blocks shown beside it."""

    chart: "Chart"
    settings: dict[str, Any]
    beside: Sequence[Table | Prose]


Block = Table | Prose | Row | Panels | Folded | Heading | Slider
