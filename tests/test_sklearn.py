import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from calibqr import CalibqrError, CalibqrWarning, cgqr
from calibqr.sklearn import CGQRegressor
from tests.simulate import TINY, skewed

DATA = skewed(600)
X, Y = DATA.drop(columns="y"), DATA.y


TOO_FEW_ROWS = [
    "check_n_features_in_after_fitting",
    "check_regressors_no_decision_function",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weights_not_an_array",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_pandas_series",
    "check_sample_weights_shape",
]


@parametrize_with_checks(
    [CGQRegressor(control=TINY, eps=0.4, folds=None)],
    expected_failed_checks=lambda _: dict.fromkeys(TOO_FEW_ROWS, "it fits under 20 rows"),
)
def test_estimator_checks(estimator, check):
    check(estimator)


class Repeating(CGQRegressor):
    """Repeats its rows, so that the checks on a handful of them can run."""

    def fit(self, X, y, sample_weight=None):
        given = [np.asarray(values) for values in (X, y, sample_weight) if values is not None]
        return super().fit(*(np.repeat(values, 10, axis=0) for values in given))


# A weight of 2 cannot equal a repeated row, since the copies may fall in different parts.
@pytest.mark.parametrize("name", [name for name in TOO_FEW_ROWS if "equivalence" not in name])
def test_the_excepted_checks_pass_given_enough_rows(name):
    getattr(estimator_checks, name)("Repeating", Repeating(control=TINY, folds=2, copies="keep"))


def test_predictions_are_those_of_cgqr():
    model = CGQRegressor(control=TINY).fit(X, Y)
    fit = cgqr("y ~ x + z + g", DATA, control=TINY, missing="keep")
    assert np.array_equal(model.predict(X), fit.predict(X, 0.5))
    assert np.array_equal(model.predict(X, [0.9, 0.1]), fit.predict(X, [0.9, 0.1]))
    assert np.array_equal(model.predict_interval(X, 0.8), fit.interval(X, 0.8)[["lower", "upper"]])
    assert np.array_equal(model.set_params(quantile=0.9).predict(X), fit.predict(X, 0.9))


def test_in_a_pipeline_and_cross_validation():
    model, x = CGQRegressor(effort="quick", folds=None), X[["x", "z"]]
    pipeline = make_pipeline(StandardScaler(), model)
    assert cross_val_score(pipeline, x, Y, cv=3).mean() > 0.4
    assert pipeline.fit(x, Y).predict(x, quantiles=[0.1, 0.9]).shape == (600, 2)


def test_a_grid_search_finds_the_method_that_bends():
    score = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    grid = {"method": ["linear", "network"]}
    search = GridSearchCV(
        CGQRegressor(quantile=0.9, folds=None), grid, scoring=score, cv=2, error_score="raise"
    )
    assert search.fit(X, Y).best_params_ == {"method": "network"}


def test_gaps_new_levels_and_a_column_named_y_are_predicted():
    model = CGQRegressor(control=TINY, folds=None).fit(X.rename(columns={"z": "y"}), Y)
    new = pd.DataFrame({"x": [np.nan, 1], "y": 0, "g": ["a", "new"]})
    with pytest.warns(CalibqrWarning, match="taken as missing: 'new'"):
        assert np.isfinite(model.predict(new)).all()


def test_a_formula_and_the_fitting_arguments_reach_cgqr():
    settings = {"method": "linear", "folds": 3, "se": "nid", "missing": "drop"}
    model = CGQRegressor(formula="~ ns(x, 3) + g", **settings).fit(X, Y)
    direct = cgqr("y ~ ns(x, 3) + g", DATA, **settings)
    pd.testing.assert_frame_equal(model.fit_.tidy(), direct.tidy())
    assert model.predict(X) == pytest.approx(direct.predict(X, 0.5).to_numpy())


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ x", "has a response"), ("x + y", "'y', which is not a column"), (1, "must be text")],
)
def test_a_formula_cannot_reach_the_response(formula, message):
    with pytest.raises(CalibqrError, match=message):
        CGQRegressor(formula=formula, method="linear").fit(X, Y)


def test_one_sample_weight_is_that_of_every_row():
    one, each = (
        CGQRegressor(method="linear", folds=None).fit(X, Y, sample_weight=weight).predict(X)
        for weight in (2.0, np.full(len(X), 2.0))
    )
    assert one.tolist() == each.tolist()
