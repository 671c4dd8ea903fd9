"""From a frame to rows ready for a method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.dataset import PARTS, Dataset, Parts
from calibqr.data.frames import as_frame, which_rows
from calibqr.data.split import split_rows
from calibqr.design.design import Design
from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrError, is_number
from calibqr.fitting.setup import Setup
from calibqr.fitting.supplied_splits import leakage_notes, read_supplied, reused_rows
from calibqr.models import Method


def stage(
    formula: str,
    frame: pd.DataFrame,
    method: Method,
    parts: dict[str, Any],
    roles: dict[str, Any],
    missing: str,
    context: Any,
    max_rows: int | None,
    setup: Setup,
) -> tuple[Design, Parts, Setup]:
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
    table = Dataset.of(frame, draft.tidy, draft.y, roles)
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
        seed=setup.seed,
        needs_validation=method.needs_validation,
    )
    design = draft.fit(split.train)
    rows = Parts(
        table,
        {name: getattr(split, name) for name in PARTS},
        {name: read_supplied(name, design, given, names) for name, given in own.items()},
    )
    counts = {name: len(rows.part(name)[1]) for name in PARTS} | {
        "missing": int(np.count_nonzero(~usable & ~weightless)),
        "weightless": int(np.count_nonzero(weightless)),
        "unsampled": len(split.unsampled),
    }
    reused = {name: reused_rows(name, rows) for name in own}
    notes = {name: leakage_notes(name, rows) for name in own}
    return (
        design,
        rows,
        replace(setup, roles=names, counts=counts, reused=reused, leakage_notes=notes),
    )
