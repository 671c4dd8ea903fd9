"""What must hold of any fit, whatever its data. Each check returns whether it holds."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from calibqr import Fit
from reports.datasets import LEVELS
from reports.robustness.blunders import fitted, losses
from reports.robustness.cases import Case

_ROWS, _DRAWS = 40, 2000


def _is_close(found: pd.DataFrame, expected: pd.DataFrame, share: float) -> bool:
    """Tell whether two tables differ by at most this share of the spread of their values."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    limit = share * expected.std() + 1e-9 * np.abs(expected).mean()
    return bool(np.abs(found - expected).mean() <= limit)


def follows_the_units(fit: Fit, case: Case) -> bool:
    """Check other units. Whole numbers keep theirs, since they are modelled as such."""
    numbers = case.test.select_dtypes("number").columns
    factor = 1 if (case.train.y % 1 == 0).all() else 0.37

    def converted(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: 1000.0 * frame[name] + 32 for name in numbers})

    train = converted(case.train).assign(y=factor * case.train.y)
    found = fitted(replace(case, train=train)).predict(converted(case.test), LEVELS)
    # Training magnifies differences in the last digit, so they are not exactly equal.
    return _is_close(found / factor, fit.predict(case.test, LEVELS), 0.05)


def ignores_level_names(fit: Fit, case: Case) -> bool:
    """Check other names for the levels, in the same order."""
    factors = case.test.select_dtypes(exclude="number").columns

    def renamed(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: "<é> " + frame[name] for name in factors})

    found = fitted(replace(case, train=renamed(case.train))).interval(renamed(case.test))
    return found.equals(fit.interval(case.test))


def ignores_row_order(fit: Fit, case: Case) -> bool:
    """Check sorted rows. They are split afresh, so only their loss can be expected to agree."""
    other = fitted(replace(case, train=case.train.sort_values("y")))
    ours, theirs = (
        losses(case.responses, each.predict(case.test, LEVELS).to_numpy()).mean()
        for each in (fit, other)
    )
    flat = losses(case.responses, np.quantile(case.train.y, LEVELS)[None]).mean()
    return bool(abs(ours - theirs) <= 3 * flat / len(case.train) ** 0.5)


def ignores_the_batch(fit: Fit, case: Case) -> bool:
    """Check some rows alone and in reverse, against all at once."""
    rows = case.test.assign(y=case.responses[:, 0]).iloc[:_ROWS]

    def results(rows: pd.DataFrame) -> pd.DataFrame:
        parts = [fit.predict(rows), fit.interval(rows), fit.mean(rows), fit.cdf(rows, rows.y)]
        return pd.concat([*parts, fit.residuals(rows), fit.sample(rows, 2)], axis=1)

    together = results(rows)
    alone = pd.concat([results(rows.iloc[[place]]) for place in range(5)])
    pairs = ((alone, together[:5]), (results(rows[::-1])[::-1], together))
    return all(np.allclose(*pair, rtol=1e-6, atol=1e-9 * case.train.y.std()) for pair in pairs)


def intervals_nest(fit: Fit, case: Case) -> bool:
    """Check a fine grid of levels, on each side, before and after `conformalize`."""
    rows, fits = case.test.iloc[:_ROWS], [fit, fit.conformalize()]
    fits += [fit.conformalize(by=name) for name in list(fit.xlevels)[:1]]
    levels = [0.3, 0.5, 0.8, 0.85, 0.89, 0.9, 0.901, 0.93, 0.95, 0.97, 0.99, 0.999]
    slight = 1e-9 * case.train.y.abs().max()
    for each, side in ((each, side) for each in fits for side in ("both", "upper", "lower")):
        ends = np.array([each.interval(rows, level, side=side) for level in levels])
        lower, upper = ends[..., 1], ends[..., 2]
        if (lower[1:] > lower[:-1] + slight).any() or (upper[1:] < upper[:-1] - slight).any():
            return False
    return True


def results_agree(fit: Fit, case: Case) -> bool:
    """Check `cdf`, `mean` and `sample` against `predict`."""
    rows, slight = case.test.iloc[:_ROWS], 1e-7 * case.train.y.abs().max()
    draws, holds = fit.sample(rows, _DRAWS), []
    for tau, quantile in fit.predict(rows, [0.02, 0.3, 0.5, 0.9]).items():
        below, up_to = (fit.cdf(rows, quantile + step) for step in (-slight, slight))
        holds += [below.max() <= tau + 1e-4, up_to.min() >= tau - 1e-4]
        holds.append(abs(draws.le(quantile + slight, axis=0).mean(axis=None) - up_to.mean()) < 0.01)
    # A row's draws can all be equal, though a rare other value moves its mean.
    noise = draws.std(axis=1).clip(lower=0.1 * case.train.y.std()) / _DRAWS**0.5
    errors = (draws.mean(axis=1) - fit.mean(rows)) / noise
    return all(holds) and bool(errors.abs().median() < 1.5)


PROPERTIES: dict[str, Callable[[Fit, Case], bool]] = {
    "units": follows_the_units,
    "level names": ignores_level_names,
    "row order": ignores_row_order,
    "batch": ignores_the_batch,
    "intervals nest": intervals_nest,
    "results agree": results_agree,
}


def check(case: Case) -> dict[str, bool]:
    """Fit a case, and tell whether each property holds."""
    with warnings.catch_warnings(action="ignore"):
        fit = fitted(case)
        return {name: holds(fit, case) for name, holds in PROPERTIES.items()}
