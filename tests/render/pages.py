"""Reports for tests that read only their words."""

from unittest.mock import patch

from calibqr.render import page
from calibqr.render.charts.svg import Drawing


def undrawn(result, path, *arguments, **options):
    """Return a report's text with every chart left blank, since drawing takes most of its time."""
    with patch.object(page, "drawn", lambda *_: Drawing("", (0, 0, 1, 1), (0, 0, 1, 1))):
        return result.report(path, *arguments, **options).read_text("utf-8")
