"""Rows that lie outside the training range of a numeric variable."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.data.cleaning import Values, read_values
from calibqr.design.design import Design
from calibqr.design.ranges import RangeEnd, TrainingRange
from calibqr.design.reading import require_offsets, warn_of_gaps
from calibqr.errors import counted, warn
from calibqr.formula.values import as_numbers
from calibqr.phrases import listed, number
from calibqr.plain import Floats

# A row is well outside if it passes the range by this share of it, and chance does not explain it.
_MARGIN = 0.5
# On a short scale of whole numbers, such as a grade, the ends are known, so less margin is needed.
_LONGEST_SCALE, _SCALE_MARGIN = 20, 0.25
_FALSE_ALARMS = 0.001
# A negative value where no training row had one needs no margin, and less evidence.
_FALSE_SIGN_ALARMS = 0.02
_MOST_NAMED = 3


class Outside(NamedTuple):
    """How many rows are outside the training range of a column, or of a derived term.

    `low` and `high` are in the user's units: numbers, dates or spans.
    """

    name: str
    low: Any
    high: Any
    rows: int

    @property
    def limits(self) -> str:
        """The range as text, such as "13 to 19"."""
        if not isinstance(self.low, float):
            return " to ".join(pd.Series([self.low, self.high]).astype(str))
        # Enough digits to tell 1990.5 from 2020.5, and 1000000.1 from 1000000.2.
        size, width = max(abs(self.low), abs(self.high)), self.high - self.low
        digits = 3 + (math.ceil(math.log10(size / width)) if size > width > 0 else 0)
        return f"{number(self.low, digits)} to {number(self.high, digits)}"


def outside_range(design: Design, clean: pd.DataFrame) -> list[Outside]:
    """Count the rows outside each training range by any amount, the largest count first."""
    return _described(
        design,
        [
            (each, int(np.count_nonzero((x < each.lower.end) | (x > each.upper.end))))
            for each, x in _evaluated(design, read_values(design.ranged_columns, clean), len(clean))
        ],
    )


def well_outside_range(design: Design, clean: pd.DataFrame) -> list[Outside]:
    """Count the rows that lie further outside each training range than chance would explain."""
    return _well_outside(design, read_values(design.ranged_columns, clean), len(clean))


def _margins(design: Design, trained: TrainingRange) -> tuple[float, float]:
    """Return the values beyond which a row is well outside, unless chance explains it."""
    low, high = trained.lower.end, trained.upper.end
    margin, names = _MARGIN * (high - low), trained.expression.columns
    if any(column.kind == "date" for column in design.ranged_columns if column.name in names):
        return low - margin, high + margin
    if low % 1 == high % 1 == 0 and high - low <= _LONGEST_SCALE:
        margin = min(margin, max(1, _SCALE_MARGIN * (high - low)))
    floor = low * (low / high) ** _MARGIN if trained.lower.is_logged else low - margin
    # A positive quantity, such as an area, has little room below, so it is also judged by ratio.
    return max(floor, (1 - _MARGIN) * low) if low > 0 else floor, high + margin


def _well_outside(design: Design, values: Values, rows: int) -> list[Outside]:
    counts = []
    for each, x in _evaluated(design, values, rows):
        floor, ceiling = _margins(design, each)
        below = _surprising(each.lower, x[x < floor], len(x), _FALSE_ALARMS)
        if each.lower.end >= 0:
            below = max(below, _surprising(each.lower, x[x < 0], len(x), _FALSE_SIGN_ALARMS))
        above = _surprising(each.upper, x[x > ceiling], len(x), _FALSE_ALARMS)
        counts.append((each, below + above))
    return _described(design, counts)


def read_new_rows(design: Design, frame: pd.DataFrame) -> tuple[pd.DataFrame, Values]:
    """Read rows to predict as `Design.read` does, and warn of gaps and distant rows."""
    clean, values = design.read(frame)
    require_offsets(design, values, frame.index)
    warn_of_gaps(design, values, len(frame))
    if found := _well_outside(design, values, len(frame)):
        parts = [f"{x.name!r} ({x.limits}) in {counted(x.rows)}" for x in found]
        warn(
            f"Some rows are well outside the training range: {listed(parts, _MOST_NAMED)}. "
            "Predictions there are extrapolations, with no guarantee. Check the values and their "
            "units, or train on rows that cover them."
        )
    return clean, values


def _evaluated(design: Design, values: Values, rows: int) -> Iterator[tuple[TrainingRange, Floats]]:
    """Yield each range that some row is outside of, with the values of all rows."""
    for each in design.training_ranges if rows else ():
        x = as_numbers(each.expression.evaluate(values, design.functions))
        least, most = (x[0], x[0]) if len(x) == 1 else (np.fmin.reduce(x), np.fmax.reduce(x))
        if least < each.lower.end or most > each.upper.end:
            yield each, x


def _surprising(end: RangeEnd, x: Floats, rows: int, rate: float) -> int:
    """Count the values that are too far out for this many rows, by Benjamini-Hochberg."""
    if not len(x):
        return 0
    passed = np.flatnonzero(np.sort(end.chances(x)) <= rate * np.arange(1, len(x) + 1) / rows)
    return int(passed[-1]) + 1 if len(passed) else 0


def _described(design: Design, counts: list[tuple[TrainingRange, int]]) -> list[Outside]:
    found = []
    for each, count in counts:
        ends = each.lower.end, each.upper.end
        if count:
            low, high = design.ranges.get(each.name, ends) if each.expression.is_column else ends
            found.append(Outside(each.name, low, high, count))
    return sorted(found, key=lambda outside: -outside.rows)
