"""The package's errors and warning, and checks of simple arguments."""

import difflib
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

_PACKAGE = str(Path(__file__).parent / "_")[:-1]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_LEVELS = (
    " Levels of quantiles are quantiles=, as in predict(new, quantiles=0.9) or in a fit with "
    'method="linear".'
)
# What R, statsmodels and MAPIE call our arguments.
_OTHER_NAMES = {
    **dict.fromkeys(("tau", "taus", "q", "qu", "probs"), _LEVELS),
    **dict.fromkeys(
        ("alpha", "confidence_level"), " Give the coverage, as in interval(new, level=0.95)."
    ),
    "newdata": " The rows to predict are new=, the first argument.",
}


class CalibqrError(ValueError):
    """Bad input. The message names the cause and the fix."""


class UnknownColumnError(CalibqrError):
    """A name that is not a column of the data."""


class CalibqrWarning(UserWarning):
    """Something that the analyst should know, though the call went on."""


class _UnknownArgumentError(CalibqrError, TypeError):
    """An unknown keyword argument. It is also a TypeError, which Python would raise."""


def warn(message: str) -> None:
    """Warn, pointing at the caller's own line."""
    frame, depth = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith((_PACKAGE, functools.__file__)):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, CalibqrWarning, stacklevel=depth)


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" with the names nearest to `name`, or "" if none is near."""
    by_lower_case = {str(option).lower(): str(option) for option in known}
    near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=3)
    return f" Did you mean {' or '.join(repr(by_lower_case[n]) for n in near)}?" if near else ""


def unknown_argument(name: str, known: Iterable[str]) -> CalibqrError:
    """Return the error for an unknown argument, suggesting calibqr's name for it if any."""
    advice = _OTHER_NAMES.get(name) or suggestion(name, known)
    return _UnknownArgumentError(f"There is no argument {name!r}.{advice}")


def checking_keywords(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a function answer an unknown keyword with advice, where Python gives none."""
    known = inspect.signature(function).parameters.keys() - {"self"}

    @functools.wraps(function)
    def checked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        for name in kwargs.keys() - known:
            raise unknown_argument(name, known)
        return function(*args, **kwargs)

    return checked


def counted(count: int, noun: str = "row") -> str:
    """Write a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def is_number(value: object) -> bool:
    """Tell whether `value` is one real number, and neither a boolean nor NaN."""
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is none of `choices`."""
    choices = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        listed = ", ".join(map(repr, choices))
        raise CalibqrError(
            f"{name} must be one of {listed}; got {value!r}.{suggestion(value, choices)}"
        )


def check_share(name: str, value: Any, example: float) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    if is_number(value) and 0 < value < 1:
        # Through text, so that float32(0.9) is 0.9.
        return float(str(value)) if hasattr(value, "dtype") else float(value)
    fix = f"For example, {name}={example}."
    if is_number(value) and 1 < value < 100:
        fix = f"For {value:g}%, use {name}={value / 100:g}."
    raise CalibqrError(f"{name} must be a number between 0 and 1, got {value!r}. {fix}")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as a whole number of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise CalibqrError(f"{name} must be a whole number of at least {least}, got {value!r}.")


def check_levels(value: Any, name: str = "quantiles") -> list[float]:
    """Return one quantile level or several as a list of distinct floats, in the order given."""
    single = isinstance(value, str) or not isinstance(value, Iterable)
    levels = [value] if single or getattr(value, "ndim", 1) == 0 else list(value)
    if not levels or not all(is_number(level) and 0 < level < 1 for level in levels):
        percents = levels and all(is_number(level) and 1 <= level < 100 for level in levels)
        example = [float(level) / 100 for level in levels] if percents else [0.05, 0.5, 0.95]
        raise CalibqrError(
            f"{name} must be levels between 0 and 1, got {value!r}. Use {name}={example}."
        )
    levels = [check_share(name, level, 0.5) for level in levels]
    if len(set(levels)) < len(levels):
        raise CalibqrError(f"{name} repeats a level: {levels}. Give each level once.")
    return levels


def checked_confidence(level: float) -> float:
    """Return the level of a confidence interval, and refuse one that looks like its complement."""
    if (confidence := check_share("level", level, 0.95)) < 0.5:
        raise CalibqrError(f"level={level} is the confidence. Did you mean level={1 - level:g}?")
    return confidence
