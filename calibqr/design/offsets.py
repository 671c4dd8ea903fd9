"""The terms ``offset(z)`` of a formula, and which of two meanings they have.

An offset is added on the scale of the left side, as in R. But ``offset(log(years))``, on a response
that is never negative and has no logarithm, is glm's idiom for exposure.
"""

from collections.abc import Sequence

from calibqr.design.response import Response
from calibqr.errors import CalibqrError, warn
from calibqr.formula.expression import Expression
from calibqr.plain import Floats


def is_offset(expression: Expression) -> bool:
    """Tell whether a variable of the formula is an offset."""
    return expression.label.startswith("offset(") and "offset" not in expression.functions


def is_exposure(
    offsets: Sequence[Expression], total: Floats, left: Response, y: Floats, is_censored: bool
) -> bool:
    """Tell whether the offsets are an exposure, given their `total` in rows with responses `y`."""
    has_log = any(s.operation.startswith("log") for each in left.expressions for s in each.steps)
    if left.link != "identity" or has_log or y.min() < 0:
        return False
    last = [each.steps[-1] for each in offsets]
    logged = [step.operation == "log" and not any(step.settings) for step in last]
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
        inner = offsets[0].label.removeprefix("offset")
        warn(
            f"{offsets[0].label} is added to {left.name!r}, as suits a prediction. If it is an "
            f"exposure, to which the mean is proportional, write offset(log{inner}). If it is the "
            "logarithm of one, write that logarithm out in the same way."
        )
    return any(logged)
