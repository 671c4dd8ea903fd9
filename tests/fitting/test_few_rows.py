"""Few rows, and rows that are copies of one another."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrWarning, cgqr
from tests.simulate import METHODS, coverage, pinball, skewed, small_fit


def linear(rows, seed):
    *x, noise = np.random.default_rng(seed).normal(size=(4, rows))
    return pd.DataFrame(np.transpose(x)).add_prefix("x").assign(y=x[0] + noise)


NEW = linear(2000, 999).query("x0.abs() < 2.5 and x1.abs() < 2.5 and x2.abs() < 2.5")


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
def test_intervals_on_forty_rows_cover_as_stated():
    fits = (small_fit("linear", linear(40, seed), "y ~ .", seed=seed) for seed in range(16))
    covered = [coverage(NEW.y, fit.interval(NEW, 0.9)) for fit in fits]
    assert 0.87 < np.mean(covered) < 0.94
    assert min(covered) > 0.7


def test_the_seed_hardly_moves_an_interval_on_a_hundred_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(111, 3)), columns=list("abc"))
    data["y"] = np.exp(
        3.4 + 0.2 * data.a - 0.3 * data.b + 0.5 * data.c + 0.4 * rng.normal(size=111)
    ).round()
    new = {"a": 0.2, "b": -0.8, "c": 1.0}
    ends = pd.concat([cgqr("y ~ .", data, seed=seed).interval(new, 0.9) for seed in range(3)])
    assert (ends.max() - ends.min() < 0.2 * (ends.upper - ends.lower).mean()).all()


def test_centile_curves_on_three_hundred_rows_are_smooth_and_stable():
    rng = np.random.default_rng(0)
    age = 17 * rng.beta(0.6, 1.3, 314)

    def centre(age):
        return 3.4 - 0.35 * np.log1p(8 * age) - 0.03 * age

    data = pd.DataFrame({"age": age, "y": np.exp(centre(age) + 0.28 * rng.normal(size=314))})
    new = pd.DataFrame({"age": np.linspace(0.5, 14, 28)})

    def is_smooth_and_true(seed, **options):
        curves = np.log(cgqr("log(y) ~ age", data, seed=seed, **options).predict(new, [0.5, 0.97]))
        errors = (curves.sub(centre(new.age), axis=0) - [0, 1.88 * 0.28]).abs().max()
        return (errors < [0.2, 0.35]).all() and curves[0.5].diff().max() < 0.05

    # On about one single split in eight, so few validation rows prefer the flexible run by chance.
    wiggly = [seed for seed in range(9) if not is_smooth_and_true(seed, folds=None)]
    assert len(wiggly) <= 3
    assert all(is_smooth_and_true(seed) for seed in {0, *wiggly})


def test_one_miss_in_a_narrow_row_does_not_open_every_interval():
    def salaries(rows, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, rows))
        return pd.DataFrame({"x": x, "y": np.exp(6 + 0.8 * x.clip(-2, 2) + 0.35 * noise)})

    data, new = salaries(210, 0), salaries(500, 1).query("x.abs() < 2")
    clean = cgqr("y ~ x", data, folds=None)
    data.loc[data.x[clean.split == "holdout"].idxmin(), "y"] = 2000
    missed = cgqr("y ~ x", data, folds=None)
    widths = [fit.interval(new).eval("upper - lower").mean() for fit in (clean, missed)]
    # The row is about 1,900 above its interval, and the guarantee needs it covered.
    assert widths[1] < widths[0] + 2800


def test_a_few_ties_at_the_lowest_value_are_no_floor():
    y = np.repeat(np.arange(3, 13), [5, 7, 12, 16, 18, 16, 12, 9, 7, 4])
    data = linear(106, 0).assign(y=y)
    assert "never below" not in small_fit("network", data, "y ~ x0").summary().scale


@pytest.mark.parametrize("method", METHODS)
def test_the_default_eps_never_warns_of_itself(method):
    assert "noise floor" not in str(small_fit(method, skewed(130)).summary())
    with pytest.warns(CalibqrWarning, match="noise floor"):
        small_fit(method, skewed(130), eps=0.04)


def test_the_fallback_on_few_rows_does_no_harm():
    ratios, settings = [], {"eps": 0.001, "slack": 0, "effort": "quick", "folds": None}
    for seed in range(6):
        with pytest.warns(CalibqrWarning, match="noise floor"):
            fit = cgqr("y ~ .", linear(200, seed), seed=seed, **settings)
        assert fit.candidates.recalibrated.any()
        rows = NEW.query("x0.abs() < 2 and x1.abs() < 2 and x2.abs() < 2")
        ratios.append(
            pinball(rows.y, fit.predict(rows)) / pinball(rows.y, fit.select(0.5).predict(rows))
        )
    assert np.mean(ratios) < 1.01


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rows", "times", "folds"), [(300, 5, None), (60, 10, "auto")])
def test_copies_stay_in_one_part_and_count_once(method, rows, times, folds):
    once = linear(rows, 0)
    stacked = pd.concat([once] * times)
    fit, plain = (small_fit(method, data, "y ~ .", folds=folds) for data in (stacked, once))
    assert fit.split.groupby(level=0).nunique().max() == 1
    assert fit.folds.groupby(level=0).nunique().max() <= 1
    assert fit.nobs == len(stacked)
    assert fit.bounds().n.equals(plain.bounds().n)
    pd.testing.assert_frame_equal(fit.interval(NEW, 0.9), plain.interval(NEW, 0.9))
    assert f"{len(stacked) - rows:,} rows are copies" in " ".join(fit.summary().notes)


def test_uneven_copies_keep_their_weight():
    once = linear(200, 0)
    counts = 1 + np.arange(200) % 4
    repeated = small_fit("linear", once.loc[once.index.repeat(counts)], "y ~ .", holdout=0)
    weighted = small_fit("linear", once, "y ~ .", holdout=0, weights=counts)
    pd.testing.assert_frame_equal(repeated.params, weighted.params)


@pytest.mark.parametrize("response", ["rating", "count", "claim", "rounded"])
def test_rows_that_are_equal_by_chance_are_left_alone(response):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(4, size=(2000, 3)), columns=list("abc"))
    signal, noise = data.sum(axis=1), rng.normal(size=2000)
    data["y"] = {
        "rating": np.clip(signal / 2 + noise, 1, 5).round(),
        "count": rng.poisson(np.exp(signal / 3 - 2)),
        "claim": np.where(signal + noise > 7, rng.gamma(2, 500, 2000), 0),
        "rounded": (10 * signal + noise).round(),
    }[response]
    assert "copies" not in small_fit("network", data, "y ~ .").summary().rows


@pytest.mark.parametrize("early", [[0.5], [0.5, 1.5], [0.5, 1.5, 0.9]], ids=len)
@pytest.mark.parametrize("method", ["network", "clear"])
def test_early_folds_with_hardly_a_response_off_the_floor_do_not_widen_intervals(method, early):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(240, 3)), columns=["x", "z", "u"]).assign(t=range(240))
    rows["y"] = (0.5 + rows.x + rng.normal(size=240)).clip(0)
    rows.loc[:15, "y"] = np.append(early, np.zeros(16 - len(early)))
    fit = small_fit(method, rows[:40], "y ~ x + z + u", time="t")
    # The true upper ends are near 2, and the largest response is under 5.
    assert fit.interval(rows[40:], 0.9).upper.median() < 20
    assert fit.predict(rows[40:], 0.95).median() < 20
