"""What the response can be: as the user declares it, and as the training rows show it."""

import math
from typing import Any

import numpy as np

from calibqr.calibration.outcome import Link, Outcome, detect_outcome
from calibqr.data.dataset import PARTS, Dataset, Parts
from calibqr.data.frames import which_rows
from calibqr.design.design import Design
from calibqr.errors import CalibqrError, check_choice, is_number
from calibqr.plain import Integers


def _support(support: Any) -> tuple[float, float]:
    ends = (None, None) if support is None else support
    if isinstance(ends, tuple | list | np.ndarray) and len(ends) == 2:
        low, high = (
            -math.inf if ends[0] is None else ends[0],
            math.inf if ends[1] is None else ends[1],
        )
        if is_number(low) and is_number(high) and low < high:
            return float(low), float(high)
    raise CalibqrError(
        f"support must be (low, high) with low below high, such as (0, None); got {support!r}."
    )


def check_support(table: Dataset, positions: Integers, support: tuple[float, float]) -> None:
    """Refuse responses outside the support."""
    y, (low, high) = table.y[positions], support
    if (outside := (y < low) | (y > high)).any():
        raise CalibqrError(
            f"The response is outside support=({low:g}, {high:g}) in "
            f"{which_rows(outside, table.index[positions])}. Widen the support, or mend those rows."
        )


def _check_whole(table: Dataset, positions: Integers) -> None:
    if (broken := table.y[positions] % 1 != 0).any():
        raise CalibqrError(
            "discrete=True, but the response is not a whole number in "
            f"{which_rows(broken, table.index[positions])}. Round it, or leave discrete out."
        )


def _may_be_point_masses(rows: Parts, support: Any) -> tuple[bool, bool]:
    """Tell whether the lowest and the highest training response could be a floor and a cap."""
    table, positions = rows.part("train")
    y = early = table.y[positions]
    if table.time is not None:
        # An extreme that only the later rows reach is a trend, which will go on.
        early = y[np.argsort(table.time.take(positions).to_numpy(), kind="stable")[: len(y) // 2]]
    low, high = (None, None) if support is None else support
    return early.min() == y.min() and low != -math.inf, early.max() == y.max() and high != math.inf


def read_outcome(
    design: Design, rows: Parts, support: Any, discrete: Any, detects_ties: bool
) -> Outcome:
    """Describe the training rows' response, and check all rows against what was declared."""
    check_choice("discrete", discrete, ["auto", True, False])
    ends = _support(support)
    for table, positions in map(rows.part, PARTS):
        check_support(table, positions, ends)
        if discrete is True:
            _check_whole(table, positions)
    y = rows.data.y[rows.positions["train"]]
    if y.min() == y.max():
        raise CalibqrError(
            f"The response is constant in the training rows: it is {y[0]:g} in all {len(y):,}. "
            "Add rows in which it differs."
        )
    if discrete == "auto":
        # Beyond 2^50 every float is whole, and half a unit is lost in rounding.
        discrete = detects_ties and np.array_equal(y, np.round(y)) and np.abs(y).max() < 2**50
    point_masses = _may_be_point_masses(rows, support) if detects_ties else (False, False)
    return detect_outcome(y, Link(*design.link), ends, bool(discrete), point_masses)
