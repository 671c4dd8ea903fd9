"""Offsets that are added, and offsets that are an exposure."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr, cross_validate, load
from tests.simulate import METHODS, coverage, small_fit


def predicted(rows, seed=0):
    """Rows with another model's prediction, which misses the effect of x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(rows), "z": 50 * rng.normal(size=rows)})
    return data.assign(site=np.arange(rows) % 30, y=data.z + 2 * data.x + rng.normal(size=rows))


def policies(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(rows), "years": rng.uniform(0.1, 1, rows)})
    rate = 0.3 + 0.6 * data.x
    claims = rng.poisson(rate * data.years)
    use = rng.gamma(30 * rate * data.years + 1)
    return data.assign(rate=rate, claims=claims, cost=rng.gamma(2 * claims, 50), use=use)


DATA, NEW, POLICIES = predicted(500), predicted(1000, 1), policies(3000)


@pytest.mark.parametrize("arguments", [{}, {"weights": "site"}])
def test_the_lines_are_those_of_the_response_less_the_offset(arguments):
    data = DATA.assign(site=DATA.site + 1)
    ours = small_fit("linear", data, "y ~ x + offset(z)", holdout=0, **arguments)
    theirs = small_fit("linear", data, "I(y - z) ~ x", holdout=0, **arguments)
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy())
    pd.testing.assert_frame_equal(ours.anova(), theirs.anova())
    pd.testing.assert_frame_equal(ours.marginal_effects(), theirs.marginal_effects(), rtol=1e-4)
    assert ours.predict(NEW, 0.5).values == pytest.approx(theirs.predict(NEW, 0.5) + NEW.z)


def test_zeros_count_in_the_coefficients_as_in_rq():
    data = DATA.assign(y=DATA.y.clip(0) - 1)
    ours = small_fit("linear", data, "y ~ x + offset(z)", holdout=0)
    theirs = small_fit("linear", data, "I(y - z) ~ x", holdout=0)
    assert ours._state.model.has_masses
    pd.testing.assert_frame_equal(ours.params, theirs.params)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ x + offset(z)", {}),
        ("y ~ . - site + offset(z)", {"folds": 2}),
        ("y ~ x + offset(z / 2) + offset(0.5 * z)", {"time": "site"}),
        ("y ~ x + offset(z) + (1 | site)", {"folds": 2}),
        ("round(y) ~ x + offset(z)", {"monotone": {"x": 1}}),
    ],
)
def test_every_method_starts_from_the_offset(method, formula, arguments):
    fit = small_fit(method, DATA, formula, **arguments)
    assert (fit.predict(NEW, 0.5) - NEW.z - 2 * NEW.x).abs().mean() < 0.45
    ends = fit.interval(NEW, 0.9)
    assert coverage(NEW.y.round() if "round" in formula else NEW.y, ends) > 0.82
    assert (ends.upper - ends.lower).mean() < 5


@pytest.mark.parametrize("method", ["network", "linear"])
@pytest.mark.parametrize("left", ["log(t)", "Surv(log(seen), t < 9)"])
def test_an_offset_is_on_the_scale_of_the_left_side(method, left):
    data, new = (d.assign(z=np.exp(d.z / 50), t=np.exp(d.y - d.z * 0.98)) for d in (DATA, NEW))
    fit = small_fit(method, data.assign(seen=data.t.clip(0, 9)), f"{left} ~ x + offset(log(z))")
    new = new[new.z.between(0.2, 0.7)]
    assert np.abs(np.log(fit.predict(new, 0.5) / new.z) - 2 * new.x).mean() < 0.25


def test_the_network_corrects_an_offset_and_learns_its_spread():
    data, new = (d.assign(y=d.z / 2 + (d.y - d.z) * (1 + 4 * (d.z > 0))) for d in (NEW, DATA))
    quantiles = cgqr("y ~ offset(z)", data, folds=None).predict(new, [0.1, 0.5, 0.9])
    assert (quantiles[0.5] - new.y).abs().mean() < 3.5
    widths = (quantiles[0.9] - quantiles[0.1]).groupby(new.z > 0).median()
    assert widths[True] > 2.5 * widths[False]


def test_the_summary_and_the_guarantee_say_what_an_offset_assumes(tmp_path):
    fit = small_fit("network", DATA, "y ~ x + offset(z)")
    assert "z added as an offset" in fit.summary().scale
    assert "its model must not have seen these rows" in str(fit.guarantee())
    assert "must not have seen" in " ".join(str(fit.summary()).split())
    pd.testing.assert_frame_equal(load(fit.save(tmp_path / "fit")).predict(NEW), fit.predict(NEW))
    assert "offset(z)" in fit.update(". ~ . + site").formula
    tested = cross_validate("y ~ x + offset(z)", DATA, 2, method="linear", quantiles=[0.1, 0.9])
    assert tested.table.pinball.item() < 0.4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("response", ["claims", "cost", "use"])
def test_the_mean_is_proportional_to_an_exposure(method, response):
    fit = small_fit(method, POLICIES, f"{response} ~ x + offset(log(years))")
    half, whole = (POLICIES[:200].assign(years=years) for years in (0.5, 1.0))
    assert (fit.mean(whole) / fit.mean(half)).to_numpy() == pytest.approx(2, rel=0.1)
    assert fit.mean(POLICIES[:1000]).mean() == pytest.approx(POLICIES[response].mean(), rel=0.15)
    assert "proportional to the exposure years" in fit.summary().scale
    if response != "use":
        assert fit.cdf(whole, 0).mean() == pytest.approx(np.exp(-whole.rate).mean(), abs=0.05)


def test_an_exposure_that_never_varied_still_scales_the_mean():
    fit = small_fit(
        "network", POLICIES.assign(years=1.0), "cost ~ . - rate - claims - use + offset(log(years))"
    )
    with pytest.warns(CalibqrWarning, match="outside the training range"):
        means = fit.mean(pd.DataFrame({"x": 0.5, "years": [1, 3]}))
    assert means[1] / means[0] == pytest.approx(3, rel=0.01)


def test_a_bare_column_on_counts_draws_the_spelling_of_an_exposure():
    with pytest.warns(CalibqrWarning, match=r"write offset\(log\(years\)\)"):
        small_fit("linear", POLICIES[:300], "claims ~ x + offset(years)")
    assert (
        small_fit("linear", DATA.eval("y = y + 500").eval("z = z + 500"), "y ~ offset(z)").nobs
        == 500
    )


def test_a_row_without_its_offset_is_dropped_in_fitting_and_refused_in_predicting():
    gappy = DATA.assign(z=DATA.z.mask(DATA.index == 7))
    fit = small_fit("network", gappy, "y ~ x + offset(z)")
    assert fit.split[7] == "dropped"
    with pytest.raises(CalibqrError, match=r"offset\(z\) is missing in 1 row"):
        fit.interval(gappy)
    with pytest.raises(CalibqrError, match="'z'"):
        fit.predict(DATA[["x"]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("claims ~ x + offset(log(years - 0.2))", "exposure must be above zero"),
        ("claims ~ x + offset(log(claims2))", "exposure must be above zero"),
        ("claims ~ offset(log(years)) + offset(x)", "only offset"),
        ("claims ~ offset(log(years)) + (1 | g)", r"cannot be used with \(1 \| g\)"),
        ("Surv(use, use < 30) ~ offset(log(years))", "on the left too"),
        ("claims ~ x + offset(g)", "needs numbers"),
        ("claims ~ offset(poly(x, 2))", "one number for each row"),
        ("claims ~ offset(x, years)", "takes one expression"),
    ],
)
def test_a_bad_offset_is_refused(formula, message):
    data = POLICIES[:300].assign(g=list("abcdef") * 50, claims2=POLICIES.claims[:300])
    with pytest.raises(CalibqrError, match=message):
        small_fit("linear", data, formula)


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
@pytest.mark.parametrize("response", ["cost", "use"])
def test_a_total_is_proportional_to_the_exposure(response):
    fit = small_fit("linear", POLICIES, f"{response} ~ x + offset(log(years))")
    rates = [fit.total(POLICIES[:60].assign(years=t)).fit.iloc[0] / t for t in (0.25, 1, 12)]
    assert rates == pytest.approx([rates[1]] * 3, rel=0.05)


def test_a_refund_does_not_turn_an_exposure_into_an_added_logarithm():
    refunded = POLICIES[:300].assign(cost=lambda d: d.cost.mask(d.index == 0, -5))
    with pytest.raises(CalibqrError, match="'cost' is negative in 1 row"):
        small_fit("linear", refunded, "cost ~ x + offset(log(years))")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sqrt(use) ~ x + offset(log(years))", "not read as an exposure"),
        ("I(use - 9) ~ x + offset(log(years))", "not read as an exposure"),
        ("claims ~ x + offset(log(years) - log(12))", "take one natural logarithm"),
    ],
)
def test_a_logarithm_that_is_not_read_as_an_exposure_is_questioned(formula, message):
    with pytest.warns(CalibqrWarning, match=message):
        small_fit("linear", POLICIES[:300], formula)
