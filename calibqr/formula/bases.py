"""Polynomial and spline bases, as R's poly, bs and ns.

Each comes as a pair: one function learns a few numbers from the finite training values, and the
other builds the basis of any values from those numbers.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from calibqr.data import limits
from calibqr.errors import CalibqrError, is_number
from calibqr.plain import Floats

Numbers = tuple[float, ...]


def whole(name: str, value: Any, least: int, most: int) -> int:
    """Return an argument that must be a whole number in a range."""
    if is_number(value) and least <= value <= most and value == int(value):
        return int(value)
    shown = f"{value:g}" if is_number(value) else repr(value)
    raise CalibqrError(f"{name} must be a whole number from {least} to {most}, got {shown}.")


def learn_polynomial(x: Floats, degree: Any, raw: Any) -> tuple[float, Numbers, Numbers, Numbers]:
    """Return the recurrence of polynomials that are orthonormal over `x`, or of plain powers."""
    degree = whole("degree", degree, 1, limits.DEGREE)
    if raw:
        return 0.0, (0.0,) * degree, (0.0,) * degree, (1.0,) * (degree + 1)
    if (count := len(np.unique(x))) <= degree:
        raise CalibqrError(
            f"Degree {degree} needs more than {degree} different training values, and there are "
            f"{count}. Lower the degree."
        )
    centre = float(x.mean())
    x = x - centre
    shifts, norms = [], [float(np.sqrt(len(x)))]
    before, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for _ in range(degree):
        shifts.append(float(x @ current**2))
        following = (x - shifts[-1]) * current - norms[-1] * before
        norms.append(float(np.linalg.norm(following)))
        before, current = current, following / norms[-1]
    return centre, tuple(shifts), tuple(norms[:-1]), tuple(norms)


def polynomial(x: Floats, centre: float, shifts: Numbers, pulls: Numbers, norms: Numbers) -> Floats:
    """Return a column per degree, by a three-term recurrence."""
    x = np.atleast_1d(x - centre)
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for shift, pull, norm in zip(shifts, pulls, norms[1:], strict=True):
        columns.append(((x - shift) * columns[-1] - pull * columns[-2]) / norm)
    return np.stack(columns[2:], axis=-1)


def learn_spline(
    x: Floats, df: Any, knots: Any, degree: Any, intercept: Any, ends: Any
) -> tuple[Numbers, int, bool]:
    """Return a B-spline's knots, ends included, its degree, and whether it spans a constant."""
    degree = whole("degree", degree, 1, limits.DEGREE)
    return _knots(x, df, knots, ends, degree + bool(intercept)), degree, bool(intercept)


def learn_natural_spline(
    x: Floats, df: Any, knots: Any, intercept: Any, ends: Any
) -> tuple[Numbers, bool]:
    """Return a natural spline's knots, ends included, and whether it spans a constant."""
    return _knots(x, df, knots, ends, 1 + bool(intercept)), bool(intercept)


def _knots(x: Floats, df: Any, knots: Any, ends: Any, least_df: int) -> Numbers:
    if ends is None:
        ends = float(x.min()), float(x.max())
    elif not (isinstance(ends, tuple) and len(ends) == 2 and all(map(_is_finite, ends))):
        raise CalibqrError("Boundary.knots must be two numbers, as in Boundary.knots=c(0, 10).")
    low, high = sorted(map(float, ends))
    x = x[(low <= x) & (x <= high)]
    if low == high or not len(x):
        raise CalibqrError(
            "A spline needs training values that differ, inside its boundary. Leave the term out."
        )
    if knots is None:
        df = least_df if df is None else whole("df", df, least_df, limits.BASIS_COLUMNS)
        knots = np.quantile(x, np.linspace(0, 1, df - least_df + 2)[1:-1]).tolist()
    elif df is not None:
        raise CalibqrError("Give df or knots, not both.")
    knots = knots if isinstance(knots, tuple | list) else [knots]
    if not all(map(is_number, knots)):
        raise CalibqrError("knots must be numbers, as in knots=c(1, 5).")
    # Tied knots, and those outside the data, would give columns of zeros.
    return (low, *sorted({float(knot) for knot in knots if low < knot < high}), high)


def _is_finite(value: Any) -> bool:
    return is_number(value) and bool(np.isfinite(value))


def spline(x: Floats, knots: Numbers, degree: int, intercept: bool) -> Floats:
    """Return the B-spline basis. Its first column is left out unless `intercept` is true."""
    degree = whole("degree", degree, 1, limits.DEGREE)
    return _extrapolated(_basis(knots, degree, intercept, natural=False), x, knots)


def natural_spline(x: Floats, knots: Numbers, intercept: bool) -> Floats:
    """Return the natural cubic spline basis, whose second derivative is zero at the ends."""
    return _extrapolated(_basis(knots, 3, intercept, natural=True), x, knots)


@lru_cache(maxsize=256)  # Building the curves costs more than evaluating them for one row.
def _basis(knots: Numbers, degree: int, intercept: bool, natural: bool) -> tuple[Any, Floats]:
    """Return the curves on the unit interval, and their slopes at its two ends."""
    whole("The number of knots", len(knots) - 2, 0, limits.BASIS_COLUMNS)
    picked = np.eye(len(knots) + degree - 1)[:, 0 if intercept else 1 :]
    if natural:
        curvature = _curves(knots, degree, picked)([0.0, 1.0], nu=2)
        picked = picked @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    curves = _curves(knots, degree, picked)
    return curves, curves([0.0, 1.0], nu=1)


def _unit(x: Any, knots: Numbers) -> Floats:
    return (np.asarray(x, np.float64) - knots[0]) / (knots[-1] - knots[0])


def _curves(knots: Numbers, degree: int, coefficients: Floats) -> Any:
    from scipy.interpolate import BSpline  # Slow to import, and most formulas have no spline.

    return BSpline(np.pad(_unit(knots, knots), degree, mode="edge"), coefficients, degree)


def _extrapolated(basis: tuple[Any, Floats], x: Floats, knots: Numbers) -> Floats:
    """Evaluate a basis, extrapolating linearly beyond the ends, where cubics would explode."""
    (curves, end_slopes), unit = basis, _unit(x, knots)
    inside = np.clip(unit, 0, 1)
    slopes = end_slopes[(unit > 1).astype(int)]
    return np.asarray(curves(inside) + (unit - inside)[..., None] * slopes)
