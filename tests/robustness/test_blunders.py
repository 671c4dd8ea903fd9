"""Kinds of data on which a fit can go badly wrong with every check passed."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

from calibqr import cgqr
from calibqr.diagnostics.skill import SKILL_COLUMNS, skill_findings
from reports.datasets import LEVELS
from tests.simulate import METHODS, SMALL_SETTINGS, coverage, pinball, small_fit

pytestmark = pytest.mark.filterwarnings("ignore:Some rows are well outside")
FLEXIBLE = ["network", "clear"]


def fitted(method, formula, data, **arguments):
    settings = {"clear": {"bootstraps": 16}, "linear": SMALL_SETTINGS["linear"], "network": {}}
    return cgqr(formula, data, method=method, **settings[method] | arguments)


def folds_for(seed):
    """One seed has the default. The rest have a single split, which is cheaper and less steady."""
    return None if seed else "auto"


def marginal_loss(train, test):
    flat = np.tile(np.quantile(train.y, LEVELS, method="inverted_cdf"), (len(test), 1))
    return pinball(test.y, pd.DataFrame(flat, columns=LEVELS))


def forest_loss(train, test):
    """The loss of Meinshausen's quantile forest, from the leaves of scikit-learn's."""
    x = pd.get_dummies(pd.concat([train, test]).drop(columns="y")).to_numpy(float)
    forest = RandomForestRegressor(30, min_samples_leaf=5, random_state=0)
    leaves = forest.fit(x[: len(train)], train.y).apply(x)
    order = np.argsort(train.y.to_numpy())
    weights = np.zeros((len(test), len(train)))
    for tree in leaves.T:
        shared = tree[len(train) :, None] == tree[: len(train)][order]
        weights += shared / shared.sum(axis=1, keepdims=True) / 30
    ranks = np.column_stack([(weights.cumsum(axis=1) < level).sum(axis=1) for level in LEVELS])
    return pinball(test.y, pd.DataFrame(train.y.to_numpy()[order][ranks], columns=LEVELS))


@pytest.mark.parametrize(("method", "seed"), [*zip(METHODS, range(3), strict=True), ("linear", 3)])
def test_a_rare_flag_has_its_own_chance_of_a_claim(method, seed):
    rng = np.random.default_rng(seed)
    rare = rng.random(20_000) < 1 / 200
    has_claim = rng.random(20_000) < np.where(rare, 0.6, 0.09)
    y = has_claim * rng.gamma(2, 500, 20_000)
    data = pd.DataFrame({"x": rng.normal(size=20_000), "rare": 1 * rare, "y": y})
    fit = fitted(method, "y ~ x + rare", data)
    chances = 1 - fit.cdf(pd.DataFrame({"x": 0.0, "rare": [0, 1]}), 0)
    assert chances[0] == pytest.approx(0.09, abs=0.015)
    assert chances[1] == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize(("rows", "share"), [(1300, 0.03), (1300, 0.08), (6000, 0.03)])
def test_rare_large_extra_costs_do_not_inflate_the_mean(rows, share):
    rng = np.random.default_rng(rows)
    x, extra = rng.random(rows), (rng.random(rows) < share) * rng.uniform(5, 15, rows)
    data = pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.1, rows) + extra})
    fit = cgqr("y ~ x", data, effort="quick")
    assert fit.mean(data).mean() == pytest.approx(data.y.mean(), rel=0.15)
    assert fit.predict(data, [0.999]).mean().item() < 5 * data.y.max()


def usual_values(kind):
    rng = np.random.default_rng(0)
    item = rng.integers(60, size=5000)
    if kind == "ratings":
        usual = rng.integers(1, 6, 60)
        y = np.where(rng.random(5000) < 0.95, usual[item], rng.integers(1, 6, 5000))
    else:
        usual = rng.uniform(2, 50, 60).round(2)
        y = np.where(rng.random(5000) < 0.9, usual[item], (0.8 * usual[item]).round(2))
    return pd.DataFrame({"item": [f"item {code}" for code in item], "y": y}), usual[item]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["ratings", "prices"])
def test_a_strong_discrete_relation_is_not_taken_for_copies(method, kind):
    data, usual = usual_values(kind)
    fit = fitted(method, "y ~ item", data)
    assert "copies" not in fit.summary().rows
    assert np.isclose(fit.predict(data, 0.5), usual, rtol=0.01).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("levels", "rows"), [(3, 1200), (60, 3600)])
def test_each_series_is_on_its_own_scale(method, levels, rows):
    level = np.arange(rows) % levels
    scale = 100.0 ** (level % 3)
    y = (10 + np.random.default_rng(0).normal(size=rows)) * scale
    data = pd.DataFrame({"s": [f"series {code}" for code in level], "y": y})
    ends = fitted(method, "y ~ s", data).interval(data, 0.9)
    widths = ((ends.upper - ends.lower) / scale).groupby(scale).mean()
    assert widths.tolist() == pytest.approx([2 * 1.645] * 3, rel=0.25)
    assert ((ends.lower <= y) & (y <= ends.upper)).groupby(scale).mean().min() > 0.83


@pytest.mark.parametrize("method", FLEXIBLE)
def test_far_quantiles_allow_for_points_that_training_did_not_see(method):
    rates = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        points = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
        centre = 5 * np.sin(3 * points.a) * points.b
        chosen = rng.integers(150, size=450)
        data = points.iloc[chosen].assign(y=centre[chosen] + 0.1 * rng.normal(size=450))
        fit = fitted(method, "y ~ a + b", data, folds=folds_for(seed))
        with pytest.warns(match="extrapolation of the fitted tail"):
            ends = fit.predict(points, [0.001, 0.999])
        low, high = stats.norm.cdf(ends.sub(centre, axis=0) / 0.1).mean(axis=0)
        rates.append((low + 1 - high) / 0.002)
    assert np.mean(rates) < 2.5


@pytest.mark.parametrize("method", METHODS)
def test_few_skewed_counts_are_never_much_worse_than_ignoring_the_predictors(method):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        activity = rng.gamma(0.4, 2.5, (1160, 1))
        counts = rng.poisson(activity * rng.gamma(0.3, 2, (1160, 11)))
        data = pd.DataFrame(counts[:, 1:]).add_prefix("x").assign(y=counts[:, 0])
        train, test = data[:160], data[160:]
        fit = fitted(method, "y ~ .", train, folds=folds_for(seed))
        assert pinball(test.y, fit.predict(test, LEVELS)) < 1.2 * marginal_loss(train, test)
        assert fit.mean(test).max() < 3 * data.y.max()


def nearly_fixed(kind, rows=1500):
    rng = np.random.default_rng(0)
    if kind == "ratings":
        x = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
        latent = 5 + 1.5 * x.a + np.sin(2 * x.b) + 0.05 * rng.normal(size=rows)
        return x.assign(y=latent.round().clip(1, 5))
    county = rng.choice(85, rows, p=rng.dirichlet(np.ones(85)))
    x = {"name": [f"county {code}" for code in county], "soil": rng.normal(size=85)[county]}
    return pd.DataFrame(x).assign(radon=rng.normal(size=rows), y=county + 1)


@pytest.mark.parametrize("kind", ["ratings", "codes"])
def test_whole_numbers_that_the_predictors_nearly_fix_are_level_with_a_forest(kind):
    data = nearly_fixed(kind)
    train, test = data[:900], data[900:]
    test = test[test.name.isin(train.name)] if kind == "codes" else test
    loss = pinball(test.y, cgqr("y ~ .", train).predict(test, LEVELS))
    assert loss < 1.15 * forest_loss(train, test)


def solar(days, seed):
    hour = np.arange(24 * days) % 24
    sun = np.sin(np.pi * (hour - 6) / 12).clip(0).round(9)
    return pd.DataFrame(
        {"sun": sun, "y": 5 * sun * np.random.default_rng(seed).beta(4, 2, len(sun))}
    )


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_are_certain_do_not_pay_for_narrower_intervals_elsewhere(method):
    later = solar(100, 1).set_axis(range(2400, 4800))
    fit, day = fitted(method, "y ~ sun", solar(100, 0)), later.sun > 0
    assert coverage(later.y[day], fit.interval(later[day], 0.9)) == pytest.approx(0.9, abs=0.05)
    assert fit.track(later, 0.9).covered[day].mean() == pytest.approx(0.9, abs=0.03)


def test_a_loss_above_that_of_ignoring_the_predictors_fails_unless_a_fault_explains_it():
    table = pd.DataFrame([[-0.3, 0.05, -0.4, -0.2, 200]], ["marginal"], SKILL_COLUMNS)
    verdicts = [skill_findings(table, "new", has_faults)[0].verdict for has_faults in (False, True)]
    assert verdicts == ["fail", "note"]


def test_residuals_and_draws_of_single_rows_are_as_random_as_those_of_many():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.poisson(0.7, 3400)})
    fit, new = cgqr("y ~ 1", data[:3000], effort="quick"), data[3000:]
    alone = pd.concat([fit.residuals(new[at : at + 1]) for at in range(len(new))])
    pd.testing.assert_series_equal(alone, fit.residuals(new))
    assert [alone.mean(), alone.std()] == pytest.approx([0, 1], abs=0.15)
    draws = pd.concat([fit.sample(new[at : at + 1]) for at in range(len(new))])
    assert draws[0].mean() == pytest.approx(0.7, abs=0.15)
    repeated = fit.sample(new.loc[[3000] * 4000])[0]
    assert repeated.std() == pytest.approx(0.7**0.5, abs=0.15)


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
@pytest.mark.parametrize("side", ["both", "upper", "lower"])
def test_intervals_nest_in_a_group_that_is_too_small_for_the_higher_levels(side):
    group = np.repeat(list("abc"), [1000, 1000, 15])
    y = np.random.default_rng(0).normal(size=2015) * np.where(group == "c", 3, 1)
    fit = cgqr("y ~ 1", pd.DataFrame({"g": group, "y": y}), folds=5, method="linear")
    fit, new = fit.conformalize(by="g"), pd.DataFrame({"g": list("abcd")})
    ends = np.array([fit.interval(new, level, side=side) for level in (0.5, 0.9, 0.95, 0.9999)])
    assert (ends[1:, :, 1] <= ends[:-1, :, 1]).all()
    assert (ends[1:, :, 2] >= ends[:-1, :, 2]).all()


def with_totals():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(160, 3)), columns=list("abc"))
    data["y"] = 3 + data.a - data.b + rng.normal(size=160)
    return pd.concat([data, data.sum().to_frame("Total").T])


@pytest.mark.parametrize("method", METHODS)
def test_a_row_of_totals_is_left_out(method):
    data = with_totals()
    with pytest.warns(match="Row Total is left out as a row of totals"):
        fit = small_fit(method, data, "y ~ .")
    assert fit.split["Total"] == "dropped"
    assert (fit.nobs, fit.summary().rows["totals"], fit.summary().rows["missing"]) == (160, 1, 0)
    clean = small_fit(method, data[:-1], "y ~ .")
    pd.testing.assert_frame_equal(fit.interval(data[:-1]), clean.interval(data[:-1]))


def test_lines_with_more_columns_than_a_fold_can_check_predict_as_the_folds_did():
    rng = np.random.default_rng(0)
    codes, effects = np.arange(75) % 65, rng.normal(size=65)
    data = pd.DataFrame({"g": [f"level {code}" for code in codes]})
    data["y"] = effects[codes] + rng.normal(size=75)
    fit = small_fit("linear", data, "y ~ g")
    assert fit.predict(data, 0.5).nunique() == 1
    assert fit.params[0.5].nunique() > 30
    assert "predictions ignore the predictors" in " ".join(fit.summary().notes)


def test_one_row_that_moves_the_lines_or_sets_the_width_is_named():
    data = with_totals()
    data.loc["Total"] *= 0.9  # No longer the exact sums.

    def named(train, holdout):
        fit = fitted("linear", "y ~ .", train, validation=0, holdout=holdout)
        return " ".join(fit.summary().findings.query("check == 'influence'").message)

    assert re.search(r"One training row moves .* It is row Total", named(data[24:], data[:24]))
    assert re.search(r"makes 95% intervals .* It is row Total", named(data[:-24], data[-24:]))
    assert named(data[24:-1], data[:24]) == ""


def test_a_forecast_of_a_drifting_seasonal_series_is_no_worse_with_time():
    ratios = []
    for seed in range(16):  # One seed's ratio has a standard deviation of about 0.1.
        rng, day = np.random.default_rng(seed), np.arange(2190)
        data = pd.DataFrame({"day": day, "yday": day % 365, "weekday": day % 7})
        data["y"] = np.sin(data.yday / 58) - (data.weekday > 4) - 2 * (data.yday > 355)
        data["y"] += day / 1000 + np.cumsum(rng.normal(0, 0.01, 2190)) + rng.normal(0, 0.2, 2190)
        past, future = data[:1825], data[1825:]
        fits = (
            cgqr("y ~ day + yday + weekday", past, time=time, effort="quick")
            for time in ("day", None)
        )
        timed, plain = (pinball(future.y, fit.predict(future)) for fit in fits)
        ratios.append(timed / plain)
    assert stats.gmean(ratios) < 1.05
