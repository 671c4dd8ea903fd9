"""From format 1 to format 2: the formula's steps and the design."""

from typing import Any

from calibqr.storage.tree import Record, records

# The settings that each operation gained, at the values that make it behave as it did.
_ADDED_SETTINGS = {
    "factor": (None, None, False),  # levels, labels, ordered
    "cut": (None, False),  # labels, include.lowest
    "bs": (False,),  # intercept
    "ns": (False,),  # intercept
}
_TICKS_PER_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_STORED_DISTANCES = 18


def upgrade(tree: Any) -> None:
    """Change the steps, expressions and designs of a tree."""
    for step in records(tree, "step"):
        step["settings"] += _ADDED_SETTINGS.get(step["operation"], ())
    # The models were trained with a term missing wherever one of its columns was.
    for expression in records(tree, "expression"):
        expression["needs_every_column"] = True
    for design in records(tree, "design"):
        design["training_ranges"] = _training_ranges(design)


def _training_ranges(design: dict[str, Any]) -> tuple[Record, ...]:
    """Return the ranges of the variables that are plain columns, which are all that is known."""
    ranges = []
    for variable in records(design, "numbers"):
        first, *others = variable["expression"].fields["steps"]
        if not others and (ends := design["extremes"].get(first.fields["settings"][0])):
            low, high, *unit = ends
            per_day = _TICKS_PER_DAY[unit[0]] if unit else 1
            fields = {"lower": _end(low, per_day), "upper": _end(high, per_day)}
            ranges.append(
                Record("training range", {"expression": variable["expression"], **fields})
            )
    return tuple(ranges)


def _end(ticks: float, per_day: int) -> Record:
    """Return an end whose tail is unknown, so that no row beyond it is a surprise."""
    days, rest = divmod(abs(ticks), per_day)
    end = (days + rest / per_day) * (-1.0 if ticks < 0 else 1.0)
    chances = (0.0,) * _STORED_DISTANCES
    return Record(
        "range end", {"end": end, "width": 1.0, "log_chances": chances, "is_logged": False}
    )
