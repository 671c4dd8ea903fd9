"""Gathering a fit's facts into an `Overview`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import SHARPNESS_NAMES, central_levels, noise_floor
from calibqr.calibration.selection import front
from calibqr.conformal.intervals import Request
from calibqr.data.dataset import PARTS
from calibqr.diagnostics.fitted_rows import intervals_of, own_rows, predictors_for
from calibqr.diagnostics.groups import candidate_notes, group_notes, group_tables
from calibqr.diagnostics.notes import fit_notes
from calibqr.diagnostics.overview import Overview
from calibqr.diagnostics.scores import quantiles_of
from calibqr.fitting.arguments import printed
from calibqr.fitting.ece_bounds import bounds_table
from calibqr.fitting.follow_up import horizon_phrase, restricted_name
from calibqr.fitting.guarantee import OFFSET_ASSUMPTION, guarantee
from calibqr.fitting.state import FitState
from calibqr.models.average import Average
from calibqr.models.model import Model
from calibqr.phrases import as_typed, listed, percent

_WIDENING_ROWS = 5000


def candidate_table(model: Model) -> pd.DataFrame:
    """Return a row per candidate."""
    table = pd.DataFrame(map(vars, model.candidates)).drop(columns="outlier_loss")
    table.insert(
        5, "feasible", [candidate.is_feasible(model.eps) for candidate in model.candidates]
    )
    table.insert(6, "pareto", front(model.candidates))
    return table.assign(selected=table.index == model.selected, **model.candidate_settings())


def _scale(response: str, model: Average) -> str:
    outcome = model.outcome
    link, parts = outcome.link, [response]
    if link.warp:
        parts = [f"{response}, whose survival curve levels off"]
    elif link.name != "identity":
        parts = [f"{response}, on its own scale (modelled as {link.applied_to(response)})"]
    if outcome.discrete:
        parts.append("whole numbers")
    if math.isfinite(outcome.floor):
        parts.append(f"never below {outcome.floor:.12g}")
    if math.isfinite(outcome.cap):
        parts.append(f"never above {outcome.cap:.12g}")
    for value, share in _mass_shares(model).items():
        parts.append(f"a point mass at {value:.12g} ({percent(share)} of the training rows)")
    return "; ".join(parts)


def _censoring(state: FitState) -> str:
    counts, outcome = state.setup.counts, state.model.outcome
    if "censored" not in counts:
        return ""
    share = percent(counts["censored"] / sum(counts[part] for part in PARTS))
    if not outcome.is_limited:
        return f"; censored in {share} of the rows"
    return (
        f"; censored in {share} of the rows; nothing is known beyond {horizon_phrase(outcome)}, so "
        f"widths are those of {restricted_name(outcome, state.design.response_name)}"
    )


def _offsets(state: FitState) -> str:
    labels = [
        each.label.removeprefix("offset(")[:-1] for each in state.design.offset_terms.values()
    ]
    if state.design.exposure is not None:
        exposure = labels[0].partition("(")[2][:-1]
        lines = ", and the lines are per unit of it" * (state.choice.fitted_levels is not None)
        return f"; its mean is proportional to the exposure {exposure}{lines}"
    return f"; {listed(labels)} added as an offset" if labels else ""


def _constraint(state: FitState) -> tuple[str, ...]:
    ways = [f"{'fall' if x.sign > 0 else 'rise'} as {x.name} rises" for x in state.design.monotone]
    free = "candidates' scores" if state.choice.fitted_levels is None else "coefficients"
    note = (
        f"No quantile can {', or '.join(ways)}. The scores, bounds and intervals are those of the "
        f"constrained model, and the {free} those of the free one."
    )
    return (note,) if ways else ()


def _mass_shares(model: Average) -> dict[float, float]:
    shares: dict[float, list[float]] = {}
    for masses in filter(None, (member.masses for member in model.models)):
        for value, share in zip(masses.values, masses.shares, strict=True):
            shares.setdefault(value, []).append(share)
    return {value: float(np.mean(each)) for value, each in sorted(shares.items())}


def describe(state: FitState, level: float) -> Overview:
    """Return the overview of a fit, for intervals of some level."""
    design, model, audit, setup = state.design, state.choice, state.audit, state.setup
    arguments = "".join(f", {name}={printed(v)}" for name, v in setup.arguments.items())
    scores = {
        setup.label(part): {
            "n": card.n,
            "ece": card.ece,
            "noise_floor": noise_floor(card.effective_size),
        }
        | {name: getattr(card, name) for name in ("sharpness", "pinball", "width", "coverage")}
        | ({} if card.censored is None else {"censored": card.censored})
        for part, card in audit.cards.items()
    }
    bounds = bounds_table(state, 0.95)
    steps, described = model.choices(), model.describe()
    if not steps or steps[0][0] > 0:
        steps = [(0.0, -1), *steps]
    folds = len(state.model.models)
    averaged = f"Predictions average the models of the {folds} folds."
    return Overview(
        title=model.title,
        call=f"cgqr({as_typed(design.formula)}, eps={model.eps:g}{arguments})",
        scale=_scale(design.response_name, state.model) + _censoring(state) + _offsets(state),
        rows=dict(setup.counts),
        eps=model.eps,
        level=model.level,
        selection=described.selection + (averaged,) * (folds > 1) + candidate_notes(state),
        sharpness=SHARPNESS_NAMES[setup.sharpness],
        candidates=candidate_table(model),
        candidate_names=model.candidate_names(),
        has_steps=(model.planned or 0) > 1,
        choices=pd.DataFrame(steps, columns=["eps", "candidate"]),
        fallback=described.fallback,
        scores=pd.DataFrame(scores, dtype=float),
        widening=_widening(state),
        bounds=bounds,
        notes=described.notes
        + _constraint(state)
        + group_notes(state)
        + fit_notes(state, bounds.bound["holdout"]),
        parameters=model.parameters(),
        tables=model.tables() | group_tables(state),
        choice=described.choice,
        caveats=(*(x for each in setup.leakage_notes.values() for x in each), *described.caveats),
        is_proven=guarantee(state, Request(level)).proven,
        assumption=OFFSET_ASSUMPTION * bool(design.offset_terms and design.exposure is None),
        widths=_widths_by_case(state, level),
    )


def _widths_by_case(state: FitState, level: float) -> dict[str, float]:
    """Return the mean width of `interval()` for rows of known groups and of new ones."""
    if not (state.design.groupings and state.has_rows):
        return {}
    known = state.trained_on().at_most(_WIDENING_ROWS // 10).table()
    outer = state.design.groupings[0].expression
    if not set(outer.columns).isdisjoint(state.design.fixed_predictors):
        return {}
    new = known.assign(**{name: known[name].mask(known.index >= 0) for name in outer.columns})
    found = {}
    for case, rows in (("known", known), ("new", new)):
        ends = replace(state, conformalization=None).final.interval(rows, Request(level))[0]
        found[f"{case} {outer.label}"] = float((ends["upper"] - ends["lower"]).mean())
    return found


def _widening(state: FitState) -> float:
    """Return the mean width of `interval()` over that of the raw quantiles."""
    if state.rows is None or state.audit.source is None:
        return math.nan
    rows = own_rows(state, state.audit.source).at_most(_WIDENING_ROWS)
    predictors, levels = predictors_for(state, rows), np.array(central_levels(state.level))
    ends = intervals_of(predictors, rows, state.level)
    raw = np.diff(quantiles_of([each.forecast for each in predictors], rows, levels)).mean()
    return float((ends["upper"] - ends["lower"]).mean() / raw) if raw else math.nan
