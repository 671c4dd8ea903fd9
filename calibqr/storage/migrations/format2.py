"""From format 2, which calibqr 0.2 wrote, to format 3."""

import ast
from typing import Any

from calibqr.storage.tree import Record, change_fields, records

_RENAMED_FIELDS = {
    "fit": {"earlier": "before_refit"},
    "network model": {"staircase": "choices_by_eps"},
    "linear model": {"rest_lines": "continuous_lines"},
}
_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "tails": {"most_raise": 4.0, "saw_validation": False},
    "encoder": {"units": None},
    "candidate": {"run": 0},
    "response": {"censoring": None},
    "table": {"ends": None},
    "outcome": {"horizon": None},
    "scorecard": {"censored": None},
    "lines": {"unidentified": None, "period": None},
    "design": {"groupings": (), "monotone": ()},
    "fit": {"cases": ()},
    "clear model": {"groups": None, "search_level": None},
    **{f"{kind} model": {"groups": None} for kind in ("network", "linear", "cross-fitted")},
}
_CONTROL = dict.fromkeys(("width", "depth", "members", "steps", "epochs", "batch_size"))
_CONTROL |= dict.fromkeys(("learning_rate", "weight_decay", "checkpoints", "patience"))


def upgrade(tree: Any) -> None:
    """Change a tree of format 2 into one of format 3."""
    for fit in records(tree, "fit"):
        setup = fit["setup"].fields
        _regroup_scores(fit["audit"].fields, "folds" in setup["counts"])
        setup["arguments"] = {name: _value(text) for name, text in setup["arguments"].items()}
    change_fields(tree, _RENAMED_FIELDS, _ADDED_FIELDS)


def _regroup_scores(audit: dict[str, Any], is_cross_fitted: bool) -> None:
    """Move the family of intervals, and the final model's own scores, out of the scores."""
    scores = audit["scores"].fields
    source, family = scores.pop("source"), scores.pop("margin") or Record("family", {})
    if (knots := scores.pop("knots")) is not None:
        family = Record("stretch by level", {"other": family, "knots": knots, "z": None})
    audit |= {"source": source, "family": family, "in_sample": scores.pop("refitted")}
    label = "out-of-fold" if source == "validation" and is_cross_fitted else source
    scores |= {"label": label, "two_sided": None, "least": None, "pit_range": None}
    scores |= {"times": None, "training_periods": None}
    del scores["time"], scores["fold"]


def _value(text: str) -> Any:
    """Read an argument back from the text in which format 2 kept it. Nothing is run."""
    try:
        return _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError):
        return Record("unkept argument", {"text": text})


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="Control"), args=[], keywords=keywords):
            given = {str(each.arg): _literal(each.value) for each in keywords}
            return Record("control", _CONTROL | {"architecture": "knots"} | given)
        case ast.Tuple(elts=items):
            return tuple(map(_literal, items))
        case ast.List(elts=items):
            return list(map(_literal, items))
        case ast.Name(id="inf") | ast.UnaryOp(op=ast.USub(), operand=ast.Name(id="inf")):
            return float(ast.unparse(node))
    return ast.literal_eval(node)
