"""Draws are independent between rows and between fits, and reproducible."""

import numpy as np
import pandas as pd
import pytest

import calibqr
from tests.simulate import METHODS, skewed, small_fit

DATA, NEW = skewed(200), skewed(30, 1)


def largest_correlation(draws):
    return np.abs(np.corrcoef(draws) - np.eye(len(draws))).max()


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    return small_fit(request.param, DATA, eps=0.3)


def test_rows_that_share_a_label_draw_independently_in_separate_calls(fit):
    rows = [NEW.iloc[[at]].reset_index(drop=True) for at in range(10)]
    draws = pd.concat([fit.sample(row, 2000) for row in rows])
    assert largest_correlation(draws) < 0.1
    pd.testing.assert_frame_equal(draws, fit.sample(pd.concat(rows), 2000))


def test_draws_ignore_a_rows_place_and_unused_columns(fit):
    backwards = NEW.iloc[::-1, ::-1].drop(columns="y").astype({"g": "category"})
    pd.testing.assert_frame_equal(fit.sample(backwards, 3)[::-1], fit.sample(NEW, 3))


@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_fit_draws_the_same(fit, rows, tmp_path):
    fit.save(tmp_path / "fit", rows=rows)
    assert calibqr.load(tmp_path / "fit").sample(NEW, 3, seed=5).equals(fit.sample(NEW, 3, seed=5))


def test_different_fits_draw_independently_and_equal_fits_alike():
    other = DATA.assign(y=skewed(200, 2).y)
    fits = [
        small_fit("linear", DATA, "y ~ 1"),
        small_fit("linear", other, "y ~ 1"),
        small_fit("linear", DATA, "y ~ x"),
        small_fit("linear", DATA, "y ~ 1", seed=1),
    ]
    draws = pd.concat([fit.sample(NEW[:1], 2000) for fit in fits])
    assert largest_correlation(draws) < 0.1
    assert small_fit("linear", DATA.copy(), "y ~ 1").sample(NEW[:1], 2000).equals(draws[:1])
