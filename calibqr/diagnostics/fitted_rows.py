"""The rows that a fit is checked on, and how many of them were used in fitting it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.outcome import Outcome
from calibqr.conformal.intervals import Request
from calibqr.conformal.predictor import Predictor
from calibqr.data.cleaning import with_column
from calibqr.data.dataset import PARTS, Dataset
from calibqr.data.frames import column, has_column
from calibqr.data.overlap import count_reused
from calibqr.data.rows import Rows
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.groups import with_effect_rows
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Band, Scores, levels_of
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.models.sample import within_horizon
from calibqr.plain import Integers


def _observations(state: FitState, label: str, data: Dataset, positions: Integers) -> Observations:
    design = state.design
    rows = Observations.of(label, design.response_name, data, design.predictors).take(positions)
    return within_horizon(rows, outcome_for(state, rows))


def outcome_for(state: FitState, rows: Observations) -> Outcome:
    """Return the fit's outcome, within the horizon of every model that predicts these rows."""
    outcome = state.model.outcome
    if not outcome.is_limited:
        return outcome
    return outcome.within(each.model.outcome for each in predictors_for(state, rows))


def own_rows(state: FitState, part: str) -> Observations:
    """Return the train, validation or holdout rows of a fit."""
    data, positions = state.kept_rows(part).part(part)
    folds = state.held_out_models(part)[1]
    used = {part: len(positions)} | _conformalized(state, part, len(positions))
    by = state.conformalization and state.conformalization.by
    if by and by not in data.frame:
        # The fit did not keep these rows' strata. A missing stratum puts them in the pool.
        data = replace(data, frame=with_column(data.frame, by, np.nan))
    return replace(
        _observations(state, state.setup.label(part), data, positions), used=used, folds=folds
    )


def predictors_for(state: FitState, rows: Observations) -> tuple[Predictor, ...]:
    """Return the `Predictor` objects for some rows. Held-out rows get ones not trained on them."""
    if not rows.are_own or rows.label == "training":
        return (state.final,)
    return state.predictors_of(state.audit.source or "train")


def intervals_of(
    predictors: Sequence[Predictor], rows: Observations, level: float, components: bool = False
) -> pd.DataFrame:
    """Return the table of `interval()` for some rows, each by its own predictor."""
    clean, tables = rows.table(), []
    for fold, predictor in enumerate(predictors):
        own = clean if rows.folds is None else clean[rows.folds == fold]
        tables.append(predictor.interval(own, Request(level), components)[0].set_axis(own.index))
    return pd.concat(tables).sort_index()


def checks_of(
    predictors: Sequence[Predictor], rows: Observations, scores: Scores, level: float
) -> Checks:
    """Return the checks of some scored rows, with `interval()` as their main interval."""
    band = Band(*intervals_of(predictors, rows, level)[["fit", "lower", "upper"]].to_numpy().T)
    forecasts = [predictor.forecast for predictor in predictors]
    return Checks(
        rows, scores, band, None if rows.ends is None else levels_of(forecasts, rows, band)
    )


def _conformalized(state: FitState, part: str, count: int) -> dict[str, int]:
    is_used = state.conformalization is not None and part == state.audit.source
    return {"conformalize": count} if is_used else {}


def new_rows(state: FitState, new: Any) -> Observations:
    """Return the rows of a frame that can be scored."""
    frame = state.frame_with_response(new, "new")
    data = read_dataset(state.design, frame, _roles_in(state, frame))
    data = replace(data, frame=state.with_strata(data.frame, frame))
    positions, left_out = usable_positions(state.design, data, "new")
    rows = with_effect_rows(state, _observations(state, "new", data, positions))
    return replace(rows, left_out=left_out, used=reuse(state, data, positions))


def lacks_responses(state: FitState, new: Any) -> bool:
    """Tell whether no row of a frame has a response."""
    frame = state.frame_with_response(new, "new")
    names = [name for name in state.design.left.columns if name not in frame.index.names]
    absent = [name for name in names if not has_column(frame, name)]
    # A response in another case is misspelt, which reading it will say.
    if {name.lower() for name in absent} & {str(each).lower() for each in frame}:
        return False
    return bool(absent or (names and all(column(frame, x, "new").isna().all() for x in names)))


def unlabelled_rows(state: FitState, new: Any) -> Rows:
    """Return every row of a frame, without responses."""
    frame = state.frame_with_response(new, "new")
    clean, none = state.design.clean(frame), np.full(len(frame), np.nan)
    roles = {role: name for role, name in state.setup.roles.items() if has_column(frame, name)}
    data = Dataset.of(frame, clean, np.zeros(len(frame)), None, roles).with_lone_groups()
    if np.any(list(data.gaps().values())):
        return Rows(frame=clean, positions=np.arange(len(clean)), y=none)
    return Observations.of("new", "", data, ())


def reuse(state: FitState, data: Dataset, positions: Integers) -> dict[str, int]:
    """Count the rows of a dataset that each part of the fit already holds."""
    if (rows := state.rows) is None:
        return {}
    counts = dict.fromkeys(PARTS, 0)
    for part in rows.names:
        counts[part if part in PARTS else "train"] += count_reused(
            data, positions, *rows.part(part)
        ).exact
    source = state.audit.source or ""
    counts |= _conformalized(state, source, counts.get(source, 0))
    if "holdout" in state.members[-1].saw:
        counts["train"] += counts["holdout"]
    return {name: count for name, count in counts.items() if count}


def _roles_in(state: FitState, frame: pd.DataFrame) -> dict[str, str | None]:
    used = state.setup.roles
    roles = {role: name for role, name in used.items() if has_column(frame, name)}
    if lacking := [role for role in used if role not in roles]:
        warn(
            f"The fit used {' and '.join(lacking)}, which these rows have no column for. They "
            "are scored as independent rows of equal weight in that respect."
        )
    return roles
