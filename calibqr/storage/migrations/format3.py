"""From format 3, which calibqr 0.3 wrote, to format 4."""

import math
import zlib
from typing import Any

import numpy as np

from calibqr.storage.tree import change_fields, records

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "design": {"imputations": {}},
    "censoring": {"levels": ()},
    "link": {"warp": ()},
    "response": {"warp": ()},
    "held-out scores": {"at_limits": True, "dependence": None},
    "setup": {"latest_time": None, "response_range": (-math.inf, math.inf)},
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
        _limit_widths(fit)


def _limit_widths(fit: dict[str, Any]) -> None:
    """Cut a censored fit's stored widths, which were extrapolated, to the range that it knows."""
    outcome = fit["model"].fields["outcome"].fields
    if outcome["horizon"] is None:
        return
    (low, high), (least, most) = outcome["horizon"], outcome["support"]
    widest = float(min(high, most) - max(low, least))
    for scores in (*records(fit, "scorecard"), *records(fit, "candidate")):
        for name in scores.keys() & {"sharpness", "width"}:
            scores[name] = min(scores[name], widest)
