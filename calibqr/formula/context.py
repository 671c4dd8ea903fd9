"""The caller's own functions and constants, which reach a formula through `context`."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.levels import to_factor
from calibqr.data.limits import CONSTANT_LENGTH
from calibqr.errors import CalibqrError
from calibqr.plain import Flags


def checked_context(context: object) -> Mapping[str, Any]:
    """Return the `context` argument as a mapping."""
    if context is None or isinstance(context, Mapping):
        return context or {}
    raise CalibqrError(
        f'context must be a dict of names, such as {{"limit": 3}}, got {type(context).__name__}.'
    )


def as_constant(name: str, value: Any) -> Any:
    """Return a context value as plain data: a number, text, a boolean, or a tuple of those."""
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value).isoformat())
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(pd.Timedelta(value) / pd.Timedelta(days=1))
    if value is None or isinstance(value, bool | np.bool_):
        return value if value is None else bool(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real | Decimal):
        return float(Decimal(value) if isinstance(value, int) else value)  # Huge ones become inf.
    is_list = isinstance(value, list | tuple | set | range) or getattr(value, "ndim", 0) == 1
    if is_list and len(value) <= CONSTANT_LENGTH and all(map(pd.api.types.is_scalar, value)):
        return tuple(as_constant(name, item) for item in value)
    raise CalibqrError(
        f"context[{name!r}] must be a number, text, a short list of those, or a function that the "
        f"formula calls; got {type(value).__name__}. Values for each row belong in the data."
    )


def call_function(function: Callable[..., Any], args: list[Any], keywords: Sequence[str]) -> Any:
    """Call a `context` function on the complete rows. `keywords` name the last arguments."""
    args = [_argument(arg) for arg in args]
    present = [arg.notna().to_numpy() for arg in args if isinstance(arg, pd.Series)]
    if not present:
        raise CalibqrError("A function from context must be given a column.")
    complete = np.logical_and.reduce(present)
    if not complete.any():
        return np.full(len(complete), np.nan)
    args = [arg[complete].infer_objects() if isinstance(arg, pd.Series) else arg for arg in args]
    count = len(args) - len(keywords)
    try:
        result = function(*args[:count], **dict(zip(keywords, args[count:], strict=True)))
    except Exception as error:
        raise CalibqrError(f"Its function from context failed: {error!r}.") from error
    return _spread(np.asarray(result), complete)


def _spread(result: Any, complete: Flags) -> Any:
    """Return a function's result as numbers or a factor, missing in the incomplete rows."""
    if result.dtype == object and result.ndim == 1:
        result = pd.Series(result, dtype=object).infer_objects().to_numpy()
    is_factor = result.dtype.kind in "OUb" and result.ndim == 1
    is_numeric = result.dtype.kind in "iufb" and result.ndim in (1, 2)
    if not (is_factor or is_numeric) or len(result) != complete.sum():
        raise CalibqrError("A function from context must return a number or level for each row.")
    spread = np.full((len(complete), *result.shape[1:]), np.nan, object if is_factor else float)
    spread[complete] = result
    return to_factor(spread) if is_factor else spread


def _argument(value: Any) -> Any:
    if isinstance(value, pd.Categorical):
        levels = [{"False": False, "True": True}.get(level, level) for level in value.categories]
        return pd.Series(np.array([*levels, None], object)[value.codes], dtype=object)
    if getattr(value, "ndim", 0) == 1:
        return pd.Series(value)
    # Formulas hold every number as a float, but a function may need an integer.
    return int(value) if isinstance(value, float) and value.is_integer() else value
