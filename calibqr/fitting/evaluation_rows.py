"""The rows that a fit is evaluated on, and what it had seen of them."""

from typing import Any, NamedTuple

import pandas as pd

from calibqr.data.dataset import PARTS, Dataset
from calibqr.data.frames import as_frame
from calibqr.data.overlap import count_reused
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.models.sample import Sample
from calibqr.plain import Integers


class Scored(NamedTuple):
    """Parts to evaluate, with how many of them each part of the fit used, and those left out."""

    sample: Sample
    time: pd.Series | None
    index: pd.Index
    label: str
    used: dict[str, int]
    left_out: dict[str, int]


def scored_rows(state: FitState, new: Any) -> Scored:
    """Return the rows to evaluate: by default the holdout, else validation, else training."""
    if new is None:
        name = state.audit.source or "train"
        (table, positions), left_out = state.kept_rows(name).part(name), dict[str, int]()
        label, used = "training" if name == "train" else name, {name: len(positions)}
    else:
        frame = as_frame(new, "new")
        table = read_dataset(state.design, frame, _roles_in(state, frame))
        positions, left_out = usable_positions(state.design, table, "new")
        label, used = "new", reuse(state, table, positions)
    time = None if table.time is None else table.time.take(positions).reset_index(drop=True)
    sample = Sample.of(state.design, state.model.outcome, table, positions)
    return Scored(sample, time, table.index[positions], label, used, left_out)


def reuse(state: FitState, table: Dataset, positions: Integers) -> dict[str, int]:
    """Count the rows of a table that each part of the fit already holds."""
    if (rows := state.rows) is None:
        return {}
    counts = {p: count_reused(table, positions, *rows.part(p)) for p in PARTS if rows.holds(p)}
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
