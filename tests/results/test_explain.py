"""Shapley values of rows, checked against the public predictions."""

import itertools

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr, load
from tests.simulate import METHODS, skewed, small_fit

DATA = skewed(600)
NEW = skewed(4, seed=1).set_axis(["d", "b", "b", "a"])
RESULTS = [0.9, "mean", "width"]


def result(fit, rows, of):
    if of == "width":
        interval = fit.interval(rows)
        return interval.upper - interval.lower
    return fit.mean(rows) if of == "mean" else fit.predict(rows, of)


def assert_sums(fit, rows, of):
    table = fit.explain(rows, of)
    assert table.index.equals(rows.index)
    assert table.notna().all(axis=None)
    np.testing.assert_allclose(table.sum(axis=1), result(fit, rows, of), rtol=1e-9, atol=1e-9)
    return table


def lines(formula, data, **arguments):
    return small_fit("linear", data, formula, **arguments)


@pytest.fixture(scope="module")
def fits():
    return {method: small_fit(method, DATA) for method in METHODS}


@pytest.fixture(scope="module")
def fit(fits):
    return fits["network"]


def many(count, rows=800):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.uniform(size=(rows, count))).add_prefix("x")
    return data.assign(y=data @ np.arange(count) + 5 * rng.normal(size=rows))


@pytest.mark.parametrize("of", RESULTS)
@pytest.mark.parametrize("method", METHODS)
def test_values_and_baseline_sum_to_the_result(fits, method, of):
    fit = fits[method]
    table = assert_sums(fit, NEW, of)
    assert list(table) == ["x", "z", "g", "(baseline)"]
    assert table["(baseline)"].to_numpy() == pytest.approx(result(fit, fit.background(), of).mean())


@pytest.mark.parametrize("of", RESULTS)
def test_values_match_brute_force_over_every_order(fit, of):
    row, background, names = NEW.iloc[0], DATA[:7], ["x", "z", "g"]
    expected = dict.fromkeys(names, 0.0)
    for order in itertools.permutations(names):
        mixed = background
        for name in order:
            before, mixed = result(fit, mixed, of).mean(), mixed.assign(**{name: row[name]})
            expected[name] += (result(fit, mixed, of).mean() - before) / 6
    found = fit.explain(NEW[:1], of, background=background).iloc[0]
    assert found[names].to_dict() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("count", [1, 3, 9])
def test_a_line_gives_its_coefficient_times_the_distance_from_the_backgrounds_mean(count):
    data = many(count)
    fit, rows = lines("y ~ .", data), data.drop(columns="y")
    slopes = fit.params[0.5][rows.columns]
    for given, background in [(None, fit.background()), (rows[:130], rows[:130])]:
        found = fit.explain(rows[:5], background=given).drop(columns="(baseline)")
        np.testing.assert_allclose(found, (rows[:5] - background.mean()) * slopes, atol=1e-9)


def test_a_predictor_of_the_spread_shows_in_the_width_and_not_in_the_median():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(4000, 2)), columns=["centre", "spread"])
    data["y"] = 4 * data.centre + (0.2 + data.spread) * rng.normal(size=4000)
    fit, row = cgqr("y ~ .", data, effort="quick"), {"centre": 0.9, "spread": 0.9}
    median, width = fit.explain(row).iloc[0], fit.explain(row, "width").iloc[0]
    assert median["centre"] > 1.2 > 0.2 > abs(median["spread"])
    assert width["spread"] > 1.2 > 0.3 > abs(width["centre"])


def test_a_rows_values_do_not_depend_on_the_other_rows():
    data = many(8)
    fit = small_fit("network", data, "y ~ .")
    together = assert_sums(fit, data[:30], "width")  # These take several chunks.
    pd.testing.assert_frame_equal(
        fit.explain(data.iloc[[29, 11]], "width"), together.iloc[[29, 11]], atol=1e-5
    )


def test_level_sets_the_coverage_of_the_width(fit):
    interval, table = fit.interval(NEW, 0.5), fit.explain(NEW, "width", level=0.5)
    np.testing.assert_allclose(table.sum(axis=1), interval.upper - interval.lower)


def test_a_row_that_cannot_be_predicted_is_nan(fit):
    rows = NEW.assign(x=[1, np.nan, 1, 1], g=["a", "a", "new", "b"])
    with pytest.warns(CalibqrWarning, match="never saw"):
        table = fit.explain(rows)
    assert table.isna().sum(axis=1).tolist() == [0, 0, 4, 0]
    assert fit.explain(NEW[:0], "mean").shape == (0, 4)


def test_a_column_is_one_player_whatever_its_terms_and_type():
    days = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(np.arange(600), "D")
    data = DATA.assign(day=days, z=DATA.z.mask(DATA.z > 1), flag=DATA.x > 2)
    fit = lines("y ~ x + I(x^2) + x:g + z + day + flag", data, missing="keep")
    rows = data[data.z.isna()][:3].assign(day=lambda rows: rows.day.dt.tz_convert("UTC"))
    assert set(assert_sums(fit, rows, 0.5)) == {"x", "g", "z", "day", "flag", "(baseline)"}
    pd.testing.assert_frame_equal(fit.explain(rows, background=fit.background()), fit.explain(rows))


def test_levels_may_come_in_any_type_of_text(fit):
    rows = NEW.assign(g=pd.Categorical(NEW.g, pd.Index(list("abc"), dtype="string")))
    background = DATA[:9].astype({"g": rows.g.dtype})
    for new, given in [(rows.iloc[[0, 1, 2, 3] * 3], DATA[:9]), (NEW, background)]:
        expected = fit.explain(new.astype({"g": str}), background=DATA[:9])
        pd.testing.assert_frame_equal(fit.explain(new, background=given), expected)


def test_without_predictors_there_is_only_the_baseline():
    assert list(assert_sums(lines("y ~ 1", DATA), NEW, 0.5)) == ["(baseline)"]


def test_the_background_is_of_training_rows_and_follows_the_weights():
    fit = lines("y ~ x", DATA.assign(w=np.where(DATA.x > 3, 27.0, 1)), weights="w")
    background = fit.background()
    assert set(fit.split[background.index]) == {"train"}
    assert background.x.equals(DATA.x[background.index])
    assert (background.x > 3).mean() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("of", RESULTS)
def test_folds_and_point_masses(of):
    data = DATA.assign(y=DATA.y.clip(lower=0))
    assert_sums(small_fit("network", data, folds=2), NEW, of)


@pytest.mark.parametrize("of", RESULTS)
def test_the_column_of_conformalize_is_a_player(of):
    def sited(rows):
        site = np.resize(["near", "far"], len(rows))
        return rows.assign(site=site, y=rows.y + 3 * (site == "far") * rows.z.abs())

    fresh = sited(skewed(400, seed=3))
    for data in (sited(DATA), DATA):  # The training rows need not have the column.
        fit = lines("y ~ x", data).conformalize(fresh, by="site")
        table = assert_sums(fit, fresh[:2], of)
        assert table.site[0] < table.site[1]


def test_a_group_is_a_player_and_may_be_new():
    rng = np.random.default_rng(0)
    school = rng.integers(30, size=600)
    data = DATA.assign(school=school, y=DATA.y + 0.3 * school)
    fit, rows = lines("y ~ x + (1 | school)", data), NEW.assign(school=[0, 29, 99, np.nan])
    effects = assert_sums(fit, rows, 0.5).school
    assert effects.iloc[0] < -2 < 2 < effects.iloc[1]
    widths = assert_sums(fit, rows, "width").school
    assert widths.iloc[2] > widths.iloc[0] + 1


def test_a_censored_fit_is_explained_with_the_warnings_of_its_predictions():
    time = np.exp(DATA.y / 3)
    fit = lines("Surv(time, seen) ~ x + g", DATA.assign(time=time.clip(upper=2), seen=time < 2))
    assert_sums(fit, NEW, 0.25)
    with pytest.warns(CalibqrWarning, match=r"for min\(time, 2\)"):
        sums = fit.explain(DATA[:20], "mean").sum(axis=1)
    np.testing.assert_allclose(sums, fit.mean(DATA[:20], upto=2))
    with pytest.warns(CalibqrWarning, match=r"for min\(time, 2\)|censored to place"):
        assert fit.explain(NEW, "width").sum(axis=1).between(0, 2.001).all()


def test_a_loaded_fit_explains_alike_and_without_rows_asks_for_a_background(fit, tmp_path):
    expected = fit.explain(NEW)
    pd.testing.assert_frame_equal(
        load(fit.save(tmp_path / "whole", rows=True)).explain(NEW), expected
    )
    bare = load(fit.save(tmp_path / "bare"))
    with pytest.raises(CalibqrError, match="background="):
        bare.explain(NEW)
    pd.testing.assert_frame_equal(bare.explain(NEW, background=fit.background()), expected)


def test_a_dask_frame_gives_a_dask_frame(fit):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(DATA[:6], npartitions=2)
    pd.testing.assert_frame_equal(fit.explain(lazy).compute(), fit.explain(DATA[:6]), atol=1e-5)


def test_mixes_at_which_a_term_is_undefined_are_named():
    data = DATA.assign(a=DATA.x + np.exp(DATA.z), b=DATA.x)
    fit, rows = lines("y ~ log(a - b)", data), pd.DataFrame({"a": [6.0, 2.0], "b": [0.0, 1.0]})
    with pytest.warns(CalibqrWarning, match=r"1 row \(first: row 1\): log\(a - b\) is undefined"):
        table = fit.explain(rows)
    assert table.isna().sum(axis=1).tolist() == [0, 3]


def test_unbounded_widths_are_refused_or_nan(fit, monkeypatch):
    interval = type(fit._state.final).interval

    def unbounded_for_high_z(self, clean, *arguments):
        table, caveats = interval(self, clean, *arguments)
        return table.assign(upper=np.where(clean.z > 1, np.inf, table.upper)), caveats

    monkeypatch.setattr(type(fit._state.final), "interval", unbounded_for_high_z)
    with pytest.raises(CalibqrError, match=r"unbounded in \d+ of the 100 background rows"):
        fit.explain(NEW, "width")
    with pytest.warns(CalibqrWarning, match="1 row .* is unbounded"):
        table = fit.explain(NEW[:2].assign(z=[0, 2]), "width", background=DATA[DATA.z < 0][:9])
    assert table.isna().sum(axis=1).tolist() == [0, 4]


def test_background_rows_that_cannot_be_predicted_are_left_out(fit):
    fit = fit.update(missing="drop")
    with pytest.warns(CalibqrWarning, match="leaves out 1 row of 3"):
        table = fit.explain(NEW, background=DATA[:3].assign(x=[1, 2, np.nan]))
    pd.testing.assert_frame_equal(table, fit.explain(NEW, background=DATA[:2].assign(x=[1, 2])))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"of": "median"}, "0.5 for the median"),
        ({"of": [0.1, 0.9]}, "one level"),
        ({"of": np.array([0.1, 0.9])}, "one level"),
        ({"of": True}, "one level"),
        ({"of": 90}, "use of=0.9"),
        ({"level": 0.9}, 'use of="width"'),
        ({"of": "mean", "level": 0.9}, 'use of="width"'),
        ({"of": "width", "level": 95}, "use level=0.95"),
        ({"background": 100}, "background must be a data frame"),
        ({"background": DATA[:0]}, "background has 0 rows"),
        ({"background": DATA[["x"]]}, "In background: The formula uses 'z'"),
        ({"backgrund": DATA}, "Did you mean 'background'"),
    ],
)
def test_bad_arguments_are_explained(fit, arguments, message):
    with pytest.raises(CalibqrError, match=message):
        fit.explain(NEW, **arguments)


def test_a_predictor_with_the_baselines_name_is_refused():
    data = DATA.rename(columns={"x": "(baseline)"})
    with pytest.raises(CalibqrError, match="Rename that column"):
        lines("y ~ .", data).explain(data[:1])
