"""Warnings for results that rest on levels further out than the fitted rows reach."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from calibqr.calibration.distributions import Distributions
from calibqr.data.dataset import PARTS
from calibqr.data.frames import listing
from calibqr.errors import warn
from calibqr.fitting.state import FitState
from calibqr.plain import Floats

_PROBED_ROWS, _FEWEST_ROWS = 100, 50
_NOTABLE_SHARE = 0.25


def warn_of_far_levels(state: FitState, taus: Sequence[float]) -> bool:
    """Warn of levels beyond 1 − 1/n, or below 1/n, and tell whether there are any."""
    counts = state.setup.counts
    rows = sum(counts[part] for part in PARTS) - counts.get("copies", 0)
    if far := [tau for tau in taus if min(tau, 1 - tau) * rows < 1 - 1e-9]:
        warn(
            f"The {rows:,} fitted rows say nothing directly of chances below 1 in {rows:,}. At "
            f"{listing(far)} the result is an extrapolation of the fitted tail, and may be far off."
        )
    return bool(far)


def warn_of_far_integrals(
    state: FitState,
    clean: pd.DataFrame,
    name: str,
    read: Callable[[Distributions, float | None], Floats],
) -> None:
    """Warn if much of an integral of the quantiles comes from beyond the rows' reach."""
    if (tails := state.model.tails) is None or not len(clean):
        return
    function = state.final.forecast(clean.iloc[:: -(-len(clean) // _PROBED_ROWS)])
    # With very few rows even a normal tail has much of its mass beyond them.
    rarest = 1 / max(tails.rows, _FEWEST_ROWS)
    whole, within = read(function, None), read(function, rarest)
    median = function.at([0.5])[:, 0]
    spread = function.expected_shortfall(0.5, 1, rarest) - function.expected_shortfall(
        0.5, -1, rarest
    )
    usual = np.nansum(np.maximum(np.abs(within - median), spread / 3))
    if max(tails.shapes) >= 1 or np.nansum(np.abs(whole - within)) > _NOTABLE_SHARE * usual:
        warn(
            f"The {name} depends on values further out than any fitted row, because the tail is "
            "very heavy. It may be far too small, or even infinite. Quantiles are safer."
        )
