"""Notes for the summary on standard errors that are missing or unreliable."""

from collections.abc import Iterator

import numpy as np

from calibqr.data.frames import listing
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.design.variables import MISSING_LABEL, Factor
from calibqr.models.linear.censored import beyond_horizon
from calibqr.models.linear.covariance import Covariance, depends_on
from calibqr.models.linear.problem import Problem
from calibqr.models.sample import Sample
from calibqr.phrases import listed
from calibqr.plain import Floats, Integers

_MOST_NAMED = 20
_MUCH_BEYOND = 0.25


def caveats(
    rows: Sample, features: Features, covariance: Covariance, errors: Floats
) -> tuple[str, ...]:
    """Say why any of the kept columns' errors are missing, and name the factor levels to blame."""
    design, problem, taus = rows.design, covariance.problem, covariance.taus
    unit = "row" if problem.groups is None else "period" if rows.groups is None else "group"
    levels = list(_levels(design, features.codes, problem.units))
    is_lone, notes = depends_on(problem.back, problem.lone_directions), []
    if is_lone.any():
        names = np.array(design.linear_names(), dtype=object)[problem.kept]
        note = (
            f"There is no standard error for {listing(names[is_lone], _MOST_NAMED)}: one training "
            f"{unit} decides the coefficient, and cannot show its own noise."
        )
        if lone := [name for name, _, units in levels if units == 1]:
            note += f" Levels with one training {unit}: {listed(lone, _MOST_NAMED)}."
        notes.append(note)
    # If a category expects less than one row beyond τ, its most extreme row decides its estimate.
    tail = np.minimum(taus, 1 - taus).min()
    if rare := [f"{name} ({size})" for name, size, _ in levels if 1 < size < 1 / tail - 1e-9]:
        notes.append(
            f"These levels have few training rows: {listed(rare, _MOST_NAMED)}. With k rows, "
            "a level's standard errors are too small at quantiles below 1/k or above 1 - 1/k. "
            "Merge rare levels."
        )
    if (is_tied := np.isnan(errors[~is_lone]).any(axis=0)).any():
        notes.append(
            f"Standard errors are missing at the quantiles {listing(taus[is_tied].tolist(), 25)}, "
            "where responses are too tied, or too few, to estimate their density at the line."
        )
    return tuple(notes)


def horizon_caveats(
    problem: Problem, low: Floats, high: Floats, taus: Floats, lines: Floats
) -> tuple[str, ...]:
    """Name the levels whose lines are beyond the horizon at many of the censored sample's rows."""
    shares = beyond_horizon(problem, low, high, problem.x @ lines.T).mean(axis=0)
    if not len(levels := taus[shares > _MUCH_BEYOND]):
        return ()
    return (
        f"At the quantiles {listing(levels.tolist(), 25)}, the line is beyond the recorded values "
        "for many rows. The other rows decide it, and its standard errors may be too small.",
    )


def _levels(design: Design, codes: Integers, units: Integers) -> Iterator[tuple[str, int, int]]:
    """Yield the name of each level of each factor, and in how many rows and units it occurs."""
    factors = [variable for variable in design.variables if isinstance(variable, Factor)]
    for factor, column in zip(factors, codes.T, strict=True):
        count, known = len(factor.levels), column >= 0
        pairs = np.unique(units[known].astype(np.int64) * count + column[known])
        sizes = [np.bincount(found, minlength=count) for found in (column[known], pairs % count)]
        for level, rows, spread in zip(factor.levels, *sizes, strict=True):
            yield f"{level or MISSING_LABEL!r} of {factor.expression.label}", rows, spread
