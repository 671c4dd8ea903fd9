"""A default file and a default report hold no row, and a loaded fit still does its work."""

import io
import os
import zipfile

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, diagnose, load
from tests.simulate import METHODS, skewed, small_fit

DATA = skewed(700).assign(w=np.linspace(1, 2, 700), day=np.arange(700) // 2)
DATA = DATA.set_axis([f"person-{number}" for number in range(700)])
DATA.iloc[0, DATA.columns.get_loc("y")] = np.nan
NEW = skewed(150, seed=1).assign(w=1.0, day=400).rename("stranger-{}".format)


def members(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in names]
        return archive.read("fit.json").decode(), arrays


def joined_rows(arrays):
    """Count the most rows whose x and z, or x and y, stand at one place in two arrays."""
    floats = [column for each in arrays if each.dtype.kind == "f" for column in _columns(each)]
    ends = np.cumsum([len(each) for each in floats])[:-1]
    found = [pd.Index(DATA[name]).get_indexer(np.concatenate(floats)) for name in "xzy"]
    found = [[each for each in np.split(rows, ends) if (each >= 0).any()] for rows in found]
    pairs = [(x, other) for x in found[0] for other in found[1] + found[2] if len(x) == len(other)]
    return max((int(((x == other) & (x >= 0)).sum()) for x, other in pairs), default=0)


def _columns(array):
    return list(array.T) if array.ndim == 2 else [array.ravel()]


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    return small_fit(request.param, DATA, "y ~ x + z + g")


def test_a_default_file_holds_no_label_and_no_joint_values(fit, tmp_path):
    text, arrays = members(fit.save(tmp_path / "whole", rows=True))
    assert "person-0" in text
    assert joined_rows(arrays) == 700
    text, arrays = members(fit.save(tmp_path / "default"))
    assert "person-" not in text
    assert joined_rows(arrays) < 3


def test_a_loaded_fit_serves_summarises_and_checks_new_rows(fit, tmp_path):
    loaded = load(load(fit.save(tmp_path / "first")).save(tmp_path / "second"))
    assert loaded.interval(NEW).equals(fit.interval(NEW))
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.evaluate(NEW).metrics.equals(fit.evaluate(NEW).metrics)
    assert "assumes that they are new" in " ".join(loaded.calibrate(NEW).summary().notes)
    calls = loaded.predict, loaded.importance, loaded.update, loaded.marginal_effects
    for call in (*calls, loaded.background, lambda: loaded.report(tmp_path / "page", rows=True)):
        with pytest.raises(CalibqrError, match="rows=True"):
            call()


def test_a_default_report_shows_no_row_and_a_loaded_fit_writes_the_same(tmp_path):
    fit = small_fit("linear", DATA, "y ~ x", time="day")
    page = fit.report(tmp_path / "default.html").read_text("utf-8")
    assert "Rolling coverage" in page
    for panel in ("person-", "worst misses", "observed values", "Forecast:", "Widest"):
        assert panel not in page
    loaded = load(fit.save(tmp_path / "fit"))
    assert loaded.report(tmp_path / "loaded.html").read_text("utf-8") == page


def test_scores_are_saved_in_no_order_of_rows_or_times_and_give_the_same_intervals(tmp_path):
    shocks = np.random.default_rng(0).normal(size=(2, 100))
    data = DATA.assign(day=DATA.day // 5, site=np.arange(700) % 25)
    data["y"] += shocks[0, data.day] + shocks[1, data.site]
    fit = small_fit("linear", data, "y ~ x + (1 | site)", time="day").conformalize(by="g")
    loaded, new = load(fit.save(tmp_path / "fit")), NEW.assign(site=np.arange(150) % 40)
    scores = loaded._state.audit.scores
    assert (np.diff(scores.pit) >= 0).all()
    assert (scores.times == pd.factorize(scores.times)[0]).all()
    for options in ({}, {"confidence": 0.6}):
        found, expected = (each.interval(new, 0.6, **options) for each in (loaded, fit))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)
    pd.testing.assert_frame_equal(loaded.bounds(), fit.bounds(), rtol=1e-9)
    with pytest.warns(CalibqrWarning, match="trained on responses later than"):
        loaded.track(data[-20:])


def test_outside_predictions_show_rows_only_when_asked(tmp_path):
    diagnosis = diagnose("y", pd.DataFrame({0.05: -2.0, 0.95: 2.0}, index=NEW.index), NEW[["y"]])
    assert "stranger-" not in diagnosis.report(tmp_path / "page").read_text("utf-8")
    assert "stranger-" in diagnosis.report(tmp_path / "page", rows=True).read_text("utf-8")


def test_only_the_fit_that_has_its_rows_names_an_influential_one(tmp_path):
    data = DATA[1:201].copy()
    data.loc["person-7", ["x", "y"]] = 1e4, -1e5
    fit = small_fit("linear", data, "y ~ x", holdout=0)
    assert "It is row person-7." in " ".join(fit.summary().findings.message)
    assert "person-" not in members(path := fit.save(tmp_path / "fit"))[0]
    assert "One training row moves the fit" in str(load(path).summary())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    fit = small_fit("linear", NEW, "y ~ x")
    for write in (fit.save, fit.report):
        with pytest.raises(CalibqrError, match="is a pipe or a device"):
            write(pipe)
    assert pipe.is_fifo()


def test_an_interruption_inside_the_zip_stays_an_interruption(tmp_path, monkeypatch):
    opened, left_open = zipfile.ZipFile.open, []

    def interrupted(archive, *arguments, **options):
        left_open.append((archive, opened(archive, *arguments, **options)))
        raise KeyboardInterrupt

    fit = small_fit("linear", NEW, "y ~ x")
    monkeypatch.setattr(zipfile.ZipFile, "open", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit", rows=True)
    assert not list(tmp_path.iterdir())
    left_open[0][0].fp = None  # Otherwise the zip complains as it is collected.
