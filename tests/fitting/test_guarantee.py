"""`guarantee` says when coverage is proven, and the other results agree with it."""

from functools import cache

import numpy as np
import pytest

from calibqr import CalibqrError, cgqr, load
from tests.simulate import METHODS, skewed, small_fit

DATA = skewed(1300).assign(w=np.linspace(1, 2, 1300), site=np.arange(1300) % 50, day=range(1300))
FRESH = skewed(200, seed=1)


@cache
def lines(rows=1300, **arguments):
    return small_fit("linear", DATA[:rows], **arguments)


@pytest.mark.parametrize("method", METHODS)
def test_1200_rows_are_split_with_a_proof_and_fewer_are_cross_fitted(method):
    split, crossed = (small_fit(method, DATA[:rows], folds="auto") for rows in (1200, 1199))
    assert split.guarantee().proven
    assert split.bounds().proven["holdout"]
    assert "proven to cover at least 95% of new rows like the 180 holdout" in str(split.guarantee())
    assert (crossed.split == "train").all()
    assert crossed.folds.nunique() == 5
    assert "cross-fitted" in crossed.guarantee().reasons[0]
    assert crossed.bounds().n["feasible"] == 1199
    assert not crossed.bounds().proven.any()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"weights": "w"}, "weights"),
        ({"groups": "site"}, "group are not independent"),
        ({"time": "day", "refit": False}, "later rows"),
        ({"refit": True}, "refitted on the holdout rows"),
        ({"rows": 100, "folds": None}, "validation rows also chose"),
        ({"holdout": 0}, "no rows were held out"),
        ({"holdout": 0.005}, "needs 19 held-out rows, and has 6"),
    ],
)
def test_each_broken_condition_is_the_one_reason(arguments, reason):
    guarantee = lines(**arguments).guarantee()
    assert not guarantee
    assert [reason in each for each in guarantee.reasons] == [True]
    assert str(guarantee) in lines(**arguments).summary().notes


def test_the_answer_follows_the_level_and_the_confidence():
    fit = lines(rows=300, folds=None)  # Its holdout has 45 rows.
    assert fit.guarantee(0.97, side="upper")
    assert not fit.guarantee(0.98)
    assert not fit.guarantee(0.95, confidence=0.95)
    with pytest.raises(CalibqrError, match="level must be"):
        fit.guarantee(95)


def test_fresh_rows_give_a_proof_and_fitted_ones_do_not(tmp_path):
    for fit in (lines(rows=300, folds="auto"), lines(refit=True)):
        assert fit.calibrate(FRESH).guarantee()
        with pytest.warns(match="were used in fitting"):
            assert not fit.calibrate(FRESH).calibrate(DATA[100:300]).guarantee()
    loaded = load(lines(refit=True).save(tmp_path / "fit"))
    assert loaded.guarantee() == lines(refit=True).guarantee()
    assert "assumes that those rows were not used" in str(loaded.calibrate(FRESH).guarantee())


def test_strata_that_share_a_pool_have_no_proof():
    assert lines().conformalize(by="g").guarantee(0.9)
    rare = FRESH.assign(kind=np.where(FRESH.index < 5, "rare", "usual"))
    assert "share a pool" in lines().conformalize(rare, by="kind").guarantee(0.9).reasons[0]


def test_only_the_safe_side_of_a_censored_response_is_proven():
    data = DATA.assign(time=np.minimum(DATA.y + 9, 12), seen=DATA.y < 3)
    fit = small_fit("linear", data, "Surv(time, seen) ~ x")
    assert fit.guarantee(0.9, side="lower")
    assert 'only side="lower"' in fit.guarantee(0.9).reasons[0]


def test_under_1200_rows_a_default_linear_fit_is_that_of_all_the_rows_whatever_the_seed():
    whole = cgqr("y ~ x + g", DATA[:400], method="linear", quantiles=[0.25, 0.5], holdout=0)
    for seed in (0, 1):
        assert whole.update(holdout="auto", seed=seed).params.equals(whole.params)


@pytest.mark.parametrize("method", METHODS)
def test_level_and_quantiles_are_the_defaults_of_every_method(method, tmp_path):
    fit = small_fit(method, DATA[:200], level=0.8, quantiles=np.array([0.9, 0.1]), folds=None)
    for each in (fit, load(fit.save(tmp_path / "fit"))):
        assert each.predict(FRESH).equals(fit.predict(FRESH, [0.9, 0.1]))
        assert each.interval(FRESH).equals(fit.interval(FRESH, 0.8))
        assert "80% interval" in str(each.guarantee())


@pytest.mark.parametrize("rare", ["c", None])
def test_rows_in_a_pool_of_strata_leave_coverage_approximate(rare):
    fresh = FRESH.assign(k=["a"] * 100 + ["b"] * 95 + [rare] * 5)
    assert lines().conformalize(fresh[:195], by="k").guarantee().proven
    assert "share a pool" in str(lines().conformalize(fresh, by="k").guarantee())
