"""Tell what a column of text holds: numbers, levels, or something to be converted first."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import compress

import numpy as np

from calibqr.data.frames import listing
from calibqr.data.names import spell
from calibqr.data.packed_dates import PackedDates, packed_dates, unpacking_advice
from calibqr.errors import CalibqrError
from calibqr.plain import Flags, Integers

_NUMBER = re.compile(
    r"[-+−]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)", re.I
)
_CODE = re.compile(r"0[0-9]+")
_MONEY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF)"
_FORMATTED = re.compile(
    rf"[-+−(<>]?\s?{_MONEY}?\s?[-+−]?[.,]?\d[\d.,'’_\s]*(?:[eE][-+]?\d+)?\s?(?:%|{_MONEY})?[-)]?"
)
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s?[^\W\d_][^\s\d]{0,7}[23]?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\s)?
    (?:\d{{4}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2(?:\d{{4}}|\d\d)
      | (?:19|20)\d\d[-/](?:0[1-9]|1[0-2]) | \d{{8}}T\d{{4,6}}Z?
      | \d\d?(?:st|nd|rd|th|\.)?[-\s/]?{_MONTH}[-\s/,]*\d{{2,4}}
      | {_MONTH}[-\s/](?:\d\d?(?:st|nd|rd|th)?[-\s/,]+)?\d{{4}}
    )(?:[T\s,].*)?""",
    re.I | re.VERBOSE,
)
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?", re.I)
_DURATION = re.compile(r"-?(?:\d+ days?,? \+?)?\d+:\d\d(?::\d\d)?(?:\.\d+)?")
_DAY_AND_MONTH = re.compile(r"(?:[a-z]{3,9},?\s)?(\d\d?)([-/.])(\d\d?)\2\d\d", re.I)
MANY_VALUES = 20
_IDENTIFIER_SHARE = 0.9
_EXAMINED = 2_000


def as_number(text: str) -> float | None:
    """Return the number that text spells plainly, NaN for a blank, and None for anything else."""
    if not text:
        return math.nan
    return float(text.replace("−", "-")) if _NUMBER.fullmatch(text) else None


def equal_as_numbers(labels: Iterable[str]) -> list[str]:
    """Return two texts that one float would merge, as "1.1" and "1.10", if there are such.

    A whole number is the same with any zeros after its point.
    """
    seen: dict[float, str] = {}
    for text in labels:
        number = as_number(text)
        if number is None or not math.isfinite(number) or seen.setdefault(number, text) == text:
            continue
        one, other = (Decimal(each.replace("−", "-")) for each in (seen[number], text))
        if one != other or (number % 1 and one.as_tuple() != other.as_tuple()):
            return [seen[number], text]
    return []


def _packed(texts: Sequence[str]) -> list[PackedDates]:
    if not all(text.isascii() and text.isdigit() for text in texts):
        return []
    return packed_dates(np.array(texts, float))


def dates_as_digits(name: str, examples: Iterable[str], readings: list[PackedDates]) -> str:
    """Return the message for a predictor that holds packed dates."""
    return (
        f"Column {name!r} holds dates as digits, such as {listing(examples, 2)}, which are not "
        f"spaced as the dates are. {unpacking_advice(name, readings)} If it is a factor, write "
        f"C({spell(name)})."
    )


def conversion_advice(name: str, values: Iterable[object]) -> str:
    """Return a sentence with the call that reads these distinct values as dates or time spans."""
    column, texts = f"data[{name!r}]", [str(value).strip() for value in values]
    if readings := _packed(texts):
        return unpacking_advice(name, readings)
    if texts and all(map(_DURATION.fullmatch, texts[:_EXAMINED])):
        if texts[0].count(":") == 2:
            return f"Convert it with pd.to_timedelta({column})."
        return (
            f'Convert it with pd.to_timedelta({column} + ":00") if those are hours and minutes, '
            f'or with pd.to_timedelta("00:" + {column}) if they are minutes and seconds.'
        )
    pairs = [(int(m[1]), int(m[3])) for m in map(_DAY_AND_MONTH.match, texts) if m]
    if not pairs:
        return f"Convert it with pd.to_datetime({column})."
    may_be_month = np.max(pairs, axis=0) <= 12
    if may_be_month[0] != may_be_month[1]:
        return f"Convert it with pd.to_datetime({column}, dayfirst={may_be_month[1]})."
    return (
        f"Convert it with pd.to_datetime({column}, dayfirst=True) if the day comes first, or with "
        "dayfirst=False if the month does; the values do not tell which. For any other order, "
        "give format=."
    )


def not_numbers(name: str, words: Sequence[str], where: str = "") -> str:
    """Return the message for a numeric column with values that are not numbers."""
    if all(_DURATION.fullmatch(word) for word in words[:_EXAMINED]):
        return (
            f"Column {name!r} must hold numbers, but has {listing(words)}{where}. "
            f"{conversion_advice(name, words)} Then take .dt.total_seconds()."
        )
    return (
        f"Column {name!r} must hold numbers, but has {listing(words)}{where}. Convert them to "
        "plain numbers or to missing values; pd.read_csv takes na_values=, decimal= and thousands=,"
        " and skiprows= for a row of units."
    )


def holds_numbers(name: str, labels: Sequence[str], counts: Integers) -> bool:
    """Tell whether a column's distinct values are numbers or levels, and refuse anything else."""
    has_codes = any(map(_CODE.fullmatch, labels))
    if not has_codes and all(map(_NUMBER.fullmatch, labels)):
        return True
    if readings := _packed(labels):
        raise CalibqrError(dates_as_digits(name, labels, readings))
    stride = max(1, len(labels) // _EXAMINED)
    some, weights = labels[::stride], counts[::stride]

    def matching(pattern: re.Pattern[str]) -> Flags:
        return np.array([len(text) < 60 and bool(pattern.fullmatch(text)) for text in some])

    def is_majority(flags: Flags) -> bool:
        by_value = flags.sum() >= MANY_VALUES and flags.mean() > 0.5
        return bool(by_value or np.average(flags, weights=weights) > 0.5)

    as_factor = f"If it is a factor, write C({spell(name)})."
    # A few values such as "08:00" or "36 months" are levels; many are measurements.
    has_many = len(labels) >= MANY_VALUES
    is_date = matching(_DATE)
    if is_majority(is_time := is_date | (has_many & (matching(_CLOCK) | matching(_DURATION)))):
        # Every date is looked at, since a single one may tell the day from the month.
        times = labels if is_date.any() else list(compress(some, is_time))
        raise CalibqrError(
            f"Column {name!r} holds {'dates' if is_date.any() else 'times'} as text, such as "
            f"{listing(times, 2)}. {conversion_advice(name, times)} {as_factor}"
        )
    numeric = matching(_NUMBER) | matching(_FORMATTED) | (has_many & matching(_WITH_UNIT))
    if not has_codes and is_majority(numeric):
        words = [text for text in labels if as_number(text) is None]
        raise CalibqrError(f"{not_numbers(name, words)} {as_factor}")
    if len(labels) >= max(MANY_VALUES / 2, _IDENTIFIER_SHARE * counts.sum()):
        raise CalibqrError(
            f"Column {name!r} looks like an identifier: it has {len(labels):,} different values in "
            f"{counts.sum():,} rows. Leave it out, with '- {spell(name)}' after a dot. {as_factor}"
        )
    return False
