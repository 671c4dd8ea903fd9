"""From format 3, which calibqr 0.3 wrote, to format 4."""

import math
import zlib
from typing import Any

import numpy as np
import pandas as pd

from calibqr.storage.tree import Record, change_fields, records

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "design": {"imputed": (), "copulas": (), "exposure": None},
    "censoring": {"levels": ()},
    "network model": {"blends": {}},
    "axis": {"is_rounded": False},
    "link": {"warp": ()},
    "response": {"warp": (), "link_is_written": True},
    "held-out scores": {"at_limits": True, "dependence": None},
    "tails": {"narrowest": 0.0},
    "setup": {"latest_time": None, "dropped_refit": None, "response_range": (-math.inf, math.inf)},
}
_TABLES_OF_CHECKS = (
    "calibration pit coverage coverage_by bias_by intervals misses exceedances inner_coverage_by "
    "forecast rolling periods shift"
)


def upgrade(tree: Any) -> None:
    """Change a tree of format 3 into one of format 4."""
    tree[1] = tree[1] and _as_evidence(tree[1].fields)
    change_fields(tree, {}, _ADDED_FIELDS)
    for fit in records(tree, "fit"):
        setup = fit["setup"].fields
        values = (value for fields in records(fit["model"]) for value in fields.values())
        weights = b"".join(value.tobytes() for value in values if isinstance(value, np.ndarray))
        setup["fingerprint"] = zlib.crc32(weights)
        _limit_widths(fit)
        _gather_members(fit)
    _mark_early_scores(tree[0])


def _as_evidence(summary: dict[str, Any]) -> Record:
    """Turn the summary of a fit without rows into evidence, whose other tables are empty."""
    none, metrics = pd.DataFrame(), summary.pop("metrics")
    checked: dict[str, Any] = dict.fromkeys(_TABLES_OF_CHECKS.split(), none)
    checked |= dict.fromkeys(("raw", "tied", "weighted", "conformal", "censored"), False)
    checked |= dict.fromkeys(("response", "series", "dependence"), "")
    checked |= {"groups": None, "levels": (), "left_out": {}, "side": "both", "floor_from_ties": 0}
    checked |= {name: summary.pop(name) for name in ("findings", "skill")}
    checked["label"] = summary.pop("checked_on")
    checked["metrics"] = pd.Series({"effective_size": metrics["n"]} | metrics)
    tables = {"importance": summary.pop("importance"), "ranges": summary.pop("effects")}
    del summary["advice"]
    brief = {"choice": "", "is_proven": False, "assumption": "", "caveats": (), "widths": {}}
    evidence = {
        "overview": Record("overview", summary | brief),
        "checked": Record("assessment", checked),
        "tables": Record("predictor tables", tables | {"effects": [], "notes": ()}),
    }
    others: dict[str, Any] = {
        "effect_rows": "",
        "widths": none,
        "width_rows": "",
        "survival": {},
        "profile": None,
    }
    terms = {"table": none, "importances": {}, "references": {}, "others": (), "rows": 0}
    terms["subject"] = ""
    others |= {"terms": Record("term table", terms), "curves": ("", [])}
    return Record("evidence", evidence | others)


def _gather_members(fit: dict[str, Any]) -> None:
    """Replace the final model, and any from before a refit, by members that record their rows."""
    setup, audit = fit["setup"].fields, fit["audit"].fields
    audit["cases"], roles = fit.pop("cases"), setup["roles"]
    has_stray_weights = audit["scores"].fields["weights"] is not None and "weights" not in roles
    setup["with_copies"] = {"data": "copies" in setup["counts"], "holdout": has_stray_weights}
    saw = {"train": "trained"} | ({"validation": "chose"} if "validation" in audit["cards"] else {})
    if fit["design"].fields["groupings"] and "time" not in roles:
        saw |= dict.fromkeys(audit["cards"].keys() - setup["reused"].keys(), "in effects")
    members = [_member(fit.pop("design"), fit.pop("model"), saw)]
    if (before := fit.pop("before_refit")) is not None:
        earlier = before.fields
        members.insert(0, _member(earlier["design"], earlier["model"], saw))
        trained = dict.fromkeys(earlier["parts"], "trained")
        members[-1].fields.update(saw=saw | trained, max_rows=earlier["max_rows"])
    fit["members"] = tuple(members)


def _member(design: Record, model: Record, saw: dict[str, str]) -> Record:
    models = model.fields["folds"] if model.name == "cross-fitted model" else (model,)
    average = Record("average", {"models": models, "outcome": model.fields["outcome"]})
    return Record("member", {"design": design, "model": average, "saw": saw, "max_rows": None})


def _mark_early_scores(fit: Record) -> None:
    """Move what only formats 1 and 2 have into records of its own."""
    audit = fit.fields["audit"].fields
    for case in audit["cases"]:
        del case.fields["scores"].fields["signed"], case.fields["scores"].fields["distances"]
    scores, family = audit["scores"], audit["family"]
    if family.name != "stretch by level" and scores.fields["signed"]:
        del scores.fields["signed"], scores.fields["distances"]
        return
    fit.name, scores.name = "early fit", "early scores"
    scores.fields["knots"], audit["family"] = (
        family.fields.get("knots"),
        family.fields.get("other", family),
    )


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
