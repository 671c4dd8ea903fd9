"""Scoring fits and external predictions on the rows and at the levels that all share."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import GRID, central_levels
from calibqr.calibration.outcome import Outcome
from calibqr.data.dataset import Dataset
from calibqr.data.frames import as_frame, has_column, listing
from calibqr.design.design import Design
from calibqr.design.reading import read_dataset, usable_positions
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.caveats import unchecked_findings
from calibqr.diagnostics.comparing.shortfall import Intervals, sized_on
from calibqr.diagnostics.comparing.tables import ComparisonTables, compare_scores
from calibqr.diagnostics.external.predictions import (
    Predictions,
    interval_ends,
    read_observations,
    read_predictions,
)
from calibqr.diagnostics.fitted_rows import checks_of, reuse
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import Scores, quantiles_of, score_forecast, score_table
from calibqr.errors import CalibqrError, check_share, warn
from calibqr.fitting.follow_up import with_horizon
from calibqr.fitting.state import FitState
from calibqr.models.sample import within_horizon
from calibqr.models.scoring import tie_draws
from calibqr.phrases import listed
from calibqr.plain import Floats


def compare_models(
    models: dict[str, Any], data: Any, y: Any, level: float | None, roles: dict[str, Any]
) -> ComparisonTables:
    """Compare fits' states and tables of quantiles; `calibqr.compare` explains the arguments."""
    fits = {name: model for name, model in models.items() if isinstance(model, FitState)}
    external = {
        name: read_predictions(model, f"models[{name!r}]")
        for name, model in models.items()
        if name not in fits
    }
    levels, ends = _shared_levels(external, level)
    if y is None and not fits and getattr(data, "ndim", 2) == 1:
        y, data = data, None
    if y is None and not fits:
        raise CalibqrError(
            "With no fit among the models, compare cannot tell which column is the response. "
            'Name it, as in compare(models, data, y="price").'
        )
    tables = {name: _read(state, as_frame(data)) for name, state in fits.items()}
    roles = _roles(fits, data, roles)
    shared = {
        name: Predictions(each.values[:, np.searchsorted(each.levels, levels)], levels, each.labels)
        for name, each in external.items()
    }
    # The fits' response may be an expression, so it comes as values.
    first = next(iter(tables.values()), None)
    response = first.y if first is not None and y is None else y
    rows, unusable = read_observations(response, data, shared, roles)
    if first is not None and first.ends is not None:
        rows = replace(rows, ends=first.ends[rows.positions])
    if y is None:
        rows = replace(rows, response=next(iter(fits.values())).design.response_name)
    for name, state in fits.items():
        rows = _fit_can_predict(rows, name, state.design, tables[name])
    rows.refuse_none()
    # Every model is judged on the range of values that all the fits know of.
    common = Outcome().within(state.model.outcome for state in fits.values())
    rows = within_horizon(rows, common)
    if rows.ends is not None and (ends[0] == 0 or ends[1] == 1):
        raise CalibqrError(
            "With a censored response, the models must share levels on both sides of the "
            "median to be ranked. Add some, or check each with diagnose(event=)."
        )
    if common.is_limited:
        fits = {name: with_horizon(state, common.reach) for name, state in fits.items()}

    def scored(name: str) -> tuple[Observations, Scores]:
        if name in shared:
            values = shared[name].values[rows.positions]
            return rows, score_table(values, levels, rows, ends, common)
        state, table = fits[name], tables[name]
        own = replace(rows, frame=table.frame)
        if shared:
            # Score a fit at the shared levels only, so it has no advantage in CRPS or with ties.
            # As for the others, a quantile past the horizon serves to interpolate up to it.
            quantiles = quantiles_of([with_horizon(state, None).final.forecast], own, levels)
            scores = replace(score_table(quantiles, levels, rows, ends, common), raw=True)
        else:
            draws = tie_draws(len(rows), state.seed)
            scores = score_forecast(
                [state.final.forecast], own, draws, ends, state.choice.fitted_levels
            )
        return replace(rows, used=reuse(state, table, rows.positions)), scores

    entries = {name: scored(name) for name in models}
    checked = {name: _interval_checks(fits[name], tables[name], *entries[name]) for name in fits}
    covered = {name: each.coverage(each.covered) for name, each in checked.items() if each}
    intervals = {
        name: Intervals(each, sized_on(fits[name]))
        for name, each in checked.items()
        if each and not each.rows.used
    }
    comparison = compare_scores(entries, unchecked_findings(unusable), intervals)
    table = comparison.table.assign(interval_coverage=pd.Series(covered, dtype=float))
    return replace(comparison, table=table)


def _read(state: FitState, frame: pd.DataFrame) -> Dataset:
    data = read_dataset(state.design, frame, {})
    return replace(data, frame=state.with_strata(data.frame, frame))


def _interval_checks(
    state: FitState, table: Dataset, rows: Observations, scores: Scores
) -> Checks | None:
    """Return the checks of a fit's `interval()`; None on the rows that sized it."""
    if rows.used.get(state.audit.source or "") or not np.isclose(sum(scores.ends), 1):
        return None
    own = replace(rows, frame=table.frame)
    if rows.ends is not None:  # The scores may be of a few levels, and not of the whole forecast.
        scores = score_forecast([state.final.forecast], own, np.zeros(len(own)), scores.ends)
    return checks_of([state.final], own, scores, scores.level)


def _roles(fits: dict[str, FitState], data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Fill the roles that were not given with the columns that the fits used."""
    roles = dict(given)
    for state in fits.values():
        frame = as_frame(data)
        for role, name in state.setup.roles.items():
            if roles[role] is None and has_column(frame, name):
                roles[role] = name
    used = {role for state in fits.values() for role in state.setup.roles}
    if lacking := [role for role in roles if role in used and roles[role] is None]:
        warn(
            f"A fit used {listed(lacking)}, which data has no column for, so the comparison "
            f"ignores that. Pass {listed([f'{role}=' for role in lacking])} to allow for it."
        )
    return roles


def _fit_can_predict(rows: Observations, name: str, design: Design, table: Dataset) -> Observations:
    """Check that a fit models the same response, and keep the rows that it can predict."""
    if not np.allclose(table.y[rows.positions], rows.y, rtol=1e-6, atol=0):
        raise CalibqrError(
            f"{name!r} predicts {design.response_name}, which is not the response "
            f"{rows.response} that the models are scored on. Compare models of one response."
        )
    if not np.array_equal(table.is_censored[rows.positions], rows.is_censored):
        raise CalibqrError(
            f"{name!r} predicts {design.left.label}, which is not censored in the same rows as "
            "the first fit's response. Compare models of one response."
        )
    # Even a correct model is miscalibrated given a column that its response is computed from.
    parts = {column.name for column in design.columns} - set(design.predictors)
    rows = replace(rows, predictors=tuple(each for each in rows.predictors if each not in parts))
    usable = np.isin(rows.positions, usable_positions(design, table, "data")[0])
    return rows.keeping(usable, f"a predictor that is missing or unseen for {name}")


def _shared_levels(
    external: dict[str, Predictions], level: Any
) -> tuple[Floats, tuple[float, float]]:
    if not external:
        low, high = central_levels(0.95 if level is None else check_share("level", level, 0.9))
        return GRID, (low, high)
    levels = reduce(np.intersect1d, (each.levels for each in external.values()))
    if len(levels) < 2:
        each = "; ".join(f"{name} has {listing(p.levels.tolist())}" for name, p in external.items())
        raise CalibqrError(f"The models must share at least two levels, but {each}.")
    return levels, interval_ends(levels, level)
