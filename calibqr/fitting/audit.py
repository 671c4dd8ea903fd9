"""What the validation and holdout rows say of the chosen model."""

from dataclasses import dataclass, replace

import numpy as np

from calibqr.calibration import order_statistics as conformal
from calibqr.errors import counted, warn
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorecard, Scorer
from calibqr.plain import Floats, stored


@stored("audit")
@dataclass(frozen=True)
class Audit:
    """Scores by part, and what sizes the intervals.

    Attributes
    ----------
    source : str or None
        The part that sizes intervals: the holdout, else the validation rows, else none.
    conformity, weights : ndarray
        The model's `conformity` of each of those rows, and their weights.
    """

    cards: dict[str, Scorecard]
    source: str | None
    conformity: Floats
    weights: Floats | None

    def is_enough(self, level: float) -> bool:
        """Tell whether the rows can size an interval at this level."""
        return conformal.is_enough(len(self.conformity), level, self.weights)

    def critical_score(self, model: Model, level: float) -> float:
        """Return the score whose interval has this coverage; ∞ if no interval has."""
        if self.source is None:
            return model.own_score(level)
        scores = model.scores(self.conformity, level)
        # Rounding must not put the row that set the score outside its own interval.
        score = float(conformal.conformal_quantile(scores, level, self.weights)) * (1 + 1e-9)
        return score if self.is_enough(level) else max(score, model.own_score(level))

    def warn_if_short(self, level: float) -> None:
        """Warn that an interval at this level carries no guarantee, if so."""
        if self.is_enough(level):
            return
        need = (
            f"This {100 * level:.12g}% interval carries no guarantee: that needs at least "
            f"{counted(conformal.rows_needed(level), 'holdout row')}"
        )
        if self.source is None:
            warn(f"{need}, and this fit has none. Fit with a holdout, or use calibrate().")
            return
        card = self.cards[self.source]
        size = f" (effective sample size {card.effective_size:.0f})" * (self.weights is not None)
        warn(
            f"{need}, and this fit has {card.n:,} {self.source} rows{size}. Add rows, or ask "
            "for a lower level."
        )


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
        return Audit(cards, None, np.zeros(0), None)
    scorer, weights = scorers[source], parts[source].weights
    pieces = [model.conformity(features, scorer.rows.y[at]) for features, at in scorer.chunks()]
    return Audit(
        cards, source, np.concatenate(pieces), None if weights is None else weights / weights.mean()
    )
