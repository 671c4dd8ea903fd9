"""Centile curves along one predictor, and the observations that are plotted with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr.diagnostics.columns import as_numbers, is_factor, written
from calibqr.diagnostics.explain.dependence import Dependence
from calibqr.diagnostics.observations import Observations
from calibqr.errors import CalibqrError
from calibqr.fitting.state import FitState
from calibqr.plain import Flags, Floats

CENTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_POINTS, _FEW_VALUES, _MOST_DOTS = 80, 30, 5_000


class Centiles(NamedTuple):
    """One group's `curves`, a column per level, at the `values` of the term.

    `x` and `y` are the group's observations, or a sample of them. `size` counts them all.
    `censored` marks those whose `y` is only a recorded limit.
    """

    group: str
    values: pd.Series
    curves: pd.DataFrame
    x: pd.Series
    y: Floats
    size: int
    censored: Flags


def charted_rows(state: FitState) -> Observations:
    """Return all the rows of the fitted data that were used, whichever part they fell in."""
    rows, design = state.kept_rows(), state.design
    every = Observations.of("fitted", design.response_name, rows.data, design.predictors)
    return every.take(np.sort(np.concatenate([*rows.positions.values()])))


def centiles(dependence: Dependence, taus: Sequence[float]) -> list[Centiles]:
    """Return the curves of each level of `by`, each over the range of its own rows.

    Where `at` fixes a predictor of few values, only the rows that have that value are kept.
    """
    rows, term, by = dependence.population, dependence.term, dependence.by
    if is_factor(rows.column(term)):
        raise CalibqrError(
            f"Centile curves run along a number or a date, and {term!r} is a factor. Give it as "
            'by=, or use plot("effects").'
        )
    is_shown = rows.column(term).notna().to_numpy()
    for name, value in dependence.at.items():
        if is_factor(value) or rows.column(name).nunique() <= _FEW_VALUES:
            is_shown = is_shown & (rows.column(name) == value.iloc[0]).to_numpy()
    levels = [None] if by is None else dependence.levels()
    names = [""] if by is None else [f"{by} = {name}" for name in written(pd.concat(levels))]
    fixed = [f"{name} = {written(value)[0]}" for name, value in dependence.at.items()]
    names = [", ".join(filter(None, [name, *fixed])) for name in names]
    groups, ordered = [], sorted(taus)
    for level, name in zip(levels, names, strict=True):
        is_own = True if level is None else (rows.column(str(by)) == level.iloc[0]).to_numpy()
        if len(own := rows.take(is_shown & is_own)):
            table = dependence.curve(ordered, level, _grid(as_numbers(own.column(term))))
            # A curve ends where it passes a censored fit's horizon.
            heights = table["estimate"].replace([-np.inf, np.inf], np.nan).to_numpy()
            curves = pd.DataFrame(heights.reshape(-1, len(taus)), None, ordered)
            values = table["value"].iloc[:: len(taus)]
            dots = own.at_most(_MOST_DOTS)
            groups.append(
                Centiles(
                    name, values, curves, dots.column(term), dots.y, len(own), dots.is_censored
                )
            )
    if not groups:
        raise CalibqrError(f"No row has both a value of {term!r} and the values that at gives.")
    return groups


def _grid(numbers: Floats) -> Floats:
    """Return a grid of even steps and of quantiles, since curves bend most where rows are dense."""
    distinct, steps = np.unique(numbers), np.linspace(0, 1, _POINTS)
    if len(distinct) <= _FEW_VALUES:
        return distinct
    grid = np.union1d(np.quantile(numbers, steps), np.linspace(distinct[0], distinct[-1], _POINTS))
    return np.unique(grid.round()) if (distinct == distinct.round()).all() else grid
