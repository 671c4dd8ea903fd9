"""lme4's terms for groups: ``(1 | g)``, and ``(1 | a/b)`` for b within a."""

from calibqr.formula.compiler import Compiler
from calibqr.formula.syntax import Node

Grouping = tuple[str, ...]  # The columns whose combinations are its levels.
_AS_FACTOR = ("factor", "as.factor", "C")


def read_groupings(node: Node, compiler: Compiler) -> list[Grouping]:
    """Return the groupings of a term whose operator is the bar."""
    varying, groups = node.args
    if str(varying).strip("()") not in ("1", "0 + 1", "-1 + 1"):
        raise compiler.error(
            node,
            f"({node}) asks for random slopes, which are not fitted. Write (1 | {groups}) for "
            "each group's own level and spread. If slopes differ too, add the group as a plain "
            "predictor instead: the network then fits its interactions.",
        )
    return _groupings(groups, compiler)


def _groupings(node: Node, compiler: Compiler) -> list[Grouping]:
    is_wrapped = node.kind == "group" or (node.kind == "call" and node.text in _AS_FACTOR)
    if is_wrapped and len(node.args) == 1:
        return _groupings(node.args[0], compiler)
    if node.kind in ("name", "quoted"):
        return [compiler.expression(node).columns]
    is_crossing = (node.kind, node.text, len(node.args)) == ("call", "interaction", 2)
    if is_crossing or (node.kind == "infix" and node.text in ("/", ":")):
        outer, inner = (_groupings(arg, compiler) for arg in node.args)
        within = [tuple(dict.fromkeys(outer[-1] + each)) for each in inner]
        return outer + within if node.text == "/" else within
    raise compiler.error(
        node,
        f"The groups after the bar must be a column, or a/b for b within a; got {node}. For "
        "crossed groups, write (1 | a) + (1 | b).",
    )
