import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning
from tests.models.linear.samples import ENGEL, GRUNFELD, SURVEY, rq

QUARTILES = [0.25, 0.5, 0.75]


# R 4.5.3, quantreg 6.1: anova of the fits at the quartiles, as ndf, ddf, Tn and pvalue.
@pytest.mark.parametrize(
    ("formula", "data", "weights", "se", "expected"),
    [
        ("foodexp ~ income", ENGEL, None, None, [2, 703, 15.5567, 2.44934e-07]),
        ("foodexp ~ income", ENGEL, None, "ker", [2, 703, 9.88008, 5.86586e-05]),
        ("invest ~ value + capital", GRUNFELD, None, None, [4, 656, 15.0749, 8.50986e-12]),
        ("y ~ x + z + g", SURVEY, None, None, [8, 1792, 3.75631, 0.00022458]),
        ("y ~ x + z + g", SURVEY, "w", None, [8, 1792, 3.43797, 0.00061737]),
        ("y ~ x + z + g", SURVEY, "w", "ker", [8, 1792, 3.27634, 0.00102398]),
    ],
)
def test_the_joint_test_of_equal_slopes_is_that_of_rq(formula, data, weights, se, expected):
    table = rq(formula, data, QUARTILES, weights=weights).anova(se=se)
    assert table.columns.tolist() == ["df", "df_residual", "statistic", "p_value"]
    assert table.iloc[0].tolist() == pytest.approx(expected, rel=1e-4, abs=0)


def test_the_tests_of_single_slopes_are_those_of_rq():
    # quantreg 6.1: anova(..., joint=FALSE)
    table = rq("y ~ x + z + g", SURVEY, QUARTILES).anova()[1:]
    assert table.index.tolist() == ["x", "z", "g[T.b]", "g[T.c]"]
    assert table.statistic.tolist() == pytest.approx(
        [12.429646, 0.459641, 1.153978, 0.916414], 1e-5
    )
    assert set(table.df_residual) == {1798}


# quantreg 6.1: anova(rq(y ~ x + z + g, tau), rq(y ~ x, tau)) at 0.25 and at 0.75.
@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (None, [[3, 595, 10.3221, 1.245e-06], [3, 595, 4.99952, 0.00197242]]),
        ("w", [[3, 595, 4.70167, 0.00297107], [3, 595, 2.08583, 0.10094]]),
    ],
)
def test_the_tests_of_nested_fits_are_those_of_rq(weights, expected):
    small, large = (
        rq(f, SURVEY, [0.25, 0.75], weights=weights) for f in ("y ~ x", "y ~ x + z + g")
    )
    table = small.anova(large)
    assert table.index.tolist() == ["joint", 0.25, 0.75]
    assert table[1:].to_numpy() == pytest.approx(np.array(expected), rel=1e-4)
    pd.testing.assert_frame_equal(large.anova(small), table)


@pytest.mark.parametrize(("smaller", "term"), [("y ~ x", "z"), ("y ~ x + z - 1", "Intercept")])
def test_the_joint_test_of_nested_fits_is_the_wald_test_from_cov_params(smaller, term):
    large = rq("y ~ x + z", SURVEY, QUARTILES)
    estimate = large.params.loc[term].to_numpy()
    variance = large.cov_params().xs(term, level="term").xs(term, level="term", axis=1)
    found = large.anova(rq(smaller, SURVEY, QUARTILES), se="ker").statistic["joint"]
    assert found == pytest.approx(estimate @ np.linalg.solve(variance, estimate) / 3)


def test_nesting_is_judged_by_what_the_columns_span():
    line = rq("y ~ x", SURVEY, 0.5)
    raw, orthogonal = (rq(f, SURVEY, 0.5) for f in ("y ~ x + I(x^2) + I(x^3)", "y ~ poly(x, 3)"))
    pd.testing.assert_frame_equal(line.anova(orthogonal), line.anova(raw))
    assert line.anova(raw).df.tolist() == [2]


def test_a_bootstrapped_fit_is_tested_by_its_draws():
    fit = rq(quantiles=QUARTILES, se="boot")
    slopes = fit.cov_params().xs("income", level="term").xs("income", level="term", axis=1)
    differences = np.diff(np.eye(3), axis=0)
    estimate = differences @ fit.params.loc["income"]
    t_squared = estimate @ np.linalg.solve(
        differences @ slopes.to_numpy() @ differences.T, estimate
    )
    assert fit.anova().iloc[0].tolist()[:3] == pytest.approx([2, 198, t_squared * 198 / 199 / 2])
    pd.testing.assert_frame_equal(rq(quantiles=QUARTILES).anova(se="boot"), fit.anova())


def test_a_test_needs_more_groups_than_restrictions():
    fit = rq("y ~ x + z + g", SURVEY, QUARTILES, groups=np.arange(len(SURVEY)) % 8)
    with pytest.warns(CalibqrWarning, match="more groups"):
        table = fit.anova()
    assert table.p_value.isna().tolist() == [True, False, False, False, False]


def test_a_level_with_one_row_is_left_out_of_the_test():
    data = SURVEY.copy()
    data.loc[0, "g"] = "lone"
    with pytest.warns(CalibqrWarning, match="leaves out 1 of the 4"):
        table = rq("y ~ x + g", data, QUARTILES).anova()
    assert table.df["joint"] == 6
    assert table.index[table.p_value.isna()].tolist() == ["g[T.lone]"]


def test_too_few_rows_for_the_density_are_tested_by_the_kernel():
    fit = rq("y ~ x + z + g", SURVEY, [0.05, 0.5])
    with pytest.warns(CalibqrWarning, match=r"reject too often: at the quantile 0\.05"):
        table = fit.anova()
    pd.testing.assert_frame_equal(table, fit.anova(se="ker"))


@pytest.mark.parametrize(
    ("formula", "quantiles", "message"),
    [
        ("y ~ x", 0.5, "two quantiles"),
        ("y ~ 1", QUARTILES, "no slopes"),
        ("y ~ g - 1", QUARTILES, "intercept"),
    ],
)
def test_slopes_that_cannot_be_compared_are_refused(formula, quantiles, message):
    with pytest.raises(CalibqrError, match=message):
        rq(formula, SURVEY, quantiles).anova()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ z", {}, "not nested"),
        ("y ~ z + g", {}, "not nested"),
        ("y ~ I(2 * x)", {}, "same model"),
        ("y ~ x + z", {"data": SURVEY[1:]}, "not on the same rows"),
        ("w ~ x + z", {}, "same response"),
        ("log(y + 9) ~ x + z", {}, "transform the response|same response"),
        ("y ~ x + z", {"quantiles": 0.5}, "different quantiles"),
        ("y ~ x + z", {"weights": "w"}, "different weights"),
        ("y ~ x + z", {"groups": np.arange(600) // 3}, "different groups"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(formula, changes, message):
    other = rq(formula, **{"data": SURVEY, "quantiles": QUARTILES} | changes)
    with pytest.raises(CalibqrError, match=message):
        rq("y ~ x", SURVEY, QUARTILES).anova(other)


def test_other_must_be_a_fit():
    with pytest.raises(CalibqrError, match="got str"):
        rq().anova("foodexp ~ 1")
