"""R's algebra of terms: what +, -, :, *, /, ^ and the dot make of a formula's right side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from calibqr.data import limits
from calibqr.data.names import spell
from calibqr.errors import warn
from calibqr.formula.compiler import Compiler
from calibqr.formula.groupings import Grouping, read_groupings
from calibqr.formula.syntax import COMPARISONS, Node

Term = tuple[str, ...]
_Terms = dict[frozenset[str], Term]  # a:b and b:a are one term, spelled as first typed.


class Expansion:
    """The terms of a right side, each a tuple of the atoms that it multiplies.

    Attributes
    ----------
    terms : list of tuple of str
        In R's order: main effects as typed, then interactions by degree.
    atoms : dict
        The node for each atom's spelling, also for those that the formula subtracts.
    nestings : list of Node
        Each ``a/b``, which the caller may have meant as a ratio.
    groupings : list of tuple of str
        The columns of each term such as ``(1 | g)``, which the dot leaves out, as it does offsets'.
    """

    def __init__(self, right: Node, dot: Sequence[str], compiler: Compiler) -> None:
        self._compiler, self._pairs = compiler, 0
        self.groupings: list[Grouping] = []
        right = self._without_groupings(right)
        offsets = (node for node in right.walk() if (node.kind, node.text) == ("call", "offset"))
        taken = {compiler.column_name(part) for node in offsets for part in node.walk()}
        self._dot = [name for name in dot if name not in taken.union(*self.groupings)]
        self._has_dot = any(node.is_dot for node in right.walk())
        self.atoms: dict[str, Node] = {}
        self.nestings: list[Node] = []
        self.intercept = True
        self.terms = sorted(self._sum(right, adding=True).values(), key=len)
        # With no other term, the groups' effects stand in for the intercept.
        self.intercept |= bool(self.groupings) and not self.terms
        if not self.terms and not self.intercept:
            raise self._compiler.error(
                right, "The formula has no terms. For no predictors, write y ~ 1."
            )

    def _without_groupings(self, node: Node) -> Node:
        """Read the terms for groups among those that are added, and return the others."""
        if node.kind == "sum":
            return replace(node, args=tuple(map(self._without_groupings, node.args)))
        term = node.args[0] if node.is_negated else node
        if term.kind != "group":
            return node
        inner = term.args[0]
        while inner.kind == "group":
            inner = inner.args[0]
        if (inner.kind, inner.text) != ("infix", "|") or _is_condition(inner):
            is_sum = inner.kind == "sum" and not node.is_negated
            return replace(node, args=(self._without_groupings(inner),)) if is_sum else node
        for each in read_groupings(inner, self._compiler):
            self.groupings = [other for other in self.groupings if set(other) != set(each)]
            self.groupings += [each] * (not node.is_negated)
        return Node("sum", "+", node.start)

    def _sum(self, node: Node, adding: bool) -> _Terms:
        """Expand a node in a place where 0 and 1 set the intercept."""
        terms: _Terms = {}
        for operand in node.args if node.kind == "sum" else (node,):
            negated = operand.is_negated
            operand = operand.args[0] if negated else operand
            if operand.kind == "number" and operand.text in ("0", "1"):
                self.intercept = (operand.text == "1") == (adding != negated)
                continue
            found = (
                self._sum(operand.args[0], adding != negated)
                if operand.kind == "group" and not _is_condition(operand.args[0])
                else self._expand(operand)
            )
            if negated and found and not self._has_dot and not found.keys() & terms.keys():
                warn(
                    f"'- {operand}' removes nothing, since the formula has no such term before it. "
                    "For a difference, write I(a - b)."
                )
            for key, term in found.items():
                if negated:
                    terms.pop(key, None)
                else:
                    terms.setdefault(key, term)
            self._check_size(operand, terms=len(terms))
        return terms

    def _expand(self, node: Node) -> _Terms:
        if node.kind == "sum" and not node.args:
            return {}
        if node.is_dot:
            self._check_size(node, new_pairs=len(self._dot))
            return self._atoms(Node("quoted", name, node.start) for name in self._dot)
        if node.kind in ("name", "quoted", "call") or _is_membership(node) or _is_negation(node):
            return self._atoms([node])
        if node.kind == "group":
            return self._atoms(node.args) if _is_condition(node.args[0]) else self._sum(node, True)
        if node.kind == "infix" and node.text == "^":
            return self._power(node)
        if node.kind == "infix" and node.text in (":", "*", "/", "%in%"):
            return self._combine(node)
        if node.kind == "infix" and node.text == "|":
            problem = (
                "A term for groups stands in brackets of its own and is added to the others, as "
                f"in y ~ x + (1 | {node.args[1]})."
            )
        elif node.kind == "text":
            problem = f"Quotes make text, not a column. Use backticks: {spell(node.text)}."
        else:
            problem = (
                f"{str(node)!r} is not a term. Put arithmetic and comparisons inside I(), as in "
                "I(2 * x), and a column's name that is a number in backticks."
            )
        raise self._compiler.error(node, problem)

    def _atoms(self, nodes: Iterable[Node]) -> _Terms:
        found = {}
        for node in nodes:
            # Use the column's own name, so that "- id" also removes a column headed "id ".
            name = self._compiler.column_name(node)
            atom = node if name is None else Node("quoted", name, node.start)
            found[str(atom)] = atom
        self.atoms.update(found)
        return {frozenset([label]): (label,) for label in found}

    def _combine(self, node: Node) -> _Terms:
        left, right = map(self._expand, node.args)
        if not left or not right:
            raise self._compiler.error(node, f"Each side of {node.text!r} needs a predictor.")
        if len(left) == 1 and left == right:
            warn(f"In a formula, {node} is {node.args[0]} alone. For arithmetic, use I().")
        if node.text == ":":
            return self._product(left, right, node)
        if node.text == "*":
            return left | right | self._product(left, right, node)
        if node.text == "%in%":
            return self._product(left, _joined(right), node)
        self.nestings.append(node)
        return left | self._product(_joined(left), right, node)

    def _power(self, node: Node) -> _Terms:
        base, exponent = self._expand(node.args[0]), node.args[1]
        power = float(exponent.text.rstrip("L")) if exponent.kind == "number" else 0.0
        if power < 1 or not power.is_integer():
            problem = f"Outside I(), ^ takes a whole number. For a power, write I({node})."
            raise self._compiler.error(node, problem)
        if len(base) == 1 and power > 1:
            warn(
                f"In a formula, {node} is {node.args[0]} alone, because ^ crosses terms. "
                f"For the power, write I({node})."
            )
        terms = base
        for _ in range(int(min(power, len(base))) - 1):
            crossed = self._product(terms, base, node)
            terms = terms | {key: term for key, term in crossed.items() if key not in terms}
        return terms

    def _product(self, left: _Terms, right: _Terms, node: Node) -> _Terms:
        self._check_size(node, new_pairs=len(left) * len(right))
        terms: _Terms = {}
        for first in left.values():
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                terms.setdefault(frozenset(term), term)
            self._check_size(node, terms=len(terms))
        if any(len(term) > limits.INTERACTION_ORDER for term in terms):
            problem = f"An interaction has more than the limit of {limits.INTERACTION_ORDER} parts."
            raise self._compiler.error(node, f"{problem} The network finds interactions by itself.")
        return terms

    def _check_size(self, node: Node, *, terms: int = 0, new_pairs: int = 0) -> None:
        self._pairs += new_pairs
        if terms > limits.TERMS or self._pairs > limits.TERM_PAIRS:
            raise self._compiler.error(
                node,
                f"The formula is too large at {str(node)[:60]!r}: the limit is {limits.TERMS:,} "
                "terms. Use fewer; the network finds interactions by itself.",
            )


def _is_condition(node: Node) -> bool:
    """Tell whether brackets around this node make it a term that is true or false."""
    if node.kind == "infix" and node.text == "|":  # Unlike the random effect (x | g).
        return all(map(_is_condition, node.args))
    is_test = node.kind == "infix" and node.text in (*COMPARISONS, "&")
    return is_test or _is_membership(node) or _is_negation(node)


def _is_membership(node: Node) -> bool:
    """Tell ``k %in% 1:3`` from the nesting ``b %in% a``."""
    if (node.kind, node.text) != ("infix", "%in%"):
        return False
    return not any(part.kind in ("name", "quoted") for part in node.args[1].walk())


def _is_negation(node: Node) -> bool:
    # In !a + b, R negates the whole sum, which is seldom meant.
    return (node.kind, node.text) == ("prefix", "!") and node.args[0].kind != "sum"


def _joined(terms: _Terms) -> _Terms:
    term = tuple(dict.fromkeys(atom for term in terms.values() for atom in term))
    return {frozenset(term): term}
