"""The warning on rows that are dropped for missing values, whichever columns lack them."""

from collections.abc import Collection, Mapping

import numpy as np

from calibqr.data.dataset import Dataset
from calibqr.data.frames import listing
from calibqr.errors import counted, warn
from calibqr.plain import Flags

_NOTABLE_LOSS, _MOST_NAMED = 0.2, 8
_ROLES = {"weights": "a missing weight", "groups": "a missing group", "time": "a missing time"}


def warn_of_dropped(
    data: Dataset, complete: Flags, response: Collection[str], roles: Mapping[str, str | None]
) -> None:
    """Warn if many rows are dropped, or any for a column outside the formula.

    `complete` flags the rows that the formula can use, `response` names the columns on its left,
    and `roles` has the column of the weights, groups and time, or None if they came as values.
    """
    gaps = data.gaps()
    by_role = {roles.get(role) or role: gaps[gap] for role, gap in _ROLES.items() if gap in gaps}
    count = int(np.any([~complete, *by_role.values()], axis=0).sum())
    if count == np.count_nonzero(~complete) <= _NOTABLE_LOSS * len(data):
        return
    no_response = np.isnan(data.y)
    # Where no row is dropped for a predictor alone, missing predictors are being kept.
    drops_predictors = bool((~complete & ~no_response).any())
    causes = {
        name: data.frame[name].isna().to_numpy() & (no_response if name in response else ~complete)
        for name in data.frame
        if name in response or drops_predictors
    }
    counts = {name: int(flags.sum()) for name, flags in (causes | by_role).items() if flags.any()}
    worst = sorted(counts, key=lambda name: -counts[name])
    named = ", ".join(f"{listing([name])} ({counts[name]:,})" for name in worst[:_MOST_NAMED])
    named += f" and {len(worst) - _MOST_NAMED} more" * (len(worst) > _MOST_NAMED)
    fixes = ['Use missing="keep" to model missing predictors, or leave those columns out.']
    fixes *= drops_predictors
    if needed := [role for role, gap in _ROLES.items() if gap in gaps and gaps[gap].any()]:
        fixes.append(f"Fill in the {' and '.join(needed)}, or fit without them.")
    warn(
        f"{count:,} of {counted(len(data))} are dropped for missing values, in "
        f"{named or 'the terms of the formula'}. "
        + (" ".join(fixes) or "A row without a response cannot be used.")
    )
