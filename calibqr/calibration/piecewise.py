"""Non-decreasing piecewise linear functions, one per row, on shared knots and extrapolated."""

import numpy as np

from calibqr.plain import Floats, Integers


def evaluate(knots: Floats, values: Floats, z: Floats) -> Floats:
    """Return the functions at m shared points, or at (n, m) points."""
    # Beyond the last knot, count from it, so that every knot's value is met exactly.
    start = np.clip(np.searchsorted(knots, z, side="right") - 1, 0, len(knots) - 1)
    segment = np.minimum(start, len(knots) - 2)

    def at(array: Floats, columns: Integers) -> Floats:
        return array[:, columns] if z.ndim == 1 else np.take_along_axis(array, columns, axis=1)

    rise: Floats
    if z.shape[-1] < len(knots) / 2:
        rise = (at(values, segment + 1) - at(values, segment)) / np.diff(knots)[segment]
    else:
        rise = at(np.diff(values, axis=1) / np.diff(knots), segment)
    rise *= z - knots[start]
    rise += at(values, start)
    return np.asarray(rise)


def invert(knots: Floats, values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return where each function first reaches `low`, and where it last is at most `high`."""
    first = _crossing(knots, values, low, (values < low[:, None]).sum(axis=1), -np.inf)
    last = _crossing(knots, values, high, (values <= high[:, None]).sum(axis=1), np.inf)
    return first, last


def _crossing(
    knots: Floats, values: Floats, target: Floats, knots_below: Integers, when_flat: float
) -> Floats:
    segment, row = np.clip(knots_below - 1, 0, len(knots) - 2), np.arange(len(values))
    left, right = values[row, segment], values[row, segment + 1]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z = knots[segment] + (target - left) / (right - left) * np.diff(knots)[segment]
    return np.where((right == left) & (target == left), when_flat, z)
