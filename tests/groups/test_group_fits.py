"""Fits with a term such as (1 | g), where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibqr
from calibqr import CalibqrError, cgqr
from tests.simulate import METHODS, small_fit

FORMULA = "y ~ x + (1 | g)"


def grouped(groups=100, size=12, seed=0):
    """Return rows to fit, rows of the same groups, rows of new groups, and the true effects."""
    rng = np.random.default_rng(seed)
    effects = 2 * rng.normal(size=groups + 3000)

    def rows(g):
        x = rng.normal(size=len(g))
        y = x + effects[g] + rng.normal(size=len(g))
        return pd.DataFrame({"y": y, "x": x, "g": [f"g{code}" for code in g]})

    fitted, known = np.arange(groups * size) % groups, rng.integers(groups, size=3000)
    return rows(fitted), rows(known), rows(groups + np.arange(3000)), effects[:groups]


def coverage(fit, rows):
    ends = fit.interval(rows, 0.9)
    return rows.y.between(ends.lower, ends.upper).mean()


def width(fit, rows):
    return fit.predict(rows, [0.05, 0.95]).diff(axis=1)[0.95]


@pytest.fixture(scope="module")
def data():
    return grouped()


@pytest.fixture(scope="module")
def fit(data):
    return cgqr(FORMULA, data[0], effort="quick")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"folds": None},
        {"folds": None, "refit": True},
        {"method": "linear"},
        {"method": "clear", "bootstraps": 10, "folds": None, "effort": "quick"},
    ],
)
def test_known_and_new_groups_are_both_covered(arguments):
    train, known, new, _ = grouped(400, 5)
    fit = cgqr(FORMULA, train, **arguments)
    assert coverage(fit, known) == pytest.approx(0.9, abs=0.035)
    assert coverage(fit, new) == pytest.approx(0.9, abs=0.06)
    # The posterior variance of a known effect is 1 / (1/4 + 5).
    assert width(fit, known).mean() == pytest.approx(3.29 * np.sqrt(1 + 1 / 5.25), rel=0.1)
    assert width(fit, new).mean() == pytest.approx(3.29 * np.sqrt(5), rel=0.1)


def test_a_missing_level_is_a_new_one_and_a_row_does_not_depend_on_its_batch(fit, data):
    rows = pd.DataFrame({"x": 0.5, "g": ["g3", "unheard of", None, "g4"]}, index=list("abcd"))
    ends = fit.interval(rows)
    assert ends.index.tolist() == list("abcd")
    assert ends.loc["b"].tolist() == ends.loc["c"].tolist()
    for label in "abcd":
        assert fit.interval(rows.loc[[label]]).iloc[0].tolist() == pytest.approx(ends.loc[label])
    assert fit.evaluate(data[2].assign(g=None)).metrics["n"] == 3000


def test_fitted_rows_without_a_level_are_kept(data):
    train = data[0].assign(g=data[0].g.where(data[0].index % 7 > 0))
    fit = small_fit("linear", train, FORMULA)
    assert fit.nobs == len(train)
    assert fit.group_effects().n.sum() == train.g.count()


def test_the_effects_are_shrunk_by_their_rows(fit, data):
    table = fit.group_effects()
    assert table.columns.tolist() == ["group", "level", "n", "estimate", "scale"]
    assert set(table.n) == {12}
    truth = data[3][table.level.str[1:].astype(int)]
    assert table.estimate.to_numpy() == pytest.approx(truth - truth.mean(), abs=1)
    lone = pd.DataFrame({"y": [5.0], "x": 0.0, "g": "lone"})
    more = cgqr(FORMULA, pd.concat([data[0], lone], ignore_index=True), method="linear")
    shrunk = more.group_effects().set_index("level").estimate["lone"]
    assert shrunk == pytest.approx(0.8 * (5 - data[3].mean()), abs=0.3)
    few, many, new = width(more, pd.DataFrame({"x": 0.0, "g": ["lone", "g0", "other"]}))
    assert many < few < new


def test_the_summary_and_the_report_give_both_coverages(fit, tmp_path):
    summary = fit.summary(details=True)
    cases = summary.tables["cases"]
    assert cases.coverage.to_dict() == pytest.approx({"known g": 0.95, "new g": 0.95}, abs=0.03)
    assert cases.effective_size["new g"] < 150 < 400 < cases.effective_size["known g"]
    assert "fail" not in set(summary.findings.verdict)
    for text in (str(summary), fit.report(tmp_path / "fit.html").read_text()):
        assert "known g" in text
        assert f"{cases.coverage['known g']:.3f}" in text


def test_saving_updating_and_conformalizing_keep_both_cases(fit, data, tmp_path):
    train, known, new, _ = data
    both = pd.concat([known[:50], new[:50]], ignore_index=True)
    conformal = fit.conformalize()
    for each, rows in ((fit, True), (conformal, False)):
        loaded = calibqr.load(each.save(tmp_path / "fit.cgqr", rows=rows))
        pd.testing.assert_frame_equal(loaded.interval(both), each.interval(both))
        pd.testing.assert_frame_equal(loaded.predict(both), each.predict(both))
        pd.testing.assert_frame_equal(loaded.group_effects(), each.group_effects())
    assert coverage(conformal, known) == pytest.approx(0.9, abs=0.03)
    assert coverage(conformal, new) == pytest.approx(0.9, abs=0.05)
    dotted = cgqr("y ~ . + (1 | g)", train, method="linear", folds=None)
    assert dotted.params.index.tolist() == ["Intercept", "x"]
    assert len(dotted.update(". ~ . + I(x^2)").group_effects()) == 100
    with pytest.raises(CalibqrError, match="no effects of groups"):
        dotted.update(". ~ . - (1 | g)").group_effects()


def test_calibrate_sizes_both_cases_on_fresh_rows(fit, data):
    _, known, new, _ = data
    noise = np.random.default_rng(6).normal(0, 2, len(known))
    noisier = known.assign(y=known.y + noise)
    fresh = fit.calibrate(pd.concat([noisier[:1000], new[:300]], ignore_index=True))
    assert fresh.summary().tables["cases"].n.tolist() == [1000, 1300]
    assert coverage(fresh, noisier[1000:]) == pytest.approx(0.9, abs=0.035)


def test_effects_can_be_drawn_for_one_group(fit):
    shifts = fit.group_effects().set_index("level").estimate
    first, second = (fit.effects("x", 0.5, at={"g": g})["estimate"] for g in ("g1", "g2"))
    assert (first - second).to_numpy() == pytest.approx(shifts.g1 - shifts.g2, abs=0.01)


def test_holdout_rows_that_set_the_effects_are_not_fresh(data):
    fit = cgqr(FORMULA, data[0], method="linear", folds=None)
    with pytest.warns(UserWarning, match="used in fitting"):
        fit.calibrate(data[0][fit.split == "holdout"])


def test_a_case_with_no_held_out_rows_has_no_guarantee(data):
    train, known, new, _ = data
    fit = cgqr(FORMULA, train, method="linear", holdout=new[:500])
    assert coverage(fit, new[500:]) == pytest.approx(0.9, abs=0.04)
    with pytest.warns(UserWarning, match="For rows of known g: .* no guarantee"):
        fit.interval(known)


def test_the_linear_errors_are_clustered_by_the_term(data):
    ours = cgqr(FORMULA, data[0], method="linear", holdout=0).tidy()
    clustered = cgqr("y ~ x", data[0], method="linear", holdout=0, groups="g").tidy()
    pd.testing.assert_frame_equal(ours, clustered)


@pytest.mark.parametrize("term", ["(1 | a/b)", "(1 | b) + (1 | a)"])
def test_two_terms_give_each_case_its_own_width(term):
    rng, is_nested = np.random.default_rng(2), "/" in term
    a, b = rng.integers(60, size=6000), rng.integers(5 if is_nested else 200, size=6000)
    outer, inner = (stats.zscore(rng.normal(size=n)) for n in (60, 300 if is_nested else 200))
    y = 2 * outer[a] + 1.5 * inner[b + 5 * a * is_nested]
    rows = pd.DataFrame({"y": y + rng.normal(size=6000), "a": a, "b": b})
    fit = small_fit("linear", rows, f"y ~ {term}")
    ends = fit.interval(pd.DataFrame({"a": [0, 0, -1, -1], "b": [0, -1, 0, -1]}), 0.9)
    variances = np.array([1.05, 3.3 + 0.4 * is_nested, 5 + 2.25 * is_nested, 7.25])
    assert (ends.upper - ends.lower).tolist() == pytest.approx(3.29 * variances**0.5, rel=0.12)
    assert len(fit.summary().tables["cases"]) == 4 - is_nested
    assert set(fit.group_effects().scale) == {1}
    assert fit.group_effects().group.unique().tolist() == ["a", "a:b" if is_nested else "b"]


@pytest.mark.parametrize("method", ["network", "linear"])
def test_each_series_of_a_panel_is_on_its_own_scale(method):
    rng = np.random.default_rng(3)
    t, series = np.divmod(np.arange(30 * 150), 30)
    size, season = np.geomspace(1, 1000, 30)[series], np.sin(t * np.pi / 6)
    y = size * (10 + 2 * season + 0.5 * rng.normal(size=len(t)))
    panel = pd.DataFrame({"y": y, "t": t, "s": series, "season": season})
    fit = cgqr("y ~ season + (1 | s)", panel[t < 120], time="t", method=method)
    later, size = panel[t >= 120], size[t >= 120]
    assert coverage(fit, later) == pytest.approx(0.9, abs=0.04)
    assert (width(fit, later) / size).between(0.6 * 1.645, 1.6 * 1.645).all()


def test_effects_follow_the_scales_of_a_plain_factor(data):
    def scaled(rows):
        unit = 100.0 ** np.random.default_rng(7).integers(3, size=len(rows))
        return rows.assign(y=unit * (20 + rows.y), kind=unit.astype(str) + "s"), unit

    fit = cgqr("y ~ x + kind + (1 | g)", scaled(data[0])[0], folds=None)
    known, unit = scaled(data[1])
    assert (width(fit, known) / unit).groupby(unit).mean().tolist() == pytest.approx(
        [3.45] * 3, rel=0.2
    )


def test_an_interaction_does_not_blur_the_effects():
    rng = np.random.default_rng(4)
    (x, z, noise), g = rng.normal(size=(3, 5000)), np.arange(5000) % 500
    effects = rng.normal(size=500)
    rows = pd.DataFrame({"y": 2 * x * z + effects[g] + 0.5 * noise, "x": x, "z": z, "g": g})
    table = cgqr("y ~ x + z + (1 | g)", rows).group_effects()
    # An additive model would leave an error of 0.55, and the true one leaves 0.16.
    assert np.std(table.estimate - effects[table.level.astype(int)]) < 0.22


def test_a_group_has_its_own_chance_of_a_point_mass():
    rng = np.random.default_rng(5)
    g, chances = np.arange(4000) % 80, 1 / (1 + np.exp(-1.5 * rng.normal(size=80)))
    y = np.where(rng.random(4000) < chances[g], 0, rng.gamma(4, size=4000))
    fit = cgqr("y ~ (1 | g)", pd.DataFrame({"y": y, "g": g}))
    zero = fit.cdf(pd.DataFrame({"g": np.arange(81)}), 0)
    assert np.abs(zero[:80] - chances).mean() < 0.06
    assert zero[80] == pytest.approx(chances.mean(), abs=0.02)


def test_an_unseen_level_of_a_factor_points_to_the_term(data):
    fit = cgqr("y ~ x + g", data[0], method="linear", quantiles=0.5)
    with pytest.warns(UserWarning, match=r"\(1 \| g\)"):
        fit.predict(data[2])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (x | g)", "random slopes"),
        ("y ~ (1 + x || g)", "random slopes"),
        ("y ~ x + (1 | same)", "has 1 level,"),
        ("y ~ x + (1 | few)", "plain factor"),
        ("y ~ x + (1 | row)", "a level for every row"),
        ("y ~ (1 | g/few) + (1 | row)", "at most 2"),
        ("y ~ g + (1 | g)", "both a factor"),
        ("y ~ (1 | y)", "by the response"),
        ("y ~ (1 | g + few)", "For crossed groups"),
        ("y ~ x * (1 | g)", "brackets of its own"),
        ("y ~ x + 1 | g", "brackets of its own"),
        ("y ~ (1 | gg)", "gg"),
        ("Surv(y, few > 0) ~ (1 | g)", "censored"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused(data, formula, message):
    rows = data[0].assign(same="a", few=data[0].index % 3, row=data[0].index)
    with pytest.raises(CalibqrError, match=message):
        cgqr(formula, rows)


@pytest.mark.parametrize("method", METHODS)
def test_a_fold_whose_groups_are_all_at_a_point_mass_leaves_the_choice_to_the_others(method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=150), "g": np.arange(150) % 5})
    rows["y"] = (rows.x + rng.normal(size=150)).clip(0) * (rows.g > 0)
    medians = small_fit(method, rows, "y ~ x + (1 | g)", folds=5).predict(rows, 0.5)
    assert (rows.y - medians).abs().mean() < 0.9 * (rows.y - rows.y.median()).abs().mean()


def test_a_predictor_that_goes_with_the_effects_draws_the_advice_that_mends_it():
    rng = np.random.default_rng(0)
    g, centre = np.arange(3000) % 150, rng.normal(size=150)
    rows = pd.DataFrame({"g": g, "x": centre[g] + rng.normal(size=3000)})
    rows["y"] = rows.x + 2 * centre[g] + rng.normal(size=150)[g] + rng.normal(size=3000)
    rows["x_mean"] = rows.groupby("g").x.transform("mean")
    plain, mended = (
        cgqr(formula, rows, effort="quick").summary().findings
        for formula in (FORMULA, f"{FORMULA} + x_mean")
    )
    assert "add its mean in each group" in " ".join(plain.message)
    assert "The centre is off" not in " ".join(mended.message)
