"""Saved fits."""

import copy
import io
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError, load
from calibqr.storage import archive
from calibqr.storage.migrations import FORMAT_VERSION
from tests.simulate import METHODS, skewed, small_fit
from tests.storage.samples import SAVED, new_rows

FORMULA = "y ~ ns(x, df=3) + I(z * k) + g + month(day)"
DATA = skewed(300).assign(day=pd.date_range("2020-01-01", periods=300, tz="Europe/Paris"))
DATA = DATA.set_axis(pd.MultiIndex.from_product([list("pqr"), range(100)]))


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    return small_fit(request.param, DATA, FORMULA, eps=0.1, time="day", context={"k": 2.5})


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit"
    return small_fit("linear", DATA, "y ~ log(x)").save(path, rows=True).read_bytes()


def assert_same_fit(found, expected):
    for call in (
        lambda fit: fit.predict(DATA),
        lambda fit: fit.interval(DATA, 0.8, components=hasattr(fit, "lambda_")),
        lambda fit: fit.bounds(),
        lambda fit: fit.candidates,
    ):
        assert_frame_equal(call(found), call(expected), check_exact=True)


def rewritten(content, path, name, change):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return path


def test_saving_and_loading_changes_nothing(fit, tmp_path):
    loaded = load(fit.save(tmp_path / "fit", rows=True))
    assert_same_fit(loaded, fit)
    assert_same_fit(loaded.select(0.3), fit.select(0.3))
    pd.testing.assert_series_equal(loaded.split, fit.split)
    assert str(loaded.summary()) == str(fit.summary())


def test_pickle_and_deepcopy(fit):
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit)
    assert_same_fit(copy.deepcopy(fit), fit)


def test_a_new_process_needs_only_the_file(tmp_path):
    fit = small_fit("network", DATA, eps=0.1, objective=["pinball", "maqr", "calipso", "qrt"])
    fit.save(tmp_path / "fit", rows=True)
    script = (
        "import calibqr, numpy; fit = calibqr.load('fit'); numpy.save('out', fit.interval());"
        "fit.select(0.2).report('fit.html')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "out.npy") == pytest.approx(fit.interval().to_numpy(), rel=1e-12)
    assert "<svg" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_without_rows_the_file_holds_none_and_still_predicts(fit, tmp_path):
    def responses_in(path):
        content = path.read_bytes()
        return sum(
            y.tobytes() in content or repr(float(y)).encode() in content for y in DATA.y.values
        )

    assert responses_in(fit.save(tmp_path / "whole", rows=True)) == len(DATA)
    assert responses_in(fit.save(tmp_path / "bare")) == 0
    bare = load(tmp_path / "bare")
    assert_same_fit(bare, fit)
    assert str(bare.summary()) == str(fit.summary())
    for needs_rows in (bare.predict, bare.evaluate, lambda: bare.split):
        with pytest.raises(CalibqrError, match="rows=True"):
            needs_rows()


def test_a_file_that_is_cut_short_foreign_newer_or_damaged_says_which(content, tmp_path):
    path, newer = tmp_path / "fit", json.dumps({"format": "calibqr", "version": 99})
    cases = {
        "no file": lambda: None,
        "cut short": lambda: path.write_bytes(content[: len(content) // 2]),
        "not a calibqr file": lambda: path.write_bytes(pickle.dumps({"a": 1})),
        "newer format 99": lambda: rewritten(content, path, "format.json", lambda _: newer),
        "damaged": lambda: rewritten(content, path, "0.npy", lambda array: array[:-8]),
    }
    for message, write in cases.items():
        write()
        with pytest.raises(CalibqrError, match=message):
            load(path)


def shortened(path, target):
    """Yield copies of a saved file, each with one of its arrays cut short along its first axis."""
    with zipfile.ZipFile(path) as whole:
        members = {name: whole.read(name) for name in whole.namelist()}
    for name in (name for name in members if name.endswith(".npy")):
        if len(array := np.atleast_1d(np.load(io.BytesIO(members[name])))) > 1:
            np.save(cut := io.BytesIO(), array[:-1])
            with zipfile.ZipFile(target, "w") as new:
                for member, content in (members | {name: cut.getvalue()}).items():
                    new.writestr(member, content)
            yield target


@pytest.mark.parametrize("kind", ["many-levels", "clear-floor", "splines"])
def test_any_shortened_array_is_refused_on_loading(kind, tmp_path):
    for path in shortened(SAVED / f"format-{FORMAT_VERSION}-{kind}.calibqr", tmp_path / "cut"):
        with pytest.raises(CalibqrError, match="damaged"):
            load(path)


def test_an_older_file_with_a_shortened_array_is_refused_or_still_predicts(tmp_path):
    refused = 0
    for path in shortened(SAVED / "format-2-no-rows.calibqr", tmp_path / "cut"):
        try:
            fit = load(path)
        except CalibqrError as error:
            refused += "damaged" in str(error)
        else:
            assert fit.predict(new_rows()).notna().all(axis=None)
    assert refused > 20


def test_a_stored_formula_can_call_only_known_functions(content, tmp_path):
    def rename(text):
        assert b'"log"' in text
        return text.replace(b'"log"', b'"print"')

    with pytest.raises(CalibqrError, match="print"):
        load(rewritten(content, tmp_path / "fit", "fit.json", rename))


def test_an_array_of_objects_is_never_unpickled(content, tmp_path):
    np.save(pickled := io.BytesIO(), np.array([{"a": 1}]))
    with pytest.raises(CalibqrError, match="not the plain array"):
        load(rewritten(content, tmp_path / "fit", "0.npy", lambda _: pickled.getvalue()))


def test_the_size_limit_holds_both_ways(content, tmp_path, monkeypatch):
    (path := tmp_path / "fit").write_bytes(content)
    fit = load(path)
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    for call in (load, fit.save):
        with pytest.raises(CalibqrError, match="too large"):
            call(path)


def test_a_function_from_context_is_refused_by_name(tmp_path):
    fit = small_fit("linear", DATA, "y ~ half(x)", context={"half": lambda x: x / 2})
    with pytest.raises(CalibqrError, match="'half'"):
        fit.save(tmp_path / "fit", rows=True)
    assert pickle.loads(pickle.dumps(fit)).predict().equals(fit.predict())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_old_file(content, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (path := tmp_path / "fit").write_bytes(content)
    other = small_fit("linear", DATA, "y ~ z")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        other.save(path, rows=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def test_a_fit_made_for_a_gpu_that_is_not_here_predicts_on_the_cpu(tmp_path):
    def to_gpu(text):
        assert b'"cpu"' in text
        return text.replace(b'"cpu"', b'"cuda:99"')

    fit = small_fit("network", DATA, device="cpu")
    content = fit.save(tmp_path / "cpu", rows=True).read_bytes()
    assert_same_fit(load(rewritten(content, tmp_path / "gpu", "fit.json", to_gpu)), fit)


@pytest.mark.parametrize("method", ["network", "clear"])
def test_load_says_where_to_predict(method, tmp_path):
    fit = small_fit(method, DATA, device="cpu")
    content = fit.save(tmp_path / "cpu", rows=True).read_bytes()
    path = rewritten(
        content, tmp_path / "gpu", "fit.json", lambda text: text.replace(b'"cpu"', b'"cuda:99"')
    )
    moved = load(path, device="cpu")
    assert_same_fit(moved, fit)
    assert b"cuda:99" not in zipfile.ZipFile(moved.save(tmp_path / "moved", rows=True)).read(
        "fit.json"
    )
    with pytest.raises(CalibqrError, match="not available"):
        load(path, device="cuda:99")


def test_a_number_replaced_by_null_is_damage_at_load_or_harmless(content, tmp_path):
    text = zipfile.ZipFile(io.BytesIO(content)).read("fit.json")
    numbers = list(re.finditer(rb"(?<=[,:\[])-?\d+(\.\d+)?(e-?\d+)?(?=[,\]}])", text))
    refused = 0
    for i in np.random.default_rng(0).choice(len(numbers), 40, replace=False):
        broken = text[: numbers[i].start()] + b"null" + text[numbers[i].end() :]
        path = rewritten(content, tmp_path / "null", "fit.json", lambda _, broken=broken: broken)
        try:
            loaded = load(path)
        except CalibqrError as error:
            refused += "damaged" in str(error)
        else:
            assert loaded.interval(DATA.head()).notna().all(axis=None)
    assert refused > 30
