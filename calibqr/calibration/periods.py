"""Periods of time that are about independent of each other, chosen from the data.

Times are given as ranks from 0, with none unused. A period's length is its number of distinct
times, and a length of 0 means that the rows are independent over time.
"""

from collections.abc import Sequence

import numpy as np

from calibqr.calibration.normal import normal_score
from calibqr.plain import Floats, Integers

# About the chance that independent rows are given periods, shared among all the tests.
_FALSE_ALARM = 0.05
_LEAST_FREEDOM = 4  # Periods are never so long that their variance has fewer degrees of freedom.
_TIMES_PER_DEGREE, _HIGHEST_DEGREE = 50, 10
_STEP_TERMS = 3  # Two levels, and the time between them.
# Blocks are this much longer than is best for a variance's squared error, since bias costs an
# interval more coverage than noise, which Student's t allows for.
_LONGER = 1.25


def periods_of(times: Integers, length: int) -> Integers | None:
    """Return each row's period, from 0. The periods are equally long, and near `length`.

    Examples
    --------
    >>> periods_of(np.array([0, 0, 1, 2, 3, 3]), 2)
    array([0, 0, 0, 1, 1, 1])
    """
    if not length:
        return None
    count = int(times.max()) + 1
    return np.asarray(times.astype(np.int64) * max(round(count / length), 1) // count)


def trend_terms(times: Integers) -> int:
    """Return the number of coefficients, with the mean, of a trend that is slow for these times."""
    count = int(times.max()) + 1
    degree = np.clip(count // _TIMES_PER_DEGREE, 1, _HIGHEST_DEGREE)
    return 1 + int(degree) * (count >= 2 + _LEAST_FREEDOM)


def detrended(values: Floats, times: Integers, weights: Floats, terms: int) -> Floats:
    """Return the values less their weighted least-squares polynomial in time."""
    mass = np.bincount(times, weights)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(mass)), terms - 1)
    totals = np.bincount(times, weights * values)
    coefficients = np.linalg.lstsq((basis.T * mass) @ basis, totals @ basis, rcond=None)[0]
    return np.asarray(values - (basis @ coefficients)[times])


def is_one_step(residuals: Sequence[Floats], times: Integers, weights: Floats) -> bool:
    """Tell whether a single change of level in each variable leaves no dependence over time."""
    if times.max() + 1 < _STEP_TERMS + 2 * _LEAST_FREEDOM:
        return False
    mass, left = np.bincount(times, weights).cumsum(), []
    before, after = mass[:-1], (mass[-1] - mass[:-1]).clip(1e-12 * mass[-1])
    for values in residuals:
        # The values have mean zero, so what is gained before a time is lost after it.
        sums = np.bincount(times, weights * values).cumsum()[:-1]
        at = np.argmax(sums**2 / (before * after))
        left.append(values - sums[at] * np.where(times <= at, 1 / before[at], -1 / after[at]))
    return not period_length(left, times, weights, _STEP_TERMS)


def period_length(
    residuals: Sequence[Floats], times: Integers, weights: Floats, terms: int = 1
) -> int:
    """Return the length of period that the most dependent of some variables needs.

    It is 0 if neither rows of one time nor neighbouring times are significantly correlated, 1 if
    only the former are, and otherwise long enough for the autocorrelation. The `residuals` have
    had a polynomial of `terms` coefficients taken out, which is at least their mean.
    """
    has_shared = len(times) > times.max() + 1
    alarm, length = _FALSE_ALARM / max(len(residuals) * (1 + has_shared), 1), 0
    spreads = np.sqrt(np.bincount(times, weights**2)).clip(np.finfo(float).tiny)
    for values in residuals:
        parts = weights * values
        series = np.bincount(times, parts) / spreads
        length = max(length, _block_length(series, terms, alarm))
        if has_shared and not length:
            length = int(_shared_p_value(parts, times, terms) < alarm)
    return length


def _shared_p_value(parts: Floats, times: Integers, terms: int) -> float:
    """Test that rows of one time are uncorrelated, by the sum of the products of their pairs.

    Its null distribution is taken as a chi-squared with the same first two moments.
    """
    from scipy.special import chdtrc

    totals, squares, fourths = (np.bincount(times, parts**power) for power in (1, 2, 4))
    pairs = float((squares**2 - fourths).sum())
    if len(totals) <= terms or pairs <= 1e-12 * (squares @ squares):
        return 1.0
    kept = 1 - terms / len(totals)
    freedom = kept * squares.sum() ** 2 / pairs
    return float(chdtrc(freedom, freedom * (totals @ totals) / (kept * squares.sum())))


def _block_length(series: Floats, terms: int, alarm: float) -> int:
    """Return the length of block for a series, or 0 if it shows no positive autocorrelation."""
    count = len(series)
    if (longest := count // (terms + _LEAST_FREEDOM)) < 2 or not series.any():
        return 0
    covariances = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * count)) ** 2)[: 2 * longest]
    # Each term that was taken out lowers the first autocorrelations by about 1 / count.
    correlations = covariances[1:] / covariances[0] + terms / count
    lags = np.arange(1, 2 * longest)
    # Weights of 1 / lag give power against both brief and lasting correlation.
    emphasis = (lags <= np.sqrt(count)) / lags
    if emphasis @ correlations * np.sqrt(count / (emphasis @ emphasis)) < normal_score(1 - alarm):
        return 0
    # Geyer's rule: stop at the first pair of lags whose sum is not positive.
    is_positive = correlations[1::2] + correlations[2::2] > 0
    last = 1 + 2 * int(np.cumprod(is_positive).sum())
    near = correlations[:last].clip(0)
    # Blocks of length L miss the share `reach` / L of the variance of a mean.
    reach = 2 * lags[:last] @ near / (1 + 2 * near.sum())
    return int(np.clip(round(_LONGER * np.cbrt(reach**2 * count)), 2, longest))
