"""From format 1, which calibqr 0.1 wrote, to format 2."""

import math
from typing import Any

import numpy as np

from calibqr.storage.migrations import format1_design
from calibqr.storage.tree import Record, change_fields, records

_RENAMED_FIELDS = {
    "candidate": {"wild_loss": "outlier_loss"},
    "scorecard": {"wild_loss": "outlier_loss"},
    "design": {"pieces": "variables"},
    "encoder": {"summaries": "target_encodings"},
    "setup": {"doubts": "leakage_notes"},
}
# Each new field, with the value at which a record behaves as it did.
_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "ensemble": {"single_precision": False},
    "outcome": {"masses": ()},
    "network model": {"masses": None, "fitted_tails": {}, "strength": 1.0, "planned_rows": None},
    "clear model": {"masses": None, "fitted_tails": None, "stops": None},
    "linear model": {"masses": None, "fitted_tails": None, "rest_lines": None},
    "table": {"copy_of": None},
    "rows": {"folds": None},
    "fit": {"earlier": None, "conformalization": None},
    "summary": {"advice": ""},
    "encoder": {"inflation": 0.0, "log_spread": None, "spread_limits": (0.0, 0.0)},
    "lines": {"se": "ker", "draws": None, "caveats": ()},
}
_OLD_WEIGHTED_ERRORS = (
    "This fit was saved by calibqr 0.1, whose kernel ignores the weights. Its standard errors "
    "differ from R's and from those of cov_params(). Fit it again to get R's."
)
_GREEK = str.maketrans({"λ": "lambda", "γ": "gamma", "₁": "1", "₂": "2"})


def upgrade(tree: Any) -> None:
    """Change a tree of format 1 into one of format 2."""
    for model in records(tree, "network model"):
        _pin_selection(model)
    for fit in records(tree, "fit"):
        _gather_scores(fit["audit"].fields, fit["model"])
    for encoder in records(tree, "encoder"):
        line = {name: encoder.pop(name) for name in ("intercept", "slopes")}
        encoder["centre"] = Record("additive model", line | {"curves": ()})
    for summary in records(tree, "summary"):
        _spell_greek(summary)
    change_fields(tree, _RENAMED_FIELDS, _ADDED_FIELDS)
    for fit in records(tree, "fit"):
        if "weights" in fit["setup"].fields["roles"] and "lines" in fit["model"].fields:
            fit["model"].fields["lines"].fields["caveats"] = (_OLD_WEIGHTED_ERRORS,)
    format1_design.upgrade(tree)


def _pin_selection(model: dict[str, Any]) -> None:
    """Store what each eps selects, by the rule that format 1 applied whenever it was loaded.

    The rule takes the sharpest checkpoint with an ECE of at most eps, among those within the
    slack of the lowest loss. If there is none, the checkpoint of lowest loss is recalibrated.
    """
    scored, slack = [checkpoint.fields for checkpoint in model["checkpoints"]], model["slack"]
    limit = math.inf
    if slack is not None:
        limit = min(c["pinball"] + slack * (c["pinball"] - c["wild_loss"]) for c in scored)
    eligible = [
        (c["ece"], c["sharpness"], i) for i, c in enumerate(scored) if c["pinball"] <= limit
    ]
    staircase: list[tuple[float, int]] = []
    for ece, sharpness, position in [] if model["recalibrate"] is True else sorted(eligible):
        if not staircase or sharpness < scored[staircase[-1][1]]["sharpness"]:
            staircase.append((ece, position))
    reached = [position for ece, position in staircase if ece <= model["eps"]]
    model["staircase"] = tuple(staircase)
    model["chosen"] = reached[-1] if reached else None
    model["fallback"] = min(range(len(scored)), key=lambda i: scored[i]["pinball"])


def _gather_scores(audit: dict[str, Any], model: Record) -> None:
    """Put the conformity scores, which did not tell the side of a miss, in their own record."""
    conformity, distances, knots = audit.pop("conformity"), None, None
    if model.name == "clear model":
        # They were multiples of a + λe, and are now of the quantiles, which are γ₁ times that.
        gamma = model.fields["settings"][model.fields["chosen"]].fields["gamma"]
        distances = np.column_stack([conformity[:, 0] / gamma, conformity[:, 1:]])
        knots = model.fields["decomposition"].fields["knots"]
        knots, conformity = knots[len(knots) // 2 :], np.zeros(len(conformity))
    scores = dict.fromkeys(("first", "last", "pit"), conformity)
    scores |= dict.fromkeys(("groups", "strata", "time", "fold", "margin", "refitted"))
    scores |= {"source": audit.pop("source"), "weights": audit.pop("weights"), "signed": False}
    audit["scores"] = Record("held-out scores", scores | {"distances": distances, "knots": knots})


def _spell_greek(summary: dict[str, Any]) -> None:
    """Write CLEAR's sentences in ASCII, which any terminal can print."""
    if "lambda" in summary["parameters"]:
        summary["fallback"] = summary["fallback"].translate(_GREEK)
        for name in ("selection", "candidate_names", "notes"):
            summary[name] = tuple(text.translate(_GREEK) for text in summary[name])
