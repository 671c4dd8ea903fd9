"""Validation and holdout rows that come as frames of their own, at the fit or after it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.dataset import PARTS, Dataset, Parts
from calibqr.data.frames import as_frame
from calibqr.data.overlap import count_reused
from calibqr.design.design import Design
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.errors import CalibqrError, warn
from calibqr.fitting.audit import audit
from calibqr.fitting.responses import check_support
from calibqr.fitting.state import FitState
from calibqr.models.sample import Sample
from calibqr.plain import Integers


def read_supplied(
    name: str, design: Design, frame: pd.DataFrame, roles: dict[str, Any]
) -> tuple[Dataset, Integers]:
    """Read a part's frame, and return it with its usable positions."""
    for role, source in roles.items():
        if source is None:
            raise CalibqrError(
                f"{role} was given as values, so the {name} rows have none. Put them in a column "
                f'of each frame, and fit with its name: {role}="column". calibrate() takes {role}=.'
            )
    table = read_dataset(design, frame, roles)
    positions, left_out = usable_positions(design, table, name)
    if left_out:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in left_out.items())
        warn(f"Some {name} rows are left out: {reasons}.")
    return table, positions


def reused_rows(name: str, rows: Parts) -> int:
    """Count, and warn of, the rows of a part that an earlier part holds."""
    table, positions = rows.part(name)
    earlier = filter(rows.holds, PARTS[: PARTS.index(name)])
    count = min(len(positions), sum(count_reused(table, positions, *rows.part(p)) for p in earlier))
    if count:
        warn(
            f"{count:,} of the {len(positions):,} {name} rows were used in fitting. That "
            "voids the bounds and the coverage that rest on them; use fresh rows."
        )
    return count


def leakage_notes(name: str, rows: Parts) -> tuple[str, ...]:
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
        if early := _count_before(times, latest):
            note = (
                f"{early:,} of the {name} rows are earlier than some training rows, so their "
                "scores do not show how the model does on the future."
            )
    elif own.group_keys is not None and fitted.group_keys is not None:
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


def _count_before(times: pd.Series, moment: Any) -> int:
    try:
        return int((times < moment).sum())
    except TypeError:
        raise CalibqrError(
            f"time is {times.dtype} in these rows, which cannot be compared with the fitted "
            f"data's {moment!r}. Convert one of the two."
        ) from None


def with_holdout(state: FitState, data: Any, roles: dict[str, Any]) -> FitState:
    """Return the state with these rows as its holdout; `roles` replace the fit's columns."""
    design, model, setup = state.design, state.model, state.setup
    given = {role: source for role, source in roles.items() if source is not None}
    if unused := [role for role in given if role not in setup.roles]:
        raise CalibqrError(f"The fit did not use {unused[0]}. Leave it out, or refit with it.")
    table, positions = read_supplied("holdout", design, as_frame(data), setup.roles | given)
    check_support(table, positions, model.outcome.support)
    rows = (state.rows or Parts(table.take(positions[:0]), {}, {})).with_part(
        "holdout", table, positions
    )
    setup = replace(
        setup,
        counts=setup.counts | {"holdout": len(positions)},
        reused=setup.reused | {"holdout": reused_rows("holdout", rows)},
        leakage_notes=setup.leakage_notes | {"holdout": leakage_notes("holdout", rows)},
    )
    holdout = {"holdout": Sample.of(design, model.outcome, table, positions)}
    fresh = audit(model, holdout, setup.sharpness, setup.seed)
    fresh = replace(fresh, cards=state.audit.cards | fresh.cards)
    return replace(state, audit=fresh, setup=setup, rows=rows)
