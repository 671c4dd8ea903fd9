"""The fitting arguments against each other: any mix gives a sound fit, or our error."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from calibqr import load
from tests.simulate import METHODS, skewed, small_fit

ARGUMENTS = {"folds": 3, "time": "day", "groups": "site", "weights": "w"}
SWITCHES = [*ARGUMENTS, "zeros", "conformalize"]
ENDS = ("neither", "both")
LEVELS = [0.001, 0.05, 0.3, 0.5, 0.7, 0.95, 0.999]


def mixes():
    """Yield a quarter of the mixes, dealt among the methods. Any three switches meet every way."""
    every = itertools.product([False, True], repeat=len(SWITCHES))
    quarter = [mix for mix in every if sum(mix[:4]) % 2 == sum(mix[2:]) % 2 == 0]
    for i, mix in enumerate(quarter):
        chosen = list(itertools.compress(SWITCHES, mix))
        method = METHODS[i % len(METHODS)]
        yield pytest.param(method, chosen, id="-".join([method, *chosen]))


def rows(count, seed, zeros, start):
    rng, data = np.random.default_rng(seed), skewed(count, seed)
    return data.assign(
        y=np.exp(data.y / 3) * (rng.random(count) < 0.6) if zeros else data.y,
        day=pd.date_range(start, periods=count),
        site=1000 * seed + rng.integers(600, size=count),
        w=rng.uniform(0.5, 2, count),
    )


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
@pytest.mark.parametrize(("method", "chosen"), list(mixes()))
def test_any_mix_gives_ordered_quantiles_and_a_true_summary(method, chosen, tmp_path):
    zeros = "zeros" in chosen
    data, new = rows(2000, 0, zeros, "2016-01-01"), rows(2000, 1, zeros, "2022-01-01")
    fit = small_fit(method, data, **{k: v for k, v in ARGUMENTS.items() if k in chosen})
    if "conformalize" in chosen:
        fit = fit.conformalize()
    quantiles, ends = fit.predict(new, LEVELS), fit.interval(new, 0.8)
    assert (np.diff(quantiles, axis=1) >= 0).all()
    # Three standard errors, from the rows that size the interval and from the new ones.
    margin = 3 * np.sqrt(0.16 * (1 / fit.bounds().n[["uniform", "holdout"]].max() + 1 / len(new)))
    surely, possibly = (new.y.between(ends.lower, ends.upper, each).mean() for each in ENDS)
    assert surely - margin < 0.8 < possibly + margin

    text = str(fit.summary())
    if set(chosen) & {"time", "groups", "weights"} or chosen == ["folds", "zeros"]:
        assert "approximate" in text.lower()
    assert ("point mass" in text) == zeros

    loaded = load(fit.save(tmp_path / "fit"))
    assert_frame_equal(loaded.predict(new, LEVELS), quantiles)
    assert_frame_equal(loaded.interval(new, 0.8), ends)
    assert str(loaded.summary()) == text
    if len(chosen) >= 5:
        assert fit.formula in loaded.report(tmp_path / "fit.html").read_text("utf-8")
