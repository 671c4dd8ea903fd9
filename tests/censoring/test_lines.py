"""Lines through censored rows. R's values are from `crq` by Portnoy's method, in quantreg 6.1."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, cgqr
from tests.censoring.samples import INTERVAL, LEFT, RIGHT, times

IN_R = {
    RIGHT: {
        0.1: [0.254497, 0.736371, -0.552503],
        0.25: [0.636697, 0.763335, -0.578430],
        0.5: [1.044044, 0.777223, -0.566144],
        0.75: [1.401082, 0.709250, -0.508035],
    },
    LEFT: {
        0.25: [0.537911, 0.728398, -0.444527],
        0.5: [1.035137, 0.756636, -0.532620],
        0.75: [1.393795, 0.779638, -0.482831],
        0.9: [1.680884, 0.769123, -0.332961],
    },
}


def lines(formula, data, quantiles=(0.25, 0.5), **options):
    return cgqr(formula, data, method="linear", quantiles=quantiles, holdout=0, **options)


@pytest.mark.parametrize("formula", IN_R)
def test_the_coefficients_are_crqs(formula):
    table = lines(formula, times(600), list(IN_R[formula])).tidy()
    gaps = table.estimate - np.concatenate(list(IN_R[formula].values()))
    assert (gaps.abs() < 0.5 * table.std_error).all()


@pytest.mark.parametrize(("formula", "seeds"), [(RIGHT, 20), (LEFT, 20), (INTERVAL, 8)])
def test_confidence_intervals_cover_and_are_not_too_wide(formula, seeds):
    true = np.ravel([[1 + 0.6 * stats.norm.ppf(tau), 0.8, -0.5] for tau in (0.25, 0.5)])
    tables = [lines(formula, times(300, seed)).tidy() for seed in range(seeds)]
    t = np.concatenate([(table.estimate - true) / table.std_error for table in tables])
    assert np.mean(np.abs(t) < 1.97) >= 0.89
    assert t.std() > 0.6


def test_levels_beyond_the_follow_up_have_no_coefficients_and_are_not_reached():
    data = times(600).assign(x=lambda d: np.sign(d.x) / 10)
    end = data.true.median()
    data = data.assign(time=data.true.clip(upper=end), event=data.true < end)
    fit = lines(RIGHT, data, [0.1, 0.25, 0.8, 0.9])
    assert fit.params.isna().all().tolist() == [False, False, True, True]
    assert "do not identify" in " ".join(fit.summary().notes)
    assert (fit.predict(data[data.x < 0], 0.25) < end).all()
    assert np.isposinf(fit.predict(data, 0.9)).all()
    with pytest.raises(CalibqrError, match=r"unidentified at the quantiles 0\.8"):
        fit.anova()


def test_a_category_with_no_event_has_no_coefficient_and_spoils_no_other():
    data = times(600).assign(site=["rare"] * 12 + ["a", "b"] * 294)
    data.loc[:11, "event"] = 0
    params = lines(f"{RIGHT} + site", data).params
    assert params.isna().all(axis=1).tolist() == params.index.str.contains("rare").tolist()
    np.testing.assert_allclose(params.loc["x"], 0.8, atol=0.15)


def test_a_detection_limit_leaves_the_slope_and_a_plain_fit_says_what_it_does():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.uniform(50, 95, 5000)})
    true = np.exp(0.013 * data.age + 0.4 * rng.normal(size=5000))
    data = data.assign(y=true.clip(true.quantile(0.3)), seen=true > true.quantile(0.3))
    censored, plain = (
        lines('Surv(log(y), seen, type="left") ~ age', data),
        lines("log(y) ~ age", data),
    )
    assert censored.params.loc["age", 0.25] == pytest.approx(0.013, abs=0.002)
    assert "At the quantiles 0.25, the line is beyond" in " ".join(censored.summary().notes)
    assert plain.params.loc["age", 0.25] < 0.009
    assert "the floor sets the coefficients" in (notes := " ".join(plain.summary().notes))
    assert 'Surv(y, seen, type="left")' in notes


def test_groups_widen_the_errors_and_weights_count_as_rows():
    data = times(300)
    stacked = pd.concat([data] * 4).rename_axis("row").reset_index()
    once, grouped = lines(RIGHT, data), lines(RIGHT, stacked, groups="row", copies="keep")
    ratios = grouped.tidy().std_error / once.tidy().std_error
    assert stats.gmean(ratios) == pytest.approx(1, abs=0.2)
    weighted = lines(RIGHT, data.assign(w=1 + 2 * data.g), weights="w")
    repeated = lines(RIGHT, data.loc[data.index.repeat(1 + 2 * data.g)], copies="keep")
    np.testing.assert_allclose(weighted.params, repeated.params, atol=0.04)


def test_tests_and_effects_use_the_same_errors():
    fit = lines(RIGHT, data := times(600))
    np.testing.assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.tidy().std_error)
    assert fit.anova().p_value["joint"] > 0.01
    assert fit.anova(lines("Surv(log(time), event) ~ x", data)).p_value["joint"] < 1e-4
    [effect] = fit.marginal_effects("g", 0.5).itertuples()
    true = np.mean(np.exp(1 + 0.8 * data.x) * (np.exp(-0.5) - 1))
    assert effect.lower < true < effect.upper < 0
