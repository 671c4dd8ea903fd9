"""From format 2, which calibqr 0.2 wrote, to format 3."""

from typing import Any

from calibqr.storage.tree import records

# Each new field, with the value at which a record behaves as it did.
_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "setup": {"copies": "auto"},
    "tails": {"most_raise": 4.0, "saw_validation": False},
    "encoder": {"units": None},
}


def upgrade(tree: Any) -> None:
    """Change a tree of format 2 into one of format 3."""
    for name, added in _ADDED_FIELDS.items():
        for fields in records(tree, name):
            fields |= added
