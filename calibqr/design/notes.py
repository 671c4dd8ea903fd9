"""A summary's notes on predictors and levels whose effect the training rows cannot show."""

from collections.abc import Mapping, Sequence

from calibqr.design.ranges import TrainingRange
from calibqr.design.variables import Factor
from calibqr.phrases import listed

_MOST_NAMED = 5


def design_notes(factors: Mapping[str, Factor], ranges: Sequence[TrainingRange]) -> tuple[str, ...]:
    """Return sentences on levels that no training row had, and on constant predictors."""
    notes = []
    constant = [each.name for each in ranges if each.lower.end == each.upper.end]
    constant += [label for label, factor in factors.items() if len(factor.levels) == 1]
    if constant:
        verb, pronoun = ("is", "its") if len(constant) == 1 else ("are", "their")
        notes.append(
            f"{listed(constant, _MOST_NAMED)} {verb} constant in the training rows, so the fit "
            f"learns nothing from {pronoun} value."
        )
    untrained = {
        label: factor.rare
        for label, factor in factors.items()
        if factor.rare and not {*factor.levels, *factor.rare} <= {"False", "True", None}
    }
    for label, levels in list(untrained.items())[:_MOST_NAMED]:
        noun, subject = ("level", "It") if len(levels) == 1 else ("levels", "Each")
        notes.append(
            f"No training row has the {noun} {listed([*map(repr, levels)], _MOST_NAMED)} of "
            f"{label}. {subject} is predicted as an average level."
        )
    if others := list(untrained)[_MOST_NAMED:]:
        notes.append(f"Levels with no training row are also in {listed(others, _MOST_NAMED)}.")
    return tuple(notes)
