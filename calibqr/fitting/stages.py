"""From a frame to rows that are split and ready for a method."""

import numpy as np
import pandas as pd

from calibqr.data.copies import check_enough_distinct, without_copies
from calibqr.data.dataset import PARTS, Dataset, Parts
from calibqr.data.frames import as_frame, which_rows
from calibqr.data.split import split_rows
from calibqr.data.totals import warn_of_totals
from calibqr.design.design import Design
from calibqr.design.draft import Draft, read_formula
from calibqr.errors import CalibqrError
from calibqr.fitting.call import Call, is_auto, is_frame
from calibqr.fitting.setup import Setup
from calibqr.fitting.supplied_splits import check_fresh, read_supplied
from calibqr.plain import Flags


def _usable(draft: Draft, data: Dataset, missing: str) -> tuple[Flags, Flags]:
    """Mark the rows that can be used, and those that lack only a weight above zero."""
    gaps = data.gaps()
    weightless = draft.usable & gaps.pop("a zero weight", False)
    for reason, gap in gaps.items():
        if missing == "raise" and gap.any():
            raise CalibqrError(
                f"There is {reason} in {which_rows(gap, data.index)}. Fill it in, or use "
                'missing="drop".'
            )
    return draft.usable & ~weightless & ~np.any(list(gaps.values()), axis=0), weightless


def stage(call: Call, frame: pd.DataFrame) -> tuple[Draft, Design, Parts, Setup]:
    """Read the formula, split the rows, and fix the design on those that train."""
    roles, options = call.roles, call.options
    names = {r: None if pd.api.types.is_list_like(g) else str(g) for r, g in roles.items()}
    own = {name: as_frame(part, name) for name, part in call.parts.items() if is_frame(part)}
    # A column passed as a Series has that role too, and must stay out of the dot.
    reserved = [names[role] or getattr(given, "name", None) for role, given in roles.items()]
    draft = read_formula(
        call.formula,
        frame,
        missing=call.missing,
        reserved=filter(None, reserved),
        context=call.context,
        also=[*own.values(), *call.known_rows],
    )
    data = Dataset.of(frame, draft.tidy, draft.y, roles)
    usable, weightless = _usable(draft, data, call.missing)
    predictors = draft.tidy.columns.difference(draft.left.expression.columns, sort=False)
    warn_of_totals(data, np.flatnonzero(usable), predictors)
    data, distinct = without_copies(data, np.flatnonzero(usable), predictors, call.copies)
    check_enough_distinct(len(distinct), int(usable.sum()))
    is_distinct = np.zeros(len(data), dtype=bool)
    is_distinct[distinct] = True
    split = split_rows(
        is_distinct,
        **(call.parts | dict.fromkeys(own, 0)),
        folds=None if is_auto(call.folds) and own else call.folds,
        groups=data.groups,
        time=data.time,
        max_rows=call.max_rows,
        seed=options.seed,
        needs_validation=call.method.is_flexible,
    )
    design = draft.fit(split.train)
    positions = {name: getattr(split, name) for name in PARTS}
    supplied = {
        name: read_supplied(name, design, given, names, call.copies) for name, given in own.items()
    }
    rows = Parts(data, positions, supplied, split.folds)
    call.response.check(rows)
    parts = {name: (data, at) for name, at in positions.items()} | supplied
    counts = {name: source.count(at) for name, (source, at) in parts.items()}
    if copies := sum(counts.values()) - sum(len(at) for _, at in parts.values()):
        counts["copies"] = copies
    if split.folds is not None:
        counts["folds"] = int(split.folds.max()) + 1
    counts |= {
        "missing": int(np.count_nonzero(~usable & ~weightless)),
        "weightless": int(np.count_nonzero(weightless)),
        "unsampled": data.count(split.unsampled),
    }
    checked = {name: check_fresh(name, rows) for name in own}
    setup = Setup(
        call.printed,
        options.sharpness,
        options.seed,
        names,
        counts,
        reused={name: reused for name, (reused, _) in checked.items()},
        leakage_notes={name: notes for name, (_, notes) in checked.items()},
        copies=call.copies,
    )
    return draft, design, rows, setup
