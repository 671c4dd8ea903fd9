"""The templates, and the short form of an outline that a notebook shows."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from calibqr.diagnostics.findings import passed_in_words
from calibqr.render.outline import Outline

_ENVIRONMENT = Environment(
    loader=PackageLoader("calibqr.render"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals["passed_in_words"] = passed_in_words


def filled(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped unless it is marked as markup."""
    return _ENVIRONMENT.get_template(template).render(values)


def as_fragment(outline: Outline) -> str:
    """Return HTML whose styles reach nothing outside it."""
    return filled("notebook.html", outline=outline)
