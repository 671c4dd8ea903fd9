"""`Surv(...)` on the left of a formula, spelt as in R's survival package.

A censored response is known only to lie in a range. Each row keeps a finite recorded value, and
both ends of that range. The ends are equal where the response was seen, and an open end is
infinite. A lower end is the float just above the recorded one, since the response exceeds that.
"""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values
from calibqr.data.frames import listing, which_rows
from calibqr.data.levels import TRUTHS, in_order
from calibqr.data.text import as_number
from calibqr.errors import CalibqrError, check_choice, warn
from calibqr.formula.compiler import Compiler
from calibqr.formula.expression import Expression, Functions, per_row
from calibqr.formula.syntax import Node
from calibqr.plain import Flags, Floats, stored

KINDS = ("right", "left", "interval2", "interval")
_ARGUMENTS = {
    "right": "Surv(time, event)",
    "left": 'Surv(y, seen, type="left")',
    "interval2": 'Surv(low, high, type="interval2")',
    "interval": 'Surv(time, time2, event, type="interval")',
}
_DELAYED_ENTRY = (
    "Delayed entry, as in Surv(start, stop, event), is not supported. Keep the rows that are "
    'followed from time 0. If the two columns bound one time, use type="interval2".'
)
_COMPETING_RISKS = (
    "Competing risks are not supported, since the time to one cause has no quantiles where "
    "another comes first. Model the time to the first event of any cause, as in {}."
)
# Names of columns that are true where the response was not seen, and the words that negate them.
_UNSEEN = re.compile(r"(?<!li)cens(?!us|e)|cnsr|alive|living|surviv(ed|or)|non.?detect|below")
_NEGATED = re.compile(r"(un|not?|non).?(cens|alive|living|surviv)")
_RIGHT, _EXACT, _LEFT, _INTERVAL = range(4)  # R's codes for type="interval".


@stored("censoring")
@dataclass(frozen=True)
class Censoring:
    """The parts of `Surv` beyond its first: an `event` indicator, an `upper` end, or both.

    `counts_from_1` is True where the fitted data code the event as 1 and 2, and not as 0 and 1.
    `levels` are those of an event that is a factor in an order of its own, the censored one first.
    """

    kind: str
    event: Expression | None
    upper: Expression | None
    counts_from_1: bool = False
    levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("The type of Surv", self.kind, KINDS)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """Those of the upper end and the event that it has."""
        return tuple(filter(None, (self.upper, self.event)))

    def learn(self, values: Values, rows: int, functions: Functions) -> Self:
        """Fix the coding of the event by the fitted data, as R does.

        A 2 means that it is 1 and 2, and a factor's first level is censored.
        """
        event, upper = (x and x.learn(values, functions) for x in (self.event, self.upper))
        learned = replace(self, event=event, upper=upper)
        if event is None or self.kind == "interval":
            return learned
        if levels := _own_order(event, values, functions):
            return replace(learned, levels=levels)
        codes = _event_codes(event, values, rows, functions)
        counts_from_1 = bool((codes == 2).any() and not (codes == 0).any())
        _question_name(event, counts_from_1)
        return replace(learned, counts_from_1=counts_from_1)

    def ends(
        self, first: Floats, second: Floats, values: Values, index: pd.Index, functions: Functions
    ) -> tuple[Floats, Floats]:
        """Return the ends as recorded, NaN in both where the response is missing.

        `first` and `second` are the values of the first argument and of `upper`.
        """
        if self.event is None:
            low = np.where(np.isnan(first), -np.inf, first)
            high = np.where(np.isnan(second), np.inf, second)
        else:
            status = self._status(self.event, values, index, functions)
            low = np.where(status == _LEFT, -np.inf, first)
            high = np.select([status == _RIGHT, status == _INTERVAL], [np.inf, second], first)
            low = np.where(np.isnan(status + first), np.nan, low)
        if (backward := (low > high) | (low == np.inf) | (high == -np.inf)).any():
            raise CalibqrError(
                f"In Surv(), the lower end is above the upper end in {which_rows(backward, index)}"
                ". Mend those rows, or swap the two columns. An open end is a missing value."
            )
        is_missing = np.isnan(low) | np.isnan(high) | (np.isinf(low) & np.isinf(high))
        return np.where(is_missing, np.nan, low), np.where(is_missing, np.nan, high)

    def _status(
        self, event: Expression, values: Values, index: pd.Index, functions: Functions
    ) -> Floats:
        """Return each row's code as for type="interval", and refuse codes that mean nothing."""
        codes = _event_codes(event, values, len(index), functions, self.levels)
        allowed = np.arange(4 if self.kind == "interval" else 2) + self.counts_from_1
        if (strange := ~np.isin(codes, allowed) & ~np.isnan(codes)).any():
            raise self._strange_codes(event.label, codes, strange, index)
        status = codes - self.counts_from_1
        return np.where(status == 0, _LEFT, status) if self.kind == "left" else status

    def _strange_codes(
        self, name: str, codes: Floats, strange: Flags, index: pd.Index
    ) -> CalibqrError:
        found = np.unique(codes[~np.isnan(codes)])
        problem = (
            f"The event {name!r} has the codes {listing([f'{code:g}' for code in found])}, and "
            f"{which_rows(strange, index)} cannot be read."
        )
        if self.kind == "interval":
            return CalibqrError(
                f'{problem} With type="interval", 0 is right-censored, 1 is seen, 2 is '
                "left-censored, and 3 is between the two times."
            )
        if len(found) > 10:
            fix = 'If it is the upper end of a range, add type="interval2".'
        elif len(found) > 2 and found[0] >= 0:
            fix = _COMPETING_RISKS.format(f"Surv(time, {name} > {found[0]:g})")
        else:
            either = " or ".join(f"Surv(time, {name} == {code:g})" for code in found)
            fix = f"Name the code at which the event was seen: {either}."
        return CalibqrError(
            f"{problem} An event is coded as 0 and 1, FALSE and TRUE, or 1 and 2, with the "
            f"censored code first, and as in the fitted data. {fix}"
        )


def _own_order(event: Expression, values: Values, functions: Functions) -> tuple[str, ...]:
    """Return the two levels of a factor that are not in sorted order, which someone has chosen."""
    value = event.evaluate(values, functions)
    levels = value.categories.tolist() if isinstance(value, pd.Categorical) else []
    if len(levels) != 2 or levels == in_order(levels):
        return ()
    warn(
        f"The event {event.label!r} is a factor, so as in R its first level, {levels[0]!r}, means "
        f"censored. To name the event yourself, write {_either(event, levels)}."
    )
    return tuple(levels)


def _either(event: Expression, levels: list[str]) -> str:
    return " or ".join(f'Surv(time, {event.label} == "{level}")' for level in levels)


def _question_name(event: Expression, counts_from_1: bool) -> None:
    """Warn of an event whose name says that it marks the censored rows."""
    name, label = event.label.lower(), event.label
    if event.is_column and _UNSEEN.search(name) and not _NEGATED.search(name):
        seen, fix = (2, f"{label} == 1") if counts_from_1 else (1, f"!{label}")
        warn(
            f"Surv() takes {label} = {seen} to mean that the response was seen, but the name "
            f"suggests that it was censored. If it was, write {fix} there. If not, write "
            f"{label} == {seen}."
        )


def _event_codes(
    event: Expression, values: Values, rows: int, functions: Functions, known: tuple[str, ...] = ()
) -> Floats:
    value = event.evaluate(values, functions)
    if hasattr(value, "asi8"):
        raise CalibqrError(
            f"The event {event.label!r} holds dates or time spans, and must say whether the event "
            f"was seen. If it is missing where none was, write !is.na({event.label})."
        )
    if not isinstance(value := per_row(value, rows), pd.Categorical):
        return np.asarray(value[:, 0])
    levels = value.categories.tolist()
    numbers = [TRUTHS.get(level.lower(), as_number(level)) for level in levels]
    if known:
        numbers = [known.index(level) if level in known else None for level in levels]
    if None in numbers:
        fix = f"Name the level at which the event was seen: {_either(event, levels)}."
        if len(levels) > 2:
            fix = _COMPETING_RISKS.format(f'Surv(time, {event.label} != "censored")')
        raise CalibqrError(f"The event {event.label!r} is text ({listing(levels)}). {fix}")
    return np.asarray(np.array([*numbers, np.nan], float)[value.codes])


def is_surv(node: Node) -> bool:
    """Tell whether a node is a call of `Surv`."""
    return node.kind == "call" and node.text.rpartition(":")[2] == "Surv"


def surv_arguments(node: Node, compiler: Compiler) -> tuple[str, Node, Node | None, Node | None]:
    """Match the arguments of `Surv`. Return its type, its time, any upper end, and any event."""
    given = {arg.text: arg.args[0] for arg in node.args if arg.kind == "keyword"}
    free = [name for name in ("time", "time2", "event", "type") if name not in given]
    positional = [arg for arg in node.args if arg.kind != "keyword"]
    given |= dict(zip(free, positional, strict=False))
    if "origin" in given:
        raise compiler.error(node, "Surv() takes no origin here. Subtract it from the time.")
    is_known = given.keys() <= {"time", "time2", "event", "type"} and len(given) == len(node.args)
    kind = compiler.constant(given.pop("type")) if "type" in given else None
    if kind == "counting" or (kind is None and is_known and len(given) == 3):
        raise compiler.error(node, _DELAYED_ENTRY)
    if kind == "mstate":
        raise compiler.error(node, _COMPETING_RISKS.format("Surv(time, status > 0)"))
    check_choice("The type of Surv", kind := "right" if kind is None else kind, KINDS)
    counts = {"right": (1, 2), "interval": (3,)}.get(kind, (2,))
    if not is_known or "time" not in given or len(given) not in counts:
        raise compiler.error(node, f"{node} has the wrong arguments. Use {_ARGUMENTS[kind]}.")
    if kind == "interval":
        return kind, given["time"], given["time2"], given["event"]
    second = given.get("time2", given.get("event"))
    if kind == "interval2":
        return kind, given["time"], second, None
    return kind, given["time"], None, second
