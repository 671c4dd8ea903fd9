"""A search for violations of `monotone=`, on fits whose free forms have many."""

import numpy as np
import pandas as pd
import pytest

import calibqr
from calibqr import CalibqrError, cgqr
from calibqr.sklearn import CGQRegressor

pytestmark = pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")

LEVELS = [1e-12, 0.001, 0.05, 0.37, 0.5, 0.9, 0.999, 1 - 1e-9]
GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
QUICK = {"effort": "quick", "folds": None}
PATHS = {
    "a": np.linspace(-4, 8, 90),
    "b": np.linspace(-5, 5, 90),
    "day": pd.date_range("2019-06-01", "2021-06-01", 90),
    "grade": pd.Categorical(GRADES.categories, dtype=GRADES),
}


def rows(count, seed):
    """Return rows whose centre, spread and chance of a zero all go up and down."""
    rng = np.random.default_rng(seed)
    a, b, days = rng.uniform(0, 4, count), rng.normal(size=count), rng.integers(365, size=count)
    grade, site = rng.integers(4, size=count), rng.integers(30, size=count)
    centre = 0.3 * a + np.sin(3 * a) + a * np.cos(b) / 3 + np.sin(days / 30) + grade % 2 + site % 3
    y = centre + (1 + 0.8 * np.sin(2 * a + b)) * rng.standard_t(4, count) / 2
    columns = {"a": a, "b": b, "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")}
    columns |= {"grade": pd.Categorical.from_codes(grade, dtype=GRADES), "site": site, "y": y}
    is_zero = rng.random(count) < 0.4 + 0.3 * np.sin(2 * a)
    return pd.DataFrame(columns).assign(
        claim=np.where(is_zero, 0, np.exp(y / 3)),
        share=((y - 0.5) / 3).clip(0, 1),
        change=np.where(is_zero, 0, y - 2),
        count=rng.poisson(np.exp(centre / 2)),
        seen=np.exp(y / 3) < 2.5,
        gappy=np.where(rng.random(count) < 0.1, np.nan, b),
    )


def worst_fall(fit, name, sign):
    """Return the largest step the wrong way in any result, along a path through random rows."""
    path, starts = PATHS[name], rows(8, 1)
    starts = starts.assign(site=starts.site + 10, b=2 * starts.b)  # Some are new or far out.
    new = starts.loc[starts.index.repeat(len(path))].reset_index(drop=True)
    new[name] = pd.concat([pd.Series(path)] * len(starts), ignore_index=True)
    upto = 2.5 if "Surv" in fit.formula else None
    results = [fit.predict(new, LEVELS), fit.mean(new, upto), 1 - fit.cdf(new, 0.6)]
    results += [fit.interval(new, level) for level in (0.5, 0.99)]
    table = pd.concat(results, axis=1).to_numpy().clip(-1e300, 1e300)
    assert (np.diff(table[:, : len(LEVELS)]) >= -1e-9).all()
    table = table.reshape(len(starts), len(path), -1)
    return np.max(-sign * np.diff(table, axis=1) / (1 + np.abs(table[:, 1:])))


@pytest.mark.parametrize(
    ("formula", "monotone", "arguments"),
    [
        ("y ~ a + b", {"a": 1}, {"folds": None}),
        ("y ~ a + b + day", {"a": -1, "day": 1}, QUICK | {"time": "day"}),
        ("y ~ a + b + grade", {"a": 1, "b": -1, "grade": 1}, QUICK),
        ("y ~ bs(a, df=6) * b", {"a": 1, "b": 1}, {"method": "linear", "folds": None}),
        ("y ~ a + b", {"a": 1}, QUICK | {"method": "clear", "bootstraps": 4}),
        ("y ~ a + gappy", {"a": 1, "gappy": 1}, QUICK | {"missing": "keep", "recalibrate": True}),
        ("claim ~ a + b", {"a": 1}, QUICK | {"folds": 2}),
        ("share ~ a + b", {"a": -1}, QUICK),
        ("change ~ a + b", {"a": 1}, QUICK),
        ("log1p(count) ~ a + b", {"a": 1}, QUICK),
        ("Surv(pmin(exp(y / 3), 2.5), seen) ~ a + b", {"a": 1}, QUICK),
        ("claim ~ a + b + (1 | site)", {"a": 1}, QUICK),
    ],
)
def test_no_result_goes_the_wrong_way(formula, monotone, arguments, tmp_path):
    fit = cgqr(formula, rows(900, 0), monotone=monotone, **arguments)
    conformal = fit.conformalize(by=None if "grade" in monotone else "grade")
    loaded = calibqr.load(conformal.save(tmp_path / "fit", rows=True))
    for name in monotone.keys() & PATHS.keys():
        assert worst_fall(fit, name, monotone[name]) < 1e-9
        assert worst_fall(loaded, name, monotone[name]) < 1e-9


@pytest.fixture(scope="module")
def rising():
    rng = np.random.default_rng(2)
    x, z = rng.uniform(0, 4, (2, 6000))
    data = pd.DataFrame({"x": x, "z": z, "y": np.exp(x / 2) + z + rng.normal(size=6000)})
    return data[:2000], data[2000:], cgqr("y ~ x + z", data[:2000], monotone={"x": 1})


def test_the_search_finds_the_violations_of_a_free_fit():
    assert worst_fall(cgqr("y ~ a + b", rows(900, 0), **QUICK), "a", 1) > 0.01


def test_a_true_constraint_costs_nothing_and_keeps_the_guarantee(rising):
    _, test, fit = rising
    checked, free = fit.evaluate(test), fit.update(monotone=None).evaluate(test)
    assert checked.metrics["pinball"] < 1.01 * free.metrics["pinball"]
    assert checked.metrics["interval_coverage"] == pytest.approx(0.95, abs=0.03)
    assert checked.findings.set_index("check").verdict["monotone"] == "pass"
    assert fit.bounds().proven["holdout"]
    assert 'monotone={"x": 1}' in str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "is_five"),
    [
        ("y ~ x", lambda rng, y: rng.random(len(y)) < 0.4),
        ("log(y) ~ x", lambda rng, y: y.between(4.2, 5.8)),
        ("pmax(y, 3) ~ x", lambda rng, y: rng.random(len(y)) < 0.4),
    ],
)
def test_a_point_mass_among_the_other_responses_keeps_its_chance(formula, is_five):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500)})
    y = 5 * np.exp(0.2 * data.x + 0.25 * rng.normal(size=1500))
    data["y"] = y.mask(is_five(rng, y), 5)
    fit = cgqr(formula, data, method="linear", monotone={"x": 1})
    free, new = fit.update(monotone=None), data[:200]
    chances = fit.cdf(new, 5) - fit.cdf(new, 5 - 1e-9)
    assert chances.mean() == pytest.approx(np.mean(data.y == 5), abs=0.03)
    levels = np.arange(0.5, 200) / 200
    quantiles = fit.predict(new.sort_values("x"), levels)
    assert (quantiles == 5).mean(axis=1).sort_index().tolist() == pytest.approx(chances, abs=0.006)
    assert min(np.diff(quantiles, axis=axis).min() for axis in (0, 1)) > -1e-9
    assert (quantiles - free.predict(new, levels)).abs().mean(axis=None) < 0.04


def test_beyond_the_training_range_the_slope_goes_on(rising):
    medians = rising[2].predict(pd.DataFrame({"x": [4.0, 5, 6], "z": 2}), 0.5)
    assert medians.diff()[1:].tolist() == pytest.approx([3.3, 3.3], rel=0.35)


def test_a_row_does_not_depend_on_its_batch(rising):
    _, test, fit = rising
    rows = pd.concat([test[:3], test[:3].assign(x=1.0), test[3:900]], ignore_index=True)
    together = fit.predict(rows)
    for at in (0, 4, 850):
        assert fit.predict(rows[at : at + 1]).iloc[0].tolist() == pytest.approx(together.iloc[at])


def test_the_bound_and_a_finding_show_a_wrong_sign(rising):
    fit = rising[2].update(monotone={"x": 1, "z": -1})
    findings = fit.summary().findings.query("check == 'monotone'").set_index("term")
    assert findings.verdict.to_dict() == {"z": "fail", "x": "pass"}
    assert fit.summary().scores.holdout.pinball > 1.3 * rising[2].summary().scores.holdout.pinball
    assert fit.evaluate(rising[1]).metrics["interval_coverage"] == pytest.approx(0.95, abs=0.03)


def test_the_constraint_survives_update_and_scikit_learn(rising, tmp_path):
    train, _, fit = rising
    again = calibqr.load(fit.save(tmp_path / "fit", rows=True)).update(method="linear")
    assert "No quantile can fall as x rises" in str(again.summary(details=True))
    model = CGQRegressor(method="linear", monotone={"z": -1}).fit(train[["x", "z"]], train.y)
    assert np.ptp(model.predict(pd.DataFrame({"x": 1.0, "z": [0.5, 3.5]}))) < 1e-9


def test_the_formula_can_order_a_factor():
    data = rows(400, 0).astype({"grade": str})
    formula = 'y ~ a + ordered(grade, levels=c("low", "mid", "high", "top"))'
    fit = cgqr(formula, data, method="linear", folds=None, monotone={"grade": 1})
    assert worst_fall(fit, "grade", 1) < 1e-9
    with pytest.raises(CalibqrError, match="could break"):
        fit.conformalize(by="grade")


def test_points_at_which_the_formula_is_undefined_have_no_say():
    data = rows(600, 0).eval("c = a + 1 + b ** 2")
    fit = cgqr("y ~ a + log(c - a)", data, method="linear", folds=None, monotone={"a": 1})
    medians = fit.predict(pd.DataFrame({"a": np.linspace(0, 1.99, 50), "c": 2.0}), 0.5)
    assert medians.between(-5, 10).all()
    assert (medians.diff()[1:] >= -1e-12).all()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ({"aa": 1}, "not a column among"),
        ({"y": 1}, "not a column among"),
        ({"kind": 1}, "no order"),
        ({"site": 1}, "effects of their own"),
        ({"a": 0}, "Use 1 for rising"),
        ({"a": "up"}, "Use 1 for rising"),
        (["a"], "must be a dict"),
        (dict.fromkeys("abcd", 1), "at most 3"),
    ],
)
def test_a_constraint_that_cannot_be_applied_is_refused(monotone, message):
    data = rows(200, 0).assign(kind=list("uvwx") * 50)
    with pytest.raises(CalibqrError, match=message):
        cgqr("y ~ a + kind + (1 | site)", data, monotone=monotone)
