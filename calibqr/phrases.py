"""Numbers and lists as they appear in sentences, tables and axis labels."""

import math
from collections.abc import Iterable, Sequence


def number(value: float, digits: int = 3) -> str:
    """Write a number to `digits` significant digits, keeping all of its whole part.

    Examples
    --------
    >>> number(0.012345), number(1987.2), number(181_250.4), number(2e-9)
    ('0.0123', '1987', '181,250', '2e-09')
    """
    if math.isnan(value):
        return "NA"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def numbers(values: Iterable[float]) -> list[str]:
    """Write numbers with the same decimals, so the median size has four significant digits.

    Examples
    --------
    >>> numbers([25.3, 30.284, 0.091]), numbers([7331.2, 30_771.0])
    (['25.30', '30.28', '0.09'], ['7,331', '30,771'])
    """
    values = list(values)
    sizes = sorted(abs(value) for value in values if math.isfinite(value) and value)
    if not sizes or sizes[len(sizes) // 2] < 1e-4 or sizes[-1] >= 1e15:
        return [number(value, 4) for value in values]
    decimals = max(3 - math.floor(math.log10(sizes[len(sizes) // 2])), 0)
    if all(size == round(size) for size in sizes):
        decimals = 0
    form = f"z{',' * (sizes[-1] >= 10_000)}.{decimals}f"
    return ["NA" if math.isnan(value) else format(value, form) for value in values]


def fixed(value: float) -> str:
    """Write a share or an ECE with three decimals."""
    return "NA" if math.isnan(value) else f"{value:.3f}"


def percent(share: float) -> str:
    """Write a measured share with one decimal."""
    if math.isnan(share):
        return "NA"
    return f"{100 * share:z,.1f}%" if abs(share) < 1e4 else f"{100 * share:.1e}%"


def p_value(chance: float, named: bool = False) -> str:
    """Write a p-value as R does, for a table or `named` for a sentence.

    Examples
    --------
    >>> p_value(0.01234), p_value(0.01234, named=True), p_value(1e-30, named=True)
    ('0.012', 'p = 0.012', 'p < 2e-16')
    """
    if chance < 2e-16:
        return "p < 2e-16" if named else "<2e-16"
    return "p = " * named + number(chance, 2)


def nominal(level: float) -> str:
    """Write a stated level exactly, as in 95% or 97.5%."""
    return f"{100 * level:.10g}%"


def shortened(text: str, most: int) -> str:
    """Put text on one line of at most `most` characters, cutting from the middle."""
    text = printable(text)
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 3]}...{text[-tail:]}"


def printable(text: str) -> str:
    """Replace line breaks and control characters, which a terminal would obey, with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def listed(items: Sequence[str], most: int = 4) -> str:
    """Join items with commas and "and", counting those beyond the first `most`.

    Examples
    --------
    >>> listed(["a", "b", "c", "d"], most=2)
    'a, b and 2 more'
    """
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def as_typed(value: str) -> str:
    """Return text as a string literal, in double quotes where it needs no escapes."""
    return repr(value) if set(value) & set('"\\\n') else f'"{value}"'


def effective(rows: float, size: float) -> str:
    """Return the words that follow a count of rows, if they count as fewer independent ones.

    Examples
    --------
    >>> effective(1800, 40.2), effective(1800, 1800.0)
    (' (effective sample size 40)', '')
    """
    return f" (effective sample size {size:,.0f})" if round(size) != rows else ""
