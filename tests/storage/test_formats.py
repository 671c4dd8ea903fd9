"""Files of every released format open whole, and no record changes without a migration."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import calibqr
from calibqr import CalibqrError, CalibqrWarning, load
from calibqr.calibration import selection
from calibqr.conformal.intervals import Request, thresholds
from calibqr.conformal.scores import HeldOutScores
from calibqr.plain import RECORDS
from calibqr.storage import tree
from calibqr.storage.migrations import FORMAT_VERSION, MIGRATIONS
from tests.simulate import coverage, skewed, small_fit
from tests.storage.samples import KINDS, SAVED, frame, new_rows, record_fields, results


def each(pattern):
    return pytest.mark.parametrize("path", sorted(SAVED.glob(pattern)), ids=lambda path: path.stem)


@each("format-*.csv")
def test_each_method_and_objective_gives_its_recorded_intervals(path):
    fit, expected = load(path.with_suffix(".calibqr")), pd.read_csv(path)
    found = fit.interval(expected, 0.8)
    assert_frame_equal(found, expected[found.columns], rtol=1e-9)
    assert fit.formula in str(fit.summary())


@each("format-*.json")
def test_each_kind_of_fit_gives_its_recorded_results_and_can_be_saved_again(path, tmp_path):
    fit = load(path.with_suffix(".calibqr"))
    # From format 2 networks predict in single precision, whose last digits differ by processor.
    tolerance = 1e-9 if path.name.startswith("format-1-") else 1e-4
    for each_fit in (fit, load(fit.save(tmp_path / "again", rows="no-rows" not in path.stem))):
        found = results(each_fit)
        for name, expected in json.loads(path.read_text()).items():
            if name == "interval 99%" and "clear" not in path.stem:
                # Until format 4, every method split the width into two more columns.
                assert np.isnan(np.array(found[name])[:, 3:]).all()
                found[name], expected = np.array(found[name])[:, :3], np.array(expected)[:, :3]
            if (path.stem, name) == ("format-2-conformal", "interval 99%"):
                # Version 0.2 gave these strata narrower intervals at 99% than at 98%.
                _, lower, upper = (found[name] - expected).T
                assert max(lower.max(), -upper.min()) < tolerance
                continue
            if path.stem.startswith("format-3-censored"):
                # Version 0.3 went on past the horizon, and its mean depended on that.
                ends = fit._state.model.outcome.reach
                if name == "mean":
                    continue
                if name.startswith(("quantiles", "interval")):
                    given = np.array(found[name])
                    assert (np.isinf(given) | (given == given.clip(*ends))).all()
                    found[name], expected = given.clip(*ends), np.clip(expected, *ends)
            np.testing.assert_allclose(
                found[name], expected, rtol=tolerance, atol=tolerance / 10, err_msg=name
            )
    assert fit.formula in str(fit.summary())


@each("format-*-checkpoint.calibqr")
def test_another_selection_rule_leaves_a_saved_fit_alone(path, monkeypatch):
    before = load(path)
    expected = [before.predict(new_rows()), before.select(0.4).predict(new_rows())]
    monkeypatch.setattr(selection, "sharpest_by_eps", lambda *_: [(0.0, 0)])
    monkeypatch.setattr(selection, "lowest_loss", lambda _: 0)
    after = load(path)
    assert_frame_equal(after.predict(new_rows()), expected[0])
    assert_frame_equal(after.select(0.4).predict(new_rows()), expected[1])


def test_an_old_fit_with_groups_sizes_a_tolerance_interval_by_its_estimated_effective_size():
    fit, new = load(SAVED / "format-2-groups.calibqr"), new_rows()
    # Its 30 holdout rows, of 6 groups, count as 11.8. The two levels need 16 and 10.
    with pytest.warns(CalibqrWarning, match=r"30 holdout rows \(effective sample size 12\)"):
        fit.interval(new, 0.9, confidence=0.8)
    fit.interval(new, 0.85, confidence=0.8)  # A warning would be an error.
    # Rank 10 of 11 is 28 of the rows. An effective size of 6 would give 30, and one of 30, 23.
    rows = frame(200, 0)[fit.split == "holdout"]
    assert coverage(rows.y, fit.interval(rows, 0.65, confidence=0.8)) == 28 / 30


@pytest.mark.parametrize("shared", [0.1, 0.5, 0.9])
def test_a_tolerance_interval_from_six_groups_holds_its_confidence(shared):
    rng, groups, request = np.random.default_rng(0), np.arange(60) % 6, Request(0.7, "upper", 0.8)
    effects, noise = rng.normal(size=(400, 6))[:, groups], rng.normal(size=(400, 60))
    bounds = [
        thresholds(HeldOutScores("holdout", z, z, z, groups=groups), request).upper
        for z in shared**0.5 * effects + (1 - shared) ** 0.5 * noise
    ]
    # Taking the rows as independent would give 0.79, 0.67 and 0.59.
    assert np.mean(stats.norm.cdf(bounds) >= 0.7) >= 0.8


def test_the_records_are_those_of_the_current_format():
    recorded = json.loads((SAVED / f"records-{FORMAT_VERSION}.json").read_text())
    assert record_fields() == recorded, "Raise FORMAT_VERSION and add a migration."


def test_every_older_format_has_a_migration_and_every_format_has_files():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))
    assert all((SAVED / f"format-{FORMAT_VERSION}-{kind}.json").exists() for kind in KINDS)


def test_a_default_never_stands_in_for_a_missing_field():
    assert RECORDS["link"](name="log").shift == 0
    with pytest.raises(ValueError, match="shift"):
        tree.build(tree.Record("link", {"name": "log"}))


def test_the_header_names_the_version_of_the_package(tmp_path):
    with zipfile.ZipFile(small_fit("linear", skewed(200)).save(tmp_path / "fit")) as archive:
        assert json.loads(archive.read("format.json"))["calibqr"] == calibqr.__version__


def test_an_old_file_without_its_migration_is_refused(monkeypatch):
    monkeypatch.setitem(MIGRATIONS, FORMAT_VERSION - 1, lambda _: None)
    with pytest.raises(CalibqrError, match="differs from the format"):
        load(SAVED / "format-1-checkpoint.calibqr")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_any_format_is_fitted_again_with_its_own_arguments(version):
    fit = load(SAVED / f"format-{version}-weights.calibqr")
    assert "control=Control(width=8" in fit.summary().call
    assert fit.update().summary().call == fit.summary().call
