"""Checking a refitted model against the one before it.

The findings are of the earlier model, since no rows are left to check a refit on. Under drift a
refit trades some rows against others. It has gone wrong if it does clearly worse on both the
earlier training rows and those that it added.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibqr.fitting.rough_loss import linked_losses, linked_quantiles
from calibqr.fitting.trained import Trained
from calibqr.models.average import Average
from calibqr.models.sample import Sample

_PROBED_ROWS = 2000
_TRIMMED_SHARE = 0.05  # The wild rows that led a refit astray must not vouch for it.
_CLEARLY_WORSE, _NEGLIGIBLE = 1.5, 0.005


def harm_of_refit(fit: Trained, parts: Sequence[str]) -> float | None:
    """Return the refit's trimmed loss over the earlier model's, if it is clearly the worse."""
    earlier, train = fit.members[0], fit.part("train", fit.members[0]).at_most(_PROBED_ROWS)
    # Without noise both losses are all but zero, and their ratio would mean nothing.
    targets = train.middle_targets()
    slight = _NEGLIGIBLE * np.abs(targets - np.median(targets)).mean()
    final = fit.model.for_new_groups() if fit.effects_saw(parts[0]) else fit.model

    def ratio(pairs: list[tuple[Average, Sample]], refit: Average) -> float:
        before = _trimmed_loss(pairs)
        after = _trimmed_loss([(refit, replace(rows, design=fit.design)) for _, rows in pairs])
        return float((after + slight) / (before + slight))

    added = [pair for part in parts for pair in fit.held_out(part)]
    least = min(ratio(added, final), ratio([(earlier.model, train)], fit.model))
    return least if least > _CLEARLY_WORSE else None


def _trimmed_loss(pairs: list[tuple[Average, Sample]]) -> float:
    some = [(model, rows.at_most(_PROBED_ROWS)) for model, rows in pairs]
    losses = np.concatenate([linked_losses(linked_quantiles(*pair), pair[1]) for pair in some])
    return float(np.sort(losses)[: round((1 - _TRIMMED_SHARE) * len(losses))].mean())


def refit_warning(ratio: float) -> str:
    """Say that a refit was dropped."""
    return (
        f"Training on the held-out rows too made the loss of the typical row {ratio:.3g} times as "
        "high, so the model from before that is kept. Look for mistyped values among those rows."
    )
