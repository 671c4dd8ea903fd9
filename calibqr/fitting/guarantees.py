"""The table of bounds on the true ECE, and the conditions that a fit's guarantees come with."""

import math

import pandas as pd

from calibqr.calibration import bounds
from calibqr.calibration.metrics import noise_floor
from calibqr.calibration.order_statistics import is_enough, rows_needed
from calibqr.errors import check_share, counted
from calibqr.fitting.audit import Audit
from calibqr.fitting.setup import Setup
from calibqr.models.model import Model

_FEW_GROUPS = 20
_ROLE_NOTES = {
    "weights": (
        "Weights enter the loss, the scores and the intervals, and n in the bounds is the "
        "effective size. Bounds and coverage are approximate."
    ),
    "groups": (
        "Rows of a group are not independent, so n in the bounds is the effective number of "
        "groups. Bounds and coverage are approximate."
    ),
    "time": (
        "The split is by time. Bounds and coverage are approximate and assume no drift; "
        "calibrate() refreshes them on newer rows."
    ),
}


def _obstacle(name: str, part: str, model: Model, audit: Audit, setup: Setup) -> str | None:
    """Say why a bound does not apply, if it does not."""
    chosen = model.candidates[model.selected]
    if part not in audit.cards:
        return f"no {part} rows"
    if setup.reused.get(part):
        return f"{setup.reused[part]:,} of the {part} rows were used in fitting"
    if name == "feasible" and not chosen.is_feasible(model.eps):
        state = "recalibrated" if chosen.recalibrated else "not feasible"
        return f"the selected candidate is {state}; it applies with {model.remedy()}"
    if name == "uniform" and model.planned is None:
        return "this method has no checkpoints planned apart from the validation rows"
    if name == "uniform" and chosen.recalibrated and model.outcome.has_ties:
        return "not proven for a recalibrated candidate when the response has ties"
    return None


def bounds_table(model: Model, audit: Audit, setup: Setup, confidence: float) -> pd.DataFrame:
    """Return the `feasible`, `uniform` and `holdout` bounds, or the reason for each one's lack."""
    confidence = check_share("confidence", confidence, 0.95)
    feasible = sum(candidate.is_feasible(model.eps) for candidate in model.candidates)
    model_counts = {"feasible": feasible, "uniform": model.planned or 0, "holdout": 1}
    table = {}
    for name, models in model_counts.items():
        part = "holdout" if name == "holdout" else "validation"
        card, bound = audit.cards.get(part), math.nan
        ece, n = (math.nan, 0.0) if card is None else (card.ece, card.effective_size)
        note = _obstacle(name, part, model, audit, setup)
        if note is None and card is not None:
            if name == "feasible":
                bound = bounds.ece_bound(model.eps, max(n, 1), models, confidence)
                basis = f"{counted(models, 'feasible candidate')} (the paper's formula, not proven)"
            elif name == "uniform":
                bound = bounds.uniform_bound(ece, n, models, confidence)
                basis = f"all {counted(models, 'planned checkpoint')}"
            else:
                bound, basis = bounds.holdout_bound(ece, n, confidence, setup.is_plain), "1 model"
            may_leak = bool(setup.leakage_notes.get(part))
            note = counted(card.n, f"{part} row")
            note += f" (effective sample size {n:,.0f})" * (round(n) != card.n) + f", {basis}"
            note += "; approximate" * bool(setup.roles)
            note += "; see the summary's notes on these rows" * may_leak
            note += "; too loose to mean much" * (bound > bounds.LOOSE_BOUND)
        table[name] = {"bound": bound, "ece": ece, "n": n, "models": models, "note": note}
    return pd.DataFrame.from_dict(table, orient="index")


def floor_warning(eps: float, n: float) -> str | None:
    """Say so if even a perfect model would tend to miss `eps` on n validation rows."""
    floor = noise_floor(n)
    if eps >= floor:
        return None
    return (
        f"eps={eps:g} is below the noise floor: a perfect model's ECE on {n:,.0f} independent "
        f"validation rows averages {floor:.3f}, so a candidate meets eps only by luck. Raise eps, "
        "or add rows."
    )


def conditions(model: Model, audit: Audit, setup: Setup) -> tuple[str, ...]:
    """Return sentences on whatever weakens the guarantees."""
    notes = [_ROLE_NOTES[role] for role in setup.roles]
    if audit.source is None:
        notes.append(
            "All rows were used to fit, so there are no bounds, and interval() has no guarantee."
        )
        return tuple(notes)
    card = audit.cards[audit.source]
    if "groups" in setup.roles and card.effective_size < _FEW_GROUPS:
        notes.append(
            f"Few groups are held out: the {audit.source} rows have an effective sample size of "
            f"{card.effective_size:.1f}, so their scores are rough."
        )
    if audit.source == "validation":
        notes.append(
            "There is no holdout, so the validation rows both choose the model and size its "
            "intervals. Their scores are optimistic, and coverage is approximate."
        )
    if not is_enough(len(audit.scores), model.level, audit.scores.weights):
        notes.append(
            f"A {100 * model.level:g}% interval needs {rows_needed(model.level)} held-out rows to "
            f"carry a guarantee, and {card.n} are too few."
        )
    validation = audit.cards.get("validation")
    if validation and (warning := floor_warning(model.eps, validation.effective_size)):
        notes.append(warning)
    notes += [
        f"{count:,} of the {part} rows were used in fitting, so their scores are optimistic "
        "and no guarantee that rests on them holds."
        for part, count in setup.reused.items()
        if count
    ]
    return (
        *notes,
        *(note for leakage_notes in setup.leakage_notes.values() for note in leakage_notes),
    )
