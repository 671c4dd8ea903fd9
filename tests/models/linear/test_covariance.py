from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, load
from tests.models.linear.samples import ENGEL, GRUNFELD, STACKLOSS, SURVEY, rq

SAVED = Path(__file__).parents[2] / "storage" / "saved"
MODELS = {
    "engel": ("foodexp ~ income", ENGEL, None),
    "stackloss": ("STACKLOSS ~ .", STACKLOSS, None),
    "grunfeld": ("invest ~ value + capital", GRUNFELD, None),
    "survey": ("y ~ x + z + g", SURVEY, None),
    "weighted": ("y ~ x + z + g", SURVEY, "w"),
}
# R 4.5.3, quantreg 6.1: summary(rq(formula, tau, data, weights=), se=)$coef[, 2]
R_ERRORS = {
    ("engel", 0.1, "ker"): [29.2965, 0.0398969],
    ("engel", 0.1, "nid"): [29.3977, 0.0402402],
    ("engel", 0.75, "ker"): [29.1188, 0.0362161],
    ("engel", 0.75, "nid"): [16.3054, 0.0232392],
    ("stackloss", 0.5, "ker"): [14.0597, 0.243503, 0.578943, 0.181422],
    ("stackloss", 0.5, "nid"): [7.14163, 0.126933, 0.341793, 0.0604123],
    ("grunfeld", 0.1, "ker"): [4.14801, 0.0107875, 0.012931],
    ("grunfeld", 0.1, "nid"): [1.4348, 0.00868291, 0.0036577],
    ("grunfeld", 0.75, "ker"): [5.33005, 0.0164474, 0.0359477],
    ("grunfeld", 0.75, "nid"): [2.34533, 0.0133584, 0.0147332],
    ("survey", 0.1, "ker"): [0.141099, 0.0847376, 0.0610701, 0.154071, 0.170024],
    ("survey", 0.1, "nid"): [0.161628, 0.0941011, 0.0608609, 0.177115, 0.176569],
    ("weighted", 0.1, "ker"): [0.197717, 0.142424, 0.096394, 0.212943, 0.236349],
    ("weighted", 0.1, "nid"): [0.228083, 0.12892, 0.076225, 0.273699, 0.217741],
    ("weighted", 0.75, "ker"): [0.177608, 0.0958455, 0.102175, 0.228271, 0.199635],
    ("weighted", 0.75, "nid"): [0.21353, 0.102917, 0.0871042, 0.244794, 0.211453],
}


@pytest.mark.parametrize(("name", "tau", "se"), R_ERRORS)
def test_standard_errors_are_those_of_rq(name, tau, se):
    formula, data, weights = MODELS[name]
    errors = rq(formula, data, tau, weights=weights, se=se).tidy().std_error
    assert errors.tolist() == pytest.approx(R_ERRORS[name, tau, se], rel=1e-5)


def test_tidy_and_cov_params_are_those_of_rq():
    # quantreg 6.1: summary(rq(foodexp ~ income, 0.5, engel), se="nid", covariance=TRUE)
    fit = rq(se="nid")
    table = fit.tidy().set_index(["quantile", "term"])
    assert table.columns.tolist() == [
        "estimate",
        "std_error",
        "statistic",
        "p_value",
        "lower",
        "upper",
    ]
    assert table.loc[0.5, "Intercept"].tolist()[:4] == pytest.approx(
        [81.4822474, 19.25066025, 4.232699, 3.322875e-05], rel=1e-6
    )
    assert fit.cov_params().loc[0.5, 0.5].to_numpy().ravel() == pytest.approx(
        [370.588, -0.523155, -0.523155, 0.000799601], rel=1e-5
    )
    assert fit.tidy(0.8).upper.iloc[-1] == fit.conf_int(0.8).loc["income", (0.9, "upper")]
    with pytest.raises(CalibqrError, match=r"level=0\.95"):
        fit.tidy(0.05)


def test_the_bootstrap_is_near_that_of_rq_and_follows_the_seed():
    # quantreg 6.1: se="boot", bsmethod="wxy", R=4000. Our 200 draws have an error of about 5%.
    fits = [rq("y ~ x + z + g", SURVEY, [0.5, 0.75], se="boot", seed=seed) for seed in (0, 0, 1)]
    first, again, other = (fit.tidy().std_error[5:].tolist() for fit in fits)
    assert first == pytest.approx([0.176039, 0.101488, 0.0834843, 0.185382, 0.159883], rel=0.15)
    assert first == again != other
    assert "200 draws" in str(fits[0].summary(details=True))


@pytest.mark.parametrize("se", ["ker", "nid", "boot"])
def test_copies_of_a_row_in_one_group_add_no_precision(se):
    once = SURVEY[:200].reset_index(names="id")
    copies = pd.concat([once] * 4)
    single, clustered = (
        rq("y ~ x", once, [0.4, 0.5], se=se),
        rq("y ~ x", copies, [0.4, 0.5], se=se, groups="id"),
    )
    # Ignoring the groups would give a quarter.
    assert (clustered.cov_params() / single.cov_params()).stack(
        [0, 1], future_stack=True
    ).median() == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("se", ["ker", "nid", "boot"])
@pytest.mark.parametrize("roles", [{}, {"weights": "w", "groups": "id"}])
def test_the_joint_covariance_agrees_with_the_table_after_loading(se, roles, tmp_path):
    data = SURVEY[:200].assign(id=np.arange(200) // 4, twice=2 * SURVEY.x)
    with pytest.warns(CalibqrWarning, match="'twice'"):
        fit = rq("exp(y) ~ x + twice + z", data, [0.7, 0.4], se=se, **roles)
    loaded = load(fit.save(tmp_path / "fit.calibqr", rows=True))
    joint, table = loaded.cov_params(), fit.tidy()
    assert joint.index.tolist() == list(zip(table["quantile"], table.term, strict=True))
    assert np.sqrt(np.diag(joint)) == pytest.approx(table.std_error.to_numpy(), nan_ok=True)
    assert joint.isna().sum().tolist() == [2, 2, 8, 2] * 2
    pd.testing.assert_frame_equal(loaded.anova(), fit.anova())


def test_the_covariance_of_two_sample_quantiles_is_the_known_one():
    # For uniform responses, n Cov = min(s, t) − st.
    data = pd.DataFrame({"y": np.random.default_rng(0).random(20_000)})
    joint = 20_000 * rq("y ~ 1", data, [0.3, 0.6]).cov_params().to_numpy()
    assert joint.ravel() == pytest.approx([0.21, 0.12, 0.12, 0.24], rel=0.1)


def test_a_fit_without_its_rows_has_a_table_and_no_joint_covariance(tmp_path):
    fit = load(rq().save(tmp_path / "fit.calibqr"))
    pd.testing.assert_frame_equal(fit.tidy(), rq().tidy())
    for call in (fit.cov_params, fit.anova, lambda: rq("foodexp ~ 1").anova(fit)):
        with pytest.raises(CalibqrError, match="rows=True"):
            call()


def test_a_file_of_format_1_gets_its_joint_covariance_from_its_rows():
    fit = load(SAVED / "format-1-linear.calibqr")
    errors = fit.tidy().std_error.to_numpy()
    assert np.sqrt(np.diag(fit.cov_params())) == pytest.approx(errors, rel=1e-5, nan_ok=True)
    with pytest.raises(CalibqrError, match="rows=True"):
        load(SAVED / "format-1-no-rows-linear.calibqr").cov_params()


@pytest.mark.parametrize("se", ["ker", "nid", "boot"])
def test_a_level_with_one_row_has_no_standard_error_and_is_named(se):
    data = SURVEY[:200].copy()
    data.loc[0, "g"] = "lone"
    fit = rq("y ~ x + g", data, [0.5, 0.9], se=se)
    table = fit.tidy().set_index("term")
    assert table.loc["g[T.lone]", "std_error":].isna().all(axis=None)
    assert table.drop("g[T.lone]").notna().all(axis=None)
    assert "one training row: 'lone' of g" in " ".join(str(fit.summary(details=True)).split())


@pytest.mark.filterwarnings("ignore:Column 'g' has levels that differ only in case")
def test_a_reference_level_with_one_row_leaves_only_the_other_terms_their_errors():
    data = SURVEY.copy()
    data.loc[0, "g"] = "A"
    fit = rq("y ~ x + g", data)
    assert set(fit.tidy().dropna().term) == {"x"}
    assert "'A' of g" in " ".join(str(fit.summary(details=True)).split())


def test_a_dummy_for_one_group_has_no_clustered_error():
    fit = rq("invest ~ value + firm", GRUNFELD, [0.4, 0.6], groups="firm")
    assert set(fit.tidy().dropna().term) == {"value"}


def test_a_level_with_too_few_rows_for_the_quantile_is_named():
    data = SURVEY.copy()
    data.loc[:4, "g"] = "rare"
    notes = [
        " ".join(str(rq("y ~ g", data, [tau, 0.5]).summary(details=True)).split())
        for tau in (0.1, 0.2)
    ]
    assert ["'rare' of g (5)" in note for note in notes] == [True, False]


@pytest.mark.parametrize("se", ["ker", "nid", "boot"])
def test_a_line_through_a_point_mass_has_no_standard_errors(se):
    data = SURVEY[:200].assign(y=np.maximum(SURVEY.y - 4, 0))
    fit = rq("y ~ z", data, [0.1, 0.2], se=se)
    assert fit.tidy().std_error.isna().all()
    assert "missing at the quantiles 0.1, 0.2" in " ".join(str(fit.summary(details=True)).split())


def test_an_unknown_estimator_is_refused():
    with pytest.raises(CalibqrError, match="'ker', 'nid', 'boot'; got 'iid'"):
        rq(se="iid")


@pytest.mark.parametrize(("power", "se"), [(1, "ker"), (3, "nid")])
def test_the_default_leaves_the_kernel_where_weights_are_very_uneven(power, se):
    fits = [rq("y ~ x", SURVEY, weights=SURVEY.w**power, **given) for given in ({}, {"se": se})]
    pd.testing.assert_frame_equal(*(fit.tidy() for fit in fits))
