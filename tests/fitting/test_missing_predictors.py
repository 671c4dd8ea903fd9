"""Rows that lack a predictor are fitted and predicted, with intervals that allow for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrWarning, cgqr, load
from tests.simulate import METHODS, coverage, small_fit


def rows(count, seed=0, gaps=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, 2)), columns=["x1", "x2"])
    frame["y"] = 5 * frame.x1 + frame.x2 + rng.normal(size=count)
    return frame.assign(x1=frame.x1.mask(frame.index < gaps))


NEW = rows(1000, seed=1, gaps=1000)
# One complete row keeps the column from looking lost.
NEW.loc[0, "x1"] = 0.0


@pytest.mark.parametrize("method", ["network", "clear"])
def test_by_default_no_row_is_lost_from_a_total(method):
    data, new = (rows(1500, seed, gaps=270).eval("y = y + 20") for seed in (0, 1))
    fit = small_fit(method, data, "y ~ x1 + x2")
    assert fit.nobs == 1500
    assert fit.mean(new).sum() == pytest.approx(new.y.sum(), rel=0.03)


def test_the_linear_method_drops_rows_as_rq_does_and_every_nan_warns():
    data = rows(300, gaps=30)
    fit = small_fit("linear", data, "y ~ x1 + x2")
    assert fit.nobs == 270
    for call in (fit.predict, fit.interval, fit.mean, fit.sample, fit.residuals):
        for new in (data, None):
            with pytest.warns(CalibqrWarning, match="NaN in 30 of 300 rows, .* of 'x1'"):
                assert np.isnan(np.asarray(call(new))[:30]).all()


@pytest.mark.parametrize("gaps", [0, 6])
@pytest.mark.parametrize("method", METHODS)
def test_a_gap_that_training_seldom_had_widens_the_interval(method, gaps):
    fit = small_fit(method, rows(1500, gaps=gaps), "y ~ x1 + x2", missing="keep")
    # The holdout alone gives the coverage a standard error of 0.02.
    assert coverage(NEW.y, fit.interval(NEW, 0.9)) == pytest.approx(0.9, abs=0.05)


def test_the_mixture_is_the_distribution_given_the_other_predictors(tmp_path):
    fit = cgqr("y ~ x1 + x2", rows(3000), method="linear", missing="keep")
    new, levels = pd.DataFrame({"x1": [np.nan, 1, np.nan], "x2": [0, 0, 1]}), [0.05, 0.5, 0.8]
    found = fit.predict(new, levels)
    truth = stats.norm.ppf(levels, [[0], [5], [1]], [[26**0.5], [1], [26**0.5]])
    assert found.to_numpy() == pytest.approx(truth, abs=0.4)
    assert pd.concat(fit.predict(new[at : at + 1], levels) for at in range(3)).equals(found)
    assert load(fit.save(tmp_path / "fit")).predict(new, levels).equals(found)


def test_columns_that_are_missing_together_keep_their_correlation():
    def frame(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1500, 1)) + 0.3 * rng.normal(size=(1500, 4))
        return pd.DataFrame(x, columns=list("abcd")).assign(y=x.sum(axis=1) + rng.normal(size=1500))

    fit, new = small_fit("linear", frame(0), "y ~ .", missing="keep"), frame(1)
    new.loc[1:, list("abcd")] = np.nan
    assert coverage(new.y, fit.interval(new, 0.9)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("gaps", [0, 5])
def test_a_value_is_imputed_given_the_predictors_that_it_is_correlated_with(gaps):
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    x = 0.95 * z + 0.31 * rng.normal(size=2000)
    data = pd.DataFrame({"x": np.exp(x), "z": z, "y": 9 * x - 5 * z + rng.normal(size=2000)})
    data.loc[: gaps - 1, "x"] = np.nan
    fit = small_fit("linear", data, "y ~ log(x) + z", missing="keep")
    found = fit.predict(pd.DataFrame({"x": np.nan, "z": [-1.5, 1.5]}), levels := [0.1, 0.5, 0.9])
    truth = stats.norm.ppf(levels, 3.55 * np.array([[-1.5], [1.5]]), np.hypot(9 * 0.31, 1))
    assert found.to_numpy() == pytest.approx(truth, abs=0.6)


def test_a_missing_level_or_date_is_averaged_over_with_its_point_mass():
    rng = np.random.default_rng(0)
    day, is_b = rng.integers(1000, size=2000), rng.random(2000) < 0.3
    data = pd.DataFrame({"g": np.where(is_b, "b", "a"), "day": pd.to_datetime(day, unit="D")})
    claims = rng.random(2000) < np.where(is_b, 0.95, 0.1)
    data["y"] = claims * (10 + day / 50 + rng.normal(size=2000))
    fit = small_fit("linear", data, "y ~ g + day", missing="keep")
    new = pd.DataFrame({"g": [None, "b"], "day": [data.day[0], pd.NaT]})
    assert fit.cdf(new, 0)[0] == pytest.approx(0.7 * 0.9 + 0.3 * 0.05, abs=0.05)
    assert fit.predict(new, [0.24, 0.81]).loc[1].tolist() == pytest.approx([14, 26], abs=1)


def test_a_few_gaps_that_tell_of_the_response_are_not_taken_as_random():
    data = rows(1000, gaps=12)
    data.loc[:11, "y"] = 12 + data.x2 + np.random.default_rng(5).normal(size=1000)
    fit = small_fit("linear", data, "y ~ x1 + x2", missing="keep")
    assert fit.predict(pd.DataFrame({"x1": [np.nan], "x2": [0]}), 0.5)[0] == pytest.approx(
        12, abs=1
    )
