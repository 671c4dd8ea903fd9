"""R's `update.formula`: a dot stands for the same side of an earlier formula."""

from collections.abc import Sequence
from dataclasses import replace

from calibqr.formula.syntax import Node, parse


def updated_formula(old: str, terms: Sequence[str], new: object) -> str:
    """Return `new` with its dots filled in. `terms` replace an old right side that has a dot.

    Examples
    --------
    >>> updated_formula("y ~ x + z", [], "log(.) ~ . - z + w")
    'log(y) ~ x + w'
    >>> updated_formula("y ~ x + z", [], "~ . * g")
    'y ~ (x + z) * g'
    """
    left, right = parse(f". {new}" if isinstance(new, str) and new.lstrip()[:1] == "~" else new)
    old_left, old_right = parse(old)
    if any(node.is_dot for node in old_right.walk()):
        old_right = parse(f"y ~ {' + '.join(terms) or 1}")[1]
    first, *others = _operands(right)
    operands = list(_operands(old_right) if first.is_dot else [_filled(first, old_right)])
    for operand in others:
        operands = _joined(operands, _filled(operand, old_right))
    side = Node("sum", "+", 0, tuple(operands)) if operands else "1"
    return f"{old_left if left.is_dot else _filled(left, old_left)} ~ {side}"


def _operands(node: Node) -> tuple[Node, ...]:
    return node.args if node.kind == "sum" else (node,)


def _filled(node: Node, side: Node) -> Node:
    if node.is_dot:
        return Node("group", "", 0, (side,)) if side.kind in ("sum", "infix", "prefix") else side
    return replace(node, args=tuple(_filled(arg, side) for arg in node.args))


def _joined(operands: list[Node], operand: Node) -> list[Node]:
    """Append an operand. If all terms are plain, subtracting one of them removes it instead."""
    if operand.is_negated and all(each.kind in ("name", "quoted", "call") for each in operands):
        kept = [each for each in operands if str(each) != str(operand.args[0])]
        if len(kept) < len(operands):
            return kept
    return [*operands, operand]
