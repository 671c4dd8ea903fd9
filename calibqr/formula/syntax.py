"""Read a formula into a tree, with R's tokens and precedence and Python's spellings too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from calibqr.data import limits
from calibqr.data.names import NAME, spell
from calibqr.errors import CalibqrError

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?"
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    |(?P<number>(?>{_NUMBER})(?!{NAME}))
    |(?P<name>(?:[A-Za-z][A-Za-z0-9.]*:::?)?{NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<mark>%in%|%/%|%%|\*\*|//|&&|\|\||[<>=!]=|[-+*/^:%<>&|!~=,()\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {"**": "^", "//": "%/%", "%": "%%", "&&": "&", "||": "|"}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_NOT, _SUM, _SIGN, _POWER = 3, 5, 8, 10
_PRECEDENCE = {
    **{"|": 1, "&": 2, "+": _SUM, "-": _SUM, "*": 6, "/": 6, ":": 9, "^": _POWER},
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("%%", "%/%", "%in%"), 7),
}
ROW_DEPENDENT = (
    "Prepare that column in the data first: a row's prediction must not depend on the other rows."
)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a formula.

    `kind` is name, quoted, number, text, call, keyword, list, group, sum, prefix or infix.
    `text` is the name, the literal or the operator. A sum holds all of its operands, with those
    subtracted under a prefix minus, so that a long formula is a shallow tree.
    """

    kind: str
    text: str
    start: int
    args: tuple["Node", ...] = ()
    depth: int = 0

    @property
    def is_negated(self) -> bool:
        """Whether this is a minus sign and its operand."""
        return (self.kind, self.text) == ("prefix", "-")

    @property
    def is_dot(self) -> bool:
        """Whether this is the dot, as in ``y ~ .``."""
        return (self.kind, self.text) == ("name", ".")

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def __str__(self) -> str:
        """Spell the node in one standard way, by which equal terms are recognised."""
        args = [str(arg) for arg in self.args]
        match self.kind:
            case "name" | "quoted":
                return spell(self.text)
            case "text":
                return '"{}"'.format(re.sub(r'(["\\])', r"\\\1", self.text))
            case "call" | "group":
                return f"{self.text}({', '.join(args)})"
            case "list":
                return f"c({', '.join(args)})"
            case "keyword":
                return f"{self.text}={args[0]}"
            case "prefix":
                return self.text + args[0]
            case "sum":
                rest = zip(self.args[1:], args[1:], strict=True)
                return args[0] + "".join(
                    f" - {text[1:]}" if arg.is_negated else f" + {text}" for arg, text in rest
                )
            case "infix":
                return (self.text if self.text in "^:/" else f" {self.text} ").join(args)
        return self.text


def pointed(formula: str, position: int, problem: str) -> CalibqrError:
    """Return an error that shows a place in the formula."""
    start = max(0, position - 40)
    excerpt = re.sub(r"\s", " ", formula[start : position + 40])
    return CalibqrError(f"{problem}\n    {excerpt}\n    {' ' * (position - start)}^")


def parse(formula: object) -> tuple[Node, Node]:
    """Return the two sides of a formula.

    Examples
    --------
    >>> [str(side) for side in parse("log(y)~I(x**2)+Q('a b')")]
    ['log(y)', 'I(x^2) + `a b`']
    """
    if not isinstance(formula, str):
        raise CalibqrError(
            f'The formula must be text, such as "y ~ x1 + x2", got {type(formula).__name__}. '
            "The formula comes first, then the data."
        )
    if len(formula) > limits.FORMULA_LENGTH:
        raise CalibqrError(
            f"The formula has {len(formula):,} characters, and the limit is "
            f"{limits.FORMULA_LENGTH:,}. Use '.' for every other column."
        )
    return _Parser(formula).sides()


def _tokens(formula: str) -> Iterator[_Token]:
    position = 0
    while position < len(formula):
        match = _TOKEN.match(formula, position)
        if match is None:
            mark = formula[position]
            problem = (
                f"The quote {mark} in the formula is never closed."
                if mark in "`'\""
                else f"The formula cannot hold {mark!r}. Name columns alone, and put a name with "
                "odd characters in backticks."
            )
            raise pointed(formula, position, problem)
        kind, text = str(match.lastgroup), match.group()
        if kind in ("quoted", "text"):
            yield _Token(kind, re.sub(r"""\\([\\`'"])""", r"\1", text[1:-1]), position)
        elif kind != "space":
            yield _Token(kind, _SPELLINGS.get(text, text), position)
        position = match.end()
    yield _Token("end", "", position)


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.pending = list(_tokens(formula))[::-1]
        self.nesting = 0

    def sides(self) -> tuple[Node, Node]:
        if not any(token[:2] == ("mark", "~") for token in self.pending):
            problem = 'The formula has no ~. Write the response, ~, then predictors: "y ~ x1 + x2".'
            raise pointed(self.formula, len(self.formula), problem)
        if self.mark() == "~":
            problem = 'The formula needs a response before the ~, as in "y ~ x".'
            raise pointed(self.formula, self.pending[-1].start, problem)
        left = self.expression()
        if self.mark() == ",":
            problem = "The formula has two responses. Fit one at a time."
            raise pointed(self.formula, self.pending[-1].start, problem)
        if not self.accept("~"):
            raise self.unexpected()
        right = self.expression()
        if self.pending[-1].kind != "end":
            raise self.unexpected()
        return left, right

    def mark(self) -> str:
        return self.pending[-1].text if self.pending[-1].kind == "mark" else ""

    def accept(self, mark: str) -> bool:
        found = self.mark() == mark
        if found:
            self.pending.pop()
        return found

    def node(self, kind: str, text: str, start: int, *args: Node) -> Node:
        depth = 1 + max((arg.depth for arg in args), default=0)
        self.check_nesting(depth, start)
        return Node(kind, text, start, args, depth)

    def check_nesting(self, depth: int, start: int) -> None:
        if depth > limits.NESTING:
            problem = f"The formula nests deeper than the limit of {limits.NESTING}. Simplify it."
            raise pointed(self.formula, start, problem)

    def expression(self, above: int = 0) -> Node:
        self.nesting += 1
        self.check_nesting(self.nesting, self.pending[-1].start)
        left = self.operand()
        while (precedence := _PRECEDENCE.get(self.mark(), 0)) > above:
            if precedence == _SUM:
                left = self.sum(left)
            else:
                _, operator, start = self.pending.pop()
                right = self.expression(precedence - (precedence == _POWER))
                left = self.node("infix", operator, start, left, right)
        self.nesting -= 1
        return left

    def sum(self, first: Node) -> Node:
        operands, start = [first], self.pending[-1].start
        while self.mark() in ("+", "-"):
            sign = self.pending.pop()
            operand = self.expression(_SUM)
            negated = sign.text == "-"
            operands.append(self.node("prefix", "-", sign.start, operand) if negated else operand)
        return self.node("sum", "+", start, *operands)

    def operand(self) -> Node:
        kind, text, start = self.pending[-1]
        if kind == "end" or self.mark() not in ("", "+", "-", "!", "(", "["):
            raise self.unexpected()
        self.pending.pop()
        if kind == "name" and self.mark() == "(":
            return self.call(text, start)
        if kind != "mark":
            return self.node(kind, text, start)
        if text == "[":
            return self.node("list", "", start, *self.arguments(start, "]"))
        if text == "(":
            inner = self.expression()
            self.close(start, ")")
            return self.node("group", "", start, inner)
        inner = self.expression(_NOT if text == "!" else _SIGN)
        return inner if text == "+" else self.node("prefix", text, start, inner)

    def call(self, name: str, start: int) -> Node:
        args = self.arguments(self.pending.pop().start, ")")
        if name == "Q" and [arg.kind for arg in args] == ["text"]:
            return self.node("quoted", args[0].text, start)
        if name == "c":
            return self.node("list", "", start, *args)
        return self.node("call", name, start, *args)

    def arguments(self, opened: int, closing: str) -> list[Node]:
        args = []
        while self.mark() != closing and self.pending[-1].kind != "end":
            arg = self.expression()
            if arg.kind == "name" and self.accept("="):
                arg = self.node("keyword", arg.text, arg.start, self.expression())
            args.append(arg)
            if not self.accept(","):
                break
        self.close(opened, closing)
        return args

    def close(self, opened: int, closing: str) -> None:
        if self.pending[-1].kind == "end" or self.mark() == "~":
            problem = f"This bracket in the formula is never closed. Add a {closing}."
            raise pointed(self.formula, opened, problem)
        if not self.accept(closing):
            raise self.unexpected()

    def unexpected(self) -> CalibqrError:
        kind, text, start = self.pending[-1]
        if kind == "end":
            problem = "The formula ends too soon: a term must follow."
        elif kind == "name" and text.startswith(".") and text != ".":
            problem = f"The formula cannot call methods or take subscripts. {ROW_DEPENDENT}"
        elif self.mark() == "[":
            problem = (
                "The formula cannot take subscripts. Name columns alone, choose rows in the "
                "data, and choose quantiles by their levels: quantile(x, c(0.25, 0.75))."
            )
        elif (kind, text) == ("name", "else") or re.search(r"\bif\s*\(", self.formula[:start]):
            problem = "The formula cannot use if and else. Use ifelse(test, yes, no)."
        elif kind != "mark" or text == "(":
            problem = (
                f"The formula needs an operator before {text!r}. Join terms with +, and put a "
                "name with spaces in backticks: `Lot Area`."
            )
        else:
            fixes = {
                "~": "It takes one ~, between the response and the predictors.",
                ")": "Its brackets are unbalanced, or a term is missing.",
                ",": "Join terms with +.",
                "=": "Compare with ==.",
            }
            problem = f"The formula has an unexpected {text!r}. "
            problem += fixes.get(text, "A term must come before it.")
        return pointed(self.formula, start, problem)
