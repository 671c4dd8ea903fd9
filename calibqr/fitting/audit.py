"""What the validation and holdout rows say of the chosen model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calibqr.conformal.scores import HeldOutScores, side_distances
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorecard, Scorer
from calibqr.plain import stored


@stored("audit")
@dataclass(frozen=True)
class Audit:
    """The metrics of each held-out part, and the scores of the part that sizes intervals."""

    cards: dict[str, Scorecard]
    scores: HeldOutScores

    @property
    def source(self) -> str | None:
        """The part that sizes intervals: the holdout, else the validation rows, else none."""
        return self.scores.source


def audit(model: Model, parts: dict[str, Sample], sharpness: str, seed: int) -> Audit:
    """Score the model on whichever of the validation and holdout `parts` have rows."""
    scorers = {
        name: Scorer(rows, sharpness, seed, model.level)
        for name, rows in parts.items()
        if len(rows)
    }
    cards = {name: scorer.score(model.forecast) for name, scorer in scorers.items()}
    if "validation" in cards:
        # The figures that made the choice, which were worked in single precision.
        chosen = model.candidates[model.selected]
        cards["validation"] = replace(
            cards["validation"], ece=chosen.ece, sharpness=chosen.sharpness, pinball=chosen.pinball
        )
    source = next((name for name in ("holdout", "validation") if name in scorers), None)
    if source is None:
        return Audit(cards, HeldOutScores.none())
    return Audit(cards, _held_out_scores(source, model, scorers[source]))


def _held_out_scores(source: str, model: Model, scorer: Scorer) -> HeldOutScores:
    rows, positions, distances = scorer.rows, [], []
    for features, at in scorer.chunks():
        function, y = model.forecast(features), rows.y[at]
        positions.append([*function.pit_bounds(y), function.pit_z(y, scorer.draws[at])])
        if model.scales_intervals:
            distances.append(side_distances(function, y))
    first, last, pit = np.concatenate(positions, axis=1)
    return HeldOutScores(
        source,
        first,
        last,
        pit,
        weights=None if rows.weights is None else rows.weights / rows.weights.mean(),
        groups=None if rows.groups is None else pd.factorize(rows.groups)[0],
        time=None if rows.time is None else pd.factorize(rows.time, sort=True)[0],
        distances=np.concatenate(distances) if distances else None,
        knots=function.knots[len(function.knots) // 2 :] if distances else None,
    )
