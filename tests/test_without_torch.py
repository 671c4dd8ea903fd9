"""What works where there is no torch, as on an Intel Mac, and what says that it needs it.

Here torch is hidden. The check of the wheel runs this file where it was never installed.
"""

import sys

import numpy as np
import pytest

from calibqr import Control, cgqr, load
from calibqr.models.devices import prediction_device, training_device
from calibqr.models.ensemble import trainer
from calibqr.plain import RECORDS
from tests.simulate import METHODS, skewed, small_fit
from tests.storage.samples import SAVED

DATA = skewed(200)


@pytest.fixture(autouse=True)
def _no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_fits_and_its_file_opens(method, tmp_path):
    fit = small_fit(method, DATA.assign(y=DATA.y.clip(lower=0)), "y ~ x")
    assert np.isfinite(fit.predict()).all(axis=None)
    assert load(fit.save(tmp_path / "fit", rows=True)).interval().equals(fit.interval())


def test_the_cpu_stands_in_for_a_device_that_nobody_asks_for_now():
    assert training_device("auto", rows=10**7) == prediction_device("cuda:0") == "cpu"


@pytest.mark.parametrize(
    "arguments",
    [{"device": "cuda"}, {"objective": "cali"}, {"control": Control(architecture="paper")}],
)
def test_a_fit_that_needs_torch_says_so(arguments):
    with pytest.raises(ModuleNotFoundError, match=r"needs torch.*pip install"):
        cgqr("y ~ x", DATA, **arguments)


def test_a_file_that_needs_torch_says_so(monkeypatch):
    monkeypatch.delitem(RECORDS, "qrt_network", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"qrt_network.*needs torch"):
        load(SAVED / "format-1-qrt.calibqr")


def test_without_the_kernel_too_the_kernel_is_named(monkeypatch):
    monkeypatch.setattr(trainer, "library", lambda: None)
    with pytest.raises(ModuleNotFoundError, match="`make kernel`"):
        small_fit("network", DATA)
