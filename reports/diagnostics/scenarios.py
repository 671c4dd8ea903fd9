"""Simulated rows with known quantiles, judged as they are or with one fault planted."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from calibqr.calibration.metrics import GRID, STANDARD_LEVELS
from calibqr.calibration.outcome import Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.diagnostics.assessment import assess
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import score_forecast
from calibqr.results.diagnosis import diagnose

Levels = Sequence[float]


def predictors(random: np.random.Generator, n: int, extra: int = 0) -> pd.DataFrame:
    """Return `x`, a `twin` correlated with it, an independent `z`, ten groups `g`, and noise."""
    x = random.random(n)
    columns = {"x": x, "twin": x + 0.3 * random.normal(size=n), "z": random.normal(size=n)}
    columns["g"] = pd.Categorical(random.choice(list("abcdefghij"), n))
    return pd.DataFrame(columns | {f"noise{i}": random.normal(size=n) for i in range(extra)})


def normal_quantiles(mean: ArrayLike, sd: ArrayLike, levels: Levels) -> pd.DataFrame:
    """Return a column of normal quantiles for each level."""
    mean, sd = (np.asarray(each)[:, None] for each in np.broadcast_arrays(mean, sd))
    return pd.DataFrame(mean + sd * stats.norm.ppf(levels), columns=levels)


def correct(
    seed: int,
    n: int = 2000,
    levels: Levels = STANDARD_LEVELS,
    extra: int = 0,
    weights: float = 0.0,
    time: bool = False,
) -> pd.DataFrame:
    """Return the findings on the true model. `weights` is the spread of their logarithms."""
    random = np.random.default_rng(seed)
    data = predictors(random, n, extra)
    mean, sd = np.sin(6 * data["x"]) + data["z"], 0.5 + data["x"]
    roles = {"weights": random.lognormal(0, weights, n) if weights else None}
    roles["time"] = np.arange(n) if time else None
    quantiles = normal_quantiles(mean, sd, levels)
    return diagnose(random.normal(mean, sd), quantiles, data, **roles).findings


def clustered(
    seed: int,
    groups: int,
    shared: float = 0.5,
    scales: bool = False,
    uneven: bool = False,
    declared: bool = True,
) -> pd.DataFrame:
    """Return the findings on the true model when a group's rows share a shift, or a scale."""
    random = np.random.default_rng(seed)
    data = predictors(random, 2000)
    sizes = random.dirichlet(np.ones(groups)) if uneven else None
    subject = random.choice(groups, len(data), p=sizes)
    data["age"] = random.normal(size=groups)[subject]
    noise, law = random.normal(size=len(data)), stats.norm
    if scales:
        noise, law = noise / np.sqrt(random.chisquare(5, groups) / 5)[subject], stats.t(5)
    else:
        noise = np.sqrt(1 - shared) * noise + np.sqrt(shared) * random.normal(size=groups)[subject]
    mean = (data["x"] + data["age"]).to_numpy()
    quantiles = pd.DataFrame(mean[:, None] + law.ppf(STANDARD_LEVELS), columns=STANDARD_LEVELS)
    return diagnose(mean + noise, quantiles, data, groups=subject if declared else None).findings


def counts(seed: int) -> pd.DataFrame:
    """Return the findings on the true quantiles of small Poisson counts."""
    random = np.random.default_rng(seed)
    data = predictors(random, 2000)
    rate = np.exp(2 * data["x"] - 0.5).to_numpy()
    below = stats.poisson.cdf(np.arange(20), rate[:, None])
    quantiles = pd.DataFrame({level: (below < level).sum(axis=1) for level in STANDARD_LEVELS})
    return diagnose(random.poisson(rate), quantiles, data).findings


def half_zeros(seed: int) -> pd.DataFrame:
    """Return the findings on the true quantiles of a response that is zero in half the rows."""
    random = np.random.default_rng(seed)
    data = predictors(random, 2000)
    quantiles = normal_quantiles(data["z"], 1.0, STANDARD_LEVELS).clip(lower=0)
    return diagnose(np.maximum(random.normal(data["z"]), 0), quantiles, data).findings


def whole_function(seed: int, discrete: bool = False) -> pd.DataFrame:
    """Return the findings on a true quantile function, which is judged as a fit's is."""
    random, outcome = np.random.default_rng(seed), Outcome(discrete=discrete)
    data = predictors(random, 2000)

    def forecast(frame: pd.DataFrame) -> QuantileFunction:
        values = np.column_stack([frame["z"], frame["z"] + 0.5 + frame["x"]])
        return QuantileFunction(np.array([0.0, 1.0]), values, outcome)

    y = outcome.observe(random.normal(data["z"], 0.5 + data["x"]))
    rows = Observations("new", "y", y, data, np.arange(len(y)), tuple(data), data.index)
    scores = score_forecast(forecast, rows, random.random(len(y)), (0.025, 0.975))
    return assess(Checks(rows, scores)).findings


CORRECT: dict[str, Callable[[int], pd.DataFrame]] = {
    "independent rows": correct,
    "two levels": lambda seed: correct(seed, levels=(0.05, 0.95)),
    "99 levels, with time": lambda seed: correct(seed, levels=GRID.tolist(), time=True),
    "25 predictors": lambda seed: correct(seed, levels=(0.05, 0.25, 0.5, 0.75, 0.95), extra=21),
    "200 rows": lambda seed: correct(seed, n=200),
    "32 rows": lambda seed: correct(seed, n=32),
    "weights, log s.d. 0.5": lambda seed: correct(seed, weights=0.5),
    "weights, log s.d. 2": lambda seed: correct(seed, weights=2.0),
    "5 groups": lambda seed: clustered(seed, 5),
    "30 groups": lambda seed: clustered(seed, 30),
    "30 uneven groups, weakly alike": lambda seed: clustered(seed, 30, 0.05, uneven=True),
    "30 groups that share a scale": lambda seed: clustered(seed, 30, scales=True),
    "500 groups": lambda seed: clustered(seed, 500),
    "Poisson counts": counts,
    "half zeros": half_zeros,
    "a whole quantile function": whole_function,
    "a whole quantile function, rounded": lambda seed: whole_function(seed, discrete=True),
    "30 groups, without `groups=`": lambda seed: clustered(seed, 30, declared=False),
}


class Fault(NamedTuple):
    """How a failing finding must name a planted fault."""

    check: str
    term: str | None
    words: str


FAULTS = {
    "25% too narrow": Fault("coverage", None, "too narrow"),
    "shifted by 0.3 s.d.": Fault("bias", None, "too high"),
    "a tenth of the rows twice as noisy": Fault("local coverage", "g", 'too narrow for g = "c"'),
    "constant width, noise varying fourfold": Fault("local coverage", "x", "width is constant"),
}


SETTINGS: dict[str, dict[str, Any]] = {
    "21 levels": {},
    "3 levels": {"levels": (0.05, 0.5, 0.95)},
    "2 levels": {"levels": (0.05, 0.95)},
    "200 groups": {"groups": 200},
    "500 rows": {"n": 500},
}


def planted(
    seed: int, name: str, levels: Levels = STANDARD_LEVELS, n: int = 2000, groups: int = 0
) -> tuple[bool, bool]:
    """Plant a fault; tell whether it is named, and whether anything else fails."""
    random = np.random.default_rng(seed)
    data = predictors(random, n)
    mean, sd = np.sin(6 * data["x"]) + data["z"], 0.5 + 1.5 * data["x"]
    truth, stated = {
        "25% too narrow": (sd, (mean, 0.75 * sd)),
        "shifted by 0.3 s.d.": (sd, (mean + 0.3 * sd, sd)),
        "a tenth of the rows twice as noisy": (sd * np.where(data["g"] == "c", 2, 1), (mean, sd)),
        "constant width, noise varying fourfold": (sd, (mean, np.sqrt(np.mean(sd**2)))),
    }[name]
    noise, subject = random.normal(size=n), None
    if groups:
        subject = random.choice(groups, n)
        noise = (noise + random.normal(size=groups)[subject]) / np.sqrt(2)
    quantiles = normal_quantiles(*stated, levels)
    found = diagnose(mean + truth * noise, quantiles, data, groups=subject).findings
    failed, fault = found[found["verdict"] == "fail"], FAULTS[name]
    named = [
        (row.check, row.term if isinstance(row.term, str) else None) == fault[:2]
        and fault.words in row.message
        for row in failed.itertuples()
    ]
    return any(named), not all(named)
