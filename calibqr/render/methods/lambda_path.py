"""CLEAR's loss along λ, the weight of its epistemic part."""

from typing import TYPE_CHECKING

from calibqr.render.blocks import Block, Row
from calibqr.render.fit_tables import selection_rows
from calibqr.render.methods.view import View

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart


class LambdaPath(View):
    """A row per `lambda`, with its `loss`, and whether it was `selected`."""

    method = "clear"

    def chart(self) -> "Chart":
        """Chart the loss for each weight."""
        from calibqr.render.charts.selection import loss_along_lambda

        return loss_along_lambda(self.table, selection_rows(self.overview))

    def selection_blocks(self) -> list[Block]:
        """Return the chart."""
        return [Row([self.chart()])]
