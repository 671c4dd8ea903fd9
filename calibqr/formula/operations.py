"""Every operator and function that a formula may use. A saved file can name no others.

A step's settings are saved, so a change to an operation's options needs a migration.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError
from calibqr.formula import bases, factors, values, vectors
from calibqr.formula.values import as_numbers
from calibqr.plain import Floats


@dataclass(frozen=True)
class Operation:
    """A function of `inputs` values (None for any number), then of constant `options`.

    `learn` turns the input, the training rows' positions and the options into the settings that
    `apply` takes in place of the options. A statistic is then the same in every row.
    """

    apply: Callable[..., Any]
    inputs: int | None = 1
    options: dict[str, Any] = field(default_factory=dict)
    learn: Callable[..., tuple[Any, ...]] | None = None
    is_statistic: bool = False
    input_names: tuple[str, ...] = ("x", "y", "z")


def _numeric(function: Callable[..., Any], inputs: int | None = 1, **options: Any) -> Operation:
    def apply(*args: Any) -> Any:
        count = len(args) if inputs is None else inputs
        given, settings = args[:count], args[count:]
        if any(isinstance(x, tuple) for x in given) and all(map(vectors.is_constant, given)):
            lists = [np.array(x, np.float64) for x in given]  # As in (1:3) / 4.
            return tuple(np.asarray(function(*lists, *settings), np.float64).ravel().tolist())
        return function(*map(as_numbers, given), *settings)

    return Operation(apply, inputs, options)


def _folded(function: Callable[[Any, Any], Any]) -> Operation:
    return _numeric(lambda *numbers: reduce(function, numbers), None)


def _from_training(learn: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    """Wrap `learn` so that it receives only the finite values of the training rows."""

    def from_finite(value: Any, train: Any, *options: Any) -> tuple[Any, ...]:
        numbers = as_numbers(value)
        numbers = numbers[train] if numbers.ndim else numbers[None]
        if not len(finite := numbers[np.isfinite(numbers)]):
            raise CalibqrError("No training row has a finite value for it. Leave the term out.")
        return learn(finite, *options)

    return from_finite


def _learned(function: Callable[..., Any], learn: Callable[..., Any], **options: Any) -> Operation:
    return Operation(
        lambda x, *settings: function(as_numbers(x), *settings), 1, options, _from_training(learn)
    )


def _statistics(learn: Callable[..., tuple[Any]], **options: Any) -> Operation:
    return Operation(lambda _, value: value, 1, options, _from_training(learn), is_statistic=True)


def _statistic(function: Callable[[Floats], Any]) -> Operation:
    return _statistics(lambda x: (float(function(x)),))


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
    "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh"
)
_DATE_PARTS = {"weekday": "day_of_week", "yday": "day_of_year"} | {
    name: name for name in ("year", "quarter", "month", "day", "hour", "minute")
}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_CUT = {"breaks": None, "right": True, "labels": None, "include.lowest": False}
_SPLINE = {"intercept": False, "Boundary.knots": None}

OPERATIONS: dict[str, Operation] = {
    **{name: _numeric(getattr(np, name)) for name in _ELEMENTWISE.split()},
    **{name: Operation(partial(_date_part, part)) for name, part in _DATE_PARTS.items()},
    **{
        mark: Operation(partial(values.compare, getattr(operator, name)), 2)
        for mark, name in _COMPARISONS.items()
    },
    **{name: _statistic(getattr(np, name)) for name in ("mean", "median", "min", "max", "std")},
    "sd": _statistic(lambda x: x.std(ddof=min(1, len(x) - 1))),
    "var": _statistic(lambda x: x.var(ddof=min(1, len(x) - 1))),
    "IQR": _statistic(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "range": _statistics(lambda x: vectors.quantiles(x, (0.0, 1.0))),
    "quantile": _statistics(vectors.quantiles, probs=(0.0, 0.25, 0.5, 0.75, 1.0)),
    "c": Operation(vectors.joined, None),
    ":": Operation(vectors.sequence, 2),
    "seq": Operation(
        vectors.sequence, 1, {"to": None, "by": None, "length.out": None}, input_names=("from",)
    ),
    "+": _folded(np.add),
    "-": _numeric(np.negative),
    "*": _numeric(np.multiply, 2),
    "/": _numeric(np.divide, 2),
    "^": _numeric(np.power, 2),
    "%%": _numeric(np.mod, 2),
    "%/%": _numeric(np.floor_divide, 2),
    "!": Operation(partial(values.test, np.logical_not)),
    "&": Operation(partial(values.connect, False), 2),
    "|": Operation(partial(values.connect, True), 2),
    "xor": Operation(partial(values.test, np.logical_xor), 2),
    "%in%": Operation(values.within, 2),
    "is.na": Operation(values.is_na),
    "as.logical": Operation(partial(values.test, lambda x: x != 0)),
    "log": _numeric(_log, base=None),
    "round": _numeric(lambda x, n: np.round(x, bases.whole("digits", n, -20, 20)), digits=0.0),
    "pmin": _folded(np.minimum),
    "pmax": _folded(np.maximum),
    "fmin": _folded(np.fmin),
    "fmax": _folded(np.fmax),
    "clip": _numeric(np.clip, 3),
    "as.numeric": _numeric(np.positive),
    "as.integer": _numeric(np.trunc),
    "ifelse": Operation(values.choose, 3, input_names=("test", "yes", "no")),
    "factor": Operation(
        factors.factor,
        options={"ref": None, "levels": None, "labels": None, "ordered": False},
        learn=factors.learn_factor,
    ),
    "as.character": Operation(factors.as_levels),
    "interaction": Operation(factors.interaction, None, {"sep": "."}),
    "cut": Operation(lambda x, *options: factors.cut(as_numbers(x), *options), 1, _CUT),
    # No formula can spell these two. The compiler chooses them for cut and as.integer.
    "learned cut": _learned(factors.cut, factors.learn_cut, **_CUT),
    "level positions": Operation(factors.positions, learn=factors.learn_positions),
    "scale": _learned(_scale, _learn_scale, center=True, scale=True),
    "center": _learned(_scale, lambda x: _learn_scale(x, True, False)),
    "standardize": _learned(_scale, lambda x: _learn_scale(x, True, True, ddof=0)),
    "poly": _learned(bases.polynomial, bases.learn_polynomial, degree=1.0, raw=False),
    "bs": _learned(bases.spline, bases.learn_spline, df=None, knots=None, degree=3.0, **_SPLINE),
    "ns": _learned(
        bases.natural_spline, bases.learn_natural_spline, df=None, knots=None, **_SPLINE
    ),
}

ALIASES = {
    **dict.fromkeys(("C", "as.factor", "relevel", "ordered", "as.ordered", "droplevels"), "factor"),
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh"},
    **{"ceiling": "ceil", "absolute": "abs", "power": "^", "where": "ifelse"},
    **{"minimum": "pmin", "maximum": "pmax", "as.double": "as.numeric"},
    **{"if_else": "ifelse", "isnan": "is.na", "isna": "is.na", "mday": "day"},
}
