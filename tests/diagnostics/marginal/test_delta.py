"""Marginal effects of linear fits, against what their coefficients give by hand."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr, load

TAUS = [0.1, 0.5, 0.9]
FIGURES = ["estimate", "std_error", "lower", "upper"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame({"x": rng.uniform(0, 4, n), "z": rng.lognormal(size=n)})
    frame["g"], frame["d"] = rng.choice(list("abc"), n), rng.integers(2, size=n)
    frame["firm"], frame["w"] = np.arange(n) // 5, rng.uniform(0.5, 2, n)
    frame["t"] = pd.date_range("2020-01-01", periods=n, freq="7h")
    centre = 1 + 0.2 * frame.x + 0.3 * (frame.g == "b") + 0.1 * frame.x * frame.d
    return frame.assign(y=np.exp(centre + 0.3 * rng.normal(size=n)))


def lines(formula, data, **arguments):
    return cgqr(formula, data, method="linear", **{"holdout": 0, "quantiles": TAUS} | arguments)


@pytest.mark.parametrize("arguments", [{}, {"se": "nid", "weights": "w"}, {"groups": "firm"}])
def test_the_effects_of_plain_terms_are_their_coefficients(data, arguments):
    fit = lines("y ~ x + g + d", data, **arguments)
    table, coefficients = fit.marginal_effects(level=0.9), fit.tidy(0.9).set_index("term")
    assert list(table) == ["term", "contrast", "quantile", *FIGURES]
    assert table["contrast"].unique().tolist() == ["slope", "b - a", "c - a", "1 - 0"]
    expected = coefficients.loc[["x", "g[T.b]", "g[T.c]", "d"], ["quantile", *FIGURES]]
    assert table[list(expected)].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6)


def test_a_link_is_undone_by_the_chain_rule(data):
    fit = lines("log(y) ~ x + z", data)
    beta, covariance = fit.params[0.5].to_numpy(), fit.cov_params().loc[0.5, 0.5].to_numpy()
    matrix = np.column_stack([np.ones(len(data)), data.x, data.z])
    medians = np.exp(matrix @ beta)
    gradient = beta[1] * medians @ matrix / len(data) + [0, medians.mean(), 0]
    variance = gradient @ covariance @ gradient + np.var(beta[1] * medians, ddof=1) / len(data)
    found = fit.marginal_effects("x", 0.5).iloc[0]
    assert found["estimate"] == pytest.approx(beta[1] * medians.mean(), rel=1e-6)
    assert found["std_error"] == pytest.approx(variance**0.5, rel=1e-5)


def test_by_averages_within_each_level_with_the_weights(data):
    fit = lines("y ~ x * d + I(x^2)", data, weights="w")
    table, beta = fit.marginal_effects("x", 0.9, by="d"), fit.params[0.9]
    slopes = beta["x"] + beta["x:d"] * data.d + 2 * beta["I(x^2)"] * data.x
    expected = [np.average(slopes[data.d == d], weights=data.w[data.d == d]) for d in (0, 1)]
    assert table["d"].tolist() == [0, 1]
    assert table["estimate"].tolist() == pytest.approx(expected)


def test_a_computed_term_sets_the_unit_and_a_column_keeps_its_own(data):
    fit = lines("y ~ log(z) + I(x/w)", data)
    beta = fit.params[0.5]
    found = fit.marginal_effects(["log( z )", "z", "I(x / w)"], 0.5)
    expected = [beta["log(z)"], (beta["log(z)"] / data.z).mean(), beta["I(x/w)"]]
    assert found["term"].tolist() == ["log(z)", "z", "I(x/w)"]
    assert found["estimate"].tolist() == pytest.approx(expected, rel=1e-5)


def test_steps_are_predictors_of_their_own_and_dates_move_by_days(data):
    fit = lines("y ~ x + I(x > 2) + as.numeric(t) + hour(t) + relevel(g, ref='c')", data)
    table, beta = fit.marginal_effects(quantiles=0.5), fit.params[0.5]
    assert table["term"].tolist() == ["x", "I(x > 2)", "t", "hour(t)", "g", "g"]
    assert table["contrast"].tolist()[2:] == ["slope per day", "slope", "a - c", "b - c"]
    assert sorted(table["estimate"]) == pytest.approx(sorted(beta.iloc[1:]), rel=1e-5)


def test_a_jump_within_a_term_is_no_part_of_the_slope(data):
    fit = lines("y ~ I(x * (x > 2))", data.round({"x": 1}))
    expected = fit.params.iloc[1, 1] * (data.x.round(1) > 2).mean()
    assert fit.marginal_effects(None, 0.5)["estimate"].tolist() == pytest.approx([expected])


def test_a_level_that_was_not_fitted_gets_its_own_line(data):
    found = lines("y ~ x", data).marginal_effects("x", 0.3)
    expected = lines("y ~ x", data, quantiles=[0.3, 0.6]).tidy().iloc[1]
    assert found[FIGURES].iloc[0].tolist() == pytest.approx(expected[FIGURES].tolist())


def test_rows_that_are_correlated_in_time_get_wider_intervals():
    rng = np.random.default_rng(0)
    x, noise = (np.convolve(rng.normal(size=1609), np.ones(10), "valid") for _ in range(2))
    series = pd.DataFrame({"t": np.arange(1600), "x": x, "y": x + noise})
    timed, plain = (lines("y ~ x", series, time=t).marginal_effects("x", 0.5) for t in ("t", None))
    # The variance of the slope is about five times that of independent rows.
    assert 1.6 < timed["std_error"][0] / plain["std_error"][0] < 3


def test_collinear_predictors_have_no_effects_of_their_own(data):
    with pytest.warns(CalibqrWarning, match="collinear"):
        fit = lines("y ~ x + z + twice", data.assign(twice=2 * data.x))
    assert fit.marginal_effects(["x", "twice"])[FIGURES].isna().all(axis=None)
    assert fit.marginal_effects("z")[FIGURES].notna().all(axis=None)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x + firm", {"term": "frim"}, "not a predictor.*Did you mean 'firm'"),
        ("y ~ x", {"term": "y"}, "not a predictor"),
        ("y ~ x", {"term": 3}, "not a predictor"),
        ("y ~ x * z", {"term": "x:z"}, "not one predictor"),
        ("y ~ cut(x, 3)", {"term": "x"}, r"cannot be differentiated.*Ask for 'cut\(x, 3\)'"),
        ("y ~ hour(t)", {"term": "t"}, r"cannot be differentiated.*Ask for 'hour\(t\)'"),
        ("y ~ I(2 * floor(x))", {"term": "x"}, "cannot be differentiated"),
        ("y ~ sqrt(firm)", {"term": "firm"}, "cannot be differentiated in 5 rows"),
        ("y ~ x + I(x^2)", {"term": "I(x^2)"}, "cannot change alone"),
        ("y ~ x", {"by": "g"}, "by names 'g', which is not a predictor"),
        ("y ~ x + z", {"by": "z"}, "has 400 values"),
        ("y ~ x", {"level": 0.05}, "Did you mean level=0.95"),
        ("y ~ x", {"quantiles": [50]}, "between 0 and 1"),
        ("y ~ 1", {}, "no predictors"),
    ],
)
def test_what_has_no_effect_is_refused(data, formula, arguments, message):
    with pytest.raises(CalibqrError, match=message):
        lines(formula, data).marginal_effects(**arguments)


def test_a_fit_saved_without_rows_says_so(data, tmp_path):
    fit = load(lines("y ~ x", data).save(tmp_path / "fit.calibqr"))
    with pytest.raises(CalibqrError, match="rows=True"):
        fit.marginal_effects()


def test_far_levels_and_factors_of_many_levels_warn(data):
    fit = lines("y ~ x + C(firm)", data)
    with pytest.warns(CalibqrWarning, match="over 30 levels are left out"):
        assert fit.marginal_effects(quantiles=0.5)["term"].tolist() == ["x"]
    with pytest.warns(CalibqrWarning, match="fewer than 10"):
        fit.marginal_effects("x", 0.99)
