"""Gathering a fit's facts into an `Overview`."""

import math

import pandas as pd

from calibqr.calibration.metrics import SHARPNESS_NAMES, noise_floor
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.selection import front
from calibqr.design.design import Design
from calibqr.diagnostics.overview import Overview
from calibqr.models.model import Model
from calibqr.results.audit import Audit
from calibqr.results.guarantees import bounds_table, conditions
from calibqr.results.setup import Setup


def candidate_table(model: Model) -> pd.DataFrame:
    """Return a row per candidate."""
    table = pd.DataFrame(map(vars, model.candidates)).drop(columns="wild_loss")
    table.insert(
        5, "feasible", [candidate.is_feasible(model.eps) for candidate in model.candidates]
    )
    table.insert(6, "pareto", front(model.candidates))
    return table.assign(selected=table.index == model.selected, **model.candidate_settings())


def as_typed(value: str) -> str:
    """Quote text as a user would."""
    return repr(value) if set(value) & set('"\\\n') else f'"{value}"'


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


def describe(design: Design, model: Model, audit: Audit, setup: Setup, widening: float) -> Overview:
    """Return the overview of a fit."""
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
        widening=widening,
        bounds=bounds_table(model, audit, setup, 0.95),
        notes=described.notes + conditions(model, audit, setup),
        parameters=model.parameters(),
        tables=model.tables(),
    )
