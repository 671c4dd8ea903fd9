"""Which rows a refit trains on."""

import numpy as np

from calibqr.data.dataset import Dataset, Parts
from calibqr.fitting.call import Call
from calibqr.fitting.state import FitState
from calibqr.models.sample import Sample
from calibqr.plain import Integers


def parts_to_refit(call: Call, rows: Parts) -> tuple[str, ...]:
    """Name the held-out parts that the final model trains on; none if there is no refit."""
    held_out = [name for name in ("validation", "holdout") if len(rows.part(name)[1])]
    if call.refit is True:
        return tuple(held_out)
    if call.refit == "auto" and "time" in call.roles:
        return tuple(name for name in held_out if name not in rows.own)
    # Lines need no average over the folds, so they are fitted to all the folds' rows at once.
    return ("validation",) if rows.folds is not None and not call.method.is_flexible else ()


def rows_of_refit(state: FitState) -> tuple[Dataset, Integers]:
    """Return the rows that the final model trains on. The fitted data come first."""
    rows, earlier = state.kept_rows(), state.earlier
    data, positions = rows.part("train")
    if earlier is None:
        return data, positions
    for name in earlier.parts:
        other, more = rows.part(name)
        if name in rows.own:
            data, more = data.extended(other), more + len(data)
        positions = np.union1d(positions, more)
    if earlier.max_rows is not None and earlier.max_rows < len(positions):
        rng = np.random.default_rng([state.seed, 13])
        positions = np.sort(rng.choice(positions, earlier.max_rows, replace=False))
    return data, positions


def trained_on(state: FitState) -> Sample:
    """Return the rows that the final model was trained on."""
    return Sample.of(state.design, state.model.outcome, *rows_of_refit(state))
