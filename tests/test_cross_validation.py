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
LINE = {"method": "linear", "quantiles": [0.1, 0.5, 0.9]}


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


def test_groups_and_copies_stay_in_one_fold():
    grouped = cross_validate({"a": line("y ~ x")}, DATA, 4, groups=DATA.id.to_numpy())
    assert grouped.folds.groupby(DATA.id).nunique().max() == 1
    stacked = pd.concat([DATA[:60]] * 4)
    assert cross_validate({"a": line("y ~ x")}, stacked).folds.groupby(level=0).nunique().max() == 1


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
    ],
)
def test_bad_input_is_refused(models, arguments, message):
    with pytest.raises(CalibqrError, match=message):
        cross_validate(models, DATA, **arguments)
