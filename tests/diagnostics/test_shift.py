"""The check of new rows against the fitted ones."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, load
from tests.simulate import skewed, small_fit

NEW = skewed(1000, 1)
BARE = NEW.drop(columns="y")


@pytest.fixture(scope="module")
def fit():
    return small_fit("network", skewed(1500))


def failed(result):
    return set(result.shift.query("verdict == 'fail'").term)


def test_rows_like_the_fitted_ones_seldom_raise_an_alarm(fit):
    alarms = [failed(fit.evaluate(skewed(1000, seed).drop(columns="y"))) for seed in range(1, 21)]
    assert sum(map(bool, alarms)) <= 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"x": NEW.x / 2 + 2}, "x (median 2.9"),
        ({"z": NEW.z + 0.5}, "The predictions hardly move"),
        ({"z": NEW.z * 2}, "z ("),
        ({"z": NEW.z.mask(NEW.index < 200)}, "z (share missing 20.0%, where it was 0.0%)"),
        ({"z": NEW.z.mask(NEW.z > 1.4, NEW.z * 12)}, "z (99% quantile"),
        ({"g": "b"}, "g (share at 'b' 100.0%"),
    ],
)
def test_a_column_that_moved_is_named_with_how_it_moved(fit, changes, words):
    result = fit.evaluate(BARE.assign(**changes))
    assert {term for term in failed(result) if "(" not in term} == changes.keys()
    [finding] = result.findings.itertuples()
    assert (finding.check, finding.verdict) == ("shift", "fail")
    assert words in finding.message
    assert "moved" in str(result)


def test_rows_that_cannot_be_predicted_are_counted(fit):
    with pytest.warns(CalibqrWarning, match="mars"):
        message = fit.evaluate(BARE.assign(g="mars")).findings.message[0]
    assert "no prediction for 100.0% of the rows" in message


def test_the_finding_says_how_far_the_predictions_follow(fit):
    message = fit.evaluate(BARE.assign(x=NEW.x / 2 + 2)).findings.message[0]
    assert "The predictions follow" in message


def test_new_levels_count_with_responses_too(fit):
    for rows in (BARE, NEW):
        with pytest.warns(CalibqrWarning, match="never saw"):
            result = fit.evaluate(rows.assign(g=rows.g.mask(rows.index < 100, "d")))
        assert (
            "share at a new level 10.0%" in result.findings.query("check == 'shift'").message.item()
        )


def test_a_shift_too_small_to_matter_passes_on_many_rows(fit):
    new = skewed(20_000, 2).drop(columns="y")
    assert not failed(fit.evaluate(new.assign(z=new.z + 0.1)))


def test_a_fall_in_coverage_comes_with_its_cause(fit):
    findings = fit.evaluate(NEW.assign(x=NEW.x / 3)).findings.set_index("check")
    assert findings.verdict["interval"] == findings.verdict["shift"] == "fail"
    assert findings.term["shift"] == "x"


def test_a_saved_fit_checks_and_reports_rows_whose_responses_are_still_missing(fit, tmp_path):
    loaded, new = load(fit.save(tmp_path / "fit")), NEW.assign(z=NEW.z + 1, y=np.nan)
    pd.testing.assert_frame_equal(loaded.evaluate(new).shift, fit.evaluate(new).shift)
    page = loaded.report(tmp_path / "shift.html", new).read_text()
    assert "differ from the fitted ones in z" in page
    assert "The new rows beside the fitted ones" in page


def test_later_times_are_no_shift():
    rows = skewed(900, 1).assign(day=pd.date_range("2020", periods=900))
    fit = small_fit("linear", rows[:800], "y ~ x + day", time="day")
    assert not failed(fit.evaluate(rows[800:].drop(columns="y")))


def test_a_response_in_another_case_is_not_taken_for_none(fit):
    with pytest.raises(CalibqrError, match="Did you mean 'Y'"):
        fit.evaluate(NEW.rename(columns={"y": "Y"}))
