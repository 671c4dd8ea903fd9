"""The rows that a fit is checked on, and what it had seen of them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from calibqr.data.dataset import PARTS, Dataset
from calibqr.data.frames import as_frame
from calibqr.data.overlap import count_reused
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.observations import Observations
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.plain import Integers


def _observations(state: FitState, label: str, data: Dataset, positions: Integers) -> Observations:
    design = state.design
    return Observations.of(label, design.response_name, data, design.predictors).take(positions)


def own_rows(state: FitState, part: str) -> Observations:
    """Return the train, validation or holdout rows of a fit."""
    data, positions = state.kept_rows(part).part(part)
    rows = _observations(state, "training" if part == "train" else part, data, positions)
    return replace(rows, used={part: len(positions)})


def new_rows(state: FitState, new: Any) -> Observations:
    """Return the rows of a frame that can be scored."""
    frame = as_frame(new, "new")
    data = read_dataset(state.design, frame, _roles_in(state, frame))
    positions, left_out = usable_positions(state.design, data, "new")
    rows = _observations(state, "new", data, positions)
    return replace(rows, left_out=left_out, used=reuse(state, data, positions))


def reuse(state: FitState, data: Dataset, positions: Integers) -> dict[str, int]:
    """Count the rows of a dataset that each part of the fit already holds."""
    if (rows := state.rows) is None:
        return {}
    counts = {p: count_reused(data, positions, *rows.part(p)) for p in PARTS if rows.holds(p)}
    return {name: count for name, count in counts.items() if count}


def _roles_in(state: FitState, frame: pd.DataFrame) -> dict[str, str | None]:
    columns, used = set(map(str, frame.columns)), state.setup.roles
    roles: dict[str, str | None] = {role: name for role, name in used.items() if name in columns}
    if lacking := [role for role in used if role not in roles]:
        warn(
            f"The fit used {' and '.join(lacking)}, which these rows have no column for. They "
            "are scored as independent rows of equal weight in that respect."
        )
    return roles
