"""`residuals` and `update`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, cgqr, load
from calibqr.formula.updating import updated_formula
from tests.simulate import METHODS, TINY, skewed, small_fit

DATA = skewed(600).assign(w=np.linspace(1, 2, 600), firm=np.arange(600) // 3 * 7 % 200)
DATA.index = DATA.index[::-1] + 10


def reloaded(fit, tmp_path, rows=True):
    return load(fit.save(tmp_path / "fit.calibqr", rows=rows))


def assert_same(fit, other):
    pd.testing.assert_frame_equal(fit.predict(DATA), other.predict(DATA))


@pytest.mark.filterwarnings("ignore:The result is NaN")
@pytest.mark.parametrize("method", METHODS)
def test_residuals_follow_from_the_predictions(method):
    fit = small_fit(method, DATA, eps=0.1, missing="drop")
    new = DATA.head(50).assign(y=lambda d: d.y.mask(d.z > 1), x=lambda d: d.x.mask(d.z < -1))
    z, response = fit.residuals(new), fit.residuals(new, "response")
    assert z.index.equals(new.index)
    assert z.isna().equals(new.z.abs() > 1)
    assert stats.norm.cdf(z) == pytest.approx(fit.cdf(new, new.y).to_numpy(), nan_ok=True)
    assert response.tolist() == pytest.approx((new.y - fit.predict(new, 0.5)).tolist(), nan_ok=True)
    pd.testing.assert_series_equal(fit.residuals(), fit.residuals(DATA))


def test_the_residuals_of_counts_are_normal_when_drawn_and_repeat_at_their_midpoint():
    counts = pd.DataFrame({"y": np.random.default_rng(0).poisson(2, 3000)})
    fit = cgqr("y ~ 1", counts, control=TINY)
    assert stats.kstest(fit.residuals(), "norm").statistic < 0.04
    middles = fit.residuals(kind="midpoint").groupby(counts.y)
    assert (middles.std().dropna() < 1e-6).all()
    assert middles.first()[1] == pytest.approx(stats.norm.ppf(2 * np.exp(-2)), abs=0.1)


def test_residuals_need_a_response_and_a_known_kind(tmp_path):
    fit = small_fit("linear", DATA)
    with pytest.raises(CalibqrError, match="'y', which is not a column"):
        fit.residuals(DATA.drop(columns="y"))
    with pytest.raises(CalibqrError, match="kind must be"):
        fit.residuals(kind="pearson")
    with pytest.raises(CalibqrError, match="rows=True"):
        reloaded(fit, tmp_path, rows=False).residuals()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ x", ". ~ . + z", "y ~ x + z"),
        ("y ~ x + z", "~ . - x", "y ~ z"),
        ("y ~ x", ". ~ . - x", "y ~ 1"),
        ("y ~ x * z", ". ~ . - x:z", "y ~ x * z - x:z"),
        ("y ~ x + x * z", ". ~ . - x", "y ~ x + x * z - x"),
        ("y ~ x + z", "sqrt(.) ~ (.)^2", "sqrt(y) ~ ((x + z))^2"),
        ("y ~ x - 1", ". ~ `a.b c` + .", "y ~ `a.b c` + (x - 1)"),
        ("y ~ .", "w ~ . + I(0.5 * x)", "w ~ x + z + I(0.5 * x)"),
    ],
)
def test_a_dot_stands_for_the_old_side(old, new, expected):
    assert updated_formula(old, ["x", "z"], new) == expected


def test_update_is_the_call_with_its_changes():
    fit = small_fit("linear", DATA, "y ~ x", weights="w", seed=3)
    direct = small_fit("linear", DATA, "y ~ x + g", weights="w", seed=3, holdout=0)
    assert_same(fit.update(". ~ . + g", holdout=0), direct)
    assert_same(
        fit.update(data=DATA[:400], weights=None), small_fit("linear", DATA[:400], "y ~ x", seed=3)
    )
    assert fit.select(0.2).update().eps == 0.2


def test_another_method_drops_the_arguments_that_it_does_not_use():
    shared = {"eps": 0.1, "quantiles": [0.2, 0.8]}
    fit = small_fit("linear", DATA, se="nid", **shared).update(method="network", control=TINY)
    assert_same(fit, small_fit("network", DATA, **shared))


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("network", {"weights": "w", "groups": "firm", "support": (-np.inf, 50), "seed": 2}),
        ("linear", {"weights": DATA.w.to_numpy(), "time": "firm", "se": "nid"}),
    ],
)
def test_a_loaded_fit_is_fitted_again_from_its_own_rows(method, arguments, tmp_path):
    fit = small_fit(method, DATA, eps=0.2, **arguments)
    expected = fit.update(". ~ . - z")
    assert_same(reloaded(fit, tmp_path).update(". ~ . - z"), expected)
    assert pickle.loads(pickle.dumps(fit)).update().split.equals(fit.split)


def test_a_loaded_fit_asks_for_what_it_did_not_keep(tmp_path):
    fit = small_fit("linear", DATA[:400], "y ~ x", holdout=DATA[400:])
    loaded = reloaded(fit, tmp_path)
    with pytest.raises(CalibqrError, match="Give holdout= to update"):
        loaded.update()
    with pytest.raises(CalibqrError, match="keeps only 'y', 'x'"):
        loaded.update(". ~ . + z", holdout=0)
    with pytest.raises(CalibqrError, match="Give data=, or save the fit with rows=True"):
        reloaded(fit, tmp_path, rows=False).update()
    assert_same(loaded.update(". ~ . + z", DATA[:400], holdout=DATA[400:]), fit.update(". ~ . + z"))


def test_a_saved_fit_keeps_its_arguments_as_values_but_never_a_list_of_weights(tmp_path):
    levels = [round(0.08 * step, 2) for step in range(1, 12)]
    fit = small_fit("linear", DATA, quantiles=levels, weights=[1.0, 2.0] * (len(DATA) // 2))
    loaded = reloaded(fit, tmp_path, rows=False)
    with pytest.raises(CalibqrError, match="weights=<list>"):
        loaded.update(data=DATA)
    assert loaded.update(data=DATA, weights=None).params.columns.tolist() == levels


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series], ids=["array", "list", "series"])
@pytest.mark.parametrize(
    ("role", "column"), [("weights", "w"), ("groups", "firm"), ("time", "firm")]
)
def test_values_for_each_row_are_never_paired_with_other_rows(role, column, form):
    rows = DATA.reset_index(drop=True)
    shuffled = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    fit = small_fit("linear", rows, "y ~ x", **{role: form(rows[column])})
    for other in (shuffled, rows[:500]):
        with pytest.raises(CalibqrError, match=f"Give {role}= to update"):
            fit.update(data=other)


def test_values_for_each_row_still_serve_the_same_rows():
    shuffled = DATA.sample(frac=1, random_state=0)
    expected = small_fit("linear", shuffled, "y ~ x", weights="w")
    by_position = small_fit("linear", DATA, "y ~ x", weights=DATA.w.to_numpy())
    assert_same(by_position.update(data=DATA.assign(more=1).drop(columns="z")), by_position)
    assert_same(by_position.update(data=shuffled, weights=shuffled.w.to_numpy()), expected)
    assert_same(small_fit("linear", DATA, "y ~ x", weights=DATA.w).update(data=shuffled), expected)
    with pytest.raises(CalibqrError, match="Give weights= to update"):
        by_position.update(data=shuffled)


def test_a_supplied_holdout_that_the_new_data_holds_is_not_taken_as_fresh():
    fit = small_fit("linear", DATA[:400], "y ~ x", holdout=DATA[400:])
    with pytest.warns(CalibqrWarning, match="holdout rows were used in fitting"):
        fit.update(data=DATA.sample(frac=1, random_state=0))
