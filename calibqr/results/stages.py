"""From a frame to rows ready for a method, and bringing in further frames."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration.outcome import Link, Outcome, detect_outcome
from calibqr.design.design import Design
from calibqr.design.draft import read_formula
from calibqr.design.frames import as_frame, column, which_rows
from calibqr.design.split import split_rows
from calibqr.errors import CalibqrError, check_choice, is_number, warn
from calibqr.models import Method
from calibqr.plain import Floats, Integers
from calibqr.results.audit import audit
from calibqr.results.overlap import count_reused
from calibqr.results.rows import PARTS, Rows, Table
from calibqr.results.state import FitState


class Staged(NamedTuple):
    """The data of a fit before training; `Setup` explains the last three."""

    design: Design
    rows: Rows
    roles: dict[str, str | None]
    counts: dict[str, int]
    reused: dict[str, int]


def _own_table(
    name: str, design: Design, frame: pd.DataFrame, roles: dict[str, str | None]
) -> tuple[Table, Integers]:
    for role, source in roles.items():
        if source is None:
            raise CalibqrError(
                f"{role} was given as values, so the {name} rows have none. Put them in a column "
                f'of each frame, and fit with its name: {role}="column".'
            )
    table = Table.read(design, frame, roles)
    positions, left_out = table.usable(design, name)
    if left_out:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in left_out.items())
        warn(f"Some {name} rows are left out: {reasons}.")
    return table, positions


def _reused(name: str, rows: Rows) -> int:
    """Count, and warn of, the rows of a part that an earlier part holds."""
    table, positions = rows.part(name)
    earlier = PARTS[: PARTS.index(name)]
    count = min(len(positions), sum(count_reused(table, positions, *rows.part(p)) for p in earlier))
    if count:
        warn(
            f"{count:,} of the {len(positions):,} {name} rows had already served the fit. That "
            "voids the bounds and the coverage that rest on them; use fresh rows."
        )
    return count


def _warn_of_shared_groups(name: str, frames: dict[str, pd.DataFrame], groups: str) -> None:
    own, fitted = (column(frames[key], groups, "groups").dropna() for key in (name, "data"))
    if shared := own[own.isin(fitted)].nunique():
        warn(
            f"{shared:,} groups are in both data and {name}, so its scores do not show how the "
            "model does on new groups."
        )


def stage(
    formula: str,
    frame: pd.DataFrame,
    method: Method,
    parts: dict[str, Any],
    roles: dict[str, Any],
    missing: str,
    context: Any,
    max_rows: int | None,
    seed: int,
) -> Staged:
    """Read the formula, split the rows, and fix the design on those that train."""
    roles = {role: given for role, given in roles.items() if given is not None}
    names = {r: None if pd.api.types.is_list_like(g) else str(g) for r, g in roles.items()}
    own = {n: as_frame(p, n) for n, p in parts.items() if p is not None and not np.isscalar(p)}
    if method.needs_validation and is_number(parts["validation"]) and parts["validation"] == 0:
        raise CalibqrError(
            'This method chooses among candidates on validation rows. Use validation="auto", a '
            "share above 0, or a data frame."
        )
    # A column passed as a Series has that role too, and must stay out of the dot.
    reserved = [names[role] or getattr(given, "name", None) for role, given in roles.items()]
    draft = read_formula(
        formula,
        frame,
        missing=missing,
        reserved=filter(None, reserved),
        context=context,
        also=own.values(),
    )
    table = Table.of(frame, draft.tidy, draft.y, roles)
    gaps = table.gaps()
    weightless = draft.usable & gaps.pop("a zero weight", False)
    for reason, gap in gaps.items():
        if missing == "raise" and gap.any():
            raise CalibqrError(
                f"There is {reason} in {which_rows(gap, frame.index)}. Fill it in, or use "
                'missing="drop".'
            )
    usable = draft.usable & ~weightless & ~np.any(list(gaps.values()), axis=0)
    split = split_rows(
        usable,
        **(parts | dict.fromkeys(own, 0)),
        groups=table.groups,
        time=table.time,
        max_rows=max_rows,
        seed=seed,
        needs_validation=method.needs_validation,
    )
    design = draft.fit(split.train)
    rows = Rows(
        table,
        {name: getattr(split, name) for name in PARTS},
        {name: _own_table(name, design, given, names) for name, given in own.items()},
    )
    for name in own:
        if (groups := names.get("groups")) and "time" not in names:
            _warn_of_shared_groups(name, own | {"data": frame}, groups)
    counts = {name: len(rows.part(name)[1]) for name in PARTS} | {
        "missing": int(np.count_nonzero(~usable & ~weightless)),
        "weightless": int(np.count_nonzero(weightless)),
        "unsampled": len(split.unsampled),
    }
    return Staged(design, rows, names, counts, {name: _reused(name, rows) for name in own})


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


def _refuse(table: Table, positions: Integers, wrong: Any, message: str) -> None:
    if wrong.any():
        raise CalibqrError(message.format(rows=which_rows(wrong, table.index[positions])))


def read_outcome(staged: Staged, support: Any, discrete: Any, detects_ties: bool) -> Outcome:
    """Describe the training rows' response, and check all rows against what was declared."""
    check_choice("discrete", discrete, ["auto", True, False])
    low, high = _support(support)
    for table, positions in map(staged.rows.part, PARTS):
        y: Floats = table.y[positions]
        outside = (y < low) | (y > high)
        _refuse(
            table,
            positions,
            outside,
            f"The response is outside support=({low:g}, {high:g}) in {{rows}}. Widen the support, "
            "or mend those rows.",
        )
        if discrete is True:
            _refuse(
                table,
                positions,
                y != np.round(y),
                "discrete=True, but the response is not a whole number in {rows}. Round it, or "
                "leave discrete out.",
            )
    y = staged.rows.data.y[staged.rows.positions["train"]]
    if y.min() == y.max():
        raise CalibqrError(
            f"The response is constant in the training rows: it is {y[0]:g} in all {len(y):,}. "
            "Add rows in which it differs."
        )
    if discrete == "auto":
        # Beyond 2^50 every float is whole, and half a unit is lost in rounding.
        discrete = detects_ties and np.array_equal(y, np.round(y)) and np.abs(y).max() < 2**50
    return detect_outcome(y, Link(*staged.design.link), (low, high), bool(discrete), detects_ties)


def with_holdout(state: FitState, data: Any) -> FitState:
    """Return the state with these rows as its holdout."""
    design, model, setup = state.design, state.model, state.setup
    table, positions = _own_table("holdout", design, as_frame(data), setup.roles)
    rows = None if state.rows is None else state.rows.with_part("holdout", table, positions)
    setup = replace(
        setup,
        counts=setup.counts | {"holdout": len(positions)},
        reused=setup.reused | {"holdout": 0 if rows is None else _reused("holdout", rows)},
    )
    holdout = {"holdout": table.sample(design, model.outcome, positions)}
    fresh = audit(model, holdout, setup.sharpness, setup.seed)
    fresh = replace(fresh, cards=state.audit.cards | fresh.cards)
    return replace(state, audit=fresh, setup=setup, rows=rows)
