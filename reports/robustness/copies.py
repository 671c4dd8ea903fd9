"""Seeded cases whose fitted rows are copies of fewer observations, scored on fresh observations."""

import numpy as np
import pandas as pd
from scipy import stats

from reports.robustness.cases import Case

KINDS = (
    "even",
    "uneven",
    "heavy-tailed",
    "some rows",
    "few distinct",
    "rounded",
    "counts",
    "joined",
    "factors",
    "weights",
    "groups",
    "time",
    "censored",
    "gaps",
)
_MOST_ROWS, _TEST_ROWS, _DRAWS = 5000, 1500, 24


def _times_copied(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Return how many rows each observation becomes."""
    size = rng.integers(25, 60) if kind == "few distinct" else rng.integers(200, 1500)
    counts = {
        "even": np.full(size, rng.integers(2, 11)),
        "heavy-tailed": rng.zipf(rng.uniform(1.7, 2.3), size).clip(max=500),
        "some rows": np.where(rng.random(size) < rng.uniform(0.03, 0.3), rng.integers(2, 20), 1),
        "few distinct": rng.integers(10, 80, size),
    }.get(kind, rng.integers(low := rng.choice([1, 5]), low + 10, size))
    return counts[counts.cumsum() <= _MOST_ROWS]


def copied_case(seed: int) -> Case:
    """Return a case of one of the `KINDS`, in turn. A fifth of the others are joined too."""
    kind, rng = KINDS[seed % len(KINDS)], np.random.default_rng([seed, 6])
    counts, width = _times_copied(kind, rng), int(rng.integers(1, 6))
    is_joined, size = kind == "joined" or rng.random() < 0.2, len(counts) + _TEST_ROWS
    x = rng.normal(size=(size, width))
    frame, signal = pd.DataFrame(x).add_prefix("x"), x @ rng.normal(size=width) / width**0.5
    arguments = {"method": str(rng.choice(["network", "clear", "linear"], p=[0.8, 0.1, 0.1]))}
    if kind == "factors":
        if rng.random() < 0.5:  # No predictor then tells the observations apart.
            frame, signal = frame.iloc[:, :0], 0 * signal
        for j, levels in enumerate(rng.choice([2, 5, 30], rng.integers(1, 3))):
            codes = rng.integers(levels, size=size)
            frame[f"f{j}"] = np.char.add("level ", codes.astype(str))
            signal = signal + rng.normal(size=levels)[codes]
    if kind == "rounded":
        frame = frame.round(rng.integers(1, 4))
    if kind == "gaps":
        frame["x0"] = frame["x0"].mask(rng.random(size) < 0.2)
        arguments["missing"] = "keep"
    u = (np.arange(_DRAWS) + rng.random((size, _DRAWS))) / _DRAWS
    responses = signal[:, None] + stats.norm.ppf(u)
    if kind == "rounded":
        responses = responses.round(rng.integers(2))
    if kind == "counts":
        responses = stats.poisson.ppf(u, np.exp(rng.uniform(0, 3) + np.tanh(signal[:, None])))

    n, formula = len(counts), "y ~ ."
    train = frame[:n].assign(y=responses[np.arange(n), rng.integers(_DRAWS, size=n)])
    role = {"weights": rng.lognormal(0, 0.5, n), "groups": np.arange(n) // 4, "time": np.arange(n)}
    if kind in role:
        train[kind], arguments[kind] = role[kind], kind
    if kind == "censored":
        limit = signal[:n] + rng.normal(1.5, 1, n)
        train = train.assign(
            low=train.y.clip(upper=limit), high=train.y.where(train.y < limit, np.inf)
        )
        arguments["method"] = arguments["method"].replace("clear", "network")
        formula = 'Surv(low, high, type="interval2") ~ . - y'
    train = train.iloc[rng.permutation(np.repeat(np.arange(n), counts))].reset_index(drop=True)
    test = frame[n:]
    if is_joined:
        further = rng.normal(size=rng.choice([5, 100_000]))
        train, test = (part.assign(joined=rng.choice(further, len(part))) for part in (train, test))
    description = (
        f"{kind}{', joined' * (is_joined and kind != 'joined')}: {len(train):,} rows from {n:,} "
        f"observations, by {test.shape[1]}"
    )
    return Case(description, train, test, responses[n:], arguments, formula, n).with_seen_levels()
