"""Every operator and function that a formula may use. A saved file can name no others.

A value is a float64 array, a categorical, an array of dates or spans, or a constant. A condition
is a categorical of False and True, so that it can be missing.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.frames import listing
from calibqr.data.levels import factor_type, label, to_factor
from calibqr.data.times import in_days
from calibqr.errors import CalibqrError, is_number
from calibqr.formula import bases
from calibqr.plain import Flags, Floats

_TRUTH = factor_type(["False", "True"])


@dataclass(frozen=True)
class Operation:
    """A function of `inputs` values (None for any number), then of constant `options`.

    `learn` turns the finite training values and the options into the settings that `apply` takes
    in place of the options.
    """

    apply: Callable[..., Any]
    inputs: int | None = 1
    options: dict[str, Any] = field(default_factory=dict)
    learn: Callable[..., tuple[Any, ...]] | None = None


def as_numbers(value: Any) -> Floats:
    """Return a value for arithmetic: conditions are 0 and 1, and dates and spans are in days."""
    if isinstance(value, pd.Categorical):
        levels = value.categories
        if "True" not in levels and "False" not in levels:
            raise CalibqrError(
                f"It needs numbers, but gets a factor with levels {listing(levels)}. Convert the "
                "column with pd.to_numeric, or use it without arithmetic."
            )
        truths = [{"False": 0.0, "True": 1.0}.get(level, np.nan) for level in levels]
        return np.asarray(np.array([*truths, np.nan])[value.codes])
    if hasattr(value, "asi8"):
        return in_days(value)
    if value is None or isinstance(value, str | tuple):
        raise CalibqrError(f"It needs numbers, but gets {listing([value])}.")
    if np.ndim(value) > 1:
        raise CalibqrError("A basis of several columns must be a term of its own.")
    return np.asarray(value, np.float64)


def condition(holds: Any, missing: Any) -> Any:
    """Return flags as a factor that is missing where they cannot be told."""
    codes = np.where(missing, -1, holds).astype(np.int8)
    if codes.ndim == 0:
        return np.nan if missing else float(holds)
    return pd.Categorical.from_codes(codes, dtype=_TRUTH, validate=False)


def _numeric(function: Callable[..., Any], inputs: int | None = 1, **options: Any) -> Operation:
    def apply(*args: Any) -> Any:
        count = len(args) if inputs is None else inputs
        return function(*map(as_numbers, args[:count]), *args[count:])

    return Operation(apply, inputs, options)


def _folded(function: Callable[[Any, Any], Any]) -> Operation:
    return _numeric(lambda *values: reduce(function, values), None)


def _learned(function: Callable[..., Any], learn: Callable[..., Any], **options: Any) -> Operation:
    return Operation(_numeric(function).apply, 1, options, learn)


def _statistic(function: Callable[[Floats], Any]) -> Operation:
    return _learned(lambda _, value: value, lambda x: (float(function(x)),))


def _test(function: Callable[..., Any], *values: Any) -> Any:
    numbers = [as_numbers(value) for value in values]
    return condition(function(*numbers), reduce(np.logical_or, map(np.isnan, numbers)))


def _compare(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if function in (operator.eq, operator.ne):
        factor, other = (left, right) if isinstance(left, pd.Categorical) else (right, left)
        if isinstance(other, pd.Categorical):
            same = np.asarray(factor, object) == np.asarray(other, object)
            return condition(function(same, True), factor.isna() | other.isna())
        if isinstance(factor, pd.Categorical) and isinstance(other, str | float):
            return condition(function(_is_among(factor, (other,)), True), factor.isna())
    return _test(function, _as_date(left, right), _as_date(right, left))


def _as_date(value: Any, other: Any) -> Any:
    """Read text as a date where it is compared with dates."""
    if not (isinstance(value, str) and isinstance(other, pd.arrays.DatetimeArray)):
        return value
    try:
        date = pd.to_datetime([value], format="ISO8601").as_unit("us")
        return (date.tz_localize(other.tz) if date.tz is None else date).array
    except Exception:  # pandas, pytz and dateutil each raise their own.
        raise CalibqrError(f'{value!r} is not a date such as "2024-01-31".') from None


def _is_among(factor: pd.Categorical, wanted: tuple[Any, ...]) -> Flags:
    return np.isin(factor.codes, to_factor(np.array(wanted, object), factor.dtype).codes)


def _within(value: Any, wanted: Any) -> Any:
    if not isinstance(wanted, tuple | str | float):
        raise CalibqrError('%in% takes constants on its right, as in g %in% c("a", "b").')
    wanted = wanted if isinstance(wanted, tuple) else (wanted,)
    if isinstance(value, pd.Categorical):
        return condition(_is_among(value, wanted), value.isna())
    return _test(lambda x: np.isin(x, [as_numbers(one) for one in wanted]), value)


def _choose(test: Any, yes: Any, no: Any) -> Any:
    test = as_numbers(test)
    if isinstance(yes, str) or isinstance(no, str):
        yes, no = (x if isinstance(x, str | pd.Categorical) else as_numbers(x) for x in (yes, no))
        chosen = np.where(test != 0, np.asarray(yes, object), np.asarray(no, object))
        return to_factor(np.atleast_1d(np.where(np.isnan(test), np.nan, chosen)))
    return np.where(np.isnan(test), np.nan, np.where(test != 0, as_numbers(yes), as_numbers(no)))


def _factor(value: Any, _reference: Any) -> pd.Categorical:
    """Return a value as a factor. The reference level matters only once its levels are learned."""
    if np.ndim(value) != 1 or isinstance(value, tuple):
        raise CalibqrError("A factor is made from one column.")
    if isinstance(value, np.ndarray):
        value = np.where(np.isfinite(value), value, np.nan)
    return value if isinstance(value, pd.Categorical) else to_factor(value)


def _cut(x: Floats, breaks: Any, right: Any) -> pd.Categorical:
    edges = sorted(set(breaks)) if isinstance(breaks, tuple) and all(map(is_number, breaks)) else []
    if len(edges) < 2 or x.ndim != 1:
        raise CalibqrError("Give a column and its breaks, as in cut(age, c(0, 18, 65, Inf)).")
    pattern = "({}, {}]" if right else "[{}, {})"
    names = [pattern.format(label(edges[at]), label(edges[at + 1])) for at in range(len(edges) - 1)]
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    return pd.Categorical.from_codes(
        np.where(codes < len(names), codes, -1), dtype=factor_type(names)
    )


def _date_part(name: str, dates: Any) -> Floats:
    if not isinstance(dates, pd.arrays.DatetimeArray):
        raise CalibqrError("It needs dates. Convert the column with pd.to_datetime.")
    return np.asarray(getattr(dates, name), np.float64)


def _log(x: Floats, base: Any) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(as_numbers(base))


def _learn_scale(x: Floats, center: Any, scale: Any, ddof: int = 1) -> tuple[float, float]:
    if not all(isinstance(option, bool | float) for option in (center, scale)):
        raise CalibqrError("center and scale must each be TRUE, FALSE or a number.")
    centre = float(x.mean() if center is True else center)
    if scale is True:
        scale = np.sqrt(np.sum((x - centre) ** 2) / max(len(x) - ddof, 1))
        scale = scale if x.min() < x.max() else 1.0
    return centre, 1.0 if scale is False else float(scale)


def _scale(x: Floats, centre: float, spread: float) -> Floats:
    return (x - centre) / spread


_ELEMENTWISE = (
    "log1p log2 log10 exp expm1 sqrt cbrt square abs sign floor ceil trunc "
    "sin cos tan tanh arcsin arccos arctan arcsinh"
)
_DATE_PARTS = {"weekday": "day_of_week", "yday": "day_of_year"} | {
    name: name for name in ("year", "quarter", "month", "day", "hour", "minute")
}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}

OPERATIONS: dict[str, Operation] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTWISE.split()},
    **{name: Operation(partial(_date_part, part)) for name, part in _DATE_PARTS.items()},
    **{
        mark: Operation(partial(_compare, getattr(operator, name)), 2)
        for mark, name in _COMPARISONS.items()
    },
    **{name: _statistic(getattr(np, name)) for name in ("mean", "median", "min", "max", "std")},
    "sd": _statistic(lambda x: x.std(ddof=min(1, len(x) - 1))),
    "+": _folded(np.add),
    "-": _numeric(np.negative),
    "*": _numeric(np.multiply, 2),
    "/": _numeric(np.divide, 2),
    "^": _numeric(np.power, 2),
    "%%": _numeric(np.mod, 2),
    "%/%": _numeric(np.floor_divide, 2),
    "!": Operation(partial(_test, np.logical_not)),
    "&": Operation(partial(_test, np.logical_and), 2),
    "|": Operation(partial(_test, np.logical_or), 2),
    "%in%": Operation(_within, 2),
    "log": _numeric(_log, base=None),
    "round": _numeric(lambda x, n: np.round(x, bases.whole("digits", n, -20, 20)), digits=0.0),
    "pmin": _folded(np.minimum),
    "pmax": _folded(np.maximum),
    "clip": _numeric(np.clip, 3),
    "as.numeric": _numeric(np.positive),
    "ifelse": Operation(_choose, 3),
    "factor": Operation(_factor, options={"ref": None}),
    "cut": _numeric(_cut, breaks=None, right=True),
    "scale": _learned(_scale, _learn_scale, center=True, scale=True),
    "center": _learned(_scale, lambda x: _learn_scale(x, True, False)),
    "standardize": _learned(_scale, lambda x: _learn_scale(x, True, True, ddof=0)),
    "poly": _learned(bases.polynomial, bases.learn_polynomial, degree=1.0, raw=False),
    "bs": _learned(bases.spline, bases.learn_spline, df=None, knots=None, degree=3.0),
    "ns": _learned(bases.natural_spline, bases.learn_natural_spline, df=None, knots=None),
}

ALIASES = {
    **dict.fromkeys(("C", "as.factor", "relevel"), "factor"),
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh"},
    **{"ceiling": "ceil", "absolute": "abs", "power": "^", "where": "ifelse"},
    **{"minimum": "pmin", "maximum": "pmax"},
}
