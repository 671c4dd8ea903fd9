"""What a fit guarantees: the coverage of its intervals, and bounds on its true ECE."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibqr.calibration import bounds, metrics
from calibqr.calibration.normal import normal_level
from calibqr.calibration.recalibration import fit_recalibration
from calibqr.conformal.exact_bound import DRAWS, FEWER_DRAWS, exact_bound, shared_confidence
from calibqr.conformal.intervals import SIDES, Request
from calibqr.conformal.quantiles import pool_codes, pools
from calibqr.conformal.scores import HeldOutScores
from calibqr.errors import check_share, counted
from calibqr.fitting.guarantee import guarantee, reasons_against
from calibqr.fitting.state import FitState
from calibqr.models.model import Model
from calibqr.models.options import DEFAULT_EPS
from calibqr.phrases import effective

RANGE_CHANCE = 0.9


class Coverage(NamedTuple):
    """What the held-out `rows` promise of `interval()` at the fit's own level.

    The guarantee is an average over such rows. Given them, the coverage is a fixed number, which
    lies from `low` to `high` with chance `RANGE_CHANCE`. Ties can only raise it.
    """

    rows: str
    rows_needed: int
    is_met: bool
    is_proven: bool
    low: float
    high: float
    proven_side: str | None


def coverage_of(state: FitState, level: float | None = None) -> Coverage | None:
    """Return the guarantee of `interval()`; None if no row is held out.

    The k-th smallest of n exchangeable scores covers a share with the law Beta(k, n + 1 − k).
    Weighted or dependent rows count as their effective size, which is an approximation.
    """
    from scipy.special import betaincinv

    scores, request = state.audit.scores, Request(level or state.level)
    if not (n := len(scores)):
        return None
    size = scores.effective_size
    rank = min(request.rank(n), n) * (size + 1) / (n + 1)
    low, high = betaincinv(rank, size + 1 - rank, metrics.central_levels(RANGE_CHANCE)).tolist()
    return Coverage(
        counted(n, f"{state.setup.label(state.audit.source)} row") + effective(n, size),
        request.rows_needed,
        request.is_met_by(scores),
        guarantee(state, request).proven,
        low,
        high,
        next((side for side in SIDES[1:] if guarantee(state, replace(request, side=side))), None),
    )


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


def _obstacle(name: str, part: str, state: FitState) -> str | None:
    """Say why a bound does not apply, if it does not."""
    model, setup = state.choice, state.setup
    chosen = model.candidates[model.selected]
    if state.conformalization and name != "holdout":
        return "it does not apply to conformal quantiles"
    if part not in state.audit.cards:
        return f"no {part} rows"
    if setup.reused.get(part):
        return f"{setup.reused[part]:,} of the {part} rows were used in fitting"
    if name == "uniform" and setup.is_cross_fitted:
        return "not proven for out-of-fold scores, which are not independent"
    if state.design.monotone and (
        name == "feasible" or (name == "uniform" and chosen.recalibrated)
    ):
        return "the candidates were scored without the monotone constraint"
    if name == "feasible" and not chosen.is_feasible(model.eps):
        standing = "recalibrated" if chosen.recalibrated else "not feasible"
        return f"the selected candidate is {standing}; it applies with {model.remedy()}"
    if name == "uniform" and model.planned is None:
        return "this method has no checkpoints planned apart from the validation rows"
    if name == "uniform" and chosen.recalibrated and state.members[0].model.outcome.has_ties:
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
    note += f"{effective(rows, size)}, {basis}"
    is_earlier = state.setup.label(part) == part and state.has_trained_on(part)
    note += "; for the model before the refit" * is_earlier
    note += "; approximate" * (not proven)
    note += "; see the summary's notes on these rows" * bool(
        state.setup.leakage_notes.get(part or "")
    )
    return note + "; too loose to mean much" * (bound > bounds.LOOSE_BOUND)


def _fixed_ece(model: Model, ece: float) -> float:
    """Return the validation ECE for the `uniform` bound, which counts checkpoints and not tails.

    Tails start beyond the levels of the ECE, so without ties they do not change it. With ties they
    move a row's drawn PIT by at most one step of the grid, and so the true ECE by at most that.
    """
    if model.outcome.has_ties and model.tails is not None and model.tails.saw_validation:
        return model.candidates[model.selected].ece + float(metrics.GRID[0])
    return ece


def bounds_table(state: FitState, confidence: float) -> pd.DataFrame:
    """Return the `feasible`, `uniform` and `holdout` bounds, or the reason for each one's lack."""
    confidence, model = check_share("confidence", confidence, 0.95), state.choice
    feasible = sum(candidate.is_feasible(model.eps) for candidate in model.candidates)
    model_counts = {"feasible": feasible, "uniform": model.planned or 0, "holdout": 1}
    table: dict[str, dict[str, Any]] = {}
    for name, models in model_counts.items():
        part = "holdout" if name == "holdout" else "validation"
        card, bound = state.audit.cards.get(part), math.nan
        ece, n = (math.nan, 0.0) if card is None else (card.ece, card.effective_size)
        note, is_proven = _obstacle(name, part, state), False
        if note is None and card is not None:
            if name == "feasible":
                bound = bounds.ece_bound(model.eps, max(n, 1), models, confidence)
                basis = f"{counted(models, 'feasible candidate')} (the paper's formula, not proven)"
            elif name == "uniform":
                bound = bounds.uniform_bound(_fixed_ece(model, ece), n, models, confidence)
                basis = f"all {counted(models, 'planned candidate')}"
            else:
                bound, basis = (
                    bounds.holdout_bound(ece, n, confidence, state.setup.is_plain and n == card.n),
                    "1 model",
                )
            is_proven = card.censored is None and not reasons_against(
                state, part, may_choose=name != "holdout"
            )
            basis += ", over the levels that they reach" * (card.censored is not None)
            note = _note(state, part, card.n, n, basis, bound, is_proven)
        table[name] = {"bound": bound, "ece": ece, "n": n, "models": models}
        table[name] |= {"proven": is_proven and name != "feasible", "note": note}
    if state.conformalization and not state.setup.reused.get(state.audit.source or ""):
        table |= _exact_bounds(state, confidence)
    return pd.DataFrame.from_dict(table, orient="index")


def is_exact(state: FitState) -> bool:
    """Tell whether the bound for conformal quantiles is proven for the fit's scores.

    It is not for a pool of small strata, since the held-out rows decide which strata are in it.
    """
    scores, maps = state.final.scores, state.conformalization
    has_pool = maps is not None and maps.is_own.any() and _strata(state)[-1] is not None
    return _is_exact_on(state, scores) and not has_pool


def _is_exact_on(state: FitState, scores: HeldOutScores) -> bool:
    is_fresh = not reasons_against(state, state.audit.source)
    return is_fresh and scores.is_distinct and scores.pit_range is None


def _remaining_ece(scores: HeldOutScores) -> float:
    """Return the rows' ECE after their own recalibration. Only ties make it more than 1/n."""
    if scores.pit_range is not None:
        return 0.0  # The map is the Kaplan–Meier curve itself.
    recalibration = fit_recalibration(scores.pit, scores.weights)
    return metrics.ece(normal_level(recalibration.to_nominal(scores.pit)), scores.weights)


def conformal_bound(scores: HeldOutScores, confidence: float = 0.95, draws: int = DRAWS) -> float:
    """Bound the true ECE of quantiles calibrated on these scores.

    No map of levels can separate rows that share a PIT value, so their ECE is added.
    """
    bound = exact_bound(scores.effective_size, confidence, draws)
    return bound if scores.is_distinct else min(bounds.LARGEST_ECE, bound + _remaining_ece(scores))


def _strata(state: FitState) -> list[HeldOutScores | None]:
    """Return the scores behind each map; None for a pool that borrows the map of all the rows."""
    maps, scores = state.conformalization, state.final.scores
    assert maps is not None
    each = pools(scores, len(maps.levels), Request(state.level))[1]
    return [*each[:-1], each[-1] if len(each[-1]) < len(scores) else None]


def _exact_bounds(state: FitState, confidence: float) -> dict[str, dict[str, Any]]:
    """Return the bound of conformal quantiles, and that of each stratum with its own map."""
    maps, scores = state.conformalization, state.final.scores
    assert maps is not None

    def row(
        own: HeldOutScores, bound: float, ece: float, basis: str, exact: bool
    ) -> dict[str, Any]:
        size, basis = own.effective_size, f"conformal quantiles{basis}"
        basis += ", over the levels that they reach" * (own.pit_range is not None)
        basis += "; some PIT values are tied or infinite" * (not own.is_distinct)
        basis += "; ties are broken on the model's own scale" * own.has_ties
        note = _note(state, state.audit.source, len(own), size, basis, bound, exact)
        return {"bound": bound, "ece": ece, "n": size, "models": 1, "proven": exact, "note": note}

    if scores.strata is None or not maps.is_own.any():
        bound = conformal_bound(scores, confidence)
        return {"holdout": row(scores, bound, _remaining_ece(scores), "", is_exact(state))}
    each, table = _strata(state), {}
    names = [level for level, is_own in zip(maps.levels, maps.is_own, strict=True) if is_own]
    shared = shared_confidence(confidence, sum(own is not None for own in each))
    # A pool that borrows its map has no bound but the largest ECE there is.
    parts, errors = np.full(len(each), bounds.LARGEST_ECE), np.zeros(len(each))
    for code, (name, own) in enumerate(zip([*names, "(pooled levels)"], each, strict=True)):
        if own is not None:
            parts[code], errors[code] = (
                conformal_bound(own, shared, FEWER_DRAWS),
                _remaining_ece(own),
            )
            bound = conformal_bound(own, confidence, FEWER_DRAWS)
            exact = code < len(names) and _is_exact_on(state, own)
            table[f"{maps.by} = {name}"] = row(own, bound, errors[code], "", exact)
    shares = np.bincount(pool_codes(maps.is_own)[scores.strata], scores.weights, len(each))
    bound, ece = (float(np.average(values, weights=shares)) for values in (parts, errors))
    basis = f" within each {maps.by}, averaged in these rows' shares"
    return {"holdout": row(scores, bound, ece, basis, is_exact(state))} | table
