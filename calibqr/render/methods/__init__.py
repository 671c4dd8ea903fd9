"""Views of the tables that only one method gives, so that other modules need not name them."""

from typing import TYPE_CHECKING

from calibqr.diagnostics.overview import Overview
from calibqr.errors import CalibqrError
from calibqr.render.blocks import Block, Row
from calibqr.render.fit_tables import selection_rows
from calibqr.render.methods.coefficients import Coefficients
from calibqr.render.methods.view import View

if TYPE_CHECKING:
    from calibqr.render.charts.chart import Chart


class LambdaPath(View):
    """CLEAR's `loss` at each `lambda`, the weight of its epistemic part, and the one `selected`."""

    method = "clear"

    def chart(self) -> "Chart":
        """Chart the loss for each weight."""
        from calibqr.render.charts.selection import loss_along_lambda

        return loss_along_lambda(self.table, selection_rows(self.overview))

    def selection_blocks(self) -> list[Block]:
        """Return the chart."""
        return [Row([self.chart()])]


# Keyed as in `Overview.tables`. A key is also the `kind` that `plot` takes.
VIEWS: dict[str, type[View]] = {"coefficients": Coefficients, "lambda": LambdaPath}


def views(overview: Overview) -> list[View]:
    """Return a view of each of a fit's own tables."""
    return [view(overview, overview.tables[k]) for k, view in VIEWS.items() if k in overview.tables]


def view_of(overview: Overview, kind: str) -> View:
    """Return the view of one kind, or say which method has it."""
    if kind not in overview.tables:
        raise CalibqrError(f'The {kind} plot needs a fit with method="{VIEWS[kind].method}".')
    return VIEWS[kind](overview, overview.tables[kind])
