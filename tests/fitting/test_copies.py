"""Equal rows, which may be copies or observations of their own."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cross_validate, load
from calibqr.sklearn import CGQRegressor
from tests.simulate import skewed, small_fit

ONCE = skewed(150)
TWICE = pd.concat([ONCE] * 2, ignore_index=True)


def copies_in(fit):
    return fit.summary().rows.get("copies", 0)


@pytest.mark.parametrize(("copies", "expected"), [("auto", 150), ("merge", 150), ("keep", 0)])
def test_the_argument_decides(copies, expected):
    assert copies_in(small_fit("linear", TWICE, copies=copies)) == expected


def test_merge_takes_even_one_copy_and_rows_that_are_equal_by_chance():
    assert copies_in(small_fit("linear", TWICE[:151])) == 0
    assert copies_in(small_fit("linear", TWICE[:151], copies="merge")) == 1
    rounded = skewed(600).round()
    assert copies_in(small_fit("linear", rounded, copies="merge")) == rounded.duplicated().sum()


def test_where_the_rows_cannot_tell_a_warning_names_the_argument():
    points = ONCE.iloc[np.random.default_rng(0).integers(40, size=1000)]
    with pytest.warns(CalibqrWarning, match='Only 40 of the 1,000 rows.*copies="merge"'):
        assert copies_in(small_fit("linear", points)) == 0
    assert copies_in(small_fit("linear", points, copies="keep")) == 0


@pytest.mark.parametrize(
    ("copies", "message"), [("drop", "copies must be"), ("merge", "leaves 10 distinct rows")]
)
def test_bad_uses_are_refused(copies, message):
    with pytest.raises(CalibqrError, match=message):
        small_fit("linear", pd.concat([ONCE[:10]] * 20), copies=copies)


@pytest.mark.parametrize(("copies", "size"), [("merge", 100), ("keep", 200)])
def test_the_choice_outlives_the_call(copies, size, tmp_path):
    fit = load(small_fit("linear", TWICE, copies=copies).save(tmp_path / "fit"))
    fresh = pd.concat([skewed(100, seed=1)] * 2)
    assert fit.calibrate(fresh).bounds().n["holdout"] == size
    assert copies_in(fit.update(". ~ . - z")) == copies_in(fit)


@pytest.mark.parametrize(("copies", "together"), [("merge", True), ("keep", False)])
def test_cross_validation_and_the_estimator_take_it(copies, together):
    model = {"formula": "y ~ x", "method": "linear", "quantiles": [0.1, 0.9], "copies": copies}
    folds = cross_validate({"line": model}, TWICE, folds=2).folds.to_numpy()
    assert np.array_equal(folds[:150], folds[150:]) == together
    estimator = CGQRegressor(method="linear", copies=copies).fit(TWICE[["x"]], TWICE.y)
    assert (copies_in(estimator.fit_) > 0) == together
