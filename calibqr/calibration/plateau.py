"""Survival curves that level off, as where a share of the rows never has the event.

The quantile function of such times jumps across the plateau, which no model with a few knots or
lines can follow. On the scale of the normal score of the rows' own Kaplan–Meier curve, the plateau
is almost one point, and the quantile function is smooth. Cox's model rests on the same idea.
"""

import numpy as np

from calibqr.calibration.normal import normal_level, normal_score
from calibqr.calibration.outcome import Link
from calibqr.calibration.survival_curve import survival_curve
from calibqr.plain import Floats

# Shares of the events: at the ends of the curve's body, and at the knots of the warp.
_BODY = np.array([0.1, 0.8])
_KNOTS = np.array([0.02, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99])
_FEWEST_FOLLOWED, _MOST_TIMES = 15, 2000
_NOTABLE_SHORTFALL = 0.05


def _levels_off(times: Floats, shares: Floats, rows: int) -> bool:
    """Tell whether far fewer events come late than a log-normal curve through the body implies."""
    at = [*np.searchsorted(shares, _BODY * shares[-1]), -1]
    logs, z = np.log(times[at]), normal_score(shares[at])
    if not (np.isfinite(z).all() and logs[0] < logs[1]):
        return False
    implied = normal_level(z[1] + (z[1] - z[0]) / (logs[1] - logs[0]) * (logs[2] - logs[1]))
    # The second term is two standard errors of a share.
    return bool(implied - shares[-1] > _NOTABLE_SHORTFALL + 1 / np.sqrt(rows))


def plateau_warp(low: Floats, high: Floats, link: Link) -> tuple[tuple[float, float], ...]:
    """Return a `Link.warp` for times with these ends; none unless their curve has a plateau."""
    recorded = np.where(np.isinf(high), low, high)
    events = np.unique(high[np.isfinite(high) & (high > 0)])
    if min(len(events), np.isinf(high).sum()) < 3 or len(low) <= _FEWEST_FOLLOWED:
        return ()
    events = np.quantile(events, np.linspace(0, 1, _MOST_TIMES), method="lower")
    followed = np.sort(recorded)[-_FEWEST_FOLLOWED]
    times = np.unique([*events, max(followed, events[0]), recorded.max()])
    shares = 1 - survival_curve(low, high, None, times)
    is_followed = times <= max(followed, events[0])
    if not _levels_off(times[is_followed], shares[is_followed], len(low)):
        return ()
    # The last few rows move the curve by much, and so place no knot but the last.
    at = np.unique([*np.searchsorted(shares, _KNOTS * shares[is_followed][-1]), len(times) - 1])
    middles = (shares + np.append(0, shares[:-1])) / 2
    scores = normal_score(middles[at].clip(0.1 / len(low), 1 - 1 / len(low)))
    scores += 1e-4 * np.arange(len(at))  # A link must rise, even where the curve is flat.
    return tuple(zip(link.forward(times[at]).tolist(), scores.tolist(), strict=True))
