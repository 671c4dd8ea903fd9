"""Survival with a plateau: a share of the rows never has the event."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from reports.robustness.cases import Case

_TEST_ROWS, _DRAWS = 400, 10
_NEVER = 1e6  # In longest follow-ups. The scores stop at the follow-up, so any large time serves.


def plateau_case(seed: int) -> Case:
    """Return right-censored times with a random cure share, wait, follow-up, size and method."""
    rng = np.random.default_rng([seed, 21])
    rows, columns = round(300 * 10 ** rng.random()), int(rng.integers(1, 6))
    cured, wait, shape = rng.uniform(0.1, 0.85), 10 ** rng.uniform(-1, 3), rng.uniform(0.7, 2.5)
    longest = wait * 10 ** rng.uniform(0.5, 1.7)
    shortest = longest * rng.choice([0, 0.1, 0.5, 1])
    # The predictors may bear on the chance of a cure, on the wait, on both or on neither.
    sizes = rng.integers(2, size=(2, 1)) * np.array([[1.0], [0.5]]) / np.sqrt(columns)
    on_cure, on_wait = sizes * rng.normal(size=(2, columns))
    is_rounded, method = rng.random() < 0.3 and wait > 10, str(rng.choice(["network", "linear"]))

    def draw(count: int, draws: int) -> tuple[pd.DataFrame, np.ndarray]:
        x = rng.normal(size=(count, columns))
        x[:, 0] = x[:, 0] > 0
        times = wait * np.exp(x @ on_wait)[:, None] * rng.weibull(shape, (count, draws))
        is_cured = rng.random(times.shape) < expit(logit(cured) + x @ on_cure)[:, None]
        times = np.where(is_cured, _NEVER * longest, times)
        return pd.DataFrame(x).add_prefix("x"), np.ceil(times) if is_rounded else times

    (train, times), (test, responses) = draw(rows, 1), draw(_TEST_ROWS, _DRAWS)
    y, limits = times[:, 0], rng.uniform(shortest, longest, rows)
    limits = np.ceil(limits) if is_rounded else limits
    train = train.assign(y=y, low=np.minimum(y, limits), high=np.where(y <= limits, y, np.inf))
    description = (
        f"{rows:,} rows, {cured:.0%} cured, a wait of {wait:.3g}, followed for {shortest:.3g} to "
        f"{longest:.3g}"
    )
    formula = 'Surv(low, high, type="interval2") ~ . - y'
    return Case(description, train, test, responses, {"method": method}, formula)
