"""Short lists of constants, such as breaks and knots: R's c, seq and the colon."""

import math
from typing import Any

import numpy as np

from calibqr.data.limits import CONSTANT_LENGTH
from calibqr.errors import CalibqrError, is_number
from calibqr.formula.bases import Numbers, whole
from calibqr.plain import Floats


def is_constant(value: Any) -> bool:
    """Tell whether a value is the same in every row."""
    return isinstance(value, tuple) or np.ndim(value) == 0


def plain(value: Any) -> Any:
    """Return a constant as plain data."""
    return float(value) if isinstance(value, np.generic | np.ndarray) else value


def joined(*values: Any) -> tuple[Any, ...]:
    """Return constants and lists of them as one list."""
    if not all(map(is_constant, values)):
        raise CalibqrError("c() lists constants. Join terms with +.")
    items = [x for value in values for x in (value if isinstance(value, tuple) else [plain(value)])]
    whole("The length of a list", len(items), 0, CONSTANT_LENGTH)
    return tuple(items)


def sequence(start: Any, to: Any, by: Any = None, length: Any = None) -> Numbers:
    """Return evenly spaced numbers.

    Examples
    --------
    >>> sequence(3, 1), sequence(0, 1, by=0.4), sequence(0, 1, length=3)
    ((3.0, 2.0, 1.0), (0.0, 0.4, 0.8), (0.0, 0.5, 1.0))
    """
    given = [x for x in (start, to, by, length) if x is not None]
    if len(given) > 3 or not all(is_constant(x) and is_number(plain(x)) for x in given):
        raise CalibqrError(
            "A sequence takes numbers, as in 1:5, seq(0, 1, by=0.25) or seq(0, 1, length.out=5). "
            "Inside a function, multiply columns with *."
        )
    if length is not None:
        count = whole("length.out", length, 1, CONSTANT_LENGTH)
        to = start + (count - 1) * (1.0 if by is None else by) if to is None else to
        return tuple(np.linspace(start, to, count).tolist())
    start, to = (1.0, start) if to is None else (start, to)
    by = math.copysign(1.0, to - start) if by is None else by
    steps = np.floor(np.divide(to - start, by) + 1e-10)  # So that rounding does not lose the end.
    numbers = start + by * np.arange(whole("Its length", steps + 1, 1, CONSTANT_LENGTH))
    return tuple(numbers.clip(min(start, to), max(start, to)).tolist())


def quantiles(x: Floats, probs: Any) -> tuple[float | Numbers]:
    """Return sample quantiles of R's default type."""
    if not all(is_number(prob) and 0 <= prob <= 1 for prob in joined(probs)):
        raise CalibqrError("probs must be between 0 and 1, as in quantile(x, c(0.25, 0.75)).")
    found = np.quantile(x, joined(probs)).tolist()
    return (found[0] if len(found) == 1 else tuple(found),)
