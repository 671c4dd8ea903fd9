"""The table of bounds on the true ECE."""

import math
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration import bounds, metrics
from calibqr.calibration.normal import normal_level
from calibqr.conformal.exact_bound import FEWER_DRAWS, exact_bound
from calibqr.conformal.intervals import Request
from calibqr.conformal.quantiles import pool_codes, pools
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import check_share, counted
from calibqr.fitting.state import FitState
from calibqr.models.options import DEFAULT_EPS


def floor_warning(eps: float, n: float) -> str | None:
    """Say so if even a perfect model would tend to miss the user's `eps` on n validation rows."""
    floor = metrics.noise_floor(n)
    if eps >= floor or eps == DEFAULT_EPS:
        return None
    return (
        f"eps={eps:g} is below the noise floor: a perfect model's ECE on {n:,.0f} independent "
        f"validation rows averages {floor:.3f}, so a candidate meets eps only by luck. Raise eps, "
        "or add rows."
    )


def is_proven(state: FitState, part: str | None) -> bool:
    """Tell whether a part's rows are independent, and new to the model that predicts."""
    setup = state.setup
    is_out_of_fold = part == "validation" and setup.is_cross_fitted
    return not (
        setup.roles or "copies" in setup.counts or is_out_of_fold or state.is_refitted_on(part)
    )


def _obstacle(name: str, part: str, state: FitState) -> str | None:
    """Say why a bound does not apply, if it does not."""
    model, setup = state.model, state.setup
    chosen = model.candidates[model.selected]
    if state.conformalization and name != "holdout":
        return "it does not apply to conformal quantiles"
    if part not in state.audit.cards:
        how = "; for a proven bound, add holdout=0.2 or use calibrate() on fresh rows"
        return f"no {part} rows" + how * (setup.is_cross_fitted and part == "holdout")
    if setup.reused.get(part):
        return f"{setup.reused[part]:,} of the {part} rows were used in fitting"
    if name == "uniform" and setup.is_cross_fitted:
        return "not proven for out-of-fold scores, which are not independent"
    if name == "feasible" and not chosen.is_feasible(model.eps):
        standing = "recalibrated" if chosen.recalibrated else "not feasible"
        return f"the selected candidate is {standing}; it applies with {model.remedy()}"
    if name == "uniform" and model.planned is None:
        return "this method has no checkpoints planned apart from the validation rows"
    if name == "uniform" and chosen.recalibrated and state.judge(part)[1].outcome.has_ties:
        return "not proven for a recalibrated candidate when the response has ties"
    return None


def _note(
    state: FitState,
    part: str | None,
    rows: int,
    size: float,
    basis: str,
    bound: float,
    proven: bool,
) -> str:
    note = counted(rows, f"{state.setup.label(part)} row")
    note += f" (effective sample size {size:,.0f})" * (round(size) != rows) + f", {basis}"
    is_lines = state.setup.is_cross_fitted and part == "validation"
    note += "; for the model before the refit" * (state.is_refitted_on(part) and not is_lines)
    note += "; approximate" * (not proven)
    note += "; see the summary's notes on these rows" * bool(
        state.setup.leakage_notes.get(part or "")
    )
    return note + "; too loose to mean much" * (bound > bounds.LOOSE_BOUND)


def bounds_table(state: FitState, confidence: float) -> pd.DataFrame:
    """Return the `feasible`, `uniform` and `holdout` bounds, or the reason for each one's lack."""
    confidence, model = check_share("confidence", confidence, 0.95), state.model
    feasible = sum(candidate.is_feasible(model.eps) for candidate in model.candidates)
    model_counts = {"feasible": feasible, "uniform": model.planned or 0, "holdout": 1}
    table = {}
    for name, models in model_counts.items():
        part = "holdout" if name == "holdout" else "validation"
        card, bound = state.audit.cards.get(part), math.nan
        ece, n = (math.nan, 0.0) if card is None else (card.ece, card.effective_size)
        note = _obstacle(name, part, state)
        if note is None and card is not None:
            if name == "feasible":
                bound = bounds.ece_bound(model.eps, max(n, 1), models, confidence)
                basis = f"{counted(models, 'feasible candidate')} (the paper's formula, not proven)"
            elif name == "uniform":
                bound = bounds.uniform_bound(ece, n, models, confidence)
                basis = f"all {counted(models, 'planned checkpoint')}"
            else:
                bound, basis = (
                    bounds.holdout_bound(ece, n, confidence, state.setup.is_plain),
                    "1 model",
                )
            note = _note(state, part, card.n, n, basis, bound, is_proven(state, part))
        table[name] = {"bound": bound, "ece": ece, "n": n, "models": models, "note": note}
    if state.conformalization and not state.setup.reused.get(state.audit.source or ""):
        table |= _exact_bounds(state, confidence)
    return pd.DataFrame.from_dict(table, orient="index")


def is_exact(state: FitState) -> bool:
    """Tell whether the proof of the bound for conformal quantiles holds on the fit's scores."""
    scores = state.audit.scores
    is_finite = bool(np.isfinite(scores.pit).all())
    return (
        scores.source == "holdout"
        and is_proven(state, "holdout")
        and scores.weights is None
        and is_finite
    )


def _exact_bounds(state: FitState, confidence: float) -> dict[str, dict[str, Any]]:
    """Return the bound of conformal quantiles, and that of each stratum with its own map."""
    maps, scores = state.conformalization, state.audit.scores
    assert maps is not None
    codes = (
        np.zeros(len(scores), dtype=int)
        if scores.strata is None
        else pool_codes(maps.is_own)[scores.strata]
    )
    pit = np.empty(len(scores))
    for code, recalibration in enumerate(maps.maps):
        pit[codes == code] = normal_level(recalibration.to_nominal(scores.pit[codes == code]))

    def row(rows: Any, bound: float, basis: str) -> dict[str, Any]:
        own: HeldOutScores = scores.take(rows)
        note = _note(
            state, scores.source, len(own), own.effective_size, basis, bound, is_exact(state)
        )
        ece = metrics.ece(pit[rows], own.weights)
        return {"bound": bound, "ece": ece, "n": own.effective_size, "models": 1, "note": note}

    everyone = np.ones(len(scores), dtype=bool)
    if len(maps.maps) == 1:
        return {
            "holdout": row(
                everyone, exact_bound(scores.effective_size, confidence), "conformal quantiles"
            )
        }
    each = pools(scores, len(maps.levels), Request(state.level))[1]
    shares = (
        np.bincount(codes, scores.weights, len(each)) / np.bincount(codes, scores.weights).sum()
    )
    # A pool that is too small borrows the map of all the rows, which bounds nothing for it.
    sizes = [0.0 if own is scores else own.effective_size for own in each]
    shared = 1 - (1 - confidence) / np.count_nonzero(sizes)
    overall = float(shares @ [exact_bound(n, shared, FEWER_DRAWS) for n in sizes])
    table = {"holdout": row(everyone, overall, f"conformal quantiles within each {maps.by}")}
    names = [level for level, is_own in zip(maps.levels, maps.is_own, strict=True) if is_own]
    for code, (name, size) in enumerate(zip([*names, "(pooled levels)"], sizes, strict=True)):
        if size:
            table[f"{maps.by} = {name}"] = row(
                codes == code, exact_bound(size, confidence, FEWER_DRAWS), "conformal quantiles"
            )
    return table
