"""Gathering a fit's facts into an `Overview`."""

import math

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import SHARPNESS_NAMES, central_levels, noise_floor
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.selection import front
from calibqr.diagnostics.overview import Overview
from calibqr.fitting.guarantees import bounds_table, conditions
from calibqr.fitting.interval_table import interval_table
from calibqr.fitting.state import FitState
from calibqr.models.model import Model
from calibqr.phrases import as_typed

_WIDENING_ROWS = 5000


def candidate_table(model: Model) -> pd.DataFrame:
    """Return a row per candidate."""
    table = pd.DataFrame(map(vars, model.candidates)).drop(columns="outlier_loss")
    table.insert(
        5, "feasible", [candidate.is_feasible(model.eps) for candidate in model.candidates]
    )
    table.insert(6, "pareto", front(model.candidates))
    return table.assign(selected=table.index == model.selected, **model.candidate_settings())


def _scale(response: str, outcome: Outcome) -> str:
    link, parts = outcome.link, [response]
    if link.name != "identity":
        shift = f" {'+' if link.shift > 0 else '-'} {abs(link.shift):g}" if link.shift else ""
        parts = [f"{response}, on its own scale (modelled as {link.name}({response}{shift}))"]
    if outcome.discrete:
        parts.append("whole numbers")
    if math.isfinite(outcome.floor):
        parts.append(f"never below {outcome.floor:.12g}")
    if math.isfinite(outcome.cap):
        parts.append(f"never above {outcome.cap:.12g}")
    return "; ".join(parts)


def describe(state: FitState) -> Overview:
    """Return the overview of a fit."""
    design, model, audit, setup = state.design, state.model, state.audit, state.setup
    arguments = "".join(f", {name}={text}" for name, text in setup.arguments.items())
    scores = {
        part: {"n": card.n, "ece": card.ece, "noise_floor": noise_floor(card.effective_size)}
        | {name: getattr(card, name) for name in ("sharpness", "pinball", "width", "coverage")}
        for part, card in audit.cards.items()
    }
    steps, described = model.choices(), model.describe()
    if not steps or steps[0][0] > 0:
        steps = [(0.0, -1), *steps]
    return Overview(
        title=model.title,
        call=f"cgqr({as_typed(design.formula)}, eps={model.eps:g}{arguments})",
        scale=_scale(design.response_name, model.outcome),
        rows=dict(setup.counts),
        eps=model.eps,
        level=model.level,
        selection=described.selection,
        sharpness=SHARPNESS_NAMES[setup.sharpness],
        candidates=candidate_table(model),
        candidate_names=model.candidate_names(),
        has_steps=(model.planned or 0) > 1,
        choices=pd.DataFrame(steps, columns=["eps", "candidate"]),
        fallback=described.fallback,
        scores=pd.DataFrame(scores, dtype=float),
        widening=_widening(state),
        bounds=bounds_table(model, audit, setup, 0.95),
        notes=described.notes + conditions(model, audit, setup),
        parameters=model.parameters(),
        tables=model.tables(),
    )


def _widening(state: FitState) -> float:
    """Return the mean width of `interval()` over that of the raw quantiles."""
    if state.rows is None or state.audit.source is None:
        return math.nan
    rows = state.part(state.audit.source).at_most(_WIDENING_ROWS)
    tidy = rows.frame.take(rows.positions)
    ends = interval_table(state, tidy, state.level, quiet=True)
    raw = np.diff(state.forecast(tidy).at(central_levels(state.level))).mean()
    return float((ends["upper"] - ends["lower"]).mean() / raw) if raw else math.nan
