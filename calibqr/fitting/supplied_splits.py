"""Validation and holdout rows that come as frames of their own, at the fit or after it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.copies import merged, observations_of
from calibqr.data.dataset import Dataset, SplitRows
from calibqr.data.limits import FEWEST_ROWS
from calibqr.data.overlap import Reuse, count_reused
from calibqr.data.totals import without_totals
from calibqr.design.design import Design
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.errors import CalibqrError, counted, warn
from calibqr.fitting.setup import Setup
from calibqr.plain import Flags, Integers


def read_supplied(
    name: str,
    design: Design,
    frame: pd.DataFrame,
    roles: dict[str, Any],
    copies: str,
    rows: SplitRows | None,
) -> tuple[Dataset, Integers]:
    """Read a part's frame, and return it with its usable positions. `rows` are the fit's own."""
    for role, source in roles.items():
        if source is None:
            raise CalibqrError(
                f"{role} was given as values, so the {name} rows have none. Put them in a column "
                f'of each frame, and fit with its name: {role}="column". calibrate() takes {role}=.'
            )
    data = read_dataset(design, frame, roles)
    positions, left_out = usable_positions(design, data, name)
    if left_out:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in left_out.items())
        warn(f"Some {name} rows are left out: {reasons}.")
    usable = np.bincount(positions, minlength=len(data)) > 0
    positions = np.flatnonzero(without_totals(data, usable, design.predictors))
    observations = observations_of(data, positions, design.predictors, copies)
    parts = [rows.part(part) for part in _earlier(name, rows)] if rows else []
    if parts and (observations is not None or any(d.copy_of is not None for d, _ in parts)):
        # Together, the frames show copies that one alone may be too small to show.
        every = data.take(positions)
        for table, at in parts:
            is_in = np.bincount(at, minlength=len(table))
            every = every.extended(table.take(np.flatnonzero(table.spread_to_copies(is_in))))
        found = observations_of(every, np.arange(len(every)), design.predictors, copies)
        if found is not None:
            own, others = np.split(found, [len(positions)])
            is_fresh = _fresh(name, own, others)
            positions, observations = positions[is_fresh], own[is_fresh]
    if observations is None:
        return data, positions
    return merged(data, positions, observations, design.predictors)


def _fresh(name: str, own: Integers, fitted: Integers) -> Flags:
    """Flag the rows that are no copies of fitted ones, given the codes of both's observations."""
    is_fresh = ~np.isin(own, fitted)
    if is_fresh.all():
        return is_fresh
    facts = (
        f"{np.count_nonzero(~is_fresh):,} of the {len(own):,} {name} rows are copies of fitted rows"
    )
    if (left := len(np.unique(own[is_fresh]))) < FEWEST_ROWS:
        raise CalibqrError(
            f"{facts}, which leaves {counted(left, 'distinct row')} to check the fit on. Put all "
            "the rows in data, and the fit will split them so that copies stay together."
        )
    warn(f"{facts}, and are left out.")
    return is_fresh


def _earlier(name: str, rows: SplitRows) -> list[str]:
    """Name the parts whose rows must not be in this one."""
    is_validation_apart = name == "holdout" and rows.folds is None
    return [x for x in rows.names if x != "holdout" and (x != "validation" or is_validation_apart)]


def with_supplied(setup: Setup, name: str, rows: SplitRows, design: Design) -> Setup:
    """Record a part's size, its rows that an earlier part holds, and other signs of leakage.

    Exact matches void the part's bounds, and likely matches only add a note. Both give a warning.
    """
    data, positions = rows.part(name)
    found = [count_reused(data, positions, *rows.part(part)) for part in _earlier(name, rows)]
    exact, likely = (min(len(positions), sum(each)) for each in zip(Reuse(), *found, strict=True))
    notes = _leakage_notes(name, rows, design)
    if exact:
        warn(
            f"{exact:,} of the {len(positions):,} {name} rows were used in fitting. That "
            "voids the bounds and the coverage that rest on them; use fresh rows."
        )
    elif likely:
        warn(
            note := f"About {likely:,} more of the {name} rows equal a fitted row than chance "
            "explains. If they were used in fitting, the bounds and the coverage do not hold."
        )
        notes += (note,)
    return replace(
        setup,
        counts=setup.counts | {name: data.count(positions)},
        reused=setup.reused | {name: exact},
        leakage_notes=setup.leakage_notes | {name: notes},
        with_copies=setup.with_copies | {name: data.copy_of is not None},
    )


def _leakage_notes(name: str, rows: SplitRows, design: Design) -> tuple[str, ...]:
    """Return, and warn of, other reasons for which a part may not stand for new rows."""
    if not rows.holds("train"):
        return (
            f"The fit was saved without its rows, so it cannot tell whether it has seen the {name} "
            "rows. The proof of the bound and of the coverage assumes that they are new.",
        )
    (own, at), (fitted, trained) = rows.part(name), rows.part("train")
    note = None
    if own.time is not None and fitted.time is not None:
        times, latest = own.time.take(at), fitted.time.take(trained).max()
        if early := count_before(times, latest):
            note = (
                f"{early:,} of the {name} rows are earlier than some training rows, so their "
                "scores do not show how the model does on the future."
            )
    elif own.group_keys is not None and fitted.group_keys is not None and not design.groupings:
        keys = np.intersect1d(own.group_keys[at], fitted.group_keys[trained])
        if len(keys):
            note = (
                f"{len(keys):,} groups are in both data and {name}, so its scores do not show "
                "how the model does on new groups."
            )
    if note is None:
        return ()
    warn(note)
    return (note,)


def count_before(times: pd.Series, moment: Any) -> int:
    """Count the times that come before a moment of the fitted data."""
    try:
        return int((times < moment).sum())
    except TypeError:
        raise CalibqrError(
            f"time is {times.dtype} in these rows, which cannot be compared with the fitted "
            f"data's {moment!r}. Convert one of the two."
        ) from None
