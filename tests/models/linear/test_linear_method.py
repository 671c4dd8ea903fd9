import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import QuantileRegressor
from statsmodels.datasets import grunfeld

from calibqr import CalibqrError, CalibqrWarning, cgqr
from tests.models.linear.samples import ENGEL, rq
from tests.simulate import skewed, small_fit


def test_engel_gives_the_values_of_rq():
    fit = rq(quantiles=None)
    expected = [[110.14, 81.482, 67.351], [0.40177, 0.56018, 0.68630]]
    assert fit.params[[0.1, 0.5, 0.9]].to_numpy() == pytest.approx(np.array(expected), rel=5e-5)
    assert fit.params.shape == (2, 21)
    assert fit.params.index.tolist() == ["Intercept", "income"]


def test_a_default_fit_to_few_rows_has_the_coefficients_of_rq():
    fit = cgqr("foodexp ~ income", ENGEL, method="linear", quantiles=[0.1, 0.5, 0.9], seed=3)
    pd.testing.assert_frame_equal(fit.params, rq().params)


def test_without_a_holdout_all_rows_train_and_nothing_is_promised():
    fit = rq()
    assert set(fit.split) == {"train"}
    assert fit.bounds().bound.isna().all()
    with pytest.warns(CalibqrWarning, match="no guarantee"):
        fit.interval()


def test_confidence_intervals_cover_the_slope_when_the_noise_varies():
    def covers(seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 2, 300)
        data = pd.DataFrame({"x": x, "y": 3 * x + (0.2 + x) * rng.normal(size=300)})
        lower, upper = rq("y ~ x", data, [0.4, 0.5]).conf_int(0.8).loc["x", 0.5]
        return lower <= 3 <= upper

    assert 0.75 <= np.mean([covers(seed) for seed in range(100)]) <= 0.97


def test_conf_int_takes_the_spelling_of_r_and_of_statsmodels():
    fit = rq()
    pd.testing.assert_frame_equal(fit.conf_int(0.9), fit.conf_int(alpha=0.1))
    with pytest.raises(CalibqrError, match=r"alpha=0\.05"):
        fit.conf_int(0.05)


def test_a_weight_counts_as_repeated_rows():
    counts = 1 + np.arange(len(ENGEL)) % 3
    repeated = rq(data=ENGEL.loc[ENGEL.index.repeat(counts)])
    pd.testing.assert_frame_equal(rq(weights=counts).params, repeated.params, rtol=1e-3)


def test_collinear_columns_are_named_and_left_out():
    with pytest.warns(CalibqrWarning, match="'twice', 'one'"):
        fit = rq("foodexp ~ .", ENGEL.assign(twice=2 * ENGEL.income, one=1))
    assert fit.params.loc[["twice", "one"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(fit.predict(), rq().predict(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
def test_lines_that_cross_are_sorted():
    fit, far = rq(), pd.DataFrame({"income": [-5000.0]})
    lines = fit.params.T @ [1, -5000]
    assert not lines.is_monotonic_increasing
    assert fit.predict(far, [0.1, 0.5, 0.9]).iloc[0].tolist() == pytest.approx(sorted(lines))


def test_other_methods_have_no_coefficients():
    fit = small_fit("network", skewed(200), eps=0.2)
    assert not hasattr(fit, "params")
    with pytest.raises(CalibqrError, match='method="linear"'):
        fit.conf_int()


def test_outer_lines_that_coincide_do_not_blow_up_the_intervals():
    firms = grunfeld.load_pandas().data
    for seed in range(3):
        fit = cgqr("invest ~ .", firms, 0.2, method="linear", folds=None, seed=seed)
        ends = fit.interval(level=0.9)
        assert (ends.upper - ends.lower).max() < 2 * np.ptp(firms.invest)


@pytest.mark.parametrize("pile", [0, 2.3])
def test_a_line_through_a_pile_of_ties_holds_them(pile):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    data = pd.DataFrame({"x": x, "y": pile + np.where(noise > 0, np.exp(x + noise), 0)})
    fit = cgqr("y ~ x", data, method="linear", holdout=0)
    assert fit.params[0.1].tolist() == [pytest.approx(pile, rel=1e-9, abs=0), 0]
    assert np.mean(fit.predict(quantiles=0.1) <= data.y) == 1
    assert fit.cdf(y=pile).mean() == pytest.approx(0.5, abs=0.08)


def test_the_loss_is_the_least_there_is():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(400, 12)), rng.exponential(size=400)
    data = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + rng.standard_t(2, 400))
    best = QuantileRegressor(quantile=0.9, alpha=0).fit(x, data.y, weights)
    found = rq("y ~ .", data, weights=weights).params[0.9]
    assert found.tolist() == pytest.approx([best.intercept_, *best.coef_], abs=1e-7)


@pytest.mark.parametrize("degree", [3, 4])
def test_powers_of_a_year_give_the_fit_of_orthogonal_polynomials(degree):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 500)
    data = pd.DataFrame({"year": year, "y": ((year - 2005) / 6) ** degree + rng.normal(size=500)})
    powers = " + ".join(f"I(year^{power})" for power in range(1, degree + 1))
    raw, orthogonal = (
        rq(f"y ~ {terms}", data, 0.31) for terms in (powers, f"poly(year, {degree})")
    )
    last = [fit.tidy().statistic.iloc[-1] for fit in (raw, orthogonal)]
    assert last[0] == pytest.approx(last[1], rel=1e-3)
    assert raw.predict(quantiles=0.31).to_numpy() == pytest.approx(
        orthogonal.predict(quantiles=0.31).to_numpy(), abs=1e-3
    )


@pytest.mark.parametrize("stored", [np.float32, lambda values: values.round(10)])
def test_a_sum_that_was_rounded_in_storage_is_still_collinear(stored):
    a, b, y = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"a": stored(a), "b": stored(b), "total": stored(a + b), "y": y})
    with pytest.warns(CalibqrWarning, match="left out: 'total'"):
        rq("y ~ .", data)
