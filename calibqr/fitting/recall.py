"""The call behind a fit, as far as its saved state tells it."""

import ast
from collections.abc import Collection
from typing import Any

import pandas as pd

from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState
from calibqr.models.control import Control


def spelled_terms(state: FitState) -> list[str]:
    """Return the terms of the right side as a formula spells them, with any dot expanded."""
    design = state.design
    labels = [variable.expression.label for variable in design.variables]
    terms = [":".join(labels[at] for at in term) for term in design.crossings]
    return terms + ["0"] * (not design.intercept)


def saved_arguments(state: FitState, replaced: Collection[str]) -> dict[str, Any]:
    """Read the arguments back from their text, apart from those that are `replaced`."""
    texts = state.setup.arguments
    return {name: _read(name, text) for name, text in texts.items() if name not in replaced}


def _read(name: str, text: str) -> Any:
    try:
        return _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError):
        raise CalibqrError(
            f"The fit was made with {name}={text}, which a saved fit does not keep. Give {name}= "
            "to update() again."
        ) from None


def _literal(node: ast.expr) -> Any:
    """Read plain values and `Control`. Nothing is run."""
    match node:
        case ast.Call(func=ast.Name(id="Control"), args=[], keywords=keywords):
            return Control(**{str(each.arg): _literal(each.value) for each in keywords})
        case ast.Tuple(elts=items):
            return tuple(map(_literal, items))
        case ast.List(elts=items):
            return list(map(_literal, items))
        case ast.Name(id="inf") | ast.UnaryOp(op=ast.USub(), operand=ast.Name(id="inf")):
            return float(ast.unparse(node))
    return ast.literal_eval(node)


def saved_data(state: FitState) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the kept columns with those of the roles, and the values of roles that had none."""
    if not state.has_rows:
        raise CalibqrError(
            "update() needs the fitted rows, and the fit was saved with rows=False. Give data=."
        )
    data, roles = state.kept_rows().data, state.setup.roles
    if data.copy_of is not None and "weights" in roles:
        raise CalibqrError(
            "The saved fit has pooled the weights of its repeated rows, so it cannot be fitted "
            "again from them. Give data=."
        )
    frame, unnamed = data.frame.copy(), {}
    for role, name in roles.items():
        values = getattr(data, role)
        if role == "groups":
            values = pd.arrays.IntegerArray(values, values < 0)
        values = pd.Series(values).array
        if name is None:
            unnamed[role] = values
        elif name not in frame:
            frame[name] = values
    return frame.set_axis(data.index), unnamed
