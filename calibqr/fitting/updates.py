"""New states of a fit that need no training: another tolerance, holdout or conformalization."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.conformal.families import Margin
from calibqr.conformal.quantiles import stratum_codes
from calibqr.data.cleaning import with_column
from calibqr.data.dask_frames import is_dask
from calibqr.data.dataset import SplitRows
from calibqr.data.frames import as_frame, column, has_column
from calibqr.data.levels import to_factor
from calibqr.data.names import as_spelt
from calibqr.errors import CalibqrError, counted, suggestion, warn
from calibqr.fitting.audit import audit_of, family_of
from calibqr.fitting.responses import check_support
from calibqr.fitting.state import FitState
from calibqr.fitting.supplied_splits import read_supplied, with_supplied
from calibqr.models.sample import Sample

FEWEST_SCORES = 9  # Fewer cannot place even the outer deciles.


def reselected(state: FitState, eps: float) -> FitState:
    """Return the state for another tolerance."""
    members = tuple(replace(each, model=each.model.select(eps)) for each in state.members)
    changed, family = replace(state, members=members), state.audit.family
    if changed.choice.selected == state.choice.selected:
        return changed
    state.kept_rows()
    if isinstance(family, Margin):  # Its unit is that of the chosen checkpoint.
        family = family_of(changed)
    return _conformalized_again(replace(changed, audit=audit_of(changed, family)))


def _with_holdout_retired(state: FitState) -> FitState:
    """Give another name to a holdout that the model has seen, so that its rows stay known."""
    rows, counts, saw = state.rows, state.setup.counts, state.members[-1].saw
    if "holdout" not in saw:
        return state
    name = f"former holdout {len(saw)}"
    members = tuple(
        replace(each, saw={name if part == "holdout" else part: x for part, x in each.saw.items()})
        for each in state.members
    )
    if rows is not None and rows.holds("holdout"):
        if "holdout" not in rows.own:
            counts = counts | {"train": counts["train"] + counts["holdout"]}
        rows = rows.renamed("holdout", name)
    return replace(state, members=members, rows=rows, setup=replace(state.setup, counts=counts))


def with_holdout(
    state: FitState, new: Any, roles: dict[str, Any], by: str | None = None
) -> FitState:
    """Return the state with these rows as its holdout; `roles` replace the fit's columns.

    The rows keep the column `by`, or else the one that the fit is conformalized by.
    """
    given = {role: source for role, source in roles.items() if source is not None}
    if unused := [role for role in given if role not in state.setup.roles]:
        raise CalibqrError(f"The fit did not use {unused[0]}. Leave it out, or refit with it.")
    frame, state = (
        state.frame_with_response(new, "data", [by, *given.values()]),
        _with_holdout_retired(state),
    )
    copies = state.setup.arguments.get("copies", "auto")
    data, positions = read_supplied(
        "holdout", state.design, frame, state.setup.roles | given, copies, state.rows
    )
    check_support(data, positions, state.model.outcome.support)
    data = replace(data, frame=state.with_strata(_with_by(data.frame, frame, by), frame))
    rows = (state.rows or SplitRows(data.take(positions[:0]), {}, {})).with_part(
        "holdout", data, positions
    )
    state = replace(
        state, rows=rows, setup=with_supplied(state.setup, "holdout", rows, state.design)
    )
    audit = audit_of(state, state.audit.family, state.audit)
    return _conformalized_again(replace(state, audit=audit))


def _with_by(clean: pd.DataFrame, source: pd.DataFrame, by: str | None) -> pd.DataFrame:
    if by is None or by in clean:
        return clean
    return with_column(clean, by, to_factor(column(source, by, "by")))


def _conformalized_again(state: FitState) -> FitState:
    return _conformalized(state, state.conformalization.by) if state.conformalization else state


def conformalized(
    state: FitState, new: Any, by: Any, roles: dict[str, Any], sources: dict[str, Any]
) -> FitState:
    """Return the state with its quantiles calibrated on `new`, or on its own held-out rows.

    `sources` has the columns that the fit did not use, of the fitted "data" and of each part that
    came as a frame.
    """
    if pd.api.types.is_list_like(by):
        raise CalibqrError("by must be the name of one column, so that new rows have it too.")
    by = None if by is None else as_spelt(str(by), [each.name for each in state.design.columns])
    state = replace(state, conformalization=None)
    if by in state.design.left.columns and by not in state.design.predictors:
        raise CalibqrError(
            f"by={by!r} is the response, which is not known when a row is predicted."
        )
    if any(axis.name == by for axis in state.design.monotone):
        raise CalibqrError(
            f"by={by!r} would calibrate each of its levels apart, which could break its monotone "
            "constraint. Leave out by, or name another column."
        )
    frames = _sources_of(state, by, sources) if by else {}
    if by is not None and state.rows is not None:
        state = replace(state, rows=_rows_with(state.rows, by, frames))
    if new is not None:
        state = with_holdout(state, new, roles, by)
    if (size := len(state.audit.scores)) < FEWEST_SCORES:
        raise CalibqrError(
            f"conformalize needs at least {FEWEST_SCORES} held-out rows, and there are {size}. "
            "Pass fresh rows as data, or fit with a holdout or with folds=5."
        )
    if by is not None:
        _check_by(state, by, frames, has_lost_rows=len(frames) < len(sources))
    return _conformalized(state, by)


def _sources_of(state: FitState, by: str, sources: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Return the user's tables as frames that line up with the kept rows.

    A Dask frame may have been sampled, or may come in another order each time. If so it is left
    out.
    """
    frames, names = {}, [by, *state.design.left.columns]
    for name, source in sources.items():
        frames[name] = frame = as_frame(source, name, names if is_dask(source) else [by])
        if is_dask(source) and (rows := state.rows) is not None:
            kept = rows.own[name][0] if name in rows.own else rows.data
            if not np.array_equal(state.design.response(frame)[0], kept.y, equal_nan=True):
                del frames[name]
    return frames


def _rows_with(rows: SplitRows, by: str, sources: dict[str, pd.DataFrame]) -> SplitRows:
    """Add the column to each kept frame whose source has it."""

    def added(name: str, clean: pd.DataFrame) -> pd.DataFrame:
        has_it = name in sources and has_column(sources[name], by)
        return _with_by(clean, sources[name], by) if has_it else clean

    own = {n: (replace(d, frame=added(n, d.frame)), at) for n, (d, at) in rows.own.items()}
    return replace(rows, data=replace(rows.data, frame=added("data", rows.data.frame)), own=own)


def _check_by(
    state: FitState, by: str, sources: dict[str, pd.DataFrame], has_lost_rows: bool
) -> None:
    source = state.audit.source or "train"
    frame = state.kept_rows(source).part(source)[0].frame
    if by in frame:
        return
    if has_lost_rows:
        raise CalibqrError(
            f"by={by!r} is not a column of the formula, and the fit's rows cannot be found again "
            "in its Dask frame, which was sampled or shuffled. Pass fresh rows that have it."
        )
    if not sources:
        remedy = "Pass fresh rows that have it, or conformalize before saving."
        if source not in state.members[-1].saw:
            remedy = (
                f'Pass rows that have it: conformalize(data[fit.split == "holdout"], by={by!r}).'
            )
        raise CalibqrError(
            f"by={by!r} is not a column of the formula, and a saved fit keeps no others. {remedy}"
        )
    known = [*frame.columns, *(name for each in sources.values() for name in each.columns)]
    raise CalibqrError(
        f"by names {by!r}, which is not a column of the data.{suggestion(by, known)}"
    )


def _conformalized(state: FitState, by: str | None) -> FitState:
    if reused := state.setup.reused.get(state.audit.source or ""):
        raise CalibqrError(
            f"{reused:,} of the rows to conformalize on were used in fitting, so their scores "
            "are optimistic and nothing would be guaranteed. Give fresh rows, or call "
            "conformalize() without data to use the fit's own held-out rows."
        )
    levels, strata = tuple[str, ...](), None
    if by is not None:
        rows = Sample.joined(
            [sample for _, sample in state.held_out(state.audit.source or "train")]
        )
        values = rows.column(by)
        if not (levels := tuple(to_factor(values).categories)):
            raise CalibqrError(
                f"Column {by!r} is missing in all {counted(len(rows), 'held-out row')}, so there "
                "is nothing to calibrate within. Fill it in, or leave by out."
            )
        strata = stratum_codes(values, levels)
    state = state.conformalized(by, levels, strata)
    if by is not None and state.conformalization and not state.conformalization.is_own.any():
        warn(
            f"No level of {by!r} has held-out rows enough for a guarantee of its own at "
            f"{100 * state.level:g}%, so all {len(levels):,} are pooled. Join levels, or cut a "
            "number into a few bands."
        )
    return state
