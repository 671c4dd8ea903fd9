"""Scoring a fit on its validation and holdout rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import CensoredPits
from calibqr.calibration.normal import normal_level, outer_z
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.sampling import BOUNDS, Periods, Sampling, pit_variables
from calibqr.conformal.families import Family, Margin, Stretch
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.chunks import per_row
from calibqr.fitting.state import Audit, FitState
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorer
from calibqr.plain import Floats

_MARGIN_ROWS, _PROBED_ROWS = 300, 10_000
# A proven 90% bound is far too loose if it would cover more than 94%.
_USUAL_MISSES, _FEWEST_MISSES = 0.1, 0.06


def with_family(state: FitState) -> FitState:
    """Choose the family of intervals, by the model and its training rows alone."""
    design, model = state.held_out_model("holdout")
    models = (state.model, model, state.held_out_model("validation")[1])
    if any(member.masses for each in models for member in each.members):
        family = Family()  # A margin could not widen an interval past a point mass.
    elif model.scales_intervals and not design.monotone:  # A stretch could undo a constraint.
        family = Stretch(outer_z(model.level))
    else:
        rows = Sample.of(design, model.outcome, *state.kept_rows().part("train"))
        function = model.forecast(rows.at_most(_MARGIN_ROWS).features())
        family = Margin.of(function, model.outcome.link.forward(rows.y), rows.effective_size)
        if rows.ends is not None:  # Recorded values do not show how far the responses reach.
            family = family.without_limits()
    return replace(state, audit=replace(state.audit, family=family))


def audited(state: FitState, parts: Sequence[str] = ("validation", "holdout")) -> FitState:
    """Score the fit on those of the parts that have rows. The last sizes the intervals."""
    audit, family = state.audit, state.audit.family.of_signed_scores()
    for part in parts:
        predictors, samples = zip(*state.held_out(part), strict=True)
        if not len(samples[0]):
            continue
        scorer = Scorer(samples, state.setup.sharpness, state.seed, state.level)
        functions = scorer.functions([each.model.forecast for each in predictors])
        card, in_sample = scorer.score(functions), None
        if "time" in state.setup.roles and state.is_refitted_on(part) and scorer.rows.ends is None:
            in_sample = _in_sample(state, family, scorer)
        scores = held_out_scores(state, part, family, scorer, functions)
        if scores.groups is not None or scores.times is not None:
            card = replace(card, effective_size=scores.effective_size)
        audit = Audit(audit.cards | {part: card}, part, family, scores, in_sample)
    return replace(state, audit=audit)


def held_out_scores(
    state: FitState, part: str, family: Family, scorer: Scorer, functions: list[QuantileFunction]
) -> HeldOutScores:
    """Locate each of a scorer's responses in its row's quantile function."""
    rows, final, located = scorer.rows, state.model.outcome, []
    for function, chunk in zip(functions, scorer.chunks, strict=True):
        if scorer.chunks[-1].fold:
            # A fold may find a floor or cap that the final model lacks, and miss rows beyond it.
            own = function.outcome
            floor, cap = min(own.floor, final.floor), max(own.cap, final.cap)
            function = replace(function, outcome=replace(own, floor=floor, cap=cap))
        low, high = (end[chunk.place] for end in rows.span)
        draws = scorer.draws[chunk.place]
        located.append(family.locate(function, low, draws, None if rows.ends is None else high))
    first, last, pit = np.concatenate(located).T
    weights = None if rows.weights is None else rows.weights / rows.weights.mean()
    groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
    ranges = None if rows.ends is None else scorer.pit_ranges(functions)
    label = state.setup.label(part)
    scores = HeldOutScores(label, first, last, pit, weights, groups, pit_range=ranges)
    if ranges is not None:
        scores = replace(scores, at_limits=_proves_bound(state, part))
    if rows.time is None:
        return scores.judged()
    times = pd.factorize(rows.time, sort=True)[0]
    return replace(scores, times=times, training_periods=_training_periods(state, part)).judged()


def _training_pits(state: FitState, part: str) -> tuple[Sample, Floats]:
    """Return some training rows, and the ends of their PITs in the model that scores a part."""
    design, model = state.held_out_model(part)
    rows = Sample.of(design, model.outcome, *state.kept_rows().part("train"))
    rows = rows.at_most(_PROBED_ROWS, state.seed)
    scorer = Scorer([rows], state.setup.sharpness, state.seed)
    return rows, scorer.pit_ranges(scorer.functions([model.forecast]))


def _proves_bound(state: FitState, part: str) -> bool:
    """Tell whether to score censored rows at their limits, for a proven one-sided bound.

    That is not worth its cost where nothing is proven anyway, or where the bound would be far too
    loose. The training rows decide, since a choice by the held-out rows would void the proof.
    """
    if part != "holdout" or not state.is_independent(part):
        return False
    if not state.has_rows:
        return state.audit.scores.at_limits
    low, high = _training_pits(state, part)[1].T
    return CensoredPits.of(low, high, None).misses_at_limits(_USUAL_MISSES) >= _FEWEST_MISSES


def _training_periods(state: FitState, part: str) -> Periods | None:
    """Return the periods that the training rows show, which span more time than a held-out part."""
    if not state.has_rows:
        return None
    rows, ranges = _training_pits(state, part)
    pit = normal_level(ranges).mean(axis=1)
    sampling = Sampling.of(len(rows), rows.weights, None, rows.time)
    sampling = sampling.judged_from(pit_variables(pit), ignores_drift=True, tail=BOUNDS)
    return (sampling.length, sampling.period_correlation) if sampling.length else None


def _in_sample(state: FitState, family: Family, scorer: Scorer) -> Floats:
    def located(chunk: pd.DataFrame, at: slice) -> Floats:
        return family.locate(state.final.raw_forecast(chunk), scorer.rows.y[at], scorer.draws[at])

    return per_row(scorer.rows.table(), state.design.width, 3, located)
