"""Turn a node of a formula into an expression, resolving each name."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.frames import unknown_column
from calibqr.data.names import spell
from calibqr.data.tidy import USES
from calibqr.errors import CalibqrError, suggestion
from calibqr.formula.context import as_constant
from calibqr.formula.expression import Expression, Step
from calibqr.formula.operations import ALIASES, OPERATIONS
from calibqr.formula.syntax import ROW_DEPENDENT, Node, pointed

_CONSTANTS = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("pi", "np.pi", "math.pi"), math.pi),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("NULL", "None")),
}
_MODULES = ("np.", "numpy.", "math.")
_METHODS = {"mean": "mean", "median": "median", "min": "min", "max": "max", "std": "sd"}
_FIXES = {
    "offset": "There are no offsets. Add it as a predictor: + {}.",
    "cbind": "A formula has one response. Fit one at a time.",
    "is.na": 'Pass missing="keep", which flags the missing values of each predictor.',
    **dict.fromkeys(("s", "te", "cr", "lo"), "For a smooth curve, use ns(x, df=5)."),
    **dict.fromkeys(("lag", "lead", "diff", "shift", "cumsum", "rank", "sum"), ROW_DEPENDENT),
}


class Compiler:
    """Names are columns first, then entries of `context`, then constants such as pi."""

    def __init__(self, formula: str, frame: pd.DataFrame, context: Mapping[str, Any]) -> None:
        self.formula, self.frame, self.context = formula, frame, context
        names = [str(name) for name in frame.columns]
        # Accents may be composed or not, and files leave spaces and marks around headers.
        self._columns = {_bare(name): name for name in names} | {name: name for name in names}

    def column_name(self, node: Node) -> str | None:
        """Return the column that a node names, if it names one."""
        if node.kind not in ("name", "quoted"):
            return None
        return self._columns.get(node.text, self._columns.get(_bare(node.text)))

    def expression(self, node: Node) -> Expression:
        """Compile a node that must read at least one column."""
        if node.kind == "name" and self.column_name(node) is None and node.text not in self.context:
            raise self._unknown_name(node)
        expression = Expression(str(node), tuple(self._steps(node)))
        if not expression.columns:
            problem = f"{node} uses no column of the data. Values for each row belong in the data."
            raise self.error(node, problem)
        return expression

    def constant(self, node: Node) -> Any:
        """Return the value of a node that must not read the data."""
        if node.kind == "name" and node.text in _CONSTANTS and node.text not in self.context:
            return _CONSTANTS[node.text]  # raw=T, even beside a column named T.
        if node.kind == "name" and node.text in self.context:
            return as_constant(node.text, self.context[node.text])
        if node.kind == "call" and node.text == "Treatment" and len(node.args) == 1:
            [reference] = node.args
            return self.constant(reference.args[0] if reference.kind == "keyword" else reference)
        expression = Expression(str(node), tuple(self._steps(node)))
        if expression.columns or expression.functions:
            raise self.error(node, f"{node} must be a constant here.")
        value = expression.learn({}, {}).evaluate({}, {})
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            return float(value)
        if value is None or isinstance(value, float | str | bool | tuple):
            return value
        raise self.error(node, f"{node} must be a number or text here.")

    def error(self, node: Node, problem: str) -> CalibqrError:
        """Return an error that points at a node."""
        return pointed(self.formula, node.start, problem)

    def _steps(self, node: Node) -> list[Step]:
        match node.kind:
            case "name" | "quoted":
                return [self._name(node)]
            case "number":
                return [_constant(float(node.text.rstrip("L")))]
            case "text":
                return [_constant(node.text)]
            case "list":
                items = [self.constant(arg) for arg in node.args]
                flat = [x for item in items for x in (item if isinstance(item, tuple) else [item])]
                return [_constant(tuple(flat))]
            case "group":
                return self._steps(node.args[0])
            case "call":
                return self._call(node)
        if node.kind == "keyword" or node.text not in OPERATIONS:
            raise self.error(node, f"{node} cannot be used inside a function. Multiply with *.")
        return [*self._all_steps(node.args), Step(node.text, len(node.args))]

    def _all_steps(self, nodes: list[Node] | tuple[Node, ...]) -> list[Step]:
        return [step for node in nodes for step in self._steps(node)]

    def _name(self, node: Node) -> Step:
        if (name := self.column_name(node)) is not None:
            return Step("column", 0, (name,))
        if node.kind == "name" and (node.text in self.context or node.text in _CONSTANTS):
            return _constant(self.constant(node))
        raise self._unknown_name(node)

    def _unknown_name(self, node: Node) -> CalibqrError:
        if node.text == ".":
            return self.error(node, "The dot stands for columns only as a term after the ~.")
        message = unknown_column(self.frame, node.text, USES)
        owner, _, part = node.text.rpartition(".")
        if (owner := owner.removesuffix(".dt")) in self._columns and part in OPERATIONS:
            message += f" For that part of a column, write {part}({owner})."
        rest = self.formula[node.start :]
        if odd := [name for name in self._columns if spell(name) != name and rest.startswith(name)]:
            message += f" Put an odd name in backticks: {spell(max(odd, key=len))}."
        elif "Did you mean" not in message:
            message += " Other names reach a formula only through context=."
        return CalibqrError(message)

    def _call(self, node: Node) -> list[Step]:
        positional = [arg for arg in node.args if arg.kind != "keyword"]
        keywords = {arg.text: arg.args[0] for arg in node.args if arg.kind == "keyword"}
        if len(positional) + len(keywords) < len(node.args):
            raise self.error(node, f"{node} repeats an argument.")
        if self._is_callers(node.text):
            call = Step("context", len(node.args), (node.text, *keywords))
            return [*self._all_steps([*positional, *keywords.values()]), call]
        if node.text == "I" and len(positional) == len(node.args) == 1:
            return self._steps(positional[0])
        owner, _, method = node.text.rpartition(".")
        if owner in self._columns and method in _METHODS and not node.args:
            return [Step("column", 0, (self._columns[owner],)), Step(_METHODS[method], 1)]
        name = self._operation(node)
        operation = OPERATIONS[name]
        inputs = operation.inputs or max(len(positional), 1)
        given = dict(zip(operation.options, positional[inputs:], strict=False))
        misfit = not inputs <= len(positional) <= inputs + len(operation.options)
        if misfit or not keywords.keys() <= operation.options.keys() - given.keys():
            usage = ", ".join([*"xyz"[:inputs], *(f"{option}=" for option in operation.options)])
            raise self.error(node, f"{node} has the wrong arguments. Use {node.text}({usage}).")
        settings = operation.options | {
            option: self.constant(arg) for option, arg in (given | keywords).items()
        }
        return [*self._all_steps(positional[:inputs]), Step(name, inputs, (*settings.values(),))]

    def _is_callers(self, name: str) -> bool:
        function = self.context.get(name)
        # numpy's own log stays ours, so that it is still a link and can be saved.
        is_standard = any(function is vars(module).get(name) for module in (np, math))
        return callable(function) and not (is_standard and name in OPERATIONS)

    def _operation(self, node: Node) -> str:
        name = node.text.partition(".")[2] if node.text.startswith(_MODULES) else node.text
        if (name := ALIASES.get(name, name)) in OPERATIONS:
            return name
        if name == "I":
            raise self.error(node, "I() takes one expression, as in I(x^2).")
        if name in _FIXES:
            fix = _FIXES[name].format(", ".join(map(str, node.args)))
        elif node.text.partition(".")[0] in self._columns.keys() - {node.text}:
            fix = ROW_DEPENDENT
        else:
            fix = (
                f"It is not a known function.{suggestion(name, [*OPERATIONS, *ALIASES])} Prepare "
                f"the column first, or pass your own function as context={{{node.text!r}: ...}}."
            )
        raise self.error(node, f"The formula cannot use {node.text}(). {fix}")


def _constant(value: Any) -> Step:
    return Step("constant", 0, (value,))


def _bare(name: str) -> str:
    return unicodedata.normalize("NFC", name).lstrip("\ufeff").strip()
