"""Turn a node of a formula into an expression, resolving each name."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.cleaning import USES
from calibqr.data.frames import misread_header, unknown_column
from calibqr.data.names import bare, crossed_names, spell
from calibqr.errors import CalibqrError, UnknownColumnError
from calibqr.formula import advice
from calibqr.formula.context import as_constant
from calibqr.formula.expression import Expression, Step
from calibqr.formula.operations import ALIASES, OPERATIONS
from calibqr.formula.syntax import Node, parse, pointed
from calibqr.formula.vectors import joined, plain

_CONSTANTS = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("pi", "np.pi", "math.pi"), math.pi),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("NA", "NA_real_", "NA_character_", "NaN", "np.nan"), math.nan),
    **dict.fromkeys(("NULL", "None")),
}
_MODULES = ("np.", "numpy.", "math.")
_METHODS = {"std": "sd", "isna": "is.na", "isnull": "is.na"} | {
    name: name for name in ("mean", "median", "min", "max", "abs")
}
_MAKE_FACTORS = ("factor", "interaction", "cut", "learned cut")
# R's arguments that change nothing here: statistics skip NA, and unused levels get no column.
_IDLE = {"quantile": ("names",), "interaction": ("drop",), "cut": ("dig.lab",), "poly": ("simple",)}


class Compiler:
    """Compiles nodes. A name is looked up in the columns, `context`, then constants such as pi."""

    def __init__(self, formula: str, frame: pd.DataFrame, context: Mapping[str, Any]) -> None:
        self.formula, self.frame, self.context = formula, frame, context
        names = [str(name) for name in frame.columns]
        # Accents may be composed or not, and files leave spaces and marks around headers.
        self._columns = {bare(name): name for name in names} | {name: name for name in names}

    def column_name(self, node: Node) -> str | None:
        """Return the column that a node names, if it names one."""
        if node.kind not in ("name", "quoted"):
            return None
        return self._columns.get(node.text, self._columns.get(bare(node.text)))

    def expression(self, node: Node) -> Expression:
        """Compile a node that must read at least one column."""
        if node.kind == "name" and self.column_name(node) is None and node.text not in self.context:
            raise self._unknown_name(node)
        expression = Expression(str(node), tuple(self._steps(node)))
        if not expression.columns:
            problem = f"{node} uses no column of the data. Values for each row belong in the data."
            raise self.error(node, problem)
        return expression

    def varies(self, node: Node) -> bool:
        """Tell whether a node that has compiled as an argument can differ between rows."""
        return Expression("", tuple(self._steps(node))).varies

    def constant(self, node: Node) -> Any:
        """Return the value of a node that must not read the data."""
        if isinstance(value := self._option(node), Expression):
            raise self.error(node, f"{node} must be a constant here.")
        return value

    def _option(self, node: Node) -> Any:
        """Return a constant, or an expression for one that the training rows will fix."""
        if node.kind == "name" and node.text in _CONSTANTS and node.text not in self.context:
            return _CONSTANTS[node.text]  # raw=T, even beside a column named T.
        if node.kind == "name" and node.text in self.context:
            return as_constant(node.text, self.context[node.text])
        if node.kind == "call" and node.text == "Treatment" and len(node.args) == 1:
            [reference] = node.args
            return self.constant(reference.args[0] if reference.kind == "keyword" else reference)
        expression = Expression(str(node), tuple(self._steps(node)))
        if expression.varies or expression.functions:
            raise self.error(
                node,
                f"{node} must be a constant here, or a statistic such as median(x). Each further "
                "column needs a term of its own.",
            )
        if expression.columns:
            return expression
        value = expression.learn({}, {}).evaluate({}, {})
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            return plain(value)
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
                items = [self._option(arg) for arg in node.args]
                if not any(isinstance(item, Expression) for item in items):
                    return [_constant(joined(*items))]
                return [*self._all_steps(node.args), Step("c", len(items))]
            case "group":
                return self._steps(node.args[0])
            case "call":
                return self._call(node)
        if node.kind == "keyword":
            raise self.error(node, f"The values of a list take no names. Leave out {node.text}=.")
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
        if fix := advice.for_name(node.text):
            return self.error(node, f"The formula cannot use {node.text}. {fix}")
        message = unknown_column(self.frame, node.text, USES)
        owner, _, part = node.text.rpartition(".")
        if (owner := owner.removesuffix(".dt")) in self._columns and part in OPERATIONS:
            message += f" For that part of a column, write {part}({owner})."
        rest = self.formula[node.start :]
        if odd := [name for name in self._columns if spell(name) != name and rest.startswith(name)]:
            message += f" Put an odd name in backticks: {spell(max(odd, key=len))}."
        elif "Did you mean" not in message and not misread_header(self.frame, node.text):
            message += " Other names reach a formula only through context=."
        return UnknownColumnError(message)

    def _call(self, node: Node) -> list[Step]:
        positional = [arg for arg in node.args if arg.kind != "keyword"]
        keywords = {arg.text: arg.args[0] for arg in node.args if arg.kind == "keyword"}
        if len(positional) + len(keywords) < len(node.args):
            raise self.error(node, f"{node} repeats an argument.")
        if self._is_context_function(node.text):
            call = Step("context", len(node.args), (node.text, *keywords))
            return [*self._all_steps([*positional, *keywords.values()]), call]
        if node.text in ("I", "offset") and len(positional) == len(node.args) == 1:
            return self._steps(positional[0])
        owner, _, method = node.text.rpartition(".")
        if owner in self._columns and method in _METHODS and not node.args:
            return [Step("column", 0, (self._columns[owner],)), Step(_METHODS[method], 1)]
        name = self._operation(node)
        if name in ("pmin", "pmax") and "na.rm" in keywords:
            name = f"f{name[1:]}" if self.constant(keywords.pop("na.rm")) else name
        inputs, options = self._arguments(node, name, positional, keywords)
        steps = self._all_steps(inputs)
        read = {step.settings[0] for step in steps if step.operation == "column"}
        for option in options.values():
            if isinstance(option, Expression) and not read.issuperset(option.columns):
                problem = f"{option.label} must be a constant here, or a statistic of {inputs[0]}."
                raise self.error(node, problem)
        if name == "factor" and node.text.endswith("ordered"):
            options["ordered"] = True
        elif name == "cut" and isinstance(options["breaks"], float | Expression):
            name = "learned cut"
        elif name in ("as.integer", "as.numeric") and _makes_factor(steps[-1]):
            name = "level positions"
        return [*steps, Step(name, len(inputs), (*options.values(),))]

    def _arguments(
        self, node: Node, name: str, positional: list[Node], keywords: dict[str, Node]
    ) -> tuple[list[Node], dict[str, Any]]:
        """Match arguments as R does: by name, by the start of a name, then by position."""
        operation = OPERATIONS[name]
        count = operation.inputs or max(len(positional), 1)
        inputs = operation.input_names[:count] if operation.inputs else [*map(str, range(count))]
        names = [*inputs, *operation.options]
        usage = [*operation.input_names[:count], *(f"{option}=" for option in operation.options)]
        misfit = self.error(
            node, f"{node} has the wrong arguments. Use {node.text}({', '.join(usage)})."
        )
        given: dict[str, Node] = {}
        for keyword, arg in keywords.items():
            if keyword in _IDLE.get(name, ()) or (keyword == "na.rm" and operation.is_statistic):
                continue
            matches = [keyword] if keyword in names else [x for x in names if x.startswith(keyword)]
            if keyword == "ordered_result":
                raise self.error(node, "For ordered intervals, write ordered(cut(...)).")
            if len(matches) != 1 or matches[0] in given:
                raise misfit
            given[matches[0]] = arg
        free = [x for x in names if x not in given]
        for arg in positional:
            # In factor(g, c("b", "a")) and cut(x, 0:2, c("low", "high")), R has no such option.
            if free and free[0] in ("ref", "right") and isinstance(self._option(arg), tuple):
                free.pop(0)
            if not free:
                raise misfit
            given[free.pop(0)] = arg
        if not given.keys() >= set(inputs):
            raise misfit
        options = {key: self._option(arg) for key, arg in given.items() if key not in inputs}
        return [given[key] for key in inputs], operation.options | options

    def _is_context_function(self, name: str) -> bool:
        function = self.context.get(name)
        # A function such as np.log maps to ours, so that it is still a link and can be saved.
        is_standard = any(function is vars(module).get(name) for module in (np, math))
        return callable(function) and not (is_standard and name in OPERATIONS)

    def _operation(self, node: Node) -> str:
        name = node.text.partition(".")[2] if node.text.startswith(_MODULES) else node.text
        name = name.rpartition(":")[2]  # R's packages, as in splines::ns.
        if (name := ALIASES.get(name, name)) in OPERATIONS:
            return name
        if name in ("I", "offset"):
            raise self.error(node, f"{name}() takes one expression, as in {name}(x^2).")
        owner, dot, method = node.text.partition(".")
        if dot and owner in self._columns:
            fix = advice.for_method(method)
        else:
            known = [known for known in (*OPERATIONS, *ALIASES) if " " not in known]
            fix = advice.for_function(name, node.text, known)
        raise self.error(node, f"The formula cannot use {node.text}(). {fix}")


def _makes_factor(step: Step) -> bool:
    gives_numbers = step.operation.endswith("cut") and step.settings[2] is False
    return step.operation in _MAKE_FACTORS and not gives_numbers


def _constant(value: Any) -> Step:
    return Step("constant", 0, (value,))


def names_in(formula: str, roles: Iterable[Any] = ()) -> set[str] | None:
    """Return the names in a formula and its roles that may be columns; None if it has a dot."""
    nodes = [node for side in parse(formula) for node in side.walk()]
    if any(node.is_dot for node in nodes):
        return None
    names = {node.text for node in nodes if node.kind in ("name", "quoted")}
    names |= {str(role) for role in roles if isinstance(role, str | int)}
    names |= {part for name in names for part in crossed_names(name)}
    return names | {node.text.rpartition(".")[0] for node in nodes if node.kind == "call"} - {""}
