from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, CalibqrWarning, load
from calibqr.conformal.exact_bound import exact_bound
from tests.simulate import METHODS, coverage, skewed, small_fit, true_shares_below
from tests.storage.samples import new_rows

SAVED = Path(__file__).parents[1] / "storage" / "saved"
DATA, FRESH, TEST = skewed(800), skewed(3000, 1), skewed(4000, 2)
LEVELS = np.arange(1, 100) / 100


@cache
def poor(method="linear"):
    """A fit to responses that are too high and too spread, and that knows nothing of `g`."""
    return small_fit(method, DATA.assign(y=2 * DATA.y + 3), "y ~ x")


def true_ece(fit, rows=TEST):
    return abs(true_shares_below(rows, fit.predict(rows, LEVELS)) - LEVELS).mean()


def notes(fit):
    return " ".join(fit.summary().notes)


@pytest.mark.parametrize("method", METHODS)
def test_every_prediction_of_a_poor_model_is_calibrated(method):
    fit = poor(method).conformalize(FRESH)
    bound = fit.bounds().loc["holdout"]
    assert bound["bound"] == exact_bound(3000)
    assert bound["proven"]
    assert true_ece(fit) <= bound["bound"] < 0.2 < true_ece(poor(method))
    assert fit.cdf(TEST, fit.predict(TEST, 0.8)).to_numpy() == pytest.approx(0.8)
    assert true_shares_below(TEST, fit.sample(TEST)) == pytest.approx(0.5, abs=0.02)
    assert fit.mean(TEST[:20]).to_numpy() == pytest.approx(
        fit.sample(TEST[:20], 5000).mean(axis=1), abs=0.15
    )
    ends = fit.interval(TEST, 0.8)
    assert ends["fit"].to_numpy() == pytest.approx(fit.predict(TEST, 0.5))
    assert coverage(TEST.y, ends) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize("method", METHODS)
def test_a_one_sided_bound_holds_its_rank_of_the_holdout_and_ends_at_the_support(method):
    rows = FRESH[:99]
    fit = poor(method).calibrate(rows)
    upper, lower = (fit.interval(rows, 0.8, side=side) for side in ("upper", "lower"))
    assert (rows.y <= upper.upper).sum() == (rows.y >= lower.lower).sum() == 80
    assert (upper.lower == -np.inf).all()
    assert (lower.upper == np.inf).all()
    # pbinom(84, 99, 0.8) is the first to pass 0.9.
    assert coverage(rows.y, fit.interval(rows, 0.8, confidence=0.9)) == 85 / 99


def test_a_95_95_bound_warns_under_59_rows():
    poor().calibrate(FRESH[:59]).interval(TEST[:1], side="upper", confidence=0.95)
    with pytest.warns(CalibqrWarning, match="at least 59 holdout rows, and this fit has 58"):
        poor().calibrate(FRESH[:58]).interval(TEST[:1], side="upper", confidence=0.95)


def test_each_level_of_a_column_outside_the_formula_gets_its_own_guarantee():
    fit = poor().conformalize(FRESH, by="g")
    bounds = fit.bounds().bound
    for level, rows in FRESH.groupby("g"):
        alone, new = poor().conformalize(rows), TEST[TEST.g == level]
        assert_frame_equal(fit.predict(new), alone.predict(new))
        assert_frame_equal(fit.interval(new), alone.interval(new))
        assert true_ece(fit, new) <= bounds[f"g = {level}"] < bounds["holdout"]
    assert true_ece(poor().conformalize(FRESH), TEST[TEST.g == "b"]) > 0.05
    assert "eps=0.05 is certified" in notes(fit)


def test_small_and_new_levels_share_a_pool_whose_bound_is_approximate():
    rows = FRESH[:300].assign(g=["a"] * 270 + list("bcd") * 10)
    fit, new = poor().conformalize(rows, by="g"), TEST[:3].assign(g=["b", "new", None])
    assert_frame_equal(fit.predict(new), poor().conformalize(rows[270:]).predict(new))
    assert "at 95%: a. Pooled for having too few rows: b, c and d." in notes(fit)
    proven = fit.bounds().dropna(subset="bound").proven
    assert proven[~proven].index.tolist() == ["holdout", "g = (pooled levels)"]
    with pytest.warns(CalibqrWarning, match="no guarantee of their own: 'b'"):
        fit.interval(new)


def test_the_summary_says_what_conformalize_would_give_and_what_it_gave():
    assert f"conformalize() would bound the true ECE by {exact_bound(120):.3f}" in notes(poor())
    few = notes(poor().conformalize())
    assert "eps=0.05 is not certified" in few
    assert "independent holdout rows would bring it under" in few
    assert "eps=0.05 is certified" in notes(poor().conformalize(FRESH[:200]))


@pytest.mark.parametrize(
    "arguments",
    [{"folds": 3}, {"refit": True}, {"holdout": 0, "validation": 0.3}]
    + [{role: "u"} for role in ("weights", "groups", "time")],
    ids=str,
)
def test_nothing_is_certified_where_the_proof_does_not_hold(arguments):
    data = FRESH.assign(u=1 + np.arange(3000) // 2)
    fit = small_fit("linear", data, **arguments).conformalize()
    assert not fit.bounds().proven["holdout"]
    assert "is not certified, since the bound is only approximate" in notes(fit)
    assert true_ece(fit) < 0.05


@pytest.mark.parametrize("arguments", [{"folds": 3}, {"refit": True}], ids=str)
def test_fresh_rows_bring_the_proofs_back(arguments):
    fit = small_fit("linear", DATA, **arguments).calibrate(FRESH[:200])
    for each in (fit, fit.conformalize()):
        assert each.bounds().bound["holdout"] < 0.2
        assert each.bounds().proven["holdout"]


def test_rows_that_share_a_pit_value_widen_the_bound():
    fresh, test = (rows.assign(y=2 * (rows.y / 2).round()) for rows in (FRESH, TEST))
    fit = small_fit("linear", DATA, "y ~ 1").conformalize(fresh)
    shares = (test.y.to_numpy()[:, None] <= fit.predict(test, LEVELS)).mean().to_numpy()
    bound = fit.bounds().loc["holdout"]
    assert not bound["proven"]
    assert 3 * exact_bound(3000) < abs(shares - LEVELS).mean() < bound["bound"]


def test_quantiles_of_counts_bracket_their_levels():
    rng = np.random.default_rng(0)
    data, fresh, test = (r.assign(y=rng.poisson(r.x + 0.2)) for r in (DATA, FRESH, TEST))
    fit = small_fit("linear", data.assign(y=2 * data.y), discrete=True).conformalize(fresh)
    quantiles, y = fit.predict(test, LEVELS), test.y.to_numpy()[:, None]
    assert (quantiles % 1 == 0).all(axis=None)
    outside = LEVELS.clip((y < quantiles).mean(), (y <= quantiles).mean()) - LEVELS
    assert abs(outside).mean() <= fit.bounds().bound["holdout"]
    assert "The response has ties" in notes(fit)


def test_a_bias_that_the_refit_removed_is_not_corrected_twice():
    rng, t = np.random.default_rng(0), np.arange(4000)
    # A price moves for the first time on the latest rows, so only the refit can learn its effect.
    data = pd.DataFrame({"t": t, "price": 3.0 * (t >= 1700) + rng.normal(0, 0.01, 4000)})
    data["y"] = data.price.round() + rng.normal(size=4000)
    fit, later = small_fit("linear", data[:2000], "y ~ price", time="t"), data[2000:]
    assert fit.evaluate().metrics["ece"] > 0.2
    conformal = fit.conformalize()
    assert np.mean(later.y <= conformal.predict(later, 0.5)) == pytest.approx(0.5, abs=0.07)
    for side in ("both", "upper", "lower"):
        assert coverage(later.y, fit.interval(later, 0.9, side=side)) > 0.85
    assert abs(fit.track(later[:1])["fit"].item() - 3) < 0.3
    assert "less the part of their bias that the refit removed" in notes(conformal)
    assert conformal.evaluate().metrics["ece"] < 0.01


@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_fit_keeps_its_calibration_and_can_take_another(rows, tmp_path):
    fit = poor().conformalize(FRESH[:300], by="g")
    again, new = load(fit.save(tmp_path / "fit", rows=rows)), TEST[:50]
    assert_frame_equal(again.predict(new), fit.predict(new))
    assert_frame_equal(again.bounds(), fit.bounds())
    assert_frame_equal(again.interval(new, side="lower"), fit.interval(new, side="lower"))
    assert_frame_equal(again.conformalize().interval(new), fit.conformalize().interval(new))


@pytest.mark.parametrize("kind", ["no-rows", "no-rows-clear", "no-rows-linear"])
def test_an_old_file_without_rows_says_what_its_scores_cannot_give(kind):
    fit, new = load(SAVED / f"format-1-{kind}.calibqr"), new_rows()
    for call in (fit.conformalize, lambda: fit.interval(new, side="upper"), lambda: fit.track(new)):
        with pytest.raises(CalibqrError, match=r"needs signed scores.*calibrate\(data\)"):
            call()


def test_an_old_file_with_rows_gives_one_sided_bounds_and_keeps_its_intervals():
    fit = load(SAVED / "format-1-checkpoint.calibqr")
    before = fit.interval(level=0.8)
    assert (fit.interval(level=0.6, side="upper").upper < before.upper).all()
    assert np.isfinite(fit.conformalize().bounds().bound["holdout"])
    assert_frame_equal(fit.interval(level=0.8), before)


@pytest.mark.parametrize(
    ("data", "by", "message"),
    [
        (None, "gg", "'gg', which is not a column of the data. Did you mean 'g'"),
        (FRESH, "gg", "'gg', which is not a column"),
        (FRESH.assign(g=None), "g", "'g' is missing in all 3,000 held-out rows"),
        (None, "y", "is the response"),
        (None, ["g", "z"], "one column"),
        (FRESH.drop(columns="y"), None, "'y', which is not a column"),
        (FRESH.assign(y=np.nan), None, "3,000 with a missing response"),
        (FRESH[:8], None, "at least 9 held-out rows, and there are 8"),
    ],
)
def test_bad_rows_and_columns_are_refused(data, by, message):
    with pytest.raises(CalibqrError, match=message):
        poor().conformalize(data, by=by)


def test_rows_used_in_fitting_are_refused():
    fit = small_fit("linear", DATA)
    with (
        pytest.warns(CalibqrWarning, match="used in fitting"),
        pytest.raises(CalibqrError, match="680 of the rows to conformalize on were used"),
    ):
        fit.conformalize(DATA)


def test_new_rows_need_the_column_and_a_column_needs_a_large_level():
    with pytest.raises(CalibqrError, match="conformalized by 'g', which is not a column"):
        poor().conformalize(by="g").predict(TEST.drop(columns="g"))
    with pytest.warns(CalibqrWarning, match="No level of 'z' has held-out rows enough"):
        poor().conformalize(by="z")
