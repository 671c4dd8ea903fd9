"""What the response can be: as the user declares it, and as the training rows show it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from calibqr.calibration.detection import declared_outcome, with_ties
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.plateau import plateau_warp
from calibqr.calibration.survival_curve import open_side
from calibqr.data.dataset import PARTS, Dataset, SplitRows
from calibqr.data.folds import time_ticks
from calibqr.data.frames import which_rows
from calibqr.data.limits import FEWEST_EVENTS
from calibqr.design.design import Design
from calibqr.design.draft import Draft
from calibqr.design.response import Response
from calibqr.errors import CalibqrError, counted, is_number, warn
from calibqr.fitting.arguments import Arguments
from calibqr.plain import Flags, Floats, Integers

_STRAY_SHARE = 0.02
_MOST_TIED, _FEWEST_ZEROS = 0.1, 5
_SKEW_EVENTS = 1000
_TIME_SHIFT = 0.05  # As a share of the median recorded time.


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


def check_support(data: Dataset, positions: Integers, support: tuple[float, float]) -> None:
    """Refuse responses outside the support."""
    y, (low, high) = data.y[positions], support
    if (outside := (y < low) | (y > high)).any():
        raise CalibqrError(
            f"The response is outside support=({low:g}, {high:g}) in "
            f"{which_rows(outside, data.index[positions])}. Widen the support, or mend those rows."
        )


def _check_whole(data: Dataset, positions: Integers) -> None:
    if (broken := data.y[positions] % 1 != 0).any():
        raise CalibqrError(
            "discrete=True, but the response is not a whole number in "
            f"{which_rows(broken, data.index[positions])}. Round it, or leave discrete out."
        )


def _may_be_limits(data: Dataset, positions: Integers, support: Any) -> tuple[bool, bool]:
    """Tell whether the lowest and the highest training response could be a floor and a cap."""
    y = early = data.y[positions]
    if data.time is not None:
        # An extreme that only the later rows reach is a trend, which will go on.
        early = y[np.argsort(time_ticks(data.time)[positions], kind="stable")[: len(y) // 2]]
    low, high = (None, None) if support is None else support
    return early.min() == y.min() and low != -math.inf, early.max() == y.max() and high != math.inf


def _check_events(ends: Floats) -> None:
    """Refuse rows that are nearly all censored on one side, and so bound no distribution."""
    if (events := int(np.isfinite(ends).sum(axis=0).min())) < FEWEST_EVENTS:
        found = f"only {counted(events, 'event')}" if events else "no events"
        raise CalibqrError(
            f"The {len(ends):,} training rows have {found}, and a fit needs at least "
            f"{FEWEST_EVENTS}. Check the coding: 1 or TRUE means that the response was seen, and 0 "
            "or FALSE that it is censored."
        )


def check_responses(arguments: Arguments, rows: SplitRows) -> None:
    """Refuse rows that contradict `support` or `discrete`, and training rows that are all alike."""
    for data, positions in map(rows.part, PARTS):
        check_support(data, positions, _support(arguments.support))
        if arguments.discrete is True:
            _check_whole(data, positions)
    y = rows.data.y[rows.positions["train"]]
    if rows.data.ends is not None:
        _check_events(rows.data.ends[rows.positions["train"]])
        is_negative = rows.data.y < 0
        may_be_times = arguments.support is None and np.isinf(rows.data.ends[:, 1]).any()
        if may_be_times and 0 < is_negative.mean() < _STRAY_SHARE:
            warn(
                f"The censored response is negative in {which_rows(is_negative, rows.data.index)}. "
                "If it is a time, mend or drop those rows, or predictions may be negative too. "
                "If it can be negative, pass support=(-math.inf, None)."
            )
    if y.min() == y.max():
        raise CalibqrError(
            f"The response is constant in the training rows: it is {y[0]:g} in all "
            f"{len(y):,}. Add rows in which it differs."
        )


def _are_times(ends: Floats) -> bool:
    """Tell whether censored responses look like times: open above, and never negative."""
    return bool(np.isinf(ends[:, 1]).any() and ends[np.isfinite(ends)].min(initial=0) == 0)


def _is_skewed(y: Floats, is_seen: Flags) -> bool:
    """Tell whether a normal law fits left-censored amounts better by their square roots."""
    from scipy.stats import CensoredData, norm

    def log_likelihood(link: Link) -> float:
        seen, limits = link.forward(y[is_seen]), link.forward(y[~is_seen])
        law = norm(*norm.fit(CensoredData(seen, left=limits)))
        densities = law.logpdf(seen) + link.log_slope(y[is_seen])
        return float(densities.sum() + law.logcdf(limits).sum())

    step = math.ceil(np.count_nonzero(is_seen) / _SKEW_EVENTS)
    kept = np.lexsort([y, is_seen])[::step]
    y, is_seen = y[kept] / np.median(y[is_seen]), is_seen[kept]
    return log_likelihood(Link("sqrt")) > log_likelihood(Link())


def with_chosen_link(draft: Draft, train: Integers, has_all_rows: bool) -> Draft:
    """Give a link to times, and to amounts under a detection limit, if the formula has none.

    Quantiles do not depend on the link, but how easily a model fits them does, and such responses
    mostly differ by factors. Times get a log, with a small shift for times of 0. Skewed amounts
    get a square root, since no follow-up ends their upper tail, and on few rows a log makes that
    absurd. Seen values that pile up, as on a floor, are of another kind, and get no link.
    """
    if draft.ends is None or draft.left.link != "identity":
        return draft
    y, (low, high), least = draft.y[train], draft.ends[train].T, np.nanmin(draft.y)
    most_tied = np.unique(seen := y[low == high], return_counts=True)[1].max(initial=0)
    if most_tied > max(_MOST_TIED * len(seen), 3) or len(seen) == len(y):
        return draft
    left, side = replace(draft.left, link_is_written=False), open_side(low, high)
    if side > 0 and least >= 0 and (y > 0).any():
        shift = _TIME_SHIFT * float(np.median(y[y > 0]))
        return replace(draft, left=replace(left, link="log", shift=shift))
    # A limit of 0, as in a tobit model, hides negative values, and unread frames may have some.
    is_amount = side < 0 < least and has_all_rows
    if is_amount and len(seen) >= FEWEST_EVENTS and _is_skewed(y, low == high):
        return replace(draft, left=replace(left, link="sqrt"))
    return draft


def with_plateau(draft: Draft, train: Integers) -> Draft:
    """Warp the link of censored times whose survival curve levels off."""
    if draft.ends is None or not _are_times(draft.ends[train]):
        return draft
    low, high = draft.ends[train].T
    warp = plateau_warp(low, high, Link(draft.left.link, draft.left.shift))
    return replace(draft, left=replace(draft.left, warp=warp))


def _censored_outcome(arguments: Arguments, left: Response, y: Floats, ends: Floats) -> Outcome:
    """Describe a censored response. A limit that many rows share is no floor, cap or point mass."""
    discrete, (low, high) = arguments.discrete, _support(arguments.support)
    link, is_open = Link(left.link, left.shift, left.warp), np.isinf(ends)
    if discrete == "auto":
        # The whole ends of an interval, such as the months of two visits, say nothing of between.
        has_intervals = ((ends[:, 0] < ends[:, 1]) & ~is_open.any(axis=1)).any()
        is_two_sided = has_intervals or is_open.any(axis=0).all()
        discrete = arguments.traits.rounds_and_clips and _is_whole(y) and not is_two_sided
    if arguments.support is None and link.least < 0 and _are_times(ends):
        low = 0.0
    recorded = [min(y.min(), ends[~is_open].min()), y.max()]
    horizon = np.where(is_open.any(axis=0), recorded, [-math.inf, math.inf])
    written = link if left.link_is_written else Link()
    declared = declared_outcome(written, (low, high), bool(discrete))
    return replace(declared, link=link, horizon=(float(horizon[0]), float(horizon[1])))


def _is_whole(y: Floats) -> bool:
    # Beyond 2^50 every float is whole, and half a unit is lost in rounding.
    return bool(np.array_equal(y, np.round(y)) and np.abs(y).max() < 2**50)


def outcome_of(arguments: Arguments, design: Design, data: Dataset, positions: Integers) -> Outcome:
    """Describe the response of some training rows."""
    y, discrete, looks = data.y[positions], arguments.discrete, arguments.traits.rounds_and_clips
    if data.ends is not None:
        return _censored_outcome(arguments, design.left, y, data.ends[positions])
    if discrete == "auto":
        discrete = looks and _is_whole(y)
    declared = declared_outcome(Link(*design.link), _support(arguments.support), bool(discrete))
    if design.exposure is not None:
        zeros = np.count_nonzero(y == 0)
        has_mass = max(_FEWEST_ZEROS, _STRAY_SHARE * len(y)) <= zeros < len(y)
        return replace(declared, floor=max(declared.floor, 0.0), masses=(0.0,) * bool(has_mass))
    may_limit = _may_be_limits(data, positions, arguments.support)
    return with_ties(declared, y, may_limit, only_masses=not looks)
