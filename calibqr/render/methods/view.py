"""The interface through which the summary, the report and `plot` show a method's own table."""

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
    """One of a method's tables. It may import matplotlib only when a chart is asked for."""

    method: ClassVar[str]

    overview: Overview
    table: pd.DataFrame

    @abstractmethod
    def chart(self) -> "Chart":
        """Return what `plot` draws. A view may take options."""

    def printed(self) -> list[Table]:
        """Return the tables that come first among a summary's details."""
        return []

    def opening_sections(self) -> dict[str, list[Block]]:
        """Return what the report adds on what the model says."""
        return {}

    def selection_blocks(self) -> list[Block]:
        """Return what the report adds on how the model was chosen."""
        return []
