"""Totals, effects on the mean and on a chance, and decompositions, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibqr import CalibqrError, CalibqrWarning, load
from tests.simulate import METHODS, skewed, small_fit

FORMULA = "y ~ x + g"


def workers(rows, seed=0, shock=0.0):
    """The group "b" has x higher by 0.5, and y higher by 1 at the same x."""
    rng = np.random.default_rng(seed)
    is_b, site = rng.random(rows) < 0.5, np.arange(rows) // 20
    x = rng.normal(0.5 * is_b)
    y = x + is_b + rng.normal(size=rows) + shock * rng.normal(size=rows)[site]
    return pd.DataFrame({"x": x, "g": np.where(is_b, "b", "a"), "site": site + 1000 * seed, "y": y})


DATA, NEW = workers(1500, 2), workers(3000, 1)


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    return small_fit(request.param, DATA, FORMULA)


def is_near(table, truth):
    return ((table.estimate - truth).abs() < 3 * table.std_error).all()


def test_a_total_has_the_variance_of_least_squares(fit):
    centre, lower, upper = fit.total(NEW, 0.9).iloc[0]
    error = (3000 + 3000**2 / 1500) ** 0.5
    assert centre == pytest.approx((NEW.x + (NEW.g == "b")).sum(), abs=2.5 * error)
    assert upper - lower == pytest.approx(2 * 1.645 * error, rel=0.2)
    assert fit.total(NEW, 0.95, side="upper").iloc[0].tolist() == [centre, -np.inf, upper]


def test_totals_by_level_add_up_and_keep_rows_without_a_level(fit):
    new = NEW[:600].assign(region=["north", "south", None] * 200)
    parts = fit.total(new, by="region")
    assert parts.index.name == "region"
    assert len(parts) == 3
    assert parts.fit.sum() == pytest.approx(fit.total(new).fit.iloc[0])


def test_the_total_of_one_row_agrees_with_its_interval(fit):
    ends = ["lower", "upper"]
    assert (fit.total(NEW[:1], 0.8)[ends].values == fit.interval(NEW[:1], 0.8)[ends].values).all()


def test_a_total_of_a_few_claims_can_be_zero_and_is_skewed():
    rng = np.random.default_rng(5)
    data = DATA.assign(y=(rng.random(1500) < 0.1) * rng.lognormal(size=1500))
    centre, lower, upper = small_fit("network", data, FORMULA).total(NEW[:5], 0.9).iloc[0]
    truth = ((rng.random((5, 10**5)) < 0.1) * rng.lognormal(size=(5, 10**5))).sum(axis=0)
    assert lower == 0
    assert [centre, upper] == pytest.approx([truth.mean(), np.quantile(truth, 0.95)], rel=0.4)


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [(FORMULA, {"groups": "site"}), (FORMULA, {"time": "site"}), (FORMULA + " + (1 | site)", {})],
)
def test_shared_shocks_widen_a_total(formula, arguments):
    fit = small_fit("linear", workers(2000, shock=1), formula, **arguments)
    _, lower, upper = fit.total(NEW[:400], 0.9).iloc[0]
    variance = (400 + 20 * 20**2) * (1 + 400 / 2000)
    assert upper - lower == pytest.approx(2 * 1.645 * variance**0.5, rel=0.35)
    if arguments:
        with pytest.warns(CalibqrWarning, match="too narrow if they share shocks"):
            fit.total(NEW[["x", "g"]][:10])


def test_the_total_of_known_groups_uses_their_effects():
    data = workers(2000, shock=3)
    fit = small_fit("linear", data, FORMULA + " + (1 | site)")
    centre, lower, upper = fit.total(data[:40], 0.9).iloc[0]
    assert centre == pytest.approx(data.y[:40].sum(), abs=10)
    assert upper - lower < 50


def test_a_total_never_leaves_out_a_row(tmp_path):
    fit = small_fit("linear", DATA, FORMULA)
    for new in (NEW.assign(x=NEW.x.mask(NEW.index == 3)), NEW.replace({"g": {"a": "c"}})):
        with pytest.warns(CalibqrWarning), pytest.raises(CalibqrError, match="needs every row"):
            fit.total(new)
    with pytest.raises(CalibqrError, match="no rows"):
        fit.total(NEW[:0])
    for call in (lambda saved: saved.total(NEW), lambda saved: saved.decompose("g")):
        with pytest.raises(CalibqrError, match="rows=True"):
            call(load(fit.save(tmp_path / "fit")))


def test_effects_on_the_mean_have_the_errors_of_least_squares(fit):
    table = fit.marginal_effects(of="mean")
    assert list(table) == ["term", "contrast", "estimate", "std_error", "lower", "upper"]
    assert is_near(table, 1)
    assert table.std_error.tolist() == pytest.approx([1500**-0.5, 2.06 * 1500**-0.5], rel=0.2)


def true_effects_above(value):
    centre = NEW.x + (NEW.g == "b")
    gap = stats.norm.sf(value - NEW.x - 1) - stats.norm.sf(value - NEW.x)
    return [stats.norm.pdf(value - centre).mean(), gap.mean()]


def test_effects_on_a_chance_are_right(fit):
    table = fit.marginal_effects(above=[0, 2])
    for value in (0, 2):
        assert is_near(table[table.above == value], true_effects_above(value))
    assert table.std_error.max() < 0.03


@pytest.mark.parametrize("method", ["network", "linear"])
def test_censored_fits_have_effects_on_survival_and_on_the_restricted_mean(method):
    limit = np.random.default_rng(6).uniform(-1, 3, 1500)
    data = DATA.assign(seen=DATA.y <= limit, y=np.minimum(DATA.y, limit))
    fit = small_fit(method, data, "Surv(y, seen) ~ x + g")
    assert is_near(fit.marginal_effects(above=1), true_effects_above(1))
    with pytest.warns(CalibqrWarning, match=r"are for min\("):
        table = fit.marginal_effects("x", of="mean")
    assert is_near(table, stats.norm.cdf(3 - NEW.x - (NEW.g == "b")).mean())
    with pytest.raises(CalibqrError, match="beyond the follow-up"):
        fit.marginal_effects(above=5)
    with pytest.raises(CalibqrError, match="censoring hides"):
        fit.decompose("g")


def test_a_gap_is_split_into_its_true_parts(fit):
    table = fit.decompose("g")
    assert list(table) == ["quantile", "part", "estimate", "std_error", "lower", "upper"]
    assert is_near(table, table.part.map({"gap": 1.5, "composition": 0.5, "structure": 1}))
    wide = table.pivot(index="quantile", columns="part", values="estimate")
    assert (wide.composition + wide.structure).values == pytest.approx(wide.gap)
    # The standard error of a difference between two medians of normal samples.
    expected = (np.pi / 2 * 2 * 2 / 750) ** 0.5
    assert table.query("quantile == 0.5").std_error.iloc[0] == pytest.approx(expected, rel=0.2)


def test_a_decomposition_warns_where_the_groups_hardly_overlap():
    fit = small_fit("linear", DATA.assign(x=DATA.x + 6 * (DATA.g == "b")), FORMULA)
    with pytest.warns(CalibqrWarning, match="hardly overlap"):
        fit.decompose("g", 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.decompose("x"), "compares two groups"),
        (lambda fit: fit.decompose("site"), "site"),
        (lambda fit: fit.marginal_effects(of="median"), "mean"),
        (lambda fit: fit.marginal_effects(above="high"), "above must be numbers"),
        (lambda fit: fit.marginal_effects(quantiles=0.5, of="mean"), "only one of"),
        (lambda fit: fit.total(NEW, by="nowhere"), "nowhere"),
    ],
)
def test_a_bad_request_is_refused(call, message):
    with pytest.raises(CalibqrError, match=message):
        call(small_fit("linear", DATA[:200], FORMULA))


def test_survival_and_the_mean_can_be_given_a_least_value():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(4000)})
    fit = small_fit(
        "linear", data.assign(y=rng.exponential(1 + data.x)), "log(y) ~ x", quantiles=None
    )
    new = pd.DataFrame({"x": [0.2, 0.8], "age": [0.5, 2.0]})
    # An exponential time forgets its age.
    assert fit.mean(new, given="age").values == pytest.approx(new.age + 1 + new.x, rel=0.1)
    chances = fit.survival(new, [0.1, 3], given="age")
    assert chances[0.1].tolist() == [1, 1]
    assert chances[3].values == pytest.approx(np.exp((new.age - 3) / (1 + new.x)), rel=0.2)
    assert fit.mean(new, given=0).values == pytest.approx(fit.mean(new), rel=0.005)
    assert fit.mean(new, upto=3, given=[0.5, 2]).between([0.5, 2], 3).all()
    with pytest.raises(CalibqrError, match="given is missing"):
        fit.mean(new, given=[1, np.nan])
    with pytest.warns(CalibqrWarning, match="next to no chance"):
        assert fit.survival(new, 2e30, given=1e30).isna().all(axis=None)


@pytest.mark.parametrize("update", ["calibrate", "conformalize"])
def test_a_total_follows_the_fresh_rows_that_a_fit_was_calibrated_on(update):
    fresh, new = (skewed(600, seed).eval("y = y + 5") for seed in (1, 2))
    fit = getattr(small_fit("linear", skewed(500)), update)(fresh)
    total = fit.total(new, 0.99).iloc[0]
    assert total.lower < new.y.sum() < total.upper < total.lower + 2.5 * len(new)


def test_a_total_follows_the_strata_that_a_fit_was_conformalized_by():
    fresh, new = (skewed(600, seed).assign(shop=["old", "new"] * 300) for seed in (1, 2))
    fresh, new = (each.assign(y=each.y + 5 * (each.shop == "new")) for each in (fresh, new))
    fit = small_fit("linear", skewed(500)).conformalize(fresh, by="shop")
    totals, truth = fit.total(new, 0.99, by="shop"), new.groupby("shop").y.sum()
    assert truth.between(totals.lower, totals.upper).all()
    assert totals.fit.to_numpy() == pytest.approx(truth, abs=300)
