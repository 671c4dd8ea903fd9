"""Predictions at the edge of a predictor's range, and beyond it."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrWarning
from tests.simulate import METHODS, small_fit

NOISE, OTHER = np.random.default_rng(0).normal(size=(2, 1000))


@pytest.mark.parametrize("method", METHODS)
def test_a_trend_goes_on_with_a_warning(method):
    day = np.arange(1000)
    fit = small_fit(method, pd.DataFrame({"day": day, "y": 0.1 * day + NOISE}), "y ~ day")
    with pytest.warns(CalibqrWarning, match="'day'"):
        medians = fit.predict(pd.DataFrame({"day": [2000, 3000]}), 0.5)
    assert medians.tolist() == pytest.approx([200, 300], abs=2)


@pytest.mark.parametrize("method", METHODS)
def test_a_skewed_predictor_is_right_across_its_range(method):
    x, new = np.exp(1.5 * OTHER), pd.DataFrame({"x": [0.1, 20, 90]})
    fit = small_fit(method, pd.DataFrame({"x": x, "y": 3 * x + NOISE}), "y ~ x")
    assert fit.predict(new, [0.05, 0.95]).sub(3 * new.x, axis=0).abs().max(axis=None) < 5


@pytest.mark.parametrize("method", ["network", "clear"])
def test_a_few_mistyped_predictors_do_not_flatten_the_slope(method):
    x, new = np.where(np.arange(1000) % 200, OTHER, 10_000), pd.DataFrame({"x": [-1.5, 0, 1.5]})
    fit = small_fit(method, pd.DataFrame({"x": x, "y": 3 * OTHER + NOISE}), "y ~ x")
    assert fit.predict(new, 0.5).tolist() == pytest.approx([-4.5, 0, 4.5], abs=0.4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("right", "age"), [("age", 5), ("age", -1), ("bs(age, df=5)", 40)])
def test_a_value_far_outside_gets_one_warning_that_names_its_column(method, right, age):
    ages = np.linspace(13, 19, 300)
    data = pd.DataFrame({"age": ages, "y": 100 + 4 * ages + 5 * NOISE[:300]})
    fit = small_fit(method, data, f"y ~ {right}", folds=None)
    with pytest.warns(CalibqrWarning, match="'age'") as caught:
        fit.predict(pd.DataFrame({"age": [15, age]}))
    assert len(caught) == 1
