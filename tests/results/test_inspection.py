import numpy as np
import pandas as pd
import pytest

import calibqr
from calibqr import CalibqrError, cgqr
from tests.render.pages import undrawn

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]


def simulate(n, seed):
    random = np.random.default_rng(seed)
    area, age = random.uniform(20, 120, n), random.uniform(0, 3, n)
    district = random.choice(["east", "west"], n)
    centre = 30 * np.log(area) + 8 * (district == "west")
    columns = {"area": area, "age": age, "district": district, "idle": random.normal(size=n)}
    return pd.DataFrame(columns | {"rent": centre + (0.3 + age) * random.normal(size=n)})


def fitted(data, formula="rent ~ log(area) + age + district + idle", **options):
    return cgqr(formula, data, method="linear", quantiles=LEVELS, folds=None, **options)


@pytest.fixture(scope="module")
def data():
    return simulate(3000, 0)


@pytest.fixture(scope="module")
def fit(data):
    return fitted(data)


@pytest.fixture
def new():
    return simulate(1000, 1)


def by_check(diagnosis):
    return diagnosis.findings.set_index("check")


def test_metrics_follow_from_the_public_predictions(fit, new):
    grid, y = np.arange(1, 100) / 100, new["rent"]
    quantiles, ends = fit.predict(new, grid), fit.interval(new, level=0.8)
    residuals, raw = y.to_numpy()[:, None] - quantiles.to_numpy(), quantiles[[0.1, 0.9]]
    expected = {
        "n": 1000,
        "ece": np.abs((residuals <= 0).mean(axis=0) - grid).mean(),
        "pinball": np.maximum(grid * residuals, (grid - 1) * residuals).mean(),
        "level": 0.8,
        "coverage": y.between(raw[0.1], raw[0.9]).mean(),
        "width": (raw[0.9] - raw[0.1]).mean(),
        "interval_coverage": y.between(ends["lower"], ends["upper"]).mean(),
    }
    metrics = fit.evaluate(new, level=0.8).metrics
    assert metrics[list(expected)].to_dict() == pytest.approx(expected)


def test_the_default_rows_are_the_holdout_on_which_interval_is_not_judged(fit, data):
    own, given = fit.evaluate(), fit.evaluate(data[fit.split == "holdout"])
    assert own.label == "holdout"
    assert np.isnan(own.metrics["interval_coverage"])
    pd.testing.assert_series_equal(own.metrics, given.metrics)
    assert "rows used" not in by_check(own).index
    assert "interval() is not judged" in by_check(given).loc["rows used", "message"]


def test_rows_that_trained_the_fit_are_pointed_out(fit, data, new):
    trained = (fit.split == "train").sum()
    assert f"{trained:,} to train it" in by_check(fit.evaluate(data)).loc["rows used", "message"]
    assert "rows used" not in by_check(fit.evaluate(new)).index


def test_noisier_rows_fail_the_check_of_interval(fit, new):
    assert by_check(fit.evaluate(new)).loc["interval", "verdict"] == "pass"
    new["rent"] += np.random.default_rng(2).normal(0, 2, 1000)
    assert by_check(fit.evaluate(new)).loc["interval", "verdict"] == "fail"


def test_new_rows_beyond_the_training_range_are_counted(fit, new):
    assert "extrapolation" not in by_check(fit.evaluate(new)).index
    new.loc[:49, "area"] = 150
    finding = by_check(fit.evaluate(new)).loc["extrapolation"]
    assert finding["term"] == "area"
    assert "in 50 of 1,000 new rows" in finding["message"]


def test_a_holdout_that_is_later_in_time_extrapolates_a_trend(new):
    fit = fitted(new.assign(day=np.arange(1000)), "rent ~ area + day", time="day")
    diagnosis = fit.evaluate()
    assert by_check(diagnosis).loc["extrapolation", "term"] == "day"
    assert set(diagnosis.coverage_by.query("term == 'day'")["source"]) == {"period"}


def test_rows_that_cannot_be_scored_are_counted(fit, new):
    new.loc[:2, "rent"], new.loc[3:4, "area"] = np.nan, np.nan
    diagnosis = fit.evaluate(new)
    assert sorted(diagnosis.left_out.values()) == [2, 3]
    pd.testing.assert_series_equal(diagnosis.metrics, fit.evaluate(new[5:]).metrics)


def test_effects_are_in_the_predictors_own_units_and_levels(fit):
    area = fit.effects("log(area)", quantiles=0.5)
    pd.testing.assert_frame_equal(area, fit.effects("area", quantiles=0.5))
    assert area["value"].agg(["min", "max"]).tolist() == pytest.approx([20, 120], abs=1)
    slope = np.polyfit(np.log(area["value"]), area["estimate"], 1)[0]
    assert slope == pytest.approx(30, abs=0.3)
    medians = fit.effects("district").query("quantile == 0.5").set_index("value")["estimate"]
    assert medians["west"] - medians["east"] == pytest.approx(8, abs=0.3)


def test_effects_fan_out_where_the_noise_grows(fit):
    fan = fit.effects("age", [0.025, 0.975]).pivot(
        index="value", columns="quantile", values="estimate"
    )
    assert np.polyfit(fan.index, fan[0.975] - fan[0.025], 1)[0] == pytest.approx(3.92, rel=0.12)


def test_importance_has_a_row_per_term_and_finds_each_ones_part(fit):
    table = fit.importance().set_index("term")
    assert table.index.tolist() == ["log(area)", "district", "age", "idle"]
    assert table["spread"].idxmax() == "age"
    assert table.loc["age", "centre"] == pytest.approx(0, abs=0.01)
    assert table.loc["idle", "loss"] == pytest.approx(0, abs=0.01)


def test_a_fit_saved_without_rows_reports_on_rows_that_it_is_given(fit, new, tmp_path):
    bare = calibqr.load(fit.save(tmp_path / "bare.calibqr"))
    pd.testing.assert_series_equal(bare.evaluate(new).metrics, fit.evaluate(new).metrics)
    assert "1,000 new rows" in undrawn(bare, tmp_path / "new.html", new)
    for needs_rows in (bare.evaluate, bare.importance):
        with pytest.raises(CalibqrError, match="rows=True"):
            needs_rows()


def test_a_predictor_that_new_rows_lack_altogether_is_no_obstacle(data, new, tmp_path):
    gappy = data.head(600).assign(area=lambda d: d["area"].mask(d.index < 60))
    fit = fitted(gappy, "rent ~ area + district", missing="keep")
    page = undrawn(fit, tmp_path / "report.html", new.assign(area=np.nan))
    assert "Effect of district" in page
    assert "Effect of area" not in page


def test_a_formula_without_predictors_has_no_terms_to_show(new, tmp_path):
    fit = fitted(new, "rent ~ 1")
    assert fit.importance().empty
    assert "Importance" not in undrawn(fit, tmp_path / "report.html")
    with pytest.raises(CalibqrError, match="no predictors"):
        fit.plot("effects")


BAD_INPUT = {
    "Did you mean 'area'": lambda fit, new: fit.effects("aera"),
    "not a predictor": lambda fit, new: fit.effects("rent"),
    "between 0 and 1": lambda fit, new: fit.effects("area", [5, 95]),
    "use level=0.95": lambda fit, new: fit.evaluate(level=95),
    "'rent'": lambda fit, new: fit.calibrate(new.drop(columns="rent")),
    "1,000 with a missing response": lambda fit, new: fit.calibrate(new.assign(rent=np.nan)),
    "not one predictor": lambda fit, new: fitted(new, "rent ~ area * age").effects("area:age"),
}


@pytest.mark.parametrize("words", BAD_INPUT)
def test_bad_input_is_explained(fit, new, words):
    with pytest.raises(CalibqrError, match=words):
        BAD_INPUT[words](fit, new)
