"""The caller's own functions and constants, which reach a formula through `context`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.design.levels import to_factor
from calibqr.design.limits import TERMS
from calibqr.errors import CalibqrError


def checked_context(context: object) -> Mapping[str, Any]:
    """Return the `context` argument as a mapping."""
    if context is None or isinstance(context, Mapping):
        return context or {}
    raise CalibqrError(
        f'context must be a dict of names, such as {{"limit": 3}}, got {type(context).__name__}.'
    )


def as_constant(name: str, value: Any) -> Any:
    """Return a context value as plain data: a number, text, a boolean, or a tuple of those."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | float) and not abs(value) > 1e308:
        return float(value)
    if isinstance(value, float):
        return value
    is_short = isinstance(value, list | tuple | range) and len(value) <= TERMS
    if is_short and not any(isinstance(item, list | tuple) for item in value):
        return tuple(as_constant(name, item) for item in value)
    raise CalibqrError(
        f"context[{name!r}] must be a number, text, a short list of those, or a function that the "
        f"formula calls; got {type(value).__name__}. Values for each row belong in the data."
    )


def call_function(function: Callable[..., Any], args: list[Any], keywords: Sequence[str]) -> Any:
    """Call the caller's function on Series; the last arguments go by their `keywords`."""
    args = [_argument(arg) for arg in args]
    rows = {len(arg) for arg in args if isinstance(arg, pd.Series)}
    count = len(args) - len(keywords)
    try:
        result = function(*args[:count], **dict(zip(keywords, args[count:], strict=True)))
        result = np.asarray(result)
        if rows and result.shape[:1] != (max(rows),):
            raise ValueError("it must return one value for each row")
        if result.dtype.kind in "OUb" and result.ndim == 1:
            result = pd.Series(result).infer_objects().to_numpy()
            if result.dtype.kind not in "iuf":
                return to_factor(result)
        if result.ndim > 2 * bool(rows) or result.dtype.kind not in "iufb":
            raise TypeError("it must return numbers or levels")
        return result.astype(np.float64)
    except Exception as error:
        raise CalibqrError(f"Its function from context failed: {error!r}.") from error


def _argument(value: Any) -> Any:
    if isinstance(value, pd.Categorical):
        return pd.Series(np.asarray(value, object))
    if getattr(value, "ndim", 0) == 1:
        return pd.Series(value, copy=True)
    # Formulas hold every number as a float, but functions may count with theirs.
    return int(value) if isinstance(value, float) and value.is_integer() else value
