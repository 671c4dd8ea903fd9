"""Rows that come as frames of their own: what is checked, and what is said."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, compare, load
from tests.simulate import METHODS, coverage, skewed, small_fit

DATA, LATER = (
    skewed(400, seed).assign(id=np.arange(400) // 4, t=np.arange(400) + 400 * seed)
    for seed in (0, 1)
)


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_without_rows_can_be_calibrated_summarised_and_saved(method, tmp_path):
    fit = small_fit(method, DATA)
    fresh = load(fit.save(tmp_path / "a")).calibrate(LATER)
    expected = fit.calibrate(LATER).interval(DATA)
    assert "see the summary" in fresh.bounds().note["holdout"]
    for rows in (True, False):
        again = load(fresh.save(tmp_path / "b", rows=rows))
        assert "cannot tell whether it has seen" in " ".join(again.summary().notes)
        assert again.interval(DATA).equals(expected)
    assert fresh.evaluate(DATA).findings.message.str.contains("cannot tell whether it has").any()


def test_calibrating_on_known_groups_is_warned_of_and_noted():
    fit = small_fit("network", DATA, groups="id")
    with pytest.warns(CalibqrWarning, match="70 groups are in both"):
        shared = fit.calibrate(LATER.assign(id=LATER.id.astype(float)))
    assert "groups are in both" in " ".join(shared.summary().notes)
    assert (
        "see the summary"
        not in fit.calibrate(LATER.assign(id=LATER.id + 100)).bounds().note["holdout"]
    )


def test_a_holdout_from_the_past_is_warned_of():
    with pytest.warns(CalibqrWarning, match="400 of the holdout rows are earlier"):
        small_fit("network", LATER, time="t", holdout=DATA)


def test_calibrate_checks_the_support_takes_weights_and_frees_the_old_holdout():
    fit = small_fit("network", DATA, support=(-20, 20), weights=np.arange(1, 401))
    with pytest.raises(CalibqrError, match="outside support"):
        fit.calibrate(LATER.assign(y=30), weights="t")
    fresh = fit.calibrate(LATER, weights="t")
    assert fresh.bounds().n["holdout"] == pytest.approx(LATER.t.sum() ** 2 / (LATER.t**2).sum())
    assert "holdout" not in set(fresh.split)


@pytest.mark.filterwarnings("ignore:Some rows are well outside")
def test_a_trend_is_no_cap_and_a_false_cap_is_named():
    t = np.arange(600)
    trend = pd.DataFrame({"t": t, "x": t / 60, "y": t // 60})
    assert "never above" not in small_fit("network", trend, "y ~ x", time="t").summary().scale
    findings = small_fit("network", trend[:400], "y ~ x").evaluate(trend[400:]).findings
    assert "never predicts above 6" in findings.set_index("check").message["limit"]
    freed = small_fit("network", trend[:400], "y ~ x", support=(None, np.inf))
    assert freed.predict(trend[-1:], 0.5).iloc[0] > 6


def test_a_fit_beside_outside_predictions_is_called_raw_and_shows_its_intervals():
    fit = small_fit("network", DATA)
    result = compare({"ours": fit, "theirs": fit.predict(LATER)}, LATER)
    assert [each.raw for each in result.diagnoses.values()] == [True, False]
    expected = [coverage(LATER.y, fit.interval(LATER, 0.9)), np.nan]
    assert result.table.interval_coverage.tolist() == pytest.approx(expected, nan_ok=True)


def test_a_holdout_frame_that_a_refit_trained_on_is_never_fresh_again():
    fit = small_fit("linear", DATA, holdout=LATER, refit=True)
    for each in (fit, fit.calibrate(skewed(200, 2))):
        with pytest.warns(CalibqrWarning, match="400 of the 400 holdout rows were used"):
            assert np.isnan(each.calibrate(LATER).bounds().bound["holdout"])
        assert "used in fitting" in " ".join(each.evaluate(LATER).findings.message)
        pd.testing.assert_frame_equal(each.cov_params(), fit.cov_params())


@pytest.mark.filterwarnings("ignore::calibqr.CalibqrWarning")
def test_a_conformalized_fit_is_not_calibrated_again_on_its_training_rows():
    with pytest.raises(CalibqrError, match="used in fitting"):
        small_fit("linear", DATA).conformalize().calibrate(DATA)
