"""What the validation and holdout rows say of the chosen model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.normal import outer_z
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.conformal.margin import Margin, Stretch
from calibqr.conformal.scores import HeldOutScores, locate
from calibqr.design.per_row import per_row
from calibqr.fitting.state import Audit, FitState
from calibqr.models.model import Model
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.plain import Floats

_MARGIN_ROWS = 300


def audited(state: FitState, parts: Sequence[str] = ("validation", "holdout")) -> FitState:
    """Score the model on those of the parts that have rows. The last sizes the intervals."""
    cards, scores = dict(state.audit.cards), state.audit.scores
    # Scores of an older file have no margin, and keep the intervals that they were saved with.
    is_new_model = scores.source is None or ("validation" in parts and scores.margin is not None)
    margin = _margin(state) if is_new_model and state.has_rows else scores.margin
    for part in parts:
        models, samples = zip(*state.held_out(part), strict=True)
        if not len(samples[0]):
            continue
        scorer = Scorer(samples, state.setup.sharpness, state.seed, state.level)
        functions = scorer.functions([model.forecast for model in models])
        cards[part] = scorer.score(functions)
        scores = _held_out_scores(part, models, scorer, functions, margin)
        if len(models) > 1:
            scores = _within_reach(scores, scorer.rows.y, state.model)
        if "time" in state.setup.roles and state.is_refitted_on(part):
            scores = replace(scores, refitted=_under_final_model(state, scorer, margin))
    return replace(state, audit=Audit(cards, scores))


def _under_final_model(state: FitState, scorer: Scorer, margin: Margin | Stretch | None) -> Floats:
    def located(chunk: pd.DataFrame, at: slice) -> Floats:
        function = state.raw_forecast(chunk)
        return np.column_stack(locate(function, rows.y[at], scorer.draws[at], margin))

    rows = scorer.rows
    return per_row(rows.frame.take(rows.positions), state.design.width, 3, located)


def _margin(state: FitState) -> Margin | Stretch | None:
    """Fix the family of intervals by the training rows. Point masses keep the model's own."""
    design, model = state.judge("holdout")
    models = (state.model, model, state.judge("validation")[1])
    if any(member.masses for each in models for member in each.members):
        return None
    if model.scales_intervals:
        return Stretch(outer_z(model.level))
    rows = Sample.of(design, model.outcome, *state.kept_rows().part("train"))
    function = model.forecast(rows.at_most(_MARGIN_ROWS).features())
    return Margin.of(function, model.outcome.link.forward(rows.y), rows.effective_size)


def _held_out_scores(
    source: str,
    models: Sequence[Model],
    scorer: Scorer,
    functions: Sequence[QuantileFunction],
    margin: Margin | Stretch | None,
) -> HeldOutScores:
    rows, positions = scorer.rows, []
    for function, chunk in zip(functions, scorer.chunks, strict=True):
        y, draws = rows.y[chunk.place], scorer.draws[chunk.place]
        positions.append([*locate(function, y, draws, margin), np.full(len(y), chunk.fold)])
    first, last, pit, fold = np.concatenate(positions, axis=1)
    return HeldOutScores(
        source,
        first,
        last,
        pit,
        weights=None if rows.weights is None else rows.weights / rows.weights.mean(),
        groups=None if rows.groups is None else pd.factorize(rows.groups)[0],
        time=None if rows.time is None else pd.factorize(rows.time, sort=True)[0],
        fold=fold.astype(int) if len(models) > 1 else None,
        margin=margin,
    )


def _within_reach(scores: HeldOutScores, y: np.ndarray, model: Model) -> HeldOutScores:
    """Give the largest finite score to rows that lie beyond only their own fold's floor or cap."""
    central = scores.central()
    is_lost = np.isinf(central) & (model.outcome.floor <= y) & (y <= model.outcome.cap)
    if not is_lost.any():
        return scores
    largest = np.sign(scores.first) * central[np.isfinite(central)].max(initial=0)
    first, last, pit = (
        np.where(is_lost, largest, z) for z in (scores.first, scores.last, scores.pit)
    )
    return replace(scores, first=first, last=last, pit=pit)
