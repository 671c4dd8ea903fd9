"""From format 3, which calibqr 0.3 wrote, to format 4."""

from typing import Any

from calibqr.storage.tree import change_fields

_ADDED_FIELDS: dict[str, dict[str, Any]] = {}


def upgrade(tree: Any) -> None:
    """Change a tree of format 3 into one of format 4."""
    change_fields(tree, {}, _ADDED_FIELDS)
