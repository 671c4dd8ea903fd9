"""How often the test of equal slopes rejects at 5%, when the slopes are equal."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from calibqr import cgqr

QUARTILES = (0.25, 0.5, 0.75)


class Case(NamedTuple):
    """A regression on two predictors whose noise does not depend on them."""

    rows: int
    noise: str = "normal"
    quantiles: tuple[float, ...] = QUARTILES
    group_size: int = 1
    weighted: bool = False


CASES = {
    "normal": Case(500),
    "skewed": Case(500, "skewed"),
    "heavy tails, outer deciles": Case(1000, "heavy", (0.1, 0.5, 0.9)),
    "weighted": Case(500, weighted=True),
    "100 groups of 5": Case(500, group_size=5),
}


def p_value(case: Case, seed: int, se: str = "ker") -> float:
    """Simulate one sample, and return the p-value of its joint test."""
    rng = np.random.default_rng(seed)
    group = np.arange(case.rows) // case.group_size
    x, z = rng.normal(size=case.rows)[group], rng.uniform(0, 2, case.rows)
    noise = {
        "normal": rng.normal(size=case.rows),
        "skewed": rng.gamma(3, size=case.rows),
        "heavy": rng.standard_t(3, case.rows),
    }[case.noise]
    if case.group_size > 1:
        noise += rng.normal(size=case.rows)[group]
    fit = cgqr(
        "y ~ x + z",
        pd.DataFrame({"x": x, "z": z, "y": 1 + x - z + noise}),
        method="linear",
        quantiles=case.quantiles,
        se=se,
        holdout=0,
        groups=group if case.group_size > 1 else None,
        weights=rng.uniform(0.5, 2, case.rows) if case.weighted else None,
    )
    return float(fit.anova().p_value.iloc[0])


def null_rejection_rates(samples: int = 250) -> pd.DataFrame:
    """Return a row per case: the share of samples with p < 0.05, and its standard error."""
    rates = [np.mean([p_value(c, seed) < 0.05 for seed in range(samples)]) for c in CASES.values()]
    table = pd.DataFrame({"rows": [c.rows for c in CASES.values()], "rejected": rates}, list(CASES))
    return table.assign(std_error=np.sqrt(table.rejected * (1 - table.rejected) / samples))


if __name__ == "__main__":
    print(null_rejection_rates().round(3))
