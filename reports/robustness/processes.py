"""Seeded random processes whose true quantile function is known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtri

from reports.robustness.cases import Case

Draw = Callable[[np.random.Generator, int], np.ndarray]

PREDICTORS = (
    "normal",
    "uniform",
    "skewed",
    "few values",
    "factor",
    "many levels",
    "rare",
    "counts",
)
NOISES = ("none", "normal", "heavy", "skewed", "two humps", "unequal")
RESPONSES = ("continuous", "positive", "counts", "ratings", "zeros", "floor", "scales")
_PILOT_ROWS = 4000
_HUMPS = np.linspace(-2.5, 2.5, 2001)
_HUMPS_CDF = 0.6 * stats.norm.cdf(_HUMPS, -0.8, 0.25) + 0.4 * stats.norm.cdf(_HUMPS, 1.2, 0.25)
_NOISE_QUANTILES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.zeros_like,
    "normal": ndtri,
    "unequal": ndtri,
    # Tukey's lambda law, whose tails are as heavy as those of Student's t on three degrees.
    "heavy": lambda u: 1.2 * ((1 - u) ** (-1 / 3) - u ** (-1 / 3)),
    "skewed": lambda u: np.exp(0.8 * ndtri(u)) - 1,
    "two humps": lambda u: np.interp(u, _HUMPS_CDF, _HUMPS),
}


def _predictor(kind: str, rng: np.random.Generator) -> Draw:
    """Return a way to draw one column. A factor is drawn as whole numbers."""
    if kind in ("factor", "many levels"):
        levels = rng.integers(2, 8) if kind == "factor" else rng.integers(20, 120)
        shares = rng.dirichlet(np.full(levels, 3.0))
        return lambda random, rows: random.choice(levels, rows, p=shares)
    spread, values, chance = rng.uniform(0.5, 1.5), rng.integers(3, 8), 10 ** rng.uniform(-2.3, -1)
    return {
        "normal": lambda random, rows: random.normal(size=rows),
        "uniform": lambda random, rows: random.uniform(0, 100, rows),
        "skewed": lambda random, rows: random.lognormal(0, spread, rows),
        "few values": lambda random, rows: random.integers(values, size=rows),
        "rare": lambda random, rows: 1 * (random.random(rows) < chance),
        "counts": lambda random, rows: random.negative_binomial(0.3, 0.15, rows),
    }[kind]


def _effect(kind: str, pilot: np.ndarray, rng: np.random.Generator) -> Callable[..., np.ndarray]:
    """Return a random effect of one column, of about unit size."""
    if kind in ("factor", "many levels"):
        by_level = rng.normal(size=200)
        return lambda x: by_level[x]
    if kind == "rare":
        return lambda x: 2.0 * x
    values = np.sort(pilot)
    phase, frequency, cut = rng.uniform(0, 6), rng.uniform(3, 9), rng.uniform(0.3, 0.8)

    def rank(x: np.ndarray) -> np.ndarray:
        return (values.searchsorted(x) + values.searchsorted(x, "right")) / (2 * len(values))

    shapes = (
        lambda x: x,
        lambda x: x,
        rank,
        lambda x: np.sin(phase + frequency * rank(x)),
        lambda x: 1.0 * (rank(x) > cut),
    )
    shape = shapes[rng.integers(len(shapes))]
    mean, size = shape(pilot).mean(), shape(pilot).std() or 1.0
    return lambda x: (shape(x) - mean) / size


class Process:
    """A population of rows, with the size of a sample and the arguments to fit it with."""

    def __init__(self, seed: int, most_rows: int = 20_000) -> None:
        rng = np.random.default_rng([seed, 0])
        self.seed, self.rows = seed, round(30 * (most_rows / 30) ** rng.random())
        self.noise, self.response = str(rng.choice(NOISES)), str(rng.choice(RESPONSES))
        self.kinds = rng.choice(PREDICTORS, rng.integers(1, 9)).tolist()
        if self.response == "scales" or self.noise == "unequal":
            self.kinds[0] = str(rng.choice(["factor", "factor", "many levels"]))
        self._columns = [_predictor(kind, rng) for kind in self.kinds]
        pilot = np.array([draw(rng, _PILOT_ROWS) for draw in self._columns], dtype=object)
        # A designed experiment repeats a fixed set of points.
        self._points = max(10, self.rows // rng.integers(2, 9)) if rng.random() < 0.15 else None
        self._effects = [
            _effect(kind, np.array(column.tolist()), rng)
            for kind, column in zip(self.kinds, pilot, strict=True)
        ]
        is_useful = np.append(True, rng.random(len(self.kinds) - 1) < 0.65)
        self._slopes = rng.normal(size=len(self.kinds)) * is_useful
        self._interaction = rng.normal() * (len(self.kinds) > 1 and rng.random() < 0.4)
        self._noise_size = float(rng.choice([0.1, 0.3, 1.0, 2.0]))
        self._level_noise = np.exp(rng.normal(0, 0.8, 200))
        self._level_scale = 10.0 ** (rng.uniform(0.5, 2) * rng.integers(3, size=200))
        self._offset, self._unit = rng.uniform(-1, 1), 10 ** rng.uniform(-3, 4)
        self.arguments: dict[str, Any] = {
            "method": str(rng.choice(["network", "clear", "linear"], p=[0.8, 0.1, 0.1]))
        }
        if rng.random() < 0.15:
            self.arguments["folds"] = 5
        if rng.random() < 0.15:
            self.arguments["weights"] = "w"

    def __str__(self) -> str:
        points = " on repeated points" * (self._points is not None)
        return (
            f"{self.rows:,} rows{points}; {self.response} response; {self.noise} noise; "
            f"{', '.join(self.kinds)}"
        )

    def _predictors(self, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
        if self._points is None:
            return [draw(rng, rows) for draw in self._columns]
        fixed, chosen = np.random.default_rng([self.seed, 1]), rng.integers(self._points, size=rows)
        return [draw(fixed, self._points)[chosen] for draw in self._columns]

    def _quantiles(self, columns: list[np.ndarray], u: np.ndarray, shift: Any = 0) -> np.ndarray:
        """Return each row's true quantiles at the levels `u`, of shape (rows, levels).

        `shift` is added to each row's signal, which is otherwise of about unit size.
        """
        effects = [effect(x) for effect, x in zip(self._effects, columns, strict=True)]
        signal = self._slopes @ np.array(effects) + self._interaction * effects[0] * effects[-1]
        signal = signal[:, None] / np.hypot(np.linalg.norm(self._slopes), self._interaction)
        signal, size = signal + np.reshape(shift, (-1, 1)), self._noise_size
        if self.noise == "unequal":
            size = size * self._level_noise[columns[0], None]
        if self.response == "counts":
            mean = np.exp(1.5 * self._offset + 2 * np.tanh(signal / 2))
            if self.noise in ("none", "normal"):
                return stats.poisson.ppf(u, mean)
            return np.floor(np.log1p(-u) / np.log(mean / (1 + mean)))  # Geometric counts.
        if self.response == "zeros":
            chance = expit(1.5 * self._offset - 0.5 + signal)
            within = ((u - 1 + chance) / chance).clip(1e-9)
            amount = np.exp(np.tanh(signal / 2) + min(self._noise_size, 1) * ndtri(within))
            return self._unit * np.where(u > 1 - chance, amount, 0)
        latent = signal + size * _NOISE_QUANTILES[self.noise](u)
        if self.response == "ratings":
            return np.round(3 + 2 * self._offset + 1.3 * latent).clip(1, 5)
        if self.response == "positive":
            latent = np.exp(3 * np.arcsinh(latent / 3) / np.hypot(1, self._noise_size))
        elif self.response == "floor":
            latent = np.maximum(latent, self._offset - 0.5)
        elif self.response == "scales":
            latent = (10 + latent) * self._level_scale[columns[0], None]
        return self._unit * latent

    def _frame(self, columns: list[np.ndarray]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                f"x{j}": [f"level {code}" for code in x] if "level" in k or k == "factor" else x
                for j, (k, x) in enumerate(zip(self.kinds, columns, strict=True))
            }
        )

    def case(self, test_rows: int = 1500, draws: int = 24) -> Case:
        """Return a sample, and fresh rows that each have many responses."""
        rng = np.random.default_rng([self.seed, 2])
        columns, fresh = self._predictors(self.rows, rng), self._predictors(test_rows, rng)
        y = self._quantiles(columns, rng.random((self.rows, 1)))[:, 0]
        train = self._frame(columns).assign(y=y)
        if "weights" in self.arguments:
            train["w"] = rng.lognormal(0, 0.5, self.rows)
        # One draw from each of equally likely ranges, which steadies every score.
        u = (np.arange(draws) + rng.random((test_rows, draws))) / draws
        responses = self._quantiles(fresh, u)
        case = Case(str(self), train, self._frame(fresh), responses, self.arguments)
        return case.with_seen_levels()

    def monotone_case(self) -> Case | None:
        """Return the case with up to two of its true constraints, or None if it has none."""
        rng, monotone = np.random.default_rng([self.seed, 5]), {}
        columns = self._predictors(60, rng)
        for j, kind in enumerate(self.kinds):
            if kind in ("factor", "many levels") or len(monotone) == 2:
                continue
            path = np.unique(self._columns[j](rng, 200))
            moved = [x.repeat(len(path)) for x in columns]
            moved[j] = np.tile(path, 60)
            truth = self._quantiles(moved, np.array([[0.1, 0.5, 0.9]])).reshape(60, len(path), -1)
            steps = np.diff(truth, axis=1)
            if (steps > 0).any() != (steps < 0).any():
                monotone[f"x{j}"] = 1 if (steps > 0).any() else -1
        arguments, description = self.arguments | {"monotone": monotone}, f"{self}; {monotone}"
        return (
            replace(self.case(), description=description, arguments=arguments) if monotone else None
        )

    def dependent_case(self, by_time: bool, test_rows: int = 1500, draws: int = 24) -> Case:
        """Return a case whose rows share the effect of a group, or the shock of a time.

        A third of the test rows are of new groups, and all are of new times.
        """
        rng = np.random.default_rng([self.seed, 4])
        count = int(np.clip(self.rows // rng.integers(2, 100), 10, 200))
        spread, is_skewed = rng.choice([0, 0.3, 1, 2]), rng.random() < 0.3
        size = count + test_rows
        effects = spread * (rng.exponential(size=size) - 1 if is_skewed else rng.normal(size=size))
        units = rng.choice(count, self.rows, p=rng.dirichlet(np.full(count, 2.0)))
        is_new = by_time | (rng.random(test_rows) < 1 / 3)
        others = np.where(is_new, np.arange(count, size), rng.choice(units, test_rows))
        columns, fresh = self._predictors(self.rows, rng), self._predictors(test_rows, rng)
        y = self._quantiles(columns, rng.random((self.rows, 1)), effects[units])[:, 0]
        train, test = self._frame(columns).assign(y=y), self._frame(fresh)
        if "weights" in self.arguments:
            train["w"] = rng.lognormal(0, 0.5, self.rows)
        u = (np.arange(draws) + rng.random((test_rows, draws))) / draws
        description = f"{self}; {count} {'times' if by_time else 'groups'} of spread {spread:g}"
        responses = self._quantiles(fresh, u, effects[others])
        case = Case(description, train, test, responses, self.arguments, units=count)
        if by_time:
            timed = {"train": train.assign(t=units), "arguments": self.arguments | {"time": "t"}}
            return replace(case, **timed).with_seen_levels()
        # Only the forest needs the new groups to share one name.
        names = np.char.add("group ", units.astype(str))
        asked = np.where(is_new, "new", np.char.add("group ", others.astype(str)))
        case = replace(case, test=test.assign(g=names[0]), train=train.assign(g=names))
        case = case.with_seen_levels()
        return replace(
            case, test=case.test.assign(g=asked[case.test.index]), formula="y ~ . + (1 | g)"
        )

    def censored_case(self) -> Case:
        """Return the same case with its responses censored on the right, on the left or both.

        The limits are drawn from each row's own distribution, so they depend on the predictors.
        """
        case, rng = self.case(), np.random.default_rng([self.seed, 3])
        columns = self._predictors(self.rows, np.random.default_rng([self.seed, 2]))
        kind, share = str(rng.choice(["right", "left", "interval"])), rng.uniform(0.15, 0.6)
        levels = rng.random((self.rows, 4 if kind == "interval" else 1))
        if kind != "interval":  # The response is beyond such a level with chance `share`.
            levels = levels ** (share / (1 - share))
        limits = self._quantiles(
            columns, (1 - levels if kind == "left" else levels).clip(1e-9, 1 - 1e-9)
        )
        y = case.train.y.to_numpy()
        low = np.where(limits < y[:, None], limits, -np.inf).max(axis=1)
        high = np.where(limits > y[:, None], limits, np.inf).min(axis=1)
        is_exact = {"right": np.isinf(low), "left": np.isinf(high)}.get(kind)
        if is_exact is None:
            is_exact = (limits == y[:, None]).any(axis=1) | (rng.random(self.rows) > share)
        train = case.train.assign(low=np.where(is_exact, y, low), high=np.where(is_exact, y, high))
        arguments = case.arguments | {
            "method": case.arguments["method"].replace("clear", "network")
        }
        description = f"{self}; {1 - is_exact.mean():.0%} {kind}-censored"
        formula = 'Surv(low, high, type="interval2") ~ . - y'
        return Case(description, train, case.test, case.responses, arguments, formula)
