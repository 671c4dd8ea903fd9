"""From format 3, which calibqr 0.3 wrote, to format 4."""

from typing import Any

from calibqr.storage.tree import change_fields, records

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "design": {"imputations": {}},
}


def upgrade(tree: Any) -> None:
    """Change a tree of format 3 into one of format 4."""
    tree.append(None)  # A fit without rows had a summary, and no evidence for a report.
    for fit in records(tree, "fit"):
        # The default was "drop", which `update` must go on using.
        arguments = fit["setup"].fields["arguments"]
        if arguments.get("method") != "linear":
            arguments.setdefault("missing", "drop")
    change_fields(tree, {}, _ADDED_FIELDS)
