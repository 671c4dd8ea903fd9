"""`cross_validate`."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, cgqr, cross_validate, diagnose
from tests.simulate import TINY, pinball, skewed

DATA = (
    skewed(360).assign(t=np.arange(360) // 2, id=np.arange(360) % 40).set_axis(range(900, 540, -1))
)
# With a holdout of its own, a model is not cross-fitted again within each fold.
LINE = {"method": "linear", "quantiles": [0.1, 0.5, 0.9], "holdout": 0.15}


def line(formula, **arguments):
    return {"formula": formula} | LINE | arguments


@pytest.fixture(scope="module")
def result():
    return cross_validate(
        {"curve": {"formula": "y ~ x + g", "control": TINY}, "idle": line("y ~ z")}, DATA, 3
    )


def test_the_better_model_wins_by_its_paired_standard_error(result, tmp_path):
    assert result.table.pinball_diff["curve"] == 0
    assert result.table.pinball_diff["idle"] > 4 * result.table.pinball_se["idle"]
    assert "idle predicts worse than curve" in str(result)
    assert "out-of-fold" in result.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert json.dumps(result.to_dict())


def test_predictions_are_those_of_fits_to_the_other_folds(result):
    held = (result.folds == 1).to_numpy(bool)
    expected = cgqr("y ~ z", DATA[~held], **LINE).predict(DATA[held], [0.1, 0.5])
    pd.testing.assert_frame_equal(result.predictions["idle"].loc[held, [0.1, 0.5]], expected)
    assert diagnose(DATA.y, result.predictions["curve"]).metrics["n"] == len(DATA)


def test_the_scores_by_fold_average_to_the_table(result):
    table = result.by_fold.query("model == 'curve'")
    assert table.n.tolist() == [120] * 3
    assert table.pinball.mean() == pytest.approx(result.table.pinball["curve"])
    assert table.pinball.mean() == pytest.approx(
        pinball(DATA.y, result.predictions["curve"]), rel=0.1
    )


def test_a_backtest_never_sees_the_future():
    before = cross_validate({"a": line("y ~ x")}, DATA, 3, time="t")
    assert before.folds.isna().tolist() == [True] * 90 + [False] * 270
    assert before.by_fold.start.tolist() == [45, 90, 135]
    changed = DATA.assign(y=DATA.y + 5 * (DATA.t >= 90))
    after = cross_validate({"a": line("y ~ x")}, changed, 3, time="t")
    same = (before.predictions["a"] == after.predictions["a"]).all(axis=1)
    assert same.groupby(before.folds).all().tolist() == [True, True, False]


@pytest.mark.parametrize("gap", [7, "7D", pd.Timedelta(hours=180), np.timedelta64(7, "D")])
def test_a_gap_is_left_out_of_training_and_the_test_rows_stay(gap):
    data = DATA.assign(day=pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(DATA.t, "D"))
    result = cross_validate("y ~ x", data, 3, time="day", gap=gap, **LINE)
    assert result.by_fold.n.tolist() == [90] * 3
    held, fit = data.t.between(90, 134), cgqr("y ~ x", data[data.t < 83], time="day", **LINE)
    pd.testing.assert_frame_equal(
        result.predictions["y ~ x"].loc[held, [0.1, 0.5]], fit.predict(data[held], [0.1, 0.5])
    )
    assert "after a gap of 7" in " ".join(result.findings.message)


def test_repeats_average_the_scores_and_count_each_row_once():
    models = {"x": "y ~ x", "z": "y ~ z"}
    once, again = (cross_validate(models, DATA, 3, repeats=count, **LINE) for count in (1, 4))
    means = again.by_fold.groupby(["model", "repeat"])[["pinball", "interval_coverage"]].mean()
    assert means.pinball.nunique() == 8
    assert means.groupby("model").mean().to_numpy() == pytest.approx(
        again.table[means.columns].values
    )
    assert again.table.n.tolist() == [360, 360]
    assert again.table.pinball_se["z"] == pytest.approx(once.table.pinball_se["z"], rel=0.1)
    pd.testing.assert_series_equal(again.folds, once.folds)
    pd.testing.assert_frame_equal(again.predictions["x"], once.predictions["x"])
    assert "repeat" not in once.by_fold


def test_further_arguments_go_to_every_model_that_uses_them_unless_it_has_its_own():
    models = {"a": {"method": "linear"}, "b": line("y ~ z"), "c": {}}
    shared = {"formula": "y ~ x", "quantiles": [0.3, 0.7], "control": TINY, "weights": DATA.id + 1}
    shared["holdout"] = 0.15
    spelled = {
        "a": line("y ~ x", quantiles=[0.3, 0.7], weights=DATA.id + 1),
        "b": line("y ~ z", weights=DATA.id + 1),
        "c": {
            "formula": "y ~ x",
            "quantiles": [0.3, 0.7],
            "control": TINY,
            "weights": DATA.id + 1,
            "holdout": 0.15,
        },
    }
    pd.testing.assert_frame_equal(
        cross_validate(models, DATA, 2, **shared).table, cross_validate(spelled, DATA, 2).table
    )


def test_groups_and_copies_stay_in_one_fold():
    grouped = cross_validate({"a": line("y ~ x")}, DATA, 4, groups=DATA.id.to_numpy())
    assert grouped.folds.groupby(DATA.id).nunique().max() == 1
    stacked = pd.concat([DATA[:60]] * 4)
    folds = cross_validate({"a": line("y ~ x", holdout="auto")}, stacked).folds
    assert folds.groupby(level=0).nunique().max() == 1


def test_a_level_of_one_row_is_predicted_and_a_gap_is_left_out():
    data = DATA.assign(g=["rare", *DATA.g[1:]], z=[*DATA.z[:-2], np.nan, np.nan])
    result = cross_validate({"g": line("y ~ g"), "z": line("y ~ z")}, data, 2)
    assert result.predictions["g"].notna().all(axis=None)
    assert result.table.n.tolist() == [358, 358]


def test_folds_run_on_joblibs_backend():
    with joblib.parallel_config("threading", n_jobs=2):
        threaded = cross_validate({"a": line("y ~ x", weights="id")}, DATA, 2)
    pd.testing.assert_frame_equal(
        threaded.table, cross_validate({"a": line("y ~ x", weights="id")}, DATA, 2).table
    )


@pytest.mark.parametrize(
    ("models", "arguments", "message"),
    [
        ("y ~ x", {"folds": 1}, "at least 2"),
        ("y ~ x", {"folds": 41, "groups": "id"}, "more than the 40 groups"),
        ("y ~ xx", {}, "Did you mean 'x'"),
        (["y ~ x"], {}, "dict of distinct names"),
        ({"a": {"method": "linear"}}, {}, 'with a "formula"'),
        ({"a": line("y ~ x", slack=0)}, {}, "does not use slack"),
        ({"a": line("y ~ x", time="t")}, {}, "to cross_validate itself"),
        ({"a": "y ~ x", "b": "z ~ x"}, {}, "one response"),
        ("y ~ x", {"gap": 2}, "needs time="),
        *[
            ("y ~ x", {"gap": gap, "time": "t"}, "gap must be")
            for gap in (-1, 1.5, True, "7", "1M")
        ],
        ("y ~ x", {"gap": "7D", "time": "t"}, "holds dates"),
        ("y ~ x", {"gap": 29, "time": "t"}, "leaves 2 training rows for the first fold"),
        ("y ~ x", {"repeats": 0}, "repeats must be a whole number"),
        ("y ~ x", {"repeats": 2, "time": "t"}, "every repeat would be the same"),
        ({"a": line("y ~ x", gap=1)}, {}, "to cross_validate itself"),
        ("y ~ x", {"repeat": 2}, "Did you mean 'repeats'"),
        ("y ~ x", {"efort": "quick"}, "Did you mean 'effort'"),
        ("y ~ x", {"se": "boot"}, "does not use se"),
    ],
)
def test_bad_input_is_refused(models, arguments, message):
    with pytest.raises(CalibqrError, match=message):
        cross_validate(models, DATA, **arguments)
