"""From format 3, which calibqr 0.3 wrote, to format 4."""

import zlib
from typing import Any

import numpy as np

from calibqr.storage.tree import change_fields, records

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "design": {"imputations": {}},
}


def upgrade(tree: Any) -> None:
    """Change a tree of format 3 into one of format 4."""
    tree.append(None)  # A fit without rows had a summary, and no evidence for a report.
    change_fields(tree, {}, _ADDED_FIELDS)
    for fit in records(tree, "fit"):
        setup = fit["setup"].fields
        if setup["arguments"].get("method") != "linear":
            setup["arguments"].setdefault("missing", "drop")  # `update` keeps the old default.
        values = (value for fields in records(fit["model"]) for value in fields.values())
        weights = b"".join(value.tobytes() for value in values if isinstance(value, np.ndarray))
        setup["fingerprint"] = zlib.crc32(weights)
