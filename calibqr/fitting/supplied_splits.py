"""Validation and holdout rows that come as frames of their own, at the fit or after it."""

from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.copies import without_copies
from calibqr.data.dataset import OLD_HOLDOUT, PARTS, Dataset, SplitRows
from calibqr.data.overlap import Reuse, count_reused
from calibqr.design.design import Design
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.errors import CalibqrError, warn
from calibqr.plain import Integers


def read_supplied(
    name: str, design: Design, frame: pd.DataFrame, roles: dict[str, Any], copies: str
) -> tuple[Dataset, Integers]:
    """Read a part's frame, and return it with its usable positions."""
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
    return without_copies(data, positions, design.predictors, copies)


def check_fresh(name: str, rows: SplitRows, design: Design) -> tuple[int, tuple[str, ...]]:
    """Count the rows of a part that an earlier part holds, and note other signs of leakage.

    Exact matches void the part's bounds, and likely matches only add a note. Both give a warning.
    """
    data, positions = rows.part(name)
    earlier = [part for part in PARTS[: PARTS.index(name)] if rows.holds(part)]
    earlier = earlier if rows.folds is None else earlier[:1]
    earlier += [OLD_HOLDOUT] * rows.holds(OLD_HOLDOUT)
    found = [count_reused(data, positions, *rows.part(part)) for part in earlier]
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
    return exact, notes


def _leakage_notes(name: str, rows: SplitRows, design: Design) -> tuple[str, ...]:
    """Return, and warn of, other reasons for which a part may not stand for new rows."""
    if not rows.holds("train"):
        return (
            f"The fit was saved with rows=False, so it cannot check that the {name} rows are "
            "fresh. The bound and the coverage hold only if they are.",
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
