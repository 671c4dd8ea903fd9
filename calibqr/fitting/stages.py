"""From a frame to rows that are split and ready for a method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.copies import without_copies
from calibqr.data.dask_frames import is_dask
from calibqr.data.dask_samples import sample_partitions, sample_size
from calibqr.data.dataset import PARTS, Dataset, SplitRows
from calibqr.data.draws import fingerprint
from calibqr.data.dropped import warn_of_dropped
from calibqr.data.frames import as_frame, which_rows
from calibqr.data.names import as_spelt
from calibqr.data.split import AUTO_FOLDS, split_rows
from calibqr.data.totals import without_totals
from calibqr.design.axes import Axis
from calibqr.design.design import Design
from calibqr.design.draft import Draft, read_formula
from calibqr.design.offsets import is_offset
from calibqr.errors import CalibqrError
from calibqr.fitting.arguments import Arguments, is_auto
from calibqr.fitting.constraints import read_axes
from calibqr.fitting.responses import check_responses, with_chosen_link, with_plateau
from calibqr.fitting.setup import Setup
from calibqr.fitting.supplied_splits import read_supplied, with_supplied
from calibqr.formula.compiler import names_in
from calibqr.formula.syntax import parse
from calibqr.plain import Flags

# Intervals that are sized on G new groups can fall short of their level by a share of 1 / (G + 1).
_FEWEST_GROUPS_FOR_HOLDOUT = 400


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


def _folds(arguments: Arguments, draft: Draft) -> Any:
    """Cross-fit a model of few groups by default, since a holdout would have too few of them."""
    is_default = all(map(is_auto, (arguments.folds, arguments.validation, arguments.holdout)))
    if not (draft.groupings and is_default) or {"time", "groups"} & arguments.roles.keys():
        return arguments.folds
    groups = len(draft.groupings[0].levels)
    return min(AUTO_FOLDS, groups) if groups < _FEWEST_GROUPS_FOR_HOLDOUT else arguments.folds


def _response_range(rows: SplitRows) -> tuple[float, float]:
    """Return the range of the responses, rounded outwards so that it gives no row's value away."""
    y = np.concatenate([data.y[positions] for data, positions in map(rows.part, PARTS)])
    grain = 10 ** np.floor(np.log10(np.ptp(y)) - 1)
    return float(grain * np.floor(y.min() / grain)), float(grain * np.ceil(y.max() / grain))


def stage(
    arguments: Arguments, known_rows: Sequence[pd.DataFrame]
) -> tuple[Draft, Design, SplitRows, Setup, tuple[Axis, ...]]:
    """Read the formula, split the rows, and fix the design on those that train.

    The `known_rows` take no part in the fit, but their levels count as seen. The last result has
    the columns that `monotone` constrains.
    """
    source, roles, max_rows, total = arguments.data, arguments.roles, arguments.row_limit, None
    parts = {name: getattr(arguments, name) for name in PARTS[1:]}
    used = names_in(arguments.formula, roles.values())
    if max_rows is not None and is_dask(source):
        size = sample_size(max_rows, (arguments.validation, arguments.holdout))
        response = [node.text for node in parse(arguments.formula)[0].walk()]
        source, roles, total = sample_partitions(
            source, roles, size, used, response, arguments.seed
        )
    frame = as_frame(source, "data", used)
    own = {name: as_frame(part, name, used) for name, part in arguments.frames.items()}
    names = {
        role: None if pd.api.types.is_list_like(given) else as_spelt(str(given), frame.columns)
        for role, given in roles.items()
    }
    # A column passed as a Series has that role too, and must stay out of the dot.
    reserved = [names[role] or getattr(given, "name", None) for role, given in roles.items()]
    draft = read_formula(
        arguments.formula,
        frame,
        missing=arguments.missing_policy,
        reserved=filter(None, reserved),
        context=arguments.context,
        also=[*own.values(), *known_rows],
    )
    if draft.groupings and "groups" not in roles:
        outer = draft.groupings[0].expression
        roles["groups"] = names["groups"] = outer.label if outer.columns[1:] else outer.columns[0]
    data = Dataset.of(frame, draft.clean, draft.y, draft.ends, roles)
    data = data.with_lone_groups() if draft.groupings else data
    usable, weightless = _usable(draft, data, arguments.missing)
    warn_of_dropped(data, draft.usable, draft.left.columns, names)
    predictors = draft.clean.columns.difference(draft.left.columns, sort=False)
    observed = without_totals(data, usable, predictors)
    data, distinct = without_copies(data, np.flatnonzero(observed), predictors, arguments.copies)
    is_distinct = np.zeros(len(data), dtype=bool)
    is_distinct[distinct] = True
    split = split_rows(
        is_distinct,
        **(parts | dict.fromkeys(own, 0)),
        folds=None if is_auto(arguments.folds) and own else _folds(arguments, draft),
        groups=data.groups,
        time=data.time,
        max_rows=max_rows,
        seed=arguments.seed,
        needs_validation=arguments.traits.needs_validation,
    )
    if not any(map(is_offset, draft.atoms)):  # An offset is on the scale that the user wrote.
        if arguments.traits.chooses_link and arguments.support is None:
            draft = with_chosen_link(draft, split.train, has_all_rows=not own)
        draft = with_plateau(draft, split.train)
    design = draft.fit(split.train)
    positions = {name: getattr(split, name) for name in PARTS}
    rows = SplitRows(data, positions, {}, split.folds)
    for name, given in own.items():
        read = read_supplied(name, design, given, names, arguments.copies, rows)
        rows = rows.with_part(name, *read)
    check_responses(arguments, rows)
    tables = {name: (data, at) for name, at in positions.items()} | rows.own
    counts = {name: source.count(at) for name, (source, at) in tables.items()}
    if copies := sum(counts.values()) - sum(len(at) for _, at in tables.values()):
        counts["copies"] = copies
    if censored := sum(each.count(at[each.is_censored[at]]) for each, at in tables.values()):
        counts["censored"] = censored
    if totals := int(np.count_nonzero(usable & ~observed)):
        counts["totals"] = totals
    if split.folds is not None:
        counts["folds"] = int(split.folds.max()) + 1
    counts |= {
        "missing": int(np.count_nonzero(~usable & ~weightless)),
        "weightless": int(np.count_nonzero(weightless)),
        "unsampled": data.count(split.unsampled) + (0 if total is None else total - len(frame)),
    }
    call = arguments.formula, arguments.eps, sorted((arguments.kept() | {"device": None}).items())
    setup = Setup(
        arguments.kept(),
        arguments.sharpness,
        arguments.seed,
        names,
        counts,
        reused={},
        leakage_notes={},
        # Rows that repeat too few distinct ones to merge have weights that nobody gave them.
        with_copies={
            "data": "copies" in counts or (data.weights is not None) > ("weights" in roles)
        },
        fingerprint=fingerprint(repr(call), data.y, data.weights),
        response_range=_response_range(rows),
    )
    for name in own:
        setup = with_supplied(setup, name, rows, design)
    return draft, design, rows, setup, read_axes(arguments.monotone or {}, design, frame)
