"""How each kind of table that a method gives is shown. The rest of the package names none."""

from calibqr.diagnostics.overview import Overview
from calibqr.errors import CalibqrError
from calibqr.render.methods.coefficients import Coefficients
from calibqr.render.methods.lambda_path import LambdaPath
from calibqr.render.methods.view import View

# By a table's key in `Overview.tables`, which is also the kind of its plot.
VIEWS: dict[str, type[View]] = {"coefficients": Coefficients, "lambda": LambdaPath}


def views(overview: Overview) -> list[View]:
    """Return a view of each of a fit's own tables."""
    return [view(overview, overview.tables[k]) for k, view in VIEWS.items() if k in overview.tables]


def view_of(overview: Overview, kind: str) -> View:
    """Return the view of one kind, or say which method has it."""
    if kind not in overview.tables:
        raise CalibqrError(f'The {kind} plot needs a fit with method="{VIEWS[kind].method}".')
    return VIEWS[kind](overview, overview.tables[kind])
