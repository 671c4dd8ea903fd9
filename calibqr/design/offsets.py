"""The terms ``offset(z)`` of a formula, and which of two meanings they have.

An offset is added on the scale of the left side, as in R. But ``offset(log(years))``, on a response
that is never negative and has no logarithm, is glm's idiom for exposure.
"""

from collections.abc import Sequence

from calibqr.design.response import Response
from calibqr.errors import CalibqrError, counted, warn
from calibqr.formula.expression import Expression, Step
from calibqr.plain import Floats


def is_offset(expression: Expression) -> bool:
    """Tell whether a variable of the formula is an offset."""
    return expression.label.startswith("offset(") and "offset" not in expression.functions


def is_exposure(
    offsets: Sequence[Expression], total: Floats, left: Response, y: Floats, is_censored: bool
) -> bool:
    """Tell whether the offsets are an exposure, given their `total` in rows with responses `y`."""
    if any(_is_log(s) for each in left.expressions for s in each.steps) or "log" in left.link:
        return False
    last, label = [each.steps[-1] for each in offsets], offsets[0].label
    logged = [step.operation == "log" and not any(step.settings) for step in last]
    if left.link != "identity" or y.min() < 0:
        if any(logged):
            _question_log(label, left, y)
        return False
    if any(logged) and is_censored:
        raise CalibqrError(
            "On a censored response, offset(log(...)) needs the logarithm on the left too, as in "
            "Surv(log(time), event)."
        )
    if any(logged) and len(offsets) > 1:
        raise CalibqrError(
            "An exposure must be the formula's only offset. Multiply the parts, as in "
            "offset(log(years * cars))."
        )
    # A prediction of a response with no zeros is about as large as that response.
    if not any(logged) and (y.min() == 0 or not 0.5 < total.mean() / y.mean() < 2):
        advice = f"write offset(log{label.removeprefix('offset')}). If it is the logarithm of one, "
        advice += "write that logarithm out in the same way."
        if any(map(_is_log, offsets[0].steps)):
            advice = "take one natural logarithm of it all, as in offset(log(years * cars))."
        warn(
            f"{label} is added to {left.name!r}, as suits a prediction. If it is an exposure, to "
            f"which the mean is proportional, {advice}"
        )
    return any(logged)


def _is_log(step: Step) -> bool:
    return step.operation.startswith("log")


def _question_log(label: str, left: Response, y: Floats) -> None:
    """Speak up where a logarithm that looks like an exposure cannot be read as one."""
    negative = int((y < 0).sum())
    if 0 < negative < (y == 0).sum():
        raise CalibqrError(
            f"{label} is an exposure, which needs a response that is never negative, but "
            f"{left.name!r} is negative in {counted(negative)}. Mend those rows, or leave them out."
        )
    cause = f"is negative in {counted(negative)}" if negative else "is transformed"
    warn(
        f"{label} is added to the left side, and is not read as an exposure, since {left.name!r} "
        f"{cause}. If adding it is what you mean, put the logarithm in a column of its own."
    )
