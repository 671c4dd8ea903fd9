"""What the printout, the page and `plot` may ask of a method's own table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from calibqr.diagnostics.overview import Overview
from calibqr.render.blocks import Block, Table

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart


@dataclass(frozen=True)
class View(ABC):
    """One of a method's tables. Only its charts may import matplotlib, when they are asked for."""

    method: ClassVar[str]

    overview: Overview
    table: pd.DataFrame

    @abstractmethod
    def chart(self) -> "Chart":
        """Return what `plot` draws. A view may take options."""

    def printed(self) -> list[Table]:
        """Return the tables that open the evidence of a summary."""
        return []

    def opening_sections(self) -> dict[str, list[Block]]:
        """Return the sections that open the report."""
        return {}

    def selection_blocks(self) -> list[Block]:
        """Return what the report adds on how the model was chosen."""
        return []
