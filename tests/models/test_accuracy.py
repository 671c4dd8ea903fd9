"""Fits on simulated data, against the truth."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from calibqr import cgqr
from tests.simulate import coverage, pinball, skewed, small_fit, true_quantiles, true_shares_below

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
GRID = np.arange(1, 100) / 100
NEW = skewed(3000, seed=10_000)


@pytest.mark.parametrize("method", ["network", "clear"])
def test_quantiles_are_near_the_true_ones(method):
    options = {"bootstraps": 20} if method == "clear" else {}
    fit = cgqr("y ~ .", skewed(4000), method=method, **options)
    found, truth = fit.predict(NEW, LEVELS), true_quantiles(NEW, LEVELS)
    errors = (found - truth).abs().div(0.3 + 0.3 * NEW.x, axis=0).mean()
    assert (errors < [0.2, 0.15, 0.15, 0.2, 0.35]).all()
    assert pinball(NEW.y, found) < 1.03 * pinball(NEW.y, pd.DataFrame(truth, columns=LEVELS))


def test_intervals_cover_and_bounds_hold_over_repeated_splits():
    covered, held = [], []
    for seed in range(60):
        fit = small_fit("network", skewed(400, seed), holdout=0.2475, seed=seed)
        ends = fit.interval(NEW, 0.9)[["lower", "upper"]]
        covered.append(np.diff(true_shares_below(NEW, ends))[0])
        truth = np.abs(true_shares_below(NEW[:800], fit.predict(NEW[:800], GRID)) - GRID).mean()
        held.append(fit.bounds(0.9).bound[["uniform", "holdout"]] >= truth)
    # With 99 holdout rows, one split's coverage has a standard deviation of 0.03.
    assert np.mean(covered) == pytest.approx(0.9, abs=0.012)
    assert (np.mean(held, axis=0) >= 0.9).all()


@pytest.mark.filterwarnings("ignore:.*looks like a code for missing")
def test_wild_values_leave_the_bulk_as_it_was():
    clean = skewed(1500)
    wild = clean.copy()
    wild.loc[:5, "y"], wild.loc[6:11, "x"] = 1e9, -1e12
    losses = [
        pinball(NEW.y, cgqr("y ~ .", data, effort="quick").predict(NEW)) for data in (clean, wild)
    ]
    assert losses[1] < 1.06 * losses[0]


def test_the_line_carries_small_linear_data():
    def linear(rows, seed):
        *x, noise = np.random.default_rng(seed).normal(size=(6, rows))
        return pd.DataFrame(np.transpose(x)).add_prefix("x").assign(y=np.sum(x, axis=0) + noise)

    data, new = linear(300, 0), linear(3000, 1)
    network, line = cgqr("y ~ .", data), cgqr("y ~ .", data, method="linear")
    assert pinball(new.y, network.predict(new)) < 1.04 * pinball(new.y, line.predict(new))


def test_thousands_of_levels_are_learnt_without_dummies():
    rng = np.random.default_rng(0)
    level, effect = rng.integers(4000, size=40_000), rng.normal(0, 2, 4000)
    data = pd.DataFrame({"g": pd.Categorical(level), "y": effect[level] + rng.normal(size=40_000)})
    small_fit(
        "network", data[:300].assign(g=list("abc") * 100), "y ~ g"
    )  # Imports are not counted.
    tracemalloc.start()
    fit = small_fit("network", data, "y ~ g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 4000 / 2  # Dummies of one byte each would take twice this.
    new = pd.DataFrame({"g": np.unique(level)})
    assert np.std(fit.predict(new, 0.5) - effect[new.g]) < 0.6
    y = effect[new.g] + rng.normal(size=len(new))
    assert coverage(y, fit.interval(new, 0.9)) == pytest.approx(0.9, abs=0.03)
