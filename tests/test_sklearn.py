import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from calibqr import CalibqrWarning
from calibqr.sklearn import CGQRegressor
from tests.simulate import TINY, skewed, small_fit

DATA = skewed(600)
X, Y = DATA.drop(columns="y"), DATA.y


@parametrize_with_checks([CGQRegressor(control=TINY)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_predictions_are_those_of_cgqr():
    model, fit = CGQRegressor(control=TINY).fit(X, Y), small_fit("network", DATA, missing="keep")
    assert np.array_equal(model.predict(X), fit.predict(X, 0.5))
    assert np.array_equal(model.predict(X, [0.9, 0.1]), fit.predict(X, [0.9, 0.1]))
    assert np.array_equal(model.predict_interval(X, 0.8), fit.interval(X, 0.8)[["lower", "upper"]])
    assert np.array_equal(model.set_params(quantile=0.9).predict(X), fit.predict(X, 0.9))


def test_in_a_pipeline_and_cross_validation():
    pipeline, x = make_pipeline(StandardScaler(), CGQRegressor(effort="quick")), X[["x", "z"]]
    assert cross_val_score(pipeline, x, Y, cv=3).min() > 0.5
    assert pipeline.fit(x, Y).predict(x, quantiles=[0.1, 0.9]).shape == (600, 2)


def test_a_grid_search_finds_the_method_that_bends():
    score = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    grid = {"method": ["linear", "network"]}
    search = GridSearchCV(CGQRegressor(quantile=0.9), grid, scoring=score, cv=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"method": "network"}


def test_gaps_new_levels_and_a_column_named_y_are_predicted():
    model = CGQRegressor(control=TINY).fit(X.rename(columns={"z": "y"}), Y)
    new = pd.DataFrame({"x": [np.nan, 1], "y": 0, "g": ["a", "new"]})
    with pytest.warns(CalibqrWarning, match="taken as missing: 'new'"):
        assert np.isfinite(model.predict(new)).all()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "calibqr.sklearn")
    with pytest.raises(ImportError, match=r"pip install '.\[sklearn\]'"):
        importlib.import_module("calibqr.sklearn")
