"""Coverage of totals, of effects on the mean and on a chance, and of decompositions.

Also the errors of the check for shift, and how closely a mean follows an exposure.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import stats

from calibqr import cgqr
from reports import harness

HERE = Path(__file__).parent
_NEW_ROWS, _DRAWS, _TRUTH_ROWS = (1, 10, 300, 20_000), 100, 400_000
Generator = np.random.Generator
Record = dict[str, Any]


def _predictors(rows: int, rng: Generator) -> pd.DataFrame:
    region = rng.choice(list("abcd"), rows, p=[0.4, 0.3, 0.2, 0.1])
    x = rng.normal(size=rows) + 0.5 * (region == "d")
    return pd.DataFrame({"x": x, "z": rng.random(rows), "region": region})


def _centre(rows: pd.DataFrame) -> np.ndarray:
    return (np.sin(rows.x) + rows.x * rows.z + 0.5 * (rows.region == "d")).to_numpy()[:, None]


def _shocked(rows: pd.DataFrame, shape: tuple[int, int], rng: Generator) -> np.ndarray:
    codes = pd.factorize(rows.unit)[0]
    shocks = rng.normal(0, 0.5, (codes.max() + 1, shape[1]))[codes]
    return _centre(rows) + shocks + rng.normal(size=shape)


# Each draws responses of some shape, (rows, draws), and comes with its rows and arguments.
PROCESSES: dict[str, tuple[Callable[..., np.ndarray], int, dict[str, str]]] = {
    "normal, 300 rows": (
        lambda d, s, r: _centre(d) + (0.5 + d[["z"]].values) * r.normal(size=s),
        300,
        {},
    ),
    "skewed": (lambda d, s, r: np.exp(_centre(d) / 2 + 0.7 * r.normal(size=s)), 3000, {}),
    "claims": (
        lambda d, s, r: (
            (r.random(s) < 0.08 * np.exp(_centre(d).clip(max=3) / 2))
            * stats.genpareto(0.35).rvs(s, random_state=r)
            * 1000
        ),
        8000,
        {},
    ),
    "in groups": (_shocked, 2000, {"groups": "unit"}),
    "at shared times": (_shocked, 2000, {"time": "unit"}),
}


def totals(seed: int) -> Iterator[Record]:
    """Score totals of several sizes, and of one region, against many draws of the truth."""
    for name, (draw, size, roles) in PROCESSES.items():
        rng = np.random.default_rng([seed, 40])
        train = _predictors(size, rng).assign(unit=np.arange(size) // 25)
        fit = cgqr("y ~ x + z + region", train.assign(y=draw(train, (size, 1), rng)), **roles)
        new = _predictors(max(_NEW_ROWS), rng)
        new["unit"] = size + np.arange(len(new)) // 25
        asked = {f"{n:,}": new[:n] for n in _NEW_ROWS} | {"a region": new[new.region == "d"]}
        for label, rows in asked.items():
            truth = draw(rows, (len(rows), _DRAWS), rng).sum(axis=0)
            _, lower, upper = fit.total(rows, 0.9).iloc[0]
            passed = np.mean(truth > fit.total(rows, 0.995, side="upper").upper.iloc[0])
            covered = np.mean((lower <= truth) & (truth <= upper))
            yield {"process": name, "rows": label, "covered": covered, "passed": passed}


def _covered(case: str, table: pd.DataFrame, truth: Any) -> Iterator[Record]:
    for is_inside in (table.lower <= truth) & (truth <= table.upper):
        yield {"case": case, "covered": is_inside}


def _wages(rows: pd.DataFrame, group: Any, noise: np.ndarray) -> np.ndarray:
    centre = 0.3 * np.sin(rows.x) + 0.4 * (rows.z > 0.5) + group * (0.2 - 0.1 * rows.x)
    return np.exp(centre + (0.4 + 0.1 * group) * noise).to_numpy()


def _workers(count: int, rng: Generator) -> tuple[pd.DataFrame, np.ndarray]:
    group = rng.integers(2, size=count)
    rows = pd.DataFrame({"g": group, "x": rng.normal(0.6 * group), "z": rng.random(count)})
    return rows, rng.normal(size=count)


def effects(seed: int) -> Iterator[Record]:
    """Score effects and decompositions against their values in a large population."""
    rng, (every, noise) = (
        np.random.default_rng([seed, 41]),
        _workers(_TRUTH_ROWS, np.random.default_rng(0)),
    )
    ends = [_wages(every, group, noise) for group in (0, 1)]
    moved = [_wages(every.assign(x=every.x + step), every.g, noise) for step in (-0.1, 0.1)]

    def true(of: Callable[[np.ndarray], np.ndarray]) -> list[float]:
        return [np.mean(of(ends[1]) - of(ends[0])), np.mean(of(moved[1]) - of(moved[0])) / 0.2]

    levels, is_other = [0.1, 0.5, 0.9], every.g == 1
    parts = ends[0][~is_other], ends[0][is_other], ends[1][is_other]
    first, middle, last = (np.quantile(each, levels) for each in parts)
    split = np.column_stack([last - first, middle - first, last - middle]).ravel()
    for size, method in ((400, "network"), (3000, "network"), (1000, "linear")):
        rows, own = _workers(size, rng)
        rows["y"], label = _wages(rows, rows.g, own), f"{method}, {size:,} rows"
        fit, terms = cgqr("y ~ g + x + z", rows, method=method), ["g", "x"]
        yield from _covered(
            f"mean; {label}", fit.marginal_effects(terms, of="mean"), true(np.array)
        )
        table = fit.marginal_effects(terms, above=1.5)
        yield from _covered(f"above; {label}", table, true(lambda y: 1.0 * (y > 1.5)))
        table = fit.decompose("g", levels)
        for part, own_rows in table.groupby("part"):
            yield from _covered(f"{part}; {label}", own_rows, split[own_rows.index])
        limit = rng.uniform(0.5, 4 + 2 * (rows.x > 0))
        rows = rows.assign(seen=rows.y <= limit, y=np.minimum(rows.y, limit))
        fit = cgqr("Surv(y, seen) ~ g + x + z", rows, method=method)
        table, end = fit.marginal_effects(terms, above=1.5), fit._state.model.outcome.reach[1]
        yield from _covered(f"above, censored; {label}", table, true(lambda y: 1.0 * (y > 1.5)))
        table = fit.marginal_effects(terms, of="mean")
        yield from _covered(
            f"mean, censored; {label}", table, true(lambda y, end=end: y.clip(0, end))
        )


def exposures(seed: int) -> Iterator[Record]:
    """Measure what doubling the exposure does to the mean, and the error in the chance of none."""
    rng = np.random.default_rng([seed, 42])
    rows = _predictors(5000, rng).assign(years=rng.uniform(0.1, 1, 5000))
    new, rate = rows[:500].assign(years=0.4), 0.3 * np.exp(_centre(rows)[:, 0] / 3)
    counts = rng.poisson(rate * rows.years)
    responses = {"counts": counts, "amounts": rng.gamma(2 * counts, 500)}
    responses["no zeros"] = rng.gamma(20 * rate * rows.years + 0.5)
    for name, y in responses.items():
        for method in ("network", "linear"):
            fit = cgqr("y ~ x + z + offset(log(years))", rows.assign(y=y), method=method)
            ratios = fit.mean(new.assign(years=0.8)) / fit.mean(new)
            level = fit.mean(rows[:2000]).mean() / y.mean()
            found = {"least ratio": ratios.min(), "greatest ratio": ratios.max(), "level": level}
            yield {"case": f"{name}; {method}"} | found


def shifts(seed: int) -> Iterator[Record]:
    """Check 1,000 new rows as they are, and with each predictor moved by half its s.d."""
    rng = np.random.default_rng([seed, 43])

    def drawn(count: int) -> pd.DataFrame:
        rows = _predictors(count, rng).assign(income=rng.lognormal(size=count))
        return rows.assign(z=rows.z.mask(rng.random(count) < 0.1), visits=rng.poisson(2, count))

    for size in (300, 3000):
        train = drawn(size)
        fit = cgqr("y ~ .", train.assign(y=train.x + rng.normal(size=size)), effort="quick")
        for name in (None,) * 10 + ("x", "z", "income", "visits"):
            new = drawn(1000)
            new = new.assign(**{name: new[name] + new[name].std() / 2}) if name else new
            failed = fit.evaluate(new).shift.query("verdict == 'fail'").term
            case = f"{'a moved predictor is named' if name else 'a false alarm'}; {size:,} rows"
            yield {"case": case, "share": name in set(failed) if name else len(failed) > 0}


def _kept(study: Callable[[int], Iterator[Record]], seed: int) -> list[Record]:
    with warnings.catch_warnings(action="ignore"):
        return harness.resumable(HERE, f"{study.__name__}-{seed}", lambda: list(study(seed)))


def records(study: Callable[[int], Iterator[Record]], seeds: range) -> pd.DataFrame:
    """Return a study's records over some seeds."""
    done = joblib.Parallel(n_jobs=-1)(joblib.delayed(_kept)(study, seed) for seed in seeds)
    return pd.DataFrame([record for each in done for record in each])


def _percents(values: pd.Series, rows: pd.Series, columns: pd.Series) -> pd.DataFrame:
    means = pd.crosstab(rows, columns, values, aggfunc="mean").loc[rows.unique(), columns.unique()]
    return (100 * means).map("{:.1f}".format).rename_axis(index=None, columns=None)


def _by_case(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    keys = runs.case.str.split("; ", expand=True)
    return _percents(runs[column], keys[0], keys[1])


def tables(first: int, count: int) -> dict[str, pd.DataFrame]:
    """Return the study's tables, from `count` seeds."""
    seeds = range(first, first + count)
    runs = records(totals, seeds)
    doubled = records(exposures, seeds[:3]).groupby("case", sort=False)
    extremes = doubled.agg({"least ratio": "min", "greatest ratio": "max", "level": "mean"})
    return {
        "totals": _percents(runs.covered, runs.process, runs.rows),
        "far totals": _percents(runs.passed, runs.process, runs.rows),
        "averages": _by_case(records(effects, seeds), "covered"),
        "exposure": extremes.rename_axis(None).map("{:.2f}".format),
        "shift": _by_case(records(shifts, seeds), "share"),
    }


if __name__ == "__main__":
    harness.parser(__doc__).parse_args()
    harness.publish(HERE, **tables(1000, 30))
