"""The table that `interval` returns."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from calibqr.conformal.intervals import Request, caveats, interval_ends, read_ends
from calibqr.conformal.quantiles import pool_codes
from calibqr.conformal.scores import HeldOutScores
from calibqr.data.frames import listing
from calibqr.design.per_row import per_row
from calibqr.errors import CalibqrError, warn
from calibqr.fitting.state import FitState
from calibqr.fitting.updates import with_signed_scores
from calibqr.plain import Floats

# From tidy rows to three columns: the lower end, the median and the upper end.
_Rule = Callable[[pd.DataFrame], Floats]


def _plain_rule(state: FitState, request: Request) -> tuple[_Rule, list[str]]:
    # A two-sided interval allows for the earlier model's bias in both directions.
    scores = state.audit.scores if request.side == "both" else state.audit.scores.of_final_model()
    ends = interval_ends(scores, request)
    z = np.array([ends.lower, 0.0, ends.upper])
    found = caveats(scores, request, ends, state.setup.label(scores.source))
    return lambda tidy: read_ends(state.raw_forecast(tidy), z, ends.stretch, scores.margin), found


def _conformalized_rule(
    state: FitState, request: Request, rows: pd.DataFrame
) -> tuple[_Rule, list[str]]:
    """Size an interval within each stratum that has rows enough, and in the pool of the others."""
    maps, scores = state.conformalization, state.audit.scores
    assert maps is not None
    asked, source = np.unique(maps.strata(rows)), state.setup.label(scores.source)
    z, found, pooled = np.zeros((len(maps.levels) + 1, 3)), [], []
    for code, (ends, sizing, is_own) in zip(asked, maps.ends(scores, request, asked), strict=True):
        median = maps.maps[pool_codes(maps.is_own)[code]].to_raw(np.zeros(1))[0]
        z[code] = ends.lower, median, ends.upper
        found += caveats(sizing, request, ends, source)
        pooled += [code] * (not is_own)
    if maps.by is not None and pooled:
        names = listing([*maps.levels, "(new or missing)"][code] for code in pooled)
        found.append(
            f"These levels of {maps.by!r} share a pool, and have no guarantee of their own: "
            f"{names}. A {request.name} needs {request.rows_needed:,} {source} rows of each."
        )

    def rule(tidy: pd.DataFrame) -> Floats:
        function, own = state.raw_forecast(tidy), z[maps.strata(tidy)]
        lower, _, upper = read_ends(function, own, None, scores.margin).T
        median = function.at_z(own[:, 1:2])[:, 0]  # As `predict` reads it, with no margin.
        if request.side == "both":
            lower, upper = np.minimum(lower, median), np.maximum(upper, median)
        return np.column_stack([lower, median, upper])

    return rule, list(dict.fromkeys(found))


def _at_least_predicted(rule: _Rule, state: FitState, request: Request) -> _Rule:
    """Widen a rule to the predicted quantiles, whose tails go further than few scores can see."""
    lowest, highest, _ = interval_ends(HeldOutScores.none(), request)

    def widened(tidy: pd.DataFrame) -> Floats:
        lower, median, upper = rule(tidy).T
        low, high = read_ends(state.forecast(tidy), np.array([lowest, highest])).T
        return np.column_stack([np.minimum(lower, low), median, np.maximum(upper, high)])

    return widened


def _comparator_rule(state: FitState, request: Request, kind: str) -> _Rule:
    from calibqr.conformal.comparators import comparator

    if request != Request(request.coverage) or state.conformalization:
        raise CalibqrError(
            "A comparator's interval is two-sided and sized as published. Leave out kind, or use "
            "it without side, confidence and conformalize."
        )
    source = state.audit.source or "train"
    ends = comparator(state.model, kind, request.coverage, lambda: state.held_out(source))

    def rule(tidy: pd.DataFrame) -> Floats:
        features = state.design.encode(tidy)
        return np.where(features.valid[:, None], ends(features), np.nan)

    return rule


def interval_table(
    state: FitState,
    tidy: pd.DataFrame,
    coverage: float,
    *,
    side: str = "both",
    confidence: float | None = None,
    components: bool = False,
    kind: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return `fit`, `lower` and `upper`, and with `components` the two parts of the width."""
    request = Request(coverage, side, confidence)
    if side != "both":
        if components:
            raise CalibqrError("A one-sided bound has no width to split. Leave out components.")
        state = with_signed_scores(state, "A one-sided bound")
    if state.conformalization is None:
        rule, found = _plain_rule(state, request)
    else:
        rule, found = _conformalized_rule(state.calibrated_for(tidy), request, tidy)
    if not request.is_met_by(state.audit.scores):
        rule = _at_least_predicted(rule, state, request)
    if kind is not None:
        rule = _comparator_rule(state, request, kind)
    for caveat in () if quiet else found:
        warn(caveat)

    def columns(chunk: pd.DataFrame, _: slice) -> Floats:
        lower, median, upper = rule(chunk).T
        parts = []
        if components:
            epistemic = state.model.epistemic_share(state.design.encode(chunk), coverage)
            shares = np.where(np.isnan(median), np.nan, np.stack([1 - epistemic, epistemic]))
            parts = list(np.multiply(shares, upper - lower, out=shares, where=shares > 0))
        return np.column_stack([median, lower, upper, *parts])

    names = ["fit", "lower", "upper", *["aleatoric", "epistemic"] * components]
    values = per_row(tidy, state.design.width, len(names), columns)
    return pd.DataFrame(values, columns=names, copy=False)
