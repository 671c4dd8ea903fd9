"""Simulated rows with known quantiles, judged as they are or with one fault planted."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from calibqr.calibration.metrics import GRID, STANDARD_LEVELS
from calibqr.calibration.outcome import Link, Outcome
from calibqr.calibration.quantiles import QuantileFunction
from calibqr.diagnostics.assessment import assess
from calibqr.diagnostics.checks.calibration_tests import Checks
from calibqr.diagnostics.checks.mean import mean_finding
from calibqr.diagnostics.observations import Observations
from calibqr.diagnostics.scores import FrameForecast, score_forecast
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


def as_a_fit(
    forecast: FrameForecast, y: ArrayLike, data: pd.DataFrame, **roles: Any
) -> pd.DataFrame:
    """Return the findings on whole quantile functions, with the checks that a fit gets."""
    y, draws = np.asarray(y, dtype=float), np.random.default_rng(0).random(len(data))
    rows = Observations(
        label="new",
        response="y",
        y=y,
        frame=data,
        positions=np.arange(len(y)),
        predictors=tuple(data),
        index=data.index,
        **roles,
    )
    checks = Checks(rows, score_forecast([forecast], rows, draws, (0.025, 0.975)))
    return assess(checks, findings=[mean_finding(checks, [forecast])]).findings


def latent_normal(outcome: Outcome, shift: float = 0.0, scale: float = 1.0) -> FrameForecast:
    """Return a model that is normal before `outcome` transforms, rounds or clips it."""

    def forecast(frame: pd.DataFrame) -> QuantileFunction:
        centre, spread = shift + frame["z"], scale * (0.5 + frame["x"])
        return QuantileFunction(np.array([0.0, 1.0]), np.c_[centre, centre + spread], outcome)

    return forecast


def of_law(law: Any) -> FrameForecast:
    """Return a model in which a row's response is `1 + x` times a draw from a scipy law."""
    knots = np.linspace(-6, 6, 49)
    values = law.isf(stats.norm.sf(knots))
    return lambda frame: QuantileFunction(knots, np.outer(1 + frame["x"], values))


def whole_function(
    seed: int, truth: FrameForecast, stated: FrameForecast | None = None, n: int = 2000
) -> pd.DataFrame:
    """Draw responses from `truth`, and return the findings on `stated`, by default the truth."""
    random = np.random.default_rng(seed + 1)
    data = predictors(random, n)
    y = truth(data).at_z(random.normal(size=(n, 1)))[:, 0]
    return as_a_fit(stated or truth, y, data)


def one_tail(
    seed: int, levels: Levels = (0.99,), shift: float = 0.0, volatile: bool = False
) -> pd.DataFrame:
    """Return the findings on a daily value at risk that is constant.

    If `volatile`, the returns are GARCH(1, 1), and the quantiles are right on average.
    """
    random = np.random.default_rng(seed)
    y, quantiles = random.normal(size=2000), stats.norm.ppf(levels)
    if volatile:
        variance = 1.0
        for day in range(len(y)):
            y[day] *= np.sqrt(variance)
            variance = 0.02 + 0.1 * y[day] ** 2 + 0.88 * variance
        quantiles = np.quantile(y, levels)
    table = pd.DataFrame(np.tile(quantiles + shift, (len(y), 1)), columns=levels)
    return diagnose(y, table, predictors(random, len(y)), time=np.arange(len(y))).findings


_NORMAL, _PARETO = latent_normal(Outcome()), of_law(stats.genpareto(0.7))
_LOG_NORMAL = latent_normal(Outcome(Link("log")), scale=2)
_RARE_CLAIMS = latent_normal(Outcome(floor=0.0), shift=-3.9)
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
    "a whole quantile function": lambda seed: whole_function(seed, _NORMAL),
    "a whole quantile function, rounded": lambda seed: whole_function(
        seed, latent_normal(Outcome(discrete=True))
    ),
    "a whole quantile function, log-normal": lambda seed: whole_function(seed, _LOG_NORMAL),
    "a whole quantile function, Pareto": lambda seed: whole_function(seed, _PARETO),
    "a whole quantile function, 99.5% zeros": lambda seed: whole_function(seed, _RARE_CLAIMS),
    "one level, with time": one_tail,
    "three levels of one tail, with time": lambda seed: one_tail(seed, (0.005, 0.01, 0.05)),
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


def _with_light_tails(frame: pd.DataFrame) -> QuantileFunction:
    """Return Pareto quantiles up to the level 0.977, and a normal tail from there."""
    whole = _PARETO(frame)
    kept = whole.knots <= 2
    return QuantileFunction(whole.knots[kept], whole.values[:, kept])


# The check that must fail, and the findings on a sample with that fault.
TAIL_FAULTS: dict[str, tuple[str, Callable[[int], pd.DataFrame]]] = {
    "a normal tail beyond 0.977 for a Pareto one": (
        "tails",
        lambda seed: whole_function(seed, _PARETO, _with_light_tails),
    ),
    "the same, seen in `mean()`": (
        "mean",
        lambda seed: whole_function(seed, _PARETO, _with_light_tails),
    ),
    "a 99% bound that is exceeded twice too often": (
        "exceedances",
        lambda seed: one_tail(seed, shift=-0.273),
    ),
    "a constant 99% bound on GARCH returns": (
        "clustering",
        lambda seed: one_tail(seed, volatile=True),
    ),
}


def fails(findings: pd.DataFrame, check: str) -> bool:
    """Tell whether a check fails."""
    return bool(((findings["check"] == check) & (findings["verdict"] == "fail")).any())
