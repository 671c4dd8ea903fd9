"""Numbers such as −999 that stand for a missing value."""

import re
from collections.abc import Iterator

import numpy as np

from calibqr.plain import Floats, Integers

# 99, 997, 9998, 99.9, 999.99, 888 and 7777, as in surveys and in the logs of instruments.
_CUSTOMARY = re.compile(r"9{2,}(\.9+)?|9+[78]|9{2,}6|8{3,}|7{3,}|9\.9{2,}")
_MOST_CODES = 4  # A survey tells "refused" from "does not know".
_FEWEST_REPEATS, _FEWEST_OTHERS = 3, 10


def _is_customary(value: float) -> bool:
    text = f"{abs(value):.0f}" if value % 1 == 0 else f"{abs(value):.7g}"  # It may be a float32.
    return value == -9 or bool(_CUSTOMARY.fullmatch(text))


def _may_be_code(value: float, sign: int) -> bool:
    """Tell whether the least (`sign` −1) or the greatest value is written as codes are."""
    return sign * value > 0 and (_is_customary(value) or (sign < 0 and value % 1 == 0))


def _stands_apart(codes: Floats, counts: Integers, others: Floats) -> bool:
    """Tell whether some values lie too far from the others, which are sorted from that end."""
    gap, spread = abs(codes[-1] - others[0]), abs(others[-1] - others[0])
    is_customary = all(map(_is_customary, codes))
    if counts.max() < _FEWEST_REPEATS:  # A lone value may be an outlier.
        return is_customary and abs(codes[0]) >= 99 and gap > 5 * spread > 0
    if len(others) < _FEWEST_OTHERS:  # Few values leave wide gaps, as the years 92, 95 and 99 do.
        return is_customary and gap > 2 * spread > 0
    if not is_customary and len(codes) > 1:
        return False
    # The only negative value of a quantity needs less room: that of the values next to it.
    if codes[0] < 0 <= others[0]:
        spread = min(spread, 2 * abs(others[_FEWEST_OTHERS - 1] - others[0]))
    return bool(gap > spread > 0)


def _codes_at(values: Floats, sign: int) -> Iterator[float]:
    if not _may_be_code(float((np.fmax if sign > 0 else np.fmin).reduce(values)), sign):
        return
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    distinct, counts = distinct[::-sign], counts[::-sign]
    most = 0
    while most < min(_MOST_CODES, len(distinct) - 1) and _may_be_code(distinct[most], sign):
        most += 1
    for size in range(most, 0, -1):
        # A code at the other end would hide this one.
        others = distinct[size:]
        others = others[:-1] if len(others) > 2 and _is_customary(others[-1]) else others
        if _stands_apart(distinct[:size], counts[:size], others):
            yield from distinct[:size].tolist()
            return


def missing_codes(values: Floats) -> list[float]:
    """Return the values that look like codes for missing.

    A code lies far from all other values. It is also a customary one, or else a negative whole
    number that repeats. Zero and other positive numbers never count, since floors and caps do that.

    Examples
    --------
    >>> missing_codes(np.array([*range(20), -200, -200, -200, 500, 500, 500.0]))
    [-200.0]
    """
    return sorted([*_codes_at(values, -1), *_codes_at(values, 1)])
