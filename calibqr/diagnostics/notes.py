"""Sentences on how a fit used its rows, and on what weakens or would strengthen its guarantees."""

import math

import numpy as np

from calibqr.calibration.metrics import effective_size
from calibqr.calibration.tails import HEAVY
from calibqr.conformal.exact_bound import rows_for_bound, shared_confidence
from calibqr.conformal.intervals import Request
from calibqr.conformal.quantiles import Conformalization
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import counted
from calibqr.fitting.ece_bounds import conformal_bound, coverage_of, floor_warning, is_exact
from calibqr.fitting.guarantee import guarantee
from calibqr.fitting.refit_check import refit_warning
from calibqr.fitting.state import FitState
from calibqr.fitting.updates import FEWEST_SCORES
from calibqr.phrases import effective, listed, nominal

_FEW_GROUPS = 20
_ROLE_NOTES = {
    "weights": "Weights enter the loss, the scores and the intervals, and n is an effective size.",
    "groups": (
        "n in the bounds is an effective size, which is nearer the number of groups the more alike "
        "their rows are."
    ),
    "time": "The split is by time. track() adapts the intervals as responses arrive.",
}


def fit_notes(state: FitState, bound: float) -> tuple[str, ...]:
    """Return the notes of a summary. `bound` is the fit's `holdout` bound."""
    return (
        str(guarantee(state, Request(state.level))),
        *(_censoring(state) or _tails(state)),
        *state.design.notes(),
        *_use_of_rows(state),
        *_weaknesses(state),
        *_conformal(state, bound),
    )


def _censoring(state: FitState) -> list[str]:
    """State what is assumed and what is proven. Far tails are then mostly the model's own."""
    if "censored" not in state.setup.counts:
        return []
    coverage = coverage_of(state)
    side = coverage and coverage.proven_side
    proof = f' Only interval(side="{side}") has proven coverage.' * bool(side)
    return [
        "Every result is of the response as it would be without censoring. That assumes that, "
        f"given the predictors, censoring tells nothing of the response.{proof}"
    ]


def _tails(state: FitState) -> list[str]:
    tails, notes = state.model.tails, []
    for side, shape in zip(("lower", "upper"), tails.shapes if tails else (0, 0), strict=True):
        if shape >= HEAVY:
            effect = "Rare, extreme values weigh heavily in means and expected shortfalls."
            if shape >= 0.5:
                effect = "Its variance is infinite, so a mean of the responses settles only slowly."
            if shape >= 1:
                effect = "Its mean is infinite, so rely on quantiles and not on means."
            notes.append(
                f"The {side} tail is heavy: its Pareto shape xi is about {shape:.2f}. {effect}"
            )
    return notes


def _use_of_rows(state: FitState) -> list[str]:
    setup = state.setup
    notes = [_ROLE_NOTES[role] for role in setup.roles]
    notes += _periods(state.audit.scores)
    if copies := setup.counts.get("copies"):
        notes.append(
            f"{counted(copies)} are copies of another row, in the response and in all or some of "
            "the predictors. One row stands for its copies, with their combined weight. If new "
            'rows will repeat the fitted ones as these do, fit with copies="keep".'
        )
    refitted = [
        p for p in ("validation", "holdout") if state.has_trained_on(p) and setup.label(p) == p
    ]
    if refitted:
        notes.append(
            f"The final model is refitted on the {listed(refitted)} rows too. The scores, findings "
            "and bounds on those rows are for the earlier model, which had not seen them."
        )
    elif setup.dropped_refit:
        notes.append(refit_warning(setup.dropped_refit))
    elif len(state.members) > 1:
        notes.append("The final model is one fit to the rows of all the folds.")
    return notes


def _periods(scores: HeldOutScores) -> list[str]:
    """Say how dependence over time lowers n, if it does."""
    sampling = scores.sampling
    if sampling.times is None or not sampling.length:
        return []
    alike = "that share a time" if sampling.length == 1 else "at neighbouring times"
    rows = counted(len(scores), f"{scores.label} row")
    return [
        f"Rows {alike} are correlated, so n in the bounds is an effective size: the {rows}, at "
        f"{counted(int(sampling.times.max()) + 1, 'time')}, count as "
        f"{scores.effective_size:,.0f}. The findings may count more, since they test for a slow "
        "drift and do not take it for correlation."
    ]


def _weaknesses(state: FitState) -> list[str]:
    setup, scores, notes = state.setup, state.audit.scores, []
    if state.audit.source is None:
        return []
    card = state.audit.cards[state.audit.source]
    groups = effective_size(len(scores), scores.weights, scores.groups)
    if scores.groups is not None and groups < _FEW_GROUPS:
        notes.append(
            f"Few groups are held out: the {scores.label} rows are of "
            f"{counted(len(np.unique(scores.groups)), 'group')} and have an effective sample size "
            f"of {card.effective_size:.1f}, so their scores are rough."
        )
    validation = state.audit.cards.get("validation")
    if validation and (warning := floor_warning(state.eps, validation.effective_size)):
        notes.append(warning)
    return [*notes, *(note for each in setup.leakage_notes.values() for note in each)]


def _conformal(state: FitState, bound: float) -> list[str]:
    """Say what `conformalize` would give or, once it is done, whether `eps` is certified."""
    scores, maps = state.audit.scores, state.conformalization
    if state.setup.reused.get(state.audit.source or ""):
        return []
    rows = counted(len(scores), f"{state.setup.label(state.audit.source)} row")
    rows += effective(len(scores), scores.effective_size)
    about = "" if is_exact(state) else "about "
    if maps is None:
        bound = conformal_bound(scores)
        offer = f"conformalize() would bound the true ECE by {about}{bound:.3f}, on the {rows}."
        offer += " That is over the levels that they reach." * (scores.pit_range is not None)
        if len(scores) < FEWEST_SCORES:
            offer, bound = "conformalize(data) on fresh rows would bound the true ECE.", math.inf
        return [offer + _shortfall(state, bound)]
    verdict = "is not certified"
    if bound <= state.eps:
        reason = ", since the bound is only approximate on these rows"
        verdict = "is certified" if is_exact(state) else verdict + reason
    notes = [
        f"eps={state.eps:g} {verdict}: with 95% confidence the true ECE of these conformal "
        f"quantiles is at most {about}{bound:.3f}.{_shortfall(state, bound)}",
        f"The quantiles are calibrated on the {rows}, which are therefore no evidence for them. "
        "The table of scores is for the model before that step.",
    ]
    if scores.pit_range is not None:
        notes.append(
            "That bound is over the levels that the censored rows reach. Other levels are not "
            "calibrated, and may be far off."
        )
    if scores.has_ties:
        notes.append(
            "The response has ties, so the bound is on how far each level lies outside the range "
            "from P(Y < quantile) to P(Y <= quantile). The ECE from evaluate() can be larger."
        )
    if state.audit.in_sample is not None:
        notes.append(
            "The calibration uses the earlier model's scores, less the part of their bias that the "
            "refit removed. Rows that the final model has not seen are better: conformalize(data)."
        )
    return notes if maps.by is None else [*notes, _strata(maps, state.level)]


def _shortfall(state: FitState, bound: float) -> str:
    """Say what would bring a bound under `eps`, if it is not."""
    scores, maps, eps = state.audit.scores, state.conformalization, state.eps
    if bound <= eps:
        return ""
    strata = len(maps.levels) if maps else 0
    needed = rows_for_bound(eps, shared_confidence(0.95, strata or 1))
    if not scores.is_distinct and scores.effective_size >= needed * (strata or 1):
        return (
            " More rows may not lower it, since many share a PIT value. If the response is whole "
            "numbers, fit with discrete=True."
        )
    each = " of each level" * bool(strata)
    kind = "independent" if scores.pit_range is None else "independent, uncensored"
    return f" About {needed:,} {kind} holdout rows{each} would bring it under eps={eps:g}."


def _strata(maps: Conformalization, coverage: float) -> str:
    own, pooled = (
        [name for name, is_own in zip(maps.levels, maps.is_own, strict=True) if is_own == kind]
        for kind in (True, False)
    )
    return (
        f"Levels of {maps.by} with rows enough of their own at {nominal(coverage)}: "
        f"{listed(own, 12) or 'none'}."
    ) + f" Pooled for having too few rows: {listed(pooled, 12)}." * bool(pooled)
