"""Scoring a fit on its validation and holdout rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.censored_pits import CensoredPits
from calibqr.calibration.normal import normal_level, outer_z
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.calibration.sampling import BOUNDS, Periods, Sampling, pit_variables
from calibqr.conformal.families import Family, Margin, Stretch
from calibqr.conformal.predictor import Predictor, scoring_member
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.chunks import per_row
from calibqr.fitting.group_cases import forecasts_by_case
from calibqr.fitting.guarantee import reasons_against
from calibqr.fitting.state import Audit, GroupCase
from calibqr.fitting.trained import Trained
from calibqr.models.average import Average
from calibqr.models.sample import Sample
from calibqr.models.scoring import Scorecard, Scorer
from calibqr.plain import Floats

_MARGIN_ROWS, _PROBED_ROWS = 300, 10_000
# A proven 90% bound is far too loose if it would cover more than 94%.
_USUAL_MISSES, _FEWEST_MISSES = 0.1, 0.06


def _training_rows(fit: Trained, part: str) -> tuple[Average, Sample]:
    """Return the model that scores a part, and the training rows as it sees them."""
    member = scoring_member(fit.members, part)
    model = member.model.for_new_groups() if fit.effects_saw(part) else member.model
    return model, fit.part("train", member)


def family_of(fit: Trained) -> Family:
    """Choose the family of intervals, by the model and its training rows alone."""
    if any(member.model.has_masses for member in fit.members):
        return Family()  # A margin could not widen an interval past a point mass.
    if fit.choice.scales_intervals and not fit.design.monotone:  # A stretch could undo that.
        return Stretch(outer_z(fit.level))
    model, rows = _training_rows(fit, "holdout")
    function = model.forecast(rows.at_most(_MARGIN_ROWS).features())
    family = Margin.of(function, model.outcome.link.forward(rows.y), rows.effective_size)
    # Recorded values do not show how far censored responses reach.
    return family if rows.ends is None else family.without_limits()


def audit_of(fit: Trained, family: Family, earlier: Audit | None = None) -> Audit:
    """Score the held-out parts that have rows, or after an `earlier` audit a new holdout.

    The last part sizes the intervals.
    """
    audit = earlier or Audit({}, None, family, HeldOutScores.none())
    for part in ["holdout"] if earlier else ["validation", "holdout"]:
        models, samples = zip(*fit.held_out(part), strict=True)
        if not len(samples[0]):
            continue
        scorer = Scorer(samples, fit.setup.sharpness, fit.seed, fit.level)
        functions, in_sample = scorer.functions([each.forecast for each in models]), None
        card, scores = _scored(fit, part, family, scorer, functions)
        if scores.pit_range is not None:
            scores = replace(scores, at_limits=_proves_bound(fit, part, earlier))
        elif "time" in fit.setup.roles and fit.has_trained_on(part):
            in_sample = _in_sample(fit, family, scorer)
        audit = Audit(audit.cards | {part: card}, part, family, scores, in_sample)
    if not fit.design.groupings or audit.source is None:
        return audit
    cases = (
        GroupCase(case, rows, *_scored(fit, audit.source, family, scorer, functions))
        for case, rows, scorer, functions in forecasts_by_case(fit, audit.source)
    )
    return replace(audit, cases=tuple(cases))


def _scored(
    fit: Trained, part: str, family: Family, scorer: Scorer, functions: list[QuantileFunction]
) -> tuple[Scorecard, HeldOutScores]:
    """Return the metrics of a scorer's rows, and where each response lies in its forecast."""
    rows, final, located = scorer.rows, fit.model.outcome, []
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
    label, card = fit.setup.label(part), scorer.score(functions)
    scores = HeldOutScores(label, first, last, pit, weights, groups, pit_range=ranges)
    if rows.time is not None:
        times = pd.factorize(rows.time, sort=True)[0]
        scores = replace(scores, times=times, training_periods=_training_periods(fit, part))
    elif groups is None:
        return card, scores
    scores = scores.judged()
    return replace(card, effective_size=scores.effective_size), scores


def _training_pits(fit: Trained, part: str) -> tuple[Sample, Floats]:
    """Return some training rows, and the ends of their PITs in the model that scores a part."""
    model, rows = _training_rows(fit, part)
    scorer = Scorer([rows.at_most(_PROBED_ROWS, fit.seed)], fit.setup.sharpness, fit.seed)
    return scorer.rows, scorer.pit_ranges(scorer.functions([model.forecast]))


def _proves_bound(fit: Trained, part: str, earlier: Audit | None) -> bool:
    """Tell whether to score censored rows at their limits, for a proven one-sided bound.

    That is not worth its cost where nothing is proven anyway, or where the bound would be far too
    loose. The training rows decide, since a choice by the held-out rows would void the proof.
    """
    if part != "holdout" or reasons_against(fit, part):
        return False
    if earlier and not fit.has_rows:
        return earlier.scores.at_limits
    low, high = _training_pits(fit, part)[1].T
    return CensoredPits.of(low, high, None).misses_at_limits(_USUAL_MISSES) >= _FEWEST_MISSES


def _training_periods(fit: Trained, part: str) -> Periods | None:
    """Return the periods that the training rows show, which span more time than a held-out part."""
    if not fit.has_rows:
        return None
    rows, ranges = _training_pits(fit, part)
    pit = normal_level(ranges).mean(axis=1)
    sampling = Sampling.of(len(rows), rows.weights, None, rows.time)
    sampling = sampling.judged_from(pit_variables(pit), ignores_drift=True, tail=BOUNDS)
    return (sampling.length, sampling.period_correlation) if sampling.length else None


def _in_sample(fit: Trained, family: Family, scorer: Scorer) -> Floats:
    final = Predictor(fit.design, fit.model, family, HeldOutScores.none())

    def located(chunk: pd.DataFrame, at: slice) -> Floats:
        return family.locate(final.raw_forecast(chunk), scorer.rows.y[at], scorer.draws[at])

    return per_row(scorer.rows.table(), fit.design.width, 3, located)
