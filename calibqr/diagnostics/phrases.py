"""Numbers and lists as they appear in sentences, tables and axis labels."""

import math
from collections.abc import Sequence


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


def percent(share: float) -> str:
    """Write a measured share with one decimal."""
    return "NA" if math.isnan(share) else f"{round(100 * share, 1) + 0.0:,.1f}%"


def nominal(level: float) -> str:
    """Write a stated level exactly, as in 95% or 97.5%."""
    return f"{100 * level:.10g}%"


def counted(count: int, noun: str = "row") -> str:
    """Write a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4) -> str:
    """Join items with commas and "and", counting those beyond the first `most`.

    Examples
    --------
    >>> listed(["a", "b", "c", "d"], most=2)
    'a, b and 2 more'
    """
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
