"""Weights, groups, time, parts of one's own, and `calibrate`."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr
from calibqr.calibration.bounds import holdout_bound
from tests.simulate import METHODS, coverage, skewed, small_fit

DATA = skewed(1000)
each_method = pytest.mark.parametrize("method", METHODS)


@each_method
def test_weights_decide_the_fit_and_the_intervals(method):
    heavy = np.arange(len(DATA)) % 2 == 0
    data = DATA.assign(y=DATA.z + np.where(heavy, 0, 10), w=np.where(heavy, 1, 1e-3))
    fit = small_fit(method, data, "y ~ x", weights="w")
    assert fit.predict(quantiles=0.75).mean() == pytest.approx(0.674, abs=0.35)
    assert fit.interval(level=0.8).upper.mean() < 3
    weights, row = data.w[fit.split == "holdout"], fit.bounds().loc["holdout"]
    assert row.n == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert row.bound == pytest.approx(holdout_bound(row.ece, row.n, plain=False))
    assert not row.proven
    assert "Weights enter the loss" in str(fit.summary(details=True))


@each_method
def test_groups_stay_whole_and_count_as_one_row_each_if_their_rows_are_alike(method):
    data = DATA.assign(subject=np.arange(len(DATA)) // 25)
    data["y"] += 10 * np.random.default_rng(0).normal(size=len(data))[data.subject]
    fit = small_fit(method, data, "y ~ .", groups="subject")
    assert (fit.split.groupby(data.subject).nunique() == 1).all()
    assert fit.bounds().n["holdout"] == pytest.approx(6)
    assert "Few groups are held out" in str(fit.summary(details=True))
    assert fit.predict(DATA).notna().all(axis=None)


@each_method
def test_the_latest_rows_hold_out(method):
    days = np.random.default_rng(0).integers(200, size=len(DATA))
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    fit = small_fit(method, data, time="day")
    spans = data.day.groupby(fit.split).agg(["min", "max"])
    assert spans.loc[["train", "validation", "holdout"]].stack().is_monotonic_increasing
    assert "later rows may differ from earlier ones" in fit.guarantee().reasons
    assert str(fit.guarantee()) in fit.summary().notes


@each_method
def test_frames_of_ones_own_validate_and_hold_out(method):
    fit = small_fit(method, DATA[:600], validation=DATA[600:750], holdout=DATA[750:])
    assert set(fit.split) == {"train"}
    assert fit.bounds().n.tolist() == [150, 150, 250]
    assert fit.nobs == 1000


def test_a_holdout_that_was_trained_on_voids_its_bound():
    with pytest.warns(CalibqrWarning, match="were used in fitting"):
        fit = small_fit("linear", DATA, holdout=DATA[:200])
    assert np.isnan(fit.bounds().bound["holdout"])


@pytest.mark.parametrize("fresh", [0, 20])
def test_a_few_repeats_in_a_relabelled_holdout_do_not_hide_its_reuse(fresh):
    rows = pd.concat([skewed(20, seed=3)[:fresh], DATA[500:540]])
    holdout = pd.concat([rows, rows[:2]], ignore_index=True)
    with pytest.warns(CalibqrWarning, match="were used in fitting"):
        fit = small_fit("linear", DATA, holdout=holdout)
    assert np.isnan(fit.bounds().bound["holdout"])


def test_rows_equal_by_chance_are_not_reused_though_training_rows_never_repeat():
    coarse = skewed(2000, seed=2).round(1)
    train, holdout = coarse[:1000].drop_duplicates(["x", "y"]), coarse[1000:]
    assert len(holdout.merge(train, on=["x", "y"])) > 50
    fit = cgqr("y ~ x", train, method="linear", holdout=holdout)
    assert np.isfinite(fit.bounds().bound["holdout"])


@each_method
def test_calibrate_restores_coverage_after_drift(method):
    fit, drifted = small_fit(method, DATA), skewed(3000, seed=1).eval("y = 2 * y")
    recent, future = drifted[:1000], drifted[1000:]
    fresh = fit.calibrate(recent)
    assert coverage(future.y, fit.interval(future, 0.9)) < 0.75
    assert coverage(future.y, fresh.interval(future, 0.9)) == pytest.approx(0.9, abs=0.035)
    assert fresh.predict(future).equals(fit.predict(future))
    assert (fresh.bounds().n["holdout"], fit.bounds().n["holdout"]) == (1000, 150)


def test_calibrate_needs_the_response():
    with pytest.raises(CalibqrError, match="'y'"):
        small_fit("linear", DATA).calibrate(DATA.drop(columns="y"))


@each_method
def test_missing_values_are_dropped_and_counted_or_kept(method):
    gap = DATA.index % 10 == 0
    data = DATA.assign(x=DATA.x.mask(gap), y=DATA.y + 8 * gap)
    dropped, kept = (small_fit(method, data, missing=rule) for rule in ("drop", "keep"))
    assert ((dropped.split == "dropped") == gap).all()
    assert (dropped.nobs, dropped.summary().rows["missing"], kept.nobs) == (900, 100, 1000)
    with pytest.warns(CalibqrWarning, match="NaN in 100 of 1,000 rows"):
        assert dropped.predict()[gap].isna().all(axis=None)
    assert kept.predict(quantiles=0.5)[gap].mean() == pytest.approx(data.y[gap].median(), abs=1.5)


@each_method
def test_a_level_that_no_training_row_has_is_an_average_level(method):
    rare = DATA[700:].assign(g="rare")
    fit = small_fit(method, DATA[:700], holdout=rare)
    medians = fit.predict(pd.DataFrame({"x": 1, "z": 0, "g": [*"abc", "rare"]}), 0.5)
    assert medians[:3].min() - 0.3 < medians[3] < medians[:3].max()
    assert fit.bounds().n["holdout"] == 300


def test_max_rows_trains_on_a_sample():
    fit = cgqr("y ~ x", DATA, method="linear", quantiles=[0.1, 0.9], max_rows=200)
    assert fit.split.value_counts()["train"] == 200
    assert fit.predict().notna().all(axis=None)
